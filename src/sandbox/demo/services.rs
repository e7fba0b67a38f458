//! Service Catalog: one shared broker under a declaration that is enforced by admission, and one made by hand.

use serde_json::json;

use super::{days_ago, object};
use crate::areas::catalog::declaration::Declaration;
use crate::areas::catalog::{Offer, VISIBILITY, crd, lookup};
use crate::engine::{ENFORCEMENT, PART, Registry, Result};
use crate::sandbox::Api;
use crate::sandbox::stand_ins::catalog::listing;

fn offers(plans: &[(&str, &str)]) -> Vec<Offer> {
    let offer = |(class, plan): &(&str, &str)| {
        let (class, plan, id) =
            (crate::text::Str::from(*class), crate::text::Str::from(*plan), format!("{class}-{plan}"));
        Offer {
            class_id: class.clone(),
            class_object: class.clone(),
            class,
            plan_id: (&id).into(),
            plan_object: id.into(),
            free: plan == "small",
            plan,
            removed: false,
        }
    };
    plans.iter().map(offer).collect()
}

pub fn plant(api: &Api, registry: &Registry) -> Result<()> {
    let of = |kind: &str| format!("servicecatalog.k8s.io/v1beta1 {kind}");
    let shared = offers(&[
        ("postgres", "ha"),
        ("postgres", "large"),
        ("postgres", "small"),
        ("redis", "large"),
        ("redis", "small"),
    ]);
    for (kind, key, catalog) in [
        ("ClusterServiceBroker", "shared", shared.clone()),
        ("ServiceBroker", "search/legacy", offers(&[("elastic", "small")])),
    ] {
        let broker = api.plant(object(&of(kind), key, 300, json!({"spec": {"url": "https://broker.invalid"}})));
        listing(&broker, &catalog).into_iter().for_each(|object| drop(api.plant(object)));
    }
    for (key, class, plan) in [
        ("shop/orders", "postgres", "large"),
        ("shop/sessions", "redis", "small"),
        ("crm/contacts", "postgres", "large"),
        ("ledger/books", "postgres", "ha"),
    ] {
        let spec = json!({"clusterServiceClassExternalName": class, "clusterServicePlanExternalName": plan});
        api.plant(object(
            &of("ServiceInstance"),
            key,
            80,
            json!({"spec": spec, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
        ));
    }
    api.plant(object(
        &of("ServiceBinding"),
        "shop/orders-web",
        80,
        json!({"spec": {"instanceRef": {"name": "orders"}}}),
    ));

    api.plant(crd());
    let entries = ["spec.externalName!=ha for tenant==[blue, green]", "spec.free==true for tenant==[green]"];
    let spec = json!({"catalogRestrictions": {"tenants": ["blue", "green", "pay"], "servicePlan": entries}});
    let status = json!({
        "observedGeneration": 1,
        "lookup": lookup(Declaration::parse(&spec).ok().as_ref(), &shared),
        "conditions": [{"type": "Ready", "status": "True", "reason": "Synced", "lastTransitionTime": days_ago(2)}],
    });
    api.plant(object("tenure.dev/v1alpha1 PlanVisibility", "shared", 2, json!({"spec": spec, "status": status})));
    for mut object in registry.rule(VISIBILITY)?.policies[0].objects(false) {
        object["metadata"]["labels"][PART] = ENFORCEMENT.into();
        api.plant(object);
    }
    Ok(())
}
