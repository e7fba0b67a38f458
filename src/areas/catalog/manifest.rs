//! The file that `visibility apply` is given. A field that is passed over could leave a broker open to all.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::declaration::Delivery;
use super::{API_VERSION, ClusterServiceBroker, PlanVisibility, VISIBILITY_VERSION};
use crate::engine::reference_of;
use crate::sources::{BadInput, Projection, read_documents, without_volatile_fields};
use crate::text::{Str, without_url_credentials};

const TOP_FIELDS: &[&str] = &["apiVersion", "kind", "metadata", "spec", "status"];
const BROKER_FIELDS: &[&str] = &[
    "url",
    "authInfo",
    "caBundle",
    "insecureSkipTLSVerify",
    "relistBehavior",
    "relistDuration",
    "relistRequests",
    "catalogRestrictions",
];

pub struct Manifest {
    pub name: Str,
    /// The PlanVisibility's.
    pub spec: Value,
    /// The file is a broker that does not say whom it serves.
    pub is_silent: bool,
    /// A stock broker.
    pub broker: Option<Value>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self, BadInput> {
        Self::of(&read_documents(path)?).map_err(|cause| BadInput::new(path.display(), cause))
    }

    fn of(documents: &[Value]) -> Result<Self, String> {
        let (mut declared, mut broker) = (None, None);
        for (number, document) in (1..).zip(documents) {
            let (object, fault) = (reference_of(document), |cause: &str| format!("document {number}: {cause}"));
            only_fields(document, "", TOP_FIELDS).map_err(|cause| fault(&cause))?;
            let slot = match () {
                () if PlanVisibility::KIND.describes(&object) => &mut declared,
                () if ClusterServiceBroker::KIND.describes(&object) => &mut broker,
                () => {
                    return Err(fault(&format!(
                        "kind {} of apiVersion {} is neither a PlanVisibility of {VISIBILITY_VERSION} nor a \
                         ClusterServiceBroker of {API_VERSION}",
                        document["kind"], document["apiVersion"],
                    )));
                }
            };
            match () {
                () if object.key.name.is_empty() => return Err(fault("metadata.name is missing")),
                () if !document["spec"].is_object() => return Err(fault("spec is missing")),
                () if slot.is_some() => return Err(fault(&format!("a second {}; give one at a time", object.kind))),
                () => *slot = Some(without_volatile_fields(document)),
            }
        }
        let Ok(name) = documents.iter().map(|it| reference_of(it).key.name).all_equal_value() else {
            return Err(
                "must hold one PlanVisibility, one ClusterServiceBroker, or one of each with the same name".into()
            );
        };
        let is_silent = declared.is_none()
            && broker.iter().all(|it| {
                let given = &it["spec"]["catalogRestrictions"];
                *given != json!({}) && ["namespaces", "tenants"].iter().all(|list| given.get(list).is_none())
            });
        let spec = declared.map(|it| it["spec"].clone()).or_else(|| broker.as_mut().map(split)).unwrap_or_default();
        broker.iter().try_for_each(|broker| check_stock(&broker["spec"]))?;
        Ok(Self { name, spec, is_silent, broker })
    }
}

fn only_fields(object: &Value, place: &str, known: &[&str]) -> Result<(), String> {
    let unknown = object.as_object().into_iter().flat_map(|it| it.keys()).find(|key| !known.contains(&key.as_str()));
    unknown.map_or(Ok(()), |key| Err(format!("unknown field `{place}{key}`, expected one of {}", known.join(", "))))
}

/// The API server drops what a stock broker does not have.
fn check_stock(spec: &Value) -> Result<(), String> {
    only_fields(spec, "spec.", BROKER_FIELDS)
        .and(only_fields(&spec["catalogRestrictions"], "spec.catalogRestrictions.", &["serviceClass", "servicePlan"]))
        .map_err(|cause| format!("the ClusterServiceBroker: {cause}"))?;
    match spec["url"].as_str() {
        Some(url) if without_url_credentials(url) != url => {
            Err("spec.url holds a password; put it in a Secret, under authInfo".into())
        }
        _ => Ok(()),
    }
}

/// Takes a declaration's fields out of a broker.
fn split(broker: &mut Value) -> Value {
    let mut take = |field: &str| broker["spec"].as_object_mut().and_then(|spec| spec.shift_remove(field));
    let restrictions = take("catalogRestrictions").unwrap_or(json!({}));
    let is_limited = ["namespaces", "tenants"].iter().any(|list| !restrictions[list][0].is_null());
    let delivery = if is_limited { Delivery::Brokers } else { Delivery::Admission };
    let mut spec = json!({"delivery": delivery, "catalogRestrictions": restrictions});
    for field in ["delivery", "credentials"] {
        if let Some(value) = take(field) {
            spec[field] = value;
        }
    }
    spec
}
