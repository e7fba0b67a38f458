//! Service Catalog: one shared broker under a declaration that is enforced by admission, and one made by hand.

use serde_json::{Value, json};

use super::{days_ago, object};
use crate::areas::catalog::declaration::Declaration;
use crate::areas::catalog::{VISIBILITY, crd, lookup, parse_catalog};
use crate::engine::{ENFORCEMENT, PART, Registry, Result};
use crate::sandbox::Api;
use crate::sandbox::stand_ins::catalog::listing;

/// A broker's reply to `GET /v2/catalog`.
fn catalog(classes: &[(&str, &[&str])]) -> Value {
    let service = |(class, plans): &(&str, &[&str])| {
        let plan = |plan: &&str| json!({"id": format!("{class}-{plan}"), "name": plan, "free": *plan == "small"});
        json!({"id": class, "name": class, "plans": plans.iter().map(plan).collect::<Value>()})
    };
    json!({"services": classes.iter().map(service).collect::<Value>()})
}

pub fn plant(api: &Api, registry: &Registry) -> Result<()> {
    let of = |kind: &str| format!("servicecatalog.k8s.io/v1beta1 {kind}");
    let shared = catalog(&[("postgres", &["ha", "large", "small"]), ("redis", &["large", "small"])]);
    for (kind, key, catalog) in [
        ("ClusterServiceBroker", "shared", shared.clone()),
        ("ServiceBroker", "search/legacy", catalog(&[("elastic", &["small"])])),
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
    let offers = parse_catalog(shared.to_string().as_bytes()).unwrap_or_default();
    let status = json!({
        "observedGeneration": 1,
        "lookup": lookup(Declaration::parse(&spec).ok().as_ref(), &offers),
        "conditions": [{"type": "Ready", "status": "True", "reason": "Synced", "lastTransitionTime": days_ago(2)}],
    });
    api.plant(object("tenure.dev/v1alpha1 PlanVisibility", "shared", 2, json!({"spec": spec, "status": status})));
    for mut object in registry.rule(VISIBILITY)?.policies[0].objects(false) {
        object["metadata"]["labels"][PART] = ENFORCEMENT.into();
        api.plant(object);
    }
    Ok(())
}
