//! Whole objects pass through here before anyone sees them.

use serde_json::Value;

use super::{Registry, reference_of};
use crate::sources::{LAST_APPLIED, ObjectRef};
use crate::text::{REDACTED, sanitize_json, without_url_credentials};

/// Fields of a kind that can hold secrets. In a path, `*` is every item or value.
pub struct SecretFields {
    pub group: &'static str,
    pub kinds: &'static [&'static str],
    pub paths: &'static [&'static str],
}

impl Registry {
    pub fn redact(&self, object: &Value) -> Value {
        let ObjectRef { group, kind, .. } = reference_of(object);
        self.redact_as(&group, &kind, object.clone())
    }

    /// For a part of an object, such as a patch, which does not say its own kind.
    pub fn redact_as(&self, group: &str, kind: &str, mut shown: Value) -> Value {
        let applies = |fields: &&SecretFields| fields.group == group && fields.kinds.contains(&kind);
        for path in self.areas.iter().flat_map(|area| area.secrets).filter(applies).flat_map(|fields| fields.paths) {
            hide(&mut shown, &path.split('.').collect::<Vec<_>>());
        }
        hide(&mut shown, &["metadata", "annotations", LAST_APPLIED]);
        if let Some(meta) = shown.get_mut("metadata").and_then(Value::as_object_mut) {
            meta.shift_remove("managedFields");
        }
        hide_url_credentials(&mut shown);
        shown
    }

    pub fn has_secret_fields(&self, group: &str, kind: &str) -> bool {
        self.areas.iter().flat_map(|area| area.secrets).any(|it| it.group == group && it.kinds.contains(&kind))
    }

    pub fn redacted_yaml(&self, object: &Value) -> String {
        to_yaml(&self.redact(object))
    }
}

/// YAML lets bidirectional marks through raw, and spells their escapes as JSON does.
pub fn to_yaml(value: &Value) -> String {
    sanitize_json(&serde_saphyr::to_string(value).expect("JSON can always be written as YAML")).into_owned()
}

/// Whether redaction has taken anything out of the value.
pub fn is_redacted(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(REDACTED),
        Value::Array(items) => items.iter().any(is_redacted),
        Value::Object(fields) => fields.values().any(is_redacted),
        _ => false,
    }
}

fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn hide(value: &mut Value, path: &[&str]) {
    match path {
        [] if value.is_null() => {}
        [] => *value = REDACTED.into(),
        ["*", rest @ ..] => children(value).into_iter().for_each(|child| hide(child, rest)),
        [field, rest @ ..] => value.get_mut(field).into_iter().for_each(|child| hide(child, rest)),
    }
}

fn hide_url_credentials(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_url_credentials(text).into_owned(),
        _ => children(value).into_iter().for_each(hide_url_credentials),
    }
}
