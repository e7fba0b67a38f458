//! Service Catalog's objects, and a broker on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tenure::areas::catalog::{API_VERSION, Offer, parse_catalog};
use tenure::sandbox::stand_ins::catalog;

use super::objects::object;
use super::{RUNTIME, User, merged};

pub const ONLY_A: &str = "spec.externalName==plan-A for namespace==[namespace-1, namespace-2]";

/// Each class has each plan. The IDs have capitals, so that no object is named as its ID.
fn services(classes: &[&str], plans: &[&str]) -> String {
    let service = |class: &&str| {
        let plans: Value = plans.iter().map(|plan| json!({"id": format!("P-{class}-{plan}"), "name": plan})).collect();
        json!({"id": format!("C-{class}"), "name": class, "plans": plans})
    };
    json!({"services": classes.iter().map(service).collect::<Value>()}).to_string()
}

pub fn offers(classes: &[&str], plans: &[&str]) -> Vec<Offer> {
    parse_catalog(services(classes, plans).as_bytes()).unwrap()
}

/// What the broker on loopback offers.
pub fn two_plans() -> Vec<Offer> {
    offers(&["db"], &["plan-A", "plan-B"])
}

/// Under `/locked`, it wants the token of `broker_secret`.
static BROKER: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
            let is_let_in = head.starts_with("get /v2/catalog ")
                || (head.starts_with("get /locked/v2/catalog ") && head.contains("authorization: bearer hunter2"));
            let status = if is_let_in && head.contains("x-broker-api-version: 2.") { 200 } else { 401 };
            let body = services(&["db"], &["plan-A", "plan-B"]);
            let length = body.len();
            let _ =
                write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
        }
    });
    url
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
    let listed = catalog::listing(&broker, offers);
    [broker].into_iter().chain(listed).collect()
}

impl User {
    pub fn relist(&self, broker: &Value, offers: &[Offer]) {
        RUNTIME.block_on(catalog::relist(&self.0, &self.find(broker).unwrap(), offers)).unwrap();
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
