//! The `managed-object-protected` rule: a tenant's admins cannot undo what tenure keeps in their namespaces.

use serde_json::{Value, json};

use super::ownership::{NO_ROLE, PROBER};
use super::{Namespace, rbac};
use crate::engine::{LiveReader, Placeholders, Policy, Probe, Result, Rule, managed};
use crate::settings::Settings;
use crate::sources::{Identity, Key, Projection};

use super::TenancySettings;

const ID: &str = "managed-object-protected";
/// The groups that every person, or every service account, is in.
pub const EVERYONE: [&str; 3] = ["system:authenticated", "system:unauthenticated", "system:serviceaccounts"];

pub fn rule(settings: &Settings) -> Rule {
    let label = &settings.section::<TenancySettings>().label;
    let placeholders = Placeholders::default().literal("EVERYONE", EVERYONE).literal("LABEL", label);
    let policy = |suffix, yaml, probe| Policy::new(ID, suffix, yaml, &placeholders, Namespace::KIND, probe);
    Rule {
        id: ID,
        summary: "members neither change tenure's objects in their namespaces, nor bind a group that holds everyone",
        explanation: "A namespace's admin may edit every binding in it. With a finalizer on tenure's binding, or a \
                      binding of system:authenticated, their access would outlast their membership. With an edit to a \
                      managed broker, they would get plans that are hidden from them.",
        remedy: "Ask an admin. Whoever may delete such objects in every namespace is not held to this.",
        policies: vec![
            policy("", include_str!("bindings.yaml"), |live| probe(live, probing_binding())),
            policy("-copies", include_str!("copies.yaml"), |live| {
                probe(live, managed("v1", "ConfigMap", &Key::new("default", "tenure-probe"), "probe", json!({})))
            }),
        ],
        ..Rule::default()
    }
}

fn probing_binding() -> Value {
    rbac::binding(&Key::new("default", "tenure:probe"), "probe", "ClusterRole", NO_ROLE, &[])
}

fn probe(live: &LiveReader, object: Value) -> Result<Option<Probe>> {
    Ok(Some(Probe { acting_as: Some(Identity::user(PROBER, &[])), ..Probe::refused(live.creation(object)?) }))
}
