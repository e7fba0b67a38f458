//! The catalog's rules.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::expression::Group;
use super::offers::{CatalogIndex, PlanUse};
use super::*;
use crate::areas::tenancy::TenancySettings;
use crate::areas::tenancy::{CAPSULE_LABEL, Namespace};
use crate::engine::{
    FILLED_IN, LiveReader, Params, Placeholders, Policy, Probe, Result, Rule, RuleResult, Severity, StoreQuery,
    StoreView,
};
use crate::settings::Settings;
use crate::sources::{Key, Object, Projection, Scope, Source};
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

pub fn visibility(settings: &Settings) -> Rule {
    let placeholders =
        references().literal("LABEL", &settings.section::<TenancySettings>().label).literal("CAPSULE", CAPSULE_LABEL);
    let policy =
        Policy::new(VISIBILITY, "", include_str!("visibility.yaml"), &placeholders, ServiceInstance::KIND, probe);
    Rule {
        id: VISIBILITY,
        summary: "an instance uses a plan that its namespace may see",
        explanation: "A PlanVisibility says who gets which plan of a broker. An instance that was made before a plan \
                      was taken away keeps running, and can still be edited and deleted. A declaration that is not \
                      synced is not what the cluster goes by.",
        remedy: "Grant the plan, or move the instance to one that is visible. To sync a declaration, run `tenure \
                 controller`.",
        policies: vec![
            policy.with_params(VISIBILITY_VERSION, Params { kind: PlanVisibility::KIND, names: None, required: false }),
        ],
        findings: Some(StoreQuery { kinds: KINDS, answer: hidden_plans }),
        ..Rule::default()
    }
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

fn hidden_plans(store: &StoreView, source: &Source, result: &mut RuleResult) {
    let catalog_index = CatalogIndex::of(store.settings(), source);
    for visibility in source.all::<PlanVisibility>() {
        if let Some(fault) = super::sync::fault(source, &catalog_index, visibility) {
            result.report(visibility, fault);
        }
    }
    let is_declared = catalog_index.brokers.values().any(|broker| broker.declaration.is_some());
    for instance in source.all::<ServiceInstance>().filter(|it| is_declared && !it.metadata.is_terminating()) {
        let (used, home) = (catalog_index.resolve(instance), &instance.metadata.namespace);
        let Some((name, offer)) = used.found else {
            let is_known = source.knows_all(ClusterServicePlan::KIND) && source.knows_all(ClusterServiceClass::KIND);
            if !used.is_namespaced && !is_known {
                result.unevaluated(instance, ClusterServicePlan::KIND, "its plan cannot be found");
            }
            continue;
        };
        let is_hand_made =
            used.is_namespaced && catalog_index.hand_made(source, home).any(|(broker, _)| broker == name);
        let Some(Ok(declaration)) =
            catalog_index.brokers.get(name).filter(|_| !is_hand_made).and_then(|it| it.declaration.as_ref())
        else {
            continue;
        };
        let viewer = catalog_index.viewer(home);
        let by_tenant = !declaration.tenants.is_empty() || declaration.narrowed().any(|(of, _)| of == Group::Tenant);
        if by_tenant && source.get::<Namespace>(&Key::global(home)).is_none() {
            result.unevaluated(instance, Namespace::KIND, "its namespace, and so its tenant, cannot be found");
        } else if !declaration.serves(viewer) || declaration.hiding(viewer, offer).is_some() {
            result.report(
                instance,
                format!(
                    "uses {offer} of broker {name}, which is {}",
                    catalog_index.brokers[name].why(viewer, &Offer { removed: false, ..offer.clone() })
                ),
            );
        }
    }
}

pub fn removed() -> Rule {
    Rule {
        id: "plan-removed",
        severity: Severity::Warning,
        summary: "an instance's plan is still in its broker's catalog",
        explanation: "The instance runs on, and can be bound and deleted, but no other can be made or moved onto its \
                      plan. The flag clears if the broker offers the plan again.",
        remedy: "Move the instance to a plan that is offered, or have the broker offer this one again.",
        findings: Some(StoreQuery { kinds: KINDS, answer: removed_plans }),
        ..Rule::default()
    }
}

fn removed_plans(store: &StoreView, source: &Source, result: &mut RuleResult) {
    let catalog_index = CatalogIndex::of(store.settings(), source);
    for instance in source.all::<ServiceInstance>() {
        match catalog_index.resolve(instance) {
            PlanUse { found: Some((broker, offer)), .. } if offer.removed => {
                result.report(instance, format!("uses {offer}, which broker {broker} no longer offers"))
            }
            PlanUse { found: None, is_namespaced, named: (class, plan) }
                if source.knows_all(if is_namespaced { ServicePlan::KIND } else { ClusterServicePlan::KIND }) =>
            {
                result.report(instance, format!("names {class}/{plan}, which no broker offers"));
            }
            _ => {}
        }
    }
}

pub fn secret_missing() -> Rule {
    Rule {
        id: "broker-secret-missing",
        summary: "a broker's Secret exists",
        explanation: "Without it the broker can neither relist nor deprovision, so its instances hang when deleted. \
                      Where Secrets may not be listed, this goes by the broker's own Ready condition, which lags.",
        remedy: "Put the Secret back. To retire a broker, delete its bindings, its instances, the broker and then the \
                 Secret.",
        findings: Some(StoreQuery { kinds: KINDS, answer: missing_secrets }),
        ..Rule::default()
    }
}

fn missing_secrets(_: &StoreView, source: &Source, result: &mut RuleResult) {
    let cluster = source.all::<ClusterServiceBroker>().map(|it| (it as &dyn Object, &it.spec, &it.status));
    for (broker, spec, status) in
        cluster.chain(source.all::<ServiceBroker>().map(|it| (it as &dyn Object, &it.spec, &it.status)))
    {
        let Some((_, secret)) = secret_of(spec, &broker.meta().namespace) else { continue };
        let says_so = || {
            status.conditions.get("Ready").is_some_and(|it| it.status == "False" && it.message.contains("not found"))
        };
        if if source.knows_all(Secret::KIND) { source.get::<Secret>(&secret).is_none() } else { says_so() } {
            result.report(broker, format!("its Secret {secret} does not exist"));
        }
    }
}
