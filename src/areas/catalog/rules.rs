//! The catalog's rules.

use super::expression::Group;
use super::offers::{CatalogIndex, PlanUse};
use super::policies::{VISIBILITY, visibility_policy};
use super::{
    ClusterServiceBroker, ClusterServiceClass, ClusterServicePlan, KINDS, Offer, PlanVisibility, Secret, ServiceBroker,
    ServiceInstance, ServicePlan, secret_of,
};
use crate::areas::tenancy::Namespace;
use crate::engine::{Rule, RuleResult, Severity, StoreQuery, StoreView};
use crate::settings::Settings;
use crate::sources::{Condition, Key, Object, Projection, Source};

pub fn visibility(settings: &Settings) -> Rule {
    Rule {
        id: VISIBILITY,
        summary: "an instance uses a plan that its namespace may see",
        explanation: "A PlanVisibility says who gets which plan of a broker. An instance that was made before a plan \
                      was taken away keeps running, and can still be edited and deleted. A declaration that is not \
                      synced is not what the cluster goes by.",
        remedy: "Grant the plan, or move the instance to one that is visible. To sync a declaration, run `tenure \
                 controller`.",
        policies: vec![visibility_policy(settings)],
        findings: Some(StoreQuery { kinds: KINDS, answer: hidden_plans }),
        ..Rule::default()
    }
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
        let Some((name, offer)) = used.found.or(catalog_index.in_shared_catalog(&used)) else {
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
        let (used, viewer) = (catalog_index.resolve(instance), catalog_index.viewer(&instance.metadata.namespace));
        // A copy of a broker lacks the plans that its namespace may not see, which `plan-visibility` reports.
        if catalog_index
            .in_shared_catalog(&used)
            .is_some_and(|(name, it)| !catalog_index.brokers[name].shows(viewer, it))
        {
            continue;
        }
        match used {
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

pub const FAILING: &str = "instance-failing";

pub fn failing() -> Rule {
    Rule {
        id: FAILING,
        severity: Severity::Warning,
        summary: "no service instance has failed",
        explanation: "The broker could not provision, update or remove it. The message is Service Catalog's own.",
        remedy: "Fix the cause that the broker names. Service Catalog tries a failed instance again once its spec changes.",
        is_about_health: true,
        findings: Some(StoreQuery { kinds: &[ServiceInstance::KIND], answer: failing_instances }),
        ..Rule::default()
    }
}

fn failing_instances(_: &StoreView, source: &Source, result: &mut RuleResult) {
    // Ready is also False while an operation is merely under way.
    let is_error = |it: &&Condition| {
        it.status == "False" && ["Error", "Fail", "Nonexistent"].iter().any(|word| it.reason.contains(word))
    };
    for instance in source.all::<ServiceInstance>() {
        let conditions = &instance.status.conditions;
        if let Some(failure) =
            conditions.get("Failed").filter(|it| it.status == "True").or(conditions.get("Ready").filter(is_error))
        {
            result.report(instance, failure.describe());
        }
    }
}
