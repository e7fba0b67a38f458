//! Writes to a Kubernetes cluster, as steps of a plan.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use super::document::canonical_digest;
use super::{BackendRef, Change, Content, Loss, Preconditions, StepDocument, WaitCondition, WriteAccess};
use crate::engine::{LiveReader, Registry, Result};
use crate::sources::{
    Action, Key, LAST_APPLIED, ObjectRef, REQUESTED_AT, RawObject, Write, qualified, without_volatile_fields,
};
use crate::text::{Str, sanitize};

#[derive(Clone)]
pub struct ClusterWrite {
    pub write: Write,
    /// It only works once the steps before it are done, so the server cannot try it beforehand.
    pub deferred: bool,
}

impl ClusterWrite {
    /// What an update changes, so that an approval of it cannot be used twice.
    pub(super) fn generation(&self) -> Option<Str> {
        let meta = &self.write.object.meta;
        let counted =
            if meta.generation > 0 { meta.generation.to_string().into() } else { meta.resource_version.clone() };
        matches!(self.write.action, Action::Replace(_) | Action::Patch(_)).then_some(counted)
    }
}

impl Change for ClusterWrite {
    fn source(&self) -> Option<&Str> {
        Some(&self.write.object.resource.cluster)
    }

    fn summary(&self) -> String {
        match self.write.subresource {
            "" => format!("{} {}", self.write.verb(), self.write.target()),
            subresource => format!("{} {subresource} of {}", self.write.verb(), self.write.target()),
        }
    }

    fn diff(&self, registry: &Registry) -> String {
        write_diff(registry, &self.write)
    }

    fn document(&self, live: &LiveReader) -> Result<StepDocument> {
        let (write, registry) = (&self.write, live.registry());
        let RawObject { resource, meta, json } = &write.object;
        let redacted = |fields: Value| Content::Fields(registry.redact_as(&resource.group, &resource.kind, fields));
        let content = match &write.action {
            Action::Delete => Content::Removal,
            // A status reports on a spec that the user has seen, and holds timestamps.
            _ if write.subresource == "status" => Content::None,
            Action::Create => redacted(without_volatile_fields(json)),
            Action::Patch(patch) => redacted(patch.clone()),
            Action::Replace(_) => {
                let after = write.after().unwrap_or_default();
                redacted(merge_patch_between(&without_volatile_fields(json), &without_volatile_fields(&after)))
            }
        };
        let subresource = if write.subresource.is_empty() { String::new() } else { format!(" {}", write.subresource) };
        Ok(StepDocument {
            backend: BackendRef::of(live)?,
            verb: write.verb().into(),
            target: format!("{} {}{subresource}", qualified(&resource.kind, &resource.group), meta.key()),
            preconditions: match write.action {
                Action::Create => Preconditions { absent: true, ..Preconditions::default() },
                _ => preconditions(registry, &write.object),
            },
            content,
        })
    }

    fn losses(&self) -> Vec<Loss> {
        Loss::of_write(&self.write).into_iter().collect()
    }

    fn apply(&self, live: &LiveReader, access: &WriteAccess) -> Result<()> {
        Ok(live.cluster().wait(live.cluster().write(access.key, &self.write, &access.attribution))?)
    }
}

/// A digest of a secret could be guessed at, so secret fields are pinned by the object's version instead.
fn preconditions(registry: &Registry, object: &RawObject) -> Preconditions {
    let mut fields = without_volatile_fields(&object.json);
    if let Some(annotations) = fields.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.shift_remove(LAST_APPLIED);
    }
    let (redacted, meta) = (registry.redact(&fields), &object.meta);
    let version = match meta.generation {
        0 => meta.resource_version.clone(),
        generation => format!("generation {generation}").into(),
    };
    Preconditions {
        absent: false,
        generation: None,
        uid: Some(meta.uid.clone()).filter(|uid| !uid.is_empty()),
        revision: (redacted != fields).then_some(version),
        fields: Some(canonical_digest(redacted)),
    }
}

/// The JSON merge patch that turns one value into the other.
pub fn merge_patch_between(before: &Value, after: &Value) -> Value {
    let (Some(old), Some(new)) = (before.as_object(), after.as_object()) else { return after.clone() };
    let removed = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name, Value::Null));
    let changed = new.iter().filter(|(name, value)| before[*name] != **value);
    removed.chain(changed.map(|(name, value)| (name, merge_patch_between(&before[name], value)))).collect()
}

/// The change as a diff of YAML, with secrets redacted.
fn write_diff(registry: &Registry, write: &Write) -> String {
    if write.action == Action::Delete {
        return String::new();
    }
    let yaml = |object: Option<&Value>| {
        let Some(whole) = object else { return String::new() };
        let mut object = without_volatile_fields(whole);
        // Asking a controller to run can be all that a step does.
        if let Some(request) = whole["metadata"]["annotations"].get(REQUESTED_AT) {
            object["metadata"]["annotations"][REQUESTED_AT] = request.clone();
        }
        object.sort_all_objects();
        registry.redacted_yaml(&object)
    };
    let (before, after) = (yaml(write.before()), yaml(write.after().as_ref()));
    let diff = TextDiff::from_lines(&before, &after);
    let mut unified = diff.unified_diff();
    let hunks = unified.context_radius(2).iter_hunks().map(|hunk| {
        hunk.iter_changes().map(|change| format!("{}{}\n", change.tag(), change.value().trim_end())).collect::<String>()
    });
    hunks.collect::<Vec<_>>().join(" ...\n")
}

/// The API server serves the kind of a CRD that was just created.
#[derive(Serialize)]
pub struct KindServed {
    pub group: Str,
    pub kind: Str,
}

impl WaitCondition for KindServed {
    fn name(&self) -> &'static str {
        "kind-served"
    }

    fn until(&self) -> String {
        format!("{} is served", qualified(&self.kind, &self.group))
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    fn pending(&self, live: &LiveReader) -> Result<Option<String>> {
        Ok(live.resource(&self.group, &self.kind)?.is_none().then(|| "not yet".into()))
    }
}

/// The write that creates an Event about an object. `id` makes its name. `kubectl describe` finds it by the UID.
pub fn event(
    live: &LiveReader,
    about: &ObjectRef,
    uid: &str,
    id: &str,
    reason: &str,
    warning: bool,
    message: &str,
) -> Result<Write> {
    let api_version = live.resource(&about.group, &about.kind)?.map(|resource| resource.api_version());
    let Key { namespace, name } = &about.key;
    let home = if namespace.is_empty() { "default" } else { namespace };
    live.creation(json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("tenure.{id}"), "namespace": home},
        "involvedObject": {
            "apiVersion": api_version, "kind": about.kind, "namespace": namespace, "name": name, "uid": uid,
        },
        "type": if warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": sanitize(message),
        "source": {"component": "tenure"},
        "lastTimestamp": format!("{:.0}", jiff::Timestamp::now()),
    }))
}
