//! Whole objects, and the API resources that serve them.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Key, Meta, ObjectRef, from_value, meta_of, qualified};
use crate::sources::ApiError;
use crate::text::Str;

/// A resource as discovery describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// The name of the cluster that serves it.
    pub cluster: Str,
    pub group: Str,
    pub version: Str,
    pub kind: Str,
    pub plural: Str,
    pub namespaced: bool,
    pub short_names: Vec<String>,
    pub verbs: Vec<String>,
}

impl Resource {
    pub fn api_version(&self) -> String {
        api_version(&self.group, &self.version)
    }

    pub fn qualified(&self) -> String {
        qualified(&self.plural, &self.group)
    }

    pub fn named(&self, key: Key) -> ObjectRef {
        ObjectRef::new(&self.group, &self.kind, key)
    }

    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }

    /// The URL path of an object, or of a collection if the name is empty.
    pub fn path(&self, key: &Key) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let mut path = format!("/{root}/{}", self.api_version());
        if self.namespaced && !key.namespace.is_empty() {
            path += &format!("/namespaces/{}", path_segment(&key.namespace));
        }
        path += &format!("/{}", self.plural);
        if !key.name.is_empty() {
            path += &format!("/{}", path_segment(&key.name));
        }
        path
    }
}

pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}

/// Escapes a name for a URL path or a header name.
pub fn path_segment(name: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(name, RESERVED)
}

/// An object with every field, secrets included. It is shown only after redaction.
#[derive(Clone)]
pub struct RawObject {
    pub resource: Arc<Resource>,
    pub meta: Meta,
    pub json: Value,
}

impl RawObject {
    pub fn new(resource: &Arc<Resource>, mut json: Value) -> Result<Self, ApiError> {
        let meta = meta_of(&json)?;
        // Items of a built-in kind's list come without these.
        json["apiVersion"] = resource.api_version().into();
        json["kind"] = resource.kind.as_str().into();
        Ok(Self { resource: resource.clone(), meta, json })
    }

    pub fn reference(&self) -> ObjectRef {
        self.resource.named(self.meta.key())
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        from_value(&self.json).map_err(|cause| ApiError::Garbled(format!("{}: {cause}", self.reference())))
    }
}

/// Release 0.1 kept an unfinished operation in this annotation on its target. Tenants can write it.
pub const OPERATION_ANNOTATION: &str = "tenure.dev/operation";

/// Anyone may ask a controller to run now by setting this, and it changes nothing about the object.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// An object without what churns: its status, requests to reconcile it, and the server's and tenure's bookkeeping.
pub fn without_volatile_fields(object: &Value) -> Value {
    let mut without_volatile_fields = object.clone();
    if let Some(fields) = without_volatile_fields.as_object_mut() {
        fields.shift_remove("status");
    }
    if let Some(meta) = without_volatile_fields.get_mut("metadata").and_then(Value::as_object_mut) {
        for field in ["resourceVersion", "generation", "managedFields", "creationTimestamp"] {
            meta.shift_remove(field);
        }
        if let Some(annotations) = meta.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| ![OPERATION_ANNOTATION, REQUESTED_AT].contains(&key.as_str()));
            if annotations.is_empty() {
                meta.shift_remove("annotations");
            }
        }
    }
    without_volatile_fields
}
