//! `visibility apply`.

use std::path::PathBuf;

use serde_json::json;

use super::declaration::{CredentialsMode, Declaration, Delivery};
use super::expression::Group;
use super::manifest::Manifest;
use super::offers::CatalogIndex;
use super::visibility_change::{VisibilityChange, load};
use super::{PlanVisibility, ServiceInstance};
use crate::engine::{Error, LiveReader, Operation, Result};
use crate::not_found;
use crate::sources::{BadInput, Key, Projection};

/// Declare who gets which plan of a broker, and deliver it
#[derive(clap::Args)]
pub struct Apply {
    /// A PlanVisibility, or a ClusterServiceBroker with its fields under catalogRestrictions
    #[arg(short, long)]
    file: PathBuf,
    /// Admission or Brokers, instead of what the file says
    #[arg(long, ignore_case = true)]
    delivery: Option<Delivery>,
    /// For Brokers: Copy the broker's Secret, or expect one PerNamespace
    #[arg(long, ignore_case = true)]
    credentials: Option<CredentialsMode>,
}

impl Operation for Apply {
    const NAME: &'static str = "visibility apply";
    const EXAMPLE: &'static str = "tenure visibility apply -f shared.yaml --dry-run";
    const TABLES: &'static [&'static str] = &["plans"];
    type Job = VisibilityChange;

    fn begin(self, live: &LiveReader) -> Result<VisibilityChange> {
        let bad = |cause: &str| Error::from(BadInput::new(self.file.display(), cause));
        let Manifest { name, mut spec, is_silent, broker } = Manifest::read(&self.file)?;
        for (field, given) in [("delivery", json!(self.delivery)), ("credentials", json!(self.credentials))]
            .into_iter()
            .filter(|(_, it)| !it.is_null())
        {
            spec[field] = given;
        }
        Declaration::parse_typed(&spec).map_err(|cause| bad(&cause))?;
        if !live.serves(ServiceInstance::KIND)? {
            not_found!("{} has no Service Catalog", live.name());
        }

        let store = load(live)?;
        let (source, catalog_index) = (&store.sources[0], CatalogIndex::of(live.settings(), &store.sources[0]));
        let is_served = |declaration: &Declaration, group, name: &str| match group {
            Group::Namespace => declaration.tenants.contains(catalog_index.viewer(name).tenant),
            Group::Tenant => {
                declaration.namespaces.iter().any(|namespace| catalog_index.viewer(namespace).tenant == name)
            }
        };
        Declaration::parse_with(&spec, is_served).map_err(|cause| bad(&cause))?;
        let before = source.get::<PlanVisibility>(&Key::global(&name)).map(|it| it.spec.clone());
        let would_open = |before: &Declaration| {
            !before.is_open() || (!before.rules.is_empty() && spec["catalogRestrictions"] == json!({}))
        };
        if is_silent && before.iter().any(|it| Declaration::parse(it).as_ref().map_or(true, would_open)) {
            return Err(bad(&format!(
                "does not say whom it serves, so it would replace PlanVisibility {name} and open the broker to all; \
                 add a PlanVisibility to the file"
            )));
        }
        Ok(VisibilityChange { verb: "Declare who gets the plans of".into(), name, before, spec, broker })
    }
}
