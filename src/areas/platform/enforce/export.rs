//! `enforce export`: what `install` would write, and on request the controller and the roles for people.

use super::controller::controller_objects;
use super::roles::{break_glass_roles, people_roles};
use super::{objects, objects_where};
use crate::engine::{Answer, LiveReader, ReadCommand, Result, StoreView, to_yaml};
use crate::sources::{Source, State};

/// Print the policies and their RBAC as YAML, for GitOps
#[derive(clap::Args)]
pub struct Export {
    /// Only warn, for a gradual roll-out
    #[arg(long)]
    warn: bool,
    /// Add the controller's Deployment, running this image
    #[arg(long, value_name = "IMAGE")]
    controller: Option<String>,
    /// Let the controller read and copy Secrets, for brokers that have credentials
    #[arg(long, requires = "controller")]
    with_secrets: bool,
    /// Add the ClusterRoles tenure:viewer and tenure:operator
    #[arg(long)]
    roles: bool,
    /// Let this person break glass; name every group that they are in
    #[arg(long, value_name = "USER[=GROUP,...]")]
    break_glass_for: Vec<String>,
}

impl ReadCommand for Export {
    const NAME: &'static str = "enforce export";
    const EXAMPLE: &'static str = "tenure enforce export --roles --break-glass-for kim@example.com=sre > tenure.yaml";
    const TABLES: &'static [&'static str] = &["rules"];

    fn answer(self, store: &StoreView, source: &Source) -> Result<Answer> {
        let registry = store.registry();
        let mut objects = match LiveReader::new(&store.engine, &source.name) {
            Ok(live) => objects(&live, self.warn)?,
            Err(error) if error.is_usage() => return Err(error),
            Err(_) => objects_where(
                registry,
                &|kind| Ok(kind.group.is_empty() || source.collection(kind).state == State::Live),
                self.warn,
            )?,
        };
        objects.extend(self.controller.iter().flat_map(|image| controller_objects(registry, image, self.with_secrets)));
        objects.extend(self.roles.then(|| people_roles(registry)).into_iter().flatten());
        objects.extend(break_glass_roles(registry, &self.break_glass_for));
        Ok(Answer {
            document: Some(objects.iter().map(|object| format!("---\n{}", to_yaml(object))).collect()),
            ..Answer::default()
        })
    }
}
