//! Objects that stay in the inventory, and are destroyed all the same.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::merge::Run;
use crate::areas::flux::{HELM, has_marker, release_identity};
use crate::sources::{Whole, contains, meta_of};

/// The fields that Kubernetes does not let change, for the kinds of which that is known.
fn immutable_fields(live: &Whole) -> Option<&'static str> {
    Some(match (&*live.resource.group, &*live.resource.kind) {
        ("", "ConfigMap" | "Secret") if live.json["immutable"] == true => "/type /immutable /data /binaryData",
        ("", "Secret") => "/type",
        ("", "Service") => "/spec/clusterIP /spec/clusterIPs",
        ("", "PersistentVolumeClaim") => {
            "/spec/accessModes /spec/storageClassName /spec/volumeMode /spec/volumeName /spec/selector \
             /spec/dataSource /spec/dataSourceRef"
        }
        ("apps", "Deployment" | "DaemonSet") => "/spec/selector",
        ("apps", "StatefulSet") => {
            "/spec/selector /spec/serviceName /spec/volumeClaimTemplates /spec/podManagementPolicy"
        }
        ("batch", "Job") => "/spec/selector /spec/template /spec/completions /spec/completionMode",
        ("rbac.authorization.k8s.io", _) => "/roleRef",
        ("", "ConfigMap" | "Namespace" | "ServiceAccount" | "LimitRange")
        | ("batch", "CronJob")
        | ("networking.k8s.io", "Ingress" | "NetworkPolicy")
        | ("autoscaling" | "policy", _) => "",
        (group, _) if group.ends_with(".toolkit.fluxcd.io") => "",
        _ => return None,
    })
}

fn is_forced(run: &Run, live: &Whole, rendered: &Value) -> bool {
    let is_marked = |meta| has_marker(meta, "force", "enabled");
    run.kustomization.spec.force || is_marked(&live.meta) || meta_of(rendered).as_ref().is_ok_and(is_marked)
}

/// Why it is certain to be.
pub fn recreation(run: &Run, live: &Whole, rendered: &Value) -> Option<&'static str> {
    if live.resource.group == HELM && release_identity(&live.json) != release_identity(rendered) {
        return Some("uninstalled and installed anew: its release name, target or storage namespace, or chart changes");
    }
    if !is_forced(run, live, rendered) {
        return None;
    }
    let [old, new] = [&live.json, rendered].map(as_stored);
    // The server fills in defaults, except in a workload's selector and in data. It adds no list.
    let changes = |pointer: &str| match (old.pointer(pointer).unwrap_or(&Value::Null), new.pointer(pointer)) {
        (old, Some(new)) if ["/spec/selector", "/data"].contains(&pointer) && live.resource.kind != "Job" => old != new,
        (old, new) => new.is_some_and(|new| !contains(old, new) || drops_a_list(old, new)),
    };
    immutable_fields(live)?
        .split_whitespace()
        .any(changes)
        .then_some("recreated: an immutable field changes while force is on")
}

/// Whether force is on for a changing object whose kind may have immutable fields.
pub fn may_be_recreated(run: &Run, live: &Whole, rendered: &Value) -> bool {
    let content = |object: &Value| {
        let mut content = as_stored(object);
        json_patch::merge(&mut content, &json!({"apiVersion": null, "metadata": null}));
        content
    };
    immutable_fields(live).is_none()
        && is_forced(run, live, rendered)
        && !contains(&content(&live.json), &content(rendered))
}

fn drops_a_list(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Array(old), Value::Null) => !old.is_empty(),
        (Value::Array(old), Value::Array(new)) => old.iter().zip(new).any(|(old, new)| drops_a_list(old, new)),
        (Value::Object(fields), _) => fields.iter().any(|(name, old)| drops_a_list(old, &new[name])),
        _ => false,
    }
}

/// With one spelling for what the server rewrites: a Secret's `stringData`, and quantities.
fn as_stored(object: &Value) -> Value {
    let mut stored = object.clone();
    for (key, text) in object["stringData"].as_object().into_iter().flatten() {
        let encoded = BASE64_STANDARD.encode(text.as_str().unwrap_or_default());
        json_patch::merge(&mut stored, &json!({"data": {key: encoded}}));
    }
    spell_quantities(&mut stored, false);
    stored
}

fn spell_quantities(value: &mut Value, is_quantity: bool) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                spell_quantities(field, is_quantity || ["requests", "limits", "hard"].contains(&name.as_str()));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| spell_quantities(item, false)),
        _ if is_quantity && let Some(amount) = thousandths(value) => *value = amount.into(),
        _ => {}
    }
}

fn thousandths(quantity: &Value) -> Option<f64> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), String::from);
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = |of: f64, suffixes: &[&str]| Some(of.powi(suffixes.iter().position(|it| *it == suffix)? as i32));
    let binary = || Some(1000. * power(1024., &["", "Ki", "Mi", "Gi", "Ti", "Pi"])?);
    Some((number.parse::<f64>().ok()? * power(1000., &["m", "", "k", "M", "G", "T", "P"]).or_else(binary)?).round())
}
