//! The admission policies that hold instances to their namespace's plans.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{API_VERSION, ClusterServiceClass, PlanVisibility, ServiceInstance, VISIBILITY_VERSION};
use crate::areas::tenancy::{CAPSULE_LABEL, TenancySettings};
use crate::engine::{FILLED_IN, LiveReader, Params, Placeholders, Policy, Probe, Result};
use crate::settings::Settings;
use crate::sources::{Projection, Scope};
use crate::text::Str;

pub const VISIBILITY: &str = "plan-visibility";

/// CEL for an instance's four ways to a cluster broker's plan: which table, class, plan, and whether it is the refs.
fn references() -> Placeholders {
    let of = |instance: &str| {
        let styles = [
            ("names", "ExternalName", ""),
            ("ids", "ExternalID", ""),
            ("objects", "Name", ""),
            ("objects", "Ref.?name", "refs"),
        ];
        let field =
            |of: &str, suffix: &str| format!("string({instance}.?spec.?clusterService{of}{suffix}.orValue(''))");
        format!(
            "[{}]",
            styles
                .map(|(table, suffix, tag)| format!(
                    "['{table}', {}, {}, '{tag}']",
                    field("Class", suffix),
                    field("Plan", suffix)
                ))
                .join(", ")
        )
    };
    Placeholders::default().code("REFERENCES", of("object")).code("OLD_REFERENCES", of("oldObject"))
}

/// The companion policy, which holds the classes that were judged at the last sync, by broker, as `OBJECT/NAME`.
pub fn new_classes_objects(judged: &BTreeMap<&Str, Vec<String>>, warn_only: bool) -> [Value; 2] {
    let placeholders = references().code("JUDGED", format!("dyn({})", json!(judged)));
    let policy = Policy::new(
        VISIBILITY,
        "-new-classes",
        include_str!("new_classes.yaml"),
        &placeholders,
        ServiceInstance::KIND,
        |_| Ok(None),
    );
    let mut objects = policy
        .with_params(API_VERSION, Params { kind: ClusterServiceClass::KIND, names: None, required: false })
        .objects(warn_only);
    objects[0]["metadata"]["annotations"] = json!({FILLED_IN: "true"});
    objects
}

pub fn visibility_policy(settings: &Settings) -> Policy {
    let placeholders =
        references().literal("LABEL", &settings.section::<TenancySettings>().label).literal("CAPSULE", CAPSULE_LABEL);
    let policy =
        Policy::new(VISIBILITY, "", include_str!("visibility.yaml"), &placeholders, ServiceInstance::KIND, probe);
    policy.with_params(VISIBILITY_VERSION, Params { kind: PlanVisibility::KIND, names: None, required: false })
}

/// Asks for a plan that does not exist, of a class that a declaration covers.
fn probe(live: &LiveReader) -> Result<Option<Probe>> {
    let declared = live.list::<PlanVisibility>(&Scope::default())?;
    let class = declared.iter().find_map(|it| it.status["lookup"]["objects"].as_object()?.keys().next());
    let name = "tenure-probe";
    let instance = json!({
        "apiVersion": API_VERSION,
        "kind": "ServiceInstance",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"clusterServiceClassName": class.map_or(name, String::as_str), "clusterServicePlanName": name},
    });
    Ok(Some(Probe { conclusive: class.is_some(), ..Probe::refused(live.creation(instance)?) }))
}
