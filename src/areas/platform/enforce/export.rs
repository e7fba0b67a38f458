//! `enforce export`: what `install` would write, and on request the controller and the roles for people.

use super::controller::controller_objects;
use super::roles::{break_glass_roles, people_roles};
use super::{Setup, house_objects, objects, objects_where};
use crate::engine::approval::{ApprovalLedger, ApprovalMode};
use crate::engine::{Answer, LiveReader, ReadCommand, Result, StoreView, to_yaml};
use crate::sources::{Kind, Source, State};

/// Print the policies and their RBAC as YAML, for GitOps
#[derive(clap::Args)]
pub struct Export {
    /// Only warn, for a gradual roll-out
    #[arg(long)]
    warn: bool,
    /// Which plans wait for a second person; without this, as in the cluster now
    #[arg(long, value_name = "PLANS", conflicts_with = "warn")]
    approval: Option<ApprovalMode>,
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
        let live = match LiveReader::new(&store.engine, &source.name) {
            Err(error) if error.is_usage() => return Err(error),
            live => live.ok(),
        };
        let present = live.as_ref().filter(|_| !self.warn).map(Setup::of).transpose()?.unwrap_or_default();
        let setup = Setup { warn_only: self.warn, approval: self.approval.unwrap_or(present.approval) };
        let mut objects = match &live {
            Some(live) => objects(live, setup)?,
            None => {
                let serves = |kind: &Kind| Ok(kind.group.is_empty() || source.collection(kind).state == State::Live);
                objects_where(registry, &serves, setup)?.into_iter().chain(house_objects(registry, setup)).collect()
            }
        };
        objects.extend(
            (setup.has_approval() || self.approval.is_some()).then(|| ApprovalLedger::manifest(setup.approval)),
        );
        objects.extend(self.controller.iter().flat_map(|image| controller_objects(registry, image, self.with_secrets)));
        objects.extend(self.roles.then(|| people_roles(registry)).into_iter().flatten());
        objects.extend(break_glass_roles(registry, &self.break_glass_for));
        Ok(Answer {
            document: Some(objects.iter().map(|object| format!("---\n{}", to_yaml(object))).collect()),
            ..Answer::default()
        })
    }
}
