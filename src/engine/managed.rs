//! The objects that the product owns: how they are labelled, compared and replaced.

use serde_json::{Value, json};

use crate::sources::{
    Action, Key, Kind, Meta, ObjectRef, RawObject, Scope, Write, contains, group_of, qualified, without_volatile_fields,
};

pub const OWN_GROUP: &str = "tenure.dev";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Which part of the product an object belongs to, so that no part prunes another's.
pub const PART: &str = "tenure.dev/part";

pub fn is_managed(meta: &Meta) -> bool {
    meta.labels.get(MANAGED_BY) == Some("tenure")
}

/// Selects the objects of one part of the product.
pub fn managed_scope(part: &str) -> Scope {
    Scope::default().labelled(MANAGED_BY, "tenure").labelled(PART, part)
}

/// The skeleton of an object that the product manages, with `body` merged in.
pub fn managed(api_version: &str, kind: &str, key: &Key, part: &str, body: Value) -> Value {
    let labels = json!({MANAGED_BY: "tenure", PART: part});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": key.name, "labels": labels}});
    if !key.namespace.is_empty() {
        object["metadata"]["namespace"] = json!(key.namespace);
    }
    json_patch::merge(&mut object, &body);
    object
}

/// An object of one of the product's own cluster-scoped kinds.
pub fn own_object(kind: &Kind, name: &str, part: &str, spec: impl serde::Serialize) -> Value {
    let mut object = managed(&format!("{OWN_GROUP}/v1alpha1"), kind.name, &Key::global(name), part, json!({}));
    object["spec"] = json!(spec);
    object
}

/// The CRD of such a kind. No binding inside a namespace reaches a cluster-scoped object, so tenants cannot write it.
///
/// `columns` has the title and the path in `spec` of each that kubectl prints. `fields` has the schemas of those fields
/// that the server is to check.
pub fn own_crd(kind: &Kind, description: &str, columns: &[(&str, &str)], fields: Value) -> Value {
    let columns =
        columns.iter().map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": format!(".spec.{path}")}));
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    let mut spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json_patch::merge(&mut spec, &json!({"properties": fields}));
    let schema =
        json!({"description": description, "type": "object", "properties": {"spec": spec}, "required": ["spec"]});
    let version = json!({
        "name": "v1alpha1",
        "served": true,
        "storage": true,
        "additionalPrinterColumns": columns.chain([age]).collect::<Value>(),
        "schema": {"openAPIV3Schema": schema},
    });
    let names = json!({"kind": kind.name, "plural": kind.plural});
    let spec = json!({"group": OWN_GROUP, "scope": "Cluster", "names": names, "versions": [version]});
    let key = Key::global(&qualified(kind.plural, OWN_GROUP));
    managed("apiextensions.k8s.io/v1", "CustomResourceDefinition", &key, super::ENFORCEMENT, json!({"spec": spec}))
}

pub fn is_own_crd(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition" && object["spec"]["group"] == OWN_GROUP
}

pub fn reference_of(object: &Value) -> ObjectRef {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    ObjectRef::new(
        group_of(text("/apiVersion")),
        text("/kind"),
        Key::new(text("/metadata/namespace"), text("/metadata/name")),
    )
}

/// Whether the object has exactly the desired content. Its metadata may hold more.
pub fn is_as_desired(live: &Value, desired: &Value) -> bool {
    // The server adds defaults to most kinds. A policy's are spelled out, because any addition could disarm it.
    let exact = desired["apiVersion"] == "admissionregistration.k8s.io/v1";
    contains(live, desired) && (!exact || live["spec"] == desired["spec"])
}

/// Others' labels, annotations and finalizers stay.
pub fn replacement(live: RawObject, desired: &Value) -> Write {
    let mut replacement = desired.clone();
    replacement["metadata"] = without_volatile_fields(&live.json)["metadata"].clone();
    json_patch::merge(&mut replacement["metadata"], &desired["metadata"]);
    Write::new(live, Action::Replace(replacement))
}
