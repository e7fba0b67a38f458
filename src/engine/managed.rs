//! The objects that the product owns: how they are labelled, compared and replaced.

use serde_json::{Value, json};

use crate::sources::{
    Action, Key, Meta, ObjectRef, RawObject, Scope, Write, contains, group_of, without_volatile_fields,
};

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
