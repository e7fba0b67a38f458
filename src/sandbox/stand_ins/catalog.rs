//! Service Catalog's relist, for one broker: the classes and plans that pass its restrictions become objects.

use serde_json::{Value, json};

use super::{Kube, Result, items, key_of, text};
use crate::areas::catalog::expression::{CLASS_OF_PLAN, CLASS_PROPERTIES, Expression, PLAN_PROPERTIES};
use crate::areas::catalog::{API_VERSION, Offer};
use crate::sources::Key;

/// A class and a plan for each offer that passes, named by the broker's scope.
pub fn listing(broker: &Value, catalog: &[Offer]) -> Vec<Value> {
    let Key { namespace, name } = key_of(broker);
    let passes = |offer: &&Offer| {
        [(true, "serviceClass", CLASS_PROPERTIES), (false, "servicePlan", PLAN_PROPERTIES)].into_iter().all(
            |(on_class, field, properties)| {
                let rules =
                    items(broker, &format!("/spec/catalogRestrictions/{field}")).iter().filter_map(Value::as_str);
                // Each scope knows the class's name under its own property only.
                let mut rules = rules.map(|it| {
                    if namespace.is_empty() {
                        it.into()
                    } else {
                        it.replace(CLASS_OF_PLAN, "unknown").replace("spec.serviceClass.name", CLASS_OF_PLAN)
                    }
                });
                rules.all(|rule| {
                    Expression::parse(&rule, properties)
                        .is_ok_and(|it| it.admits(|property| offer.property(on_class, property)))
                })
            },
        )
    };
    let (kind, field) =
        if namespace.is_empty() { ("ClusterService", "clusterService") } else { ("Service", "service") };
    let object = |of: &str, object: &str, mut spec: Value| {
        json_patch::merge(&mut spec, &json!({format!("{field}BrokerName"): name, "description": "A managed service."}));
        let mut made = json!({
            "apiVersion": API_VERSION,
            "kind": format!("{kind}{of}"),
            "metadata": {"name": object},
            "spec": spec,
        });
        json_patch::merge(&mut made, &json!({"metadata": {"namespace": broker["metadata"]["namespace"]}}));
        made
    };
    let pair = |it: &Offer| {
        let class = json!({
            "externalName": it.class,
            "externalID": it.class_id,
            "bindable": true,
            "bindingRetrievable": false,
            "planUpdatable": true,
        });
        let plan = json!({
            "externalName": it.plan,
            "externalID": it.plan_id,
            "free": it.free,
            format!("{field}ClassRef"): {"name": it.class_object},
        });
        [object("Class", &it.class_object, class), object("Plan", &it.plan_object, plan)]
    };
    itertools::Itertools::unique(catalog.iter().filter(passes).flat_map(pair)).collect()
}

/// Plans that are no longer listed are flagged, as they are while an instance uses them.
pub async fn relist(kube: &Kube, broker: &Value, catalog: &[Offer]) -> Result {
    let listed = listing(broker, catalog);
    for object in &listed {
        if kube.find(object).await?.is_none() {
            kube.create(object).await?;
        }
    }
    let (kind, field) = if key_of(broker).namespace.is_empty() {
        ("ClusterServicePlan", "clusterService")
    } else {
        ("ServicePlan", "service")
    };
    let is_its = |plan: &&Value| {
        key_of(plan).namespace == key_of(broker).namespace
            && text(plan, &format!("/spec/{field}BrokerName")) == key_of(broker).name
    };
    for plan in kube.list((API_VERSION, kind)).await?.iter().filter(is_its) {
        let is_listed = listed.iter().any(|it| it["kind"] == kind && key_of(it) == key_of(plan));
        kube.set_status(plan, json!({"removedFromBrokerCatalog": !is_listed})).await?;
    }
    Ok(())
}
