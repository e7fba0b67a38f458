//! Service Catalog's objects, and a broker on loopback.

use std::sync::LazyLock;

use itertools::Itertools;
use serde_json::{Value, json};
use tenure::areas::catalog::{API_VERSION, Offer, parse_catalog};
use tenure::sandbox::stand_ins::catalog;

use super::objects::object;
use super::{RUNTIME, User, merged};

pub const ONLY_A: &str = "spec.externalName==plan-A for namespace==[namespace-1, namespace-2]";

/// Each class has each plan. The IDs have capitals, so that no object is named as its ID.
pub fn offers(classes: &[&str], plans: &[&str]) -> Vec<Offer> {
    let service = |class: &&str| {
        let plans: Value = plans.iter().map(|plan| json!({"id": format!("P-{class}-{plan}"), "name": plan})).collect();
        json!({"id": format!("C-{class}"), "name": class, "plans": plans})
    };
    parse_catalog(json!({"services": classes.iter().map(service).collect::<Value>()}).to_string().as_bytes()).unwrap()
}

/// A broker's reply to `GET /v2/catalog`.
pub fn catalog_of(offers: &[Offer]) -> Value {
    let service = |first: &Offer| {
        let plan = |it: &Offer| json!({"id": it.plan_id, "name": it.plan, "free": it.free, "description": "A plan."});
        let plans: Value = offers.iter().filter(|it| it.class_id == first.class_id).map(plan).collect();
        json!({"id": first.class_id, "name": first.class, "description": "A class.", "bindable": true, "plans": plans})
    };
    json!({"services": offers.iter().unique_by(|it| &it.class_id).map(service).collect::<Value>()})
}

/// What the broker on loopback offers.
pub fn two_plans() -> Vec<Offer> {
    offers(&["db"], &["plan-A", "plan-B"])
}

/// Under `/locked`, it wants the token of `broker_secret`.
static BROKER: LazyLock<String> = LazyLock::new(|| {
    super::web::serve(|head| {
        let head = head.to_lowercase();
        let is_let_in = !head.contains(" /locked/") || head.contains("authorization: bearer hunter2");
        let status = if is_let_in && head.contains("x-broker-api-version: 2.") { 200 } else { 401 };
        let body = match head.contains("/v2/catalog ") {
            true => catalog_of(&two_plans()),
            false => json!({"credentials": {"password": "hunter3"}}),
        };
        (status, body.to_string().into())
    })
});

pub fn service(kind: &str, key: &str, spec: Value) -> Value {
    object(&format!("{API_VERSION} {kind}"), key, json!({"spec": spec}))
}

pub fn broker(name: &str, spec: Value) -> Value {
    service("ClusterServiceBroker", name, merged(json!({"url": *BROKER}), spec))
}

/// A broker's spec that logs in with `broker_secret`.
pub fn locked() -> Value {
    let secret = json!({"namespace": "default", "name": "login"});
    json!({"url": format!("{}/locked", *BROKER), "authInfo": {"bearer": {"secretRef": secret}}})
}

pub fn broker_secret(namespace: &str) -> Value {
    object("v1 Secret", &format!("{namespace}/login"), json!({"data": {"token": "aHVudGVyMg=="}}))
}

pub fn visibility(name: &str, restrictions: Value) -> Value {
    object("tenure.dev/v1alpha1 PlanVisibility", name, json!({"spec": {"catalogRestrictions": restrictions}}))
}

/// Namespaces 1 and 2 get plan-A alone, 3 gets every plan, and any other nothing.
pub fn example() -> Value {
    json!({"namespaces": ["namespace-1", "namespace-2", "namespace-3"], "servicePlan": [ONLY_A]})
}

/// An instance's spec in each cluster-scoped style, and last by the resolved refs.
pub fn styles(offer: &Offer) -> [Value; 4] {
    [
        json!({"clusterServiceClassExternalName": offer.class, "clusterServicePlanExternalName": offer.plan}),
        json!({"clusterServiceClassExternalID": offer.class_id, "clusterServicePlanExternalID": offer.plan_id}),
        json!({"clusterServiceClassName": offer.class_object, "clusterServicePlanName": offer.plan_object}),
        json!({
            "clusterServiceClassRef": {"name": offer.class_object},
            "clusterServicePlanRef": {"name": offer.plan_object},
        }),
    ]
}

pub fn instance(key: &str, offer: &Offer) -> Value {
    service("ServiceInstance", key, styles(offer)[0].clone())
}

/// A broker with its classes and plans.
pub fn stocked(broker: Value, offers: &[Offer]) -> Vec<Value> {
    let listed = catalog::listing(&broker, &catalog_of(offers));
    [broker].into_iter().chain(listed).collect()
}

impl User {
    pub fn relist(&self, broker: &Value, offers: &[Offer]) {
        RUNTIME.block_on(catalog::relist(&self.0, &self.find(broker).unwrap(), &catalog_of(offers))).unwrap();
    }

    /// Whether a dry run creates it. Only a policy of `plan-visibility` may refuse.
    #[track_caller]
    pub fn admits(&self, object: &Value) -> bool {
        let (code, reply) = self.send("POST", &format!("{}?dryRun=All", self.collection(object)), object);
        assert!(
            code / 100 == 2 || (code == 403 && reply.to_string().contains("request: plan-visibility: ")),
            "{reply}"
        );
        code != 403
    }
}
