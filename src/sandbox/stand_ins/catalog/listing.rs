//! A relist: the classes and plans of a broker's catalog that pass its restrictions become objects.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{API_VERSION, Naming};
use crate::sandbox::stand_ins::{items, text};

/// `catalog` is the broker's reply to `GET /v2/catalog`. A class without any plan is left out.
pub fn listing(broker: &Value, catalog: &Value) -> Vec<Value> {
    let naming = Naming::of(broker);
    let object = |kind: &str, entry: &Value, mut spec: Value| {
        let shared = json!({
            naming.field("BrokerName"): broker["metadata"]["name"],
            "externalName": entry["name"],
            "externalID": entry["id"],
            "description": "A managed service.",
        });
        json_patch::merge(&mut spec, &shared);
        let meta = &broker["metadata"];
        let owner =
            json!([{"apiVersion": API_VERSION, "kind": broker["kind"], "name": meta["name"], "uid": meta["uid"]}]);
        let mut made = json!({"apiVersion": API_VERSION, "kind": naming.kind(kind), "spec": spec});
        let meta = json!({
            "name": escaped(text(entry, "/id")),
            "namespace": meta["namespace"],
            "ownerReferences": meta.get("uid").filter(|_| naming == Naming::Cluster).map(|_| owner),
        });
        json_patch::merge(&mut made, &json!({"metadata": meta}));
        made
    };
    let passes = |object: &Value, field: &str| {
        let rules = items(broker, &format!("/spec/catalogRestrictions/{field}"));
        rules.iter().all(|rule| admits(text(rule, ""), object, naming))
    };
    let mut listed = Vec::new();
    for service in items(catalog, "/services") {
        let class =
            object("Class", service, json!({"bindable": true, "bindingRetrievable": false, "planUpdatable": true}));
        let plan = |plan: &Value| {
            let spec =
                json!({"free": plan["free"] != false, naming.field("ClassRef"): {"name": class["metadata"]["name"]}});
            object("Plan", plan, spec)
        };
        let plans = items(service, "/plans").iter().map(plan).filter(|it| passes(it, "servicePlan")).collect_vec();
        if passes(&class, "serviceClass") && !plans.is_empty() {
            listed.extend([class].into_iter().chain(plans));
        }
    }
    listed
}

/// One requirement in the syntax of label selectors.
fn admits(rule: &str, object: &Value, naming: Naming) -> bool {
    let operators = [" notin ", " in ", "!=", "==", "="];
    let Some((operator, (property, values))) = operators.iter().find_map(|it| Some((*it, rule.split_once(it)?))) else {
        return false;
    };
    let value = match property.trim() {
        "name" => text(object, "/metadata/name").into(),
        "spec.externalName" => text(object, "/spec/externalName").into(),
        "spec.externalID" => text(object, "/spec/externalID").into(),
        "spec.free" => object["spec"]["free"].to_string(),
        class if class == format!("spec.{}.name", naming.field("Class")) => {
            text(&object["spec"][naming.field("ClassRef")], "/name").into()
        }
        _ => return false,
    };
    let is_listed = values.split(['(', ',', ')']).any(|it| it.trim() == value);
    is_listed != [" notin ", "!="].contains(&operator)
}

/// An ID as an object's name. IDs too long for a name are not modelled.
fn escaped(id: &str) -> String {
    let keeps =
        |at: usize, it: char| matches!(it, 'a'..='y' | '0'..='9') || (it == '-' && at != 0 && at != id.len() - 1);
    id.char_indices().map(|(at, it)| if keeps(at, it) { it.into() } else { format!("z{:x}z", it as u32) }).collect()
}
