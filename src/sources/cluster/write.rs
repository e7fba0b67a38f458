//! Changing objects: guarded against whatever changed since they were read, and confirmed by reading back.

use http::Method;
use serde_json::{Value, json};

use super::{Access, ActingAs, ApiError, Call, Cluster, Identity, LONG_DEADLINE};
use crate::sources::http::user_agent_with;
use crate::sources::{Key, Kind, ObjectRef, REQUESTED_AT, RawObject, Resource, WriteKey, without_volatile_fields};

/// Flux drops fields whose manager's name starts with `kubectl`; it leaves this one's alone.
const MANAGER: &str = "tenure";
/// Status churn can make a write lose the race for the resource version a few times.
const ATTEMPTS: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create,
    Replace(Value),
    /// A JSON merge patch.
    Patch(Value),
    Delete,
}

/// One change to one object.
#[derive(Clone)]
pub struct Write {
    /// The object as it was read, or the one to create.
    pub object: RawObject,
    pub action: Action,
    pub subresource: &'static str,
    /// It holds for the same object, whatever has changed in it since it was read.
    pub is_pinned_by_uid: bool,
    /// tenure's controller works towards the same end, so losing a race is no failure. A wait reads the result back.
    pub may_be_overtaken: bool,
    /// Its patch holds [`Self::TIME`].
    pub is_stamped: bool,
}

/// Who a write is sent as, and under which id the API server's audit log records it.
#[derive(Clone, Default)]
pub struct Attribution {
    pub acting_as: Option<Identity>,
    pub direct_waiver: Option<DirectWaiver>,
    pub audit_id: String,
}

/// Break-glass without impersonation. It is carried by the only options of a request that admission policies see.
#[derive(Clone)]
pub struct DirectWaiver {
    /// For a create or an update.
    pub field_manager: String,
    /// For a delete.
    pub grace_period: u32,
    /// The resources on whose deletion a policy looks for that mark. Any other might take it literally.
    pub marked_resources: Vec<String>,
    /// For the server's audit log, which records it as part of the user agent.
    pub remark: String,
}

impl Write {
    /// Stands for the time at which it is sent. A plan with the time itself would never be the one that was approved.
    pub const TIME: &str = "<time of the change>";

    pub fn new(object: RawObject, action: Action) -> Self {
        Self { object, action, subresource: "", is_pinned_by_uid: false, may_be_overtaken: false, is_stamped: false }
    }

    /// For a write that follows another to the same object, which the server may have added to.
    pub fn pinned_by_uid(self) -> Self {
        Self { is_pinned_by_uid: true, ..self }
    }

    /// Creates an object of a kind that the cluster does not serve yet.
    pub fn creation_of(cluster: &str, kind: &Kind, object: Value) -> Result<Self, ApiError> {
        let version = object["apiVersion"].as_str().and_then(|it| it.rsplit('/').next()).unwrap_or_default().into();
        let (group, plural, (short_names, verbs)) = (kind.group.into(), kind.plural.into(), Default::default());
        let resource = Resource {
            cluster: cluster.into(),
            group,
            version,
            kind: kind.name.into(),
            plural,
            namespaced: kind.namespaced,
            short_names,
            verbs,
        };
        Ok(Self::new(RawObject::new(&resource.into(), object)?, Action::Create))
    }

    pub fn patch(object: RawObject, patch: Value) -> Self {
        Self::new(object, Action::Patch(patch))
    }

    pub fn through(self, subresource: &'static str) -> Self {
        Self { subresource, ..self }
    }

    pub fn target(&self) -> ObjectRef {
        self.object.reference()
    }

    pub fn verb(&self) -> &'static str {
        match self.action {
            Action::Create => "create",
            Action::Replace(_) => "update",
            Action::Patch(_) => "patch",
            Action::Delete => "delete",
        }
    }

    pub fn before(&self) -> Option<&Value> {
        (self.action != Action::Create).then_some(&self.object.json)
    }

    pub fn after(&self) -> Option<Value> {
        match &self.action {
            Action::Create => Some(self.object.json.clone()),
            Action::Replace(desired) => {
                let mut after = desired.clone();
                after["metadata"]["uid"] = self.object.meta.uid.as_str().into();
                // Only a write through the status subresource replaces the status.
                if let Some(status) = self.object.json.get("status").filter(|_| after["status"].is_null()) {
                    after["status"] = status.clone();
                }
                Some(after)
            }
            Action::Patch(patch) => Some(merged(&self.object.json, patch)),
            Action::Delete => None,
        }
    }

    /// Whether it takes a finalizer off an object that is being deleted, and so lets it go.
    pub fn releases(&self) -> bool {
        let meta = &self.object.meta;
        let kept = |after: Value| after["metadata"]["finalizers"].as_array().map_or(0, Vec::len);
        meta.is_terminating() && self.after().is_some_and(|after| kept(after) < meta.finalizers.len())
    }

    pub fn access(&self) -> Access {
        let (resource, meta) = (&self.object.resource, &self.object.meta);
        let name = if self.action == Action::Create { "" } else { &meta.name };
        // A request for a namespace is authorised as if it were made inside it.
        let is_namespace = resource.group.is_empty() && resource.plural == "namespaces";
        let access = Access::to(self.verb(), &resource.group, &resource.plural);
        Access {
            subresource: self.subresource.into(),
            ..access.on(if is_namespace { name } else { &meta.namespace }, name)
        }
    }

    fn stamped(&self) -> serde_json::Result<Option<Self>> {
        let (Action::Patch(patch), true) = (&self.action, self.is_stamped) else { return Ok(None) };
        let patch = patch.to_string().replace(Self::TIME, &format!("{:.0}", jiff::Timestamp::now()));
        Ok(Some(Self { action: Action::Patch(serde_json::from_str(&patch)?), ..self.clone() }))
    }

    /// Whether the object, as it now is, shows this change.
    fn is_shown_by(&self, live: Option<&RawObject>, was_accepted: bool) -> bool {
        let Some(live) = live else {
            // Releasing its last finalizer lets an object go.
            return self.action == Action::Delete || self.object.meta.is_terminating();
        };
        let same = live.meta.uid == self.object.meta.uid;
        match &self.action {
            Action::Create => contains(&live.json, &without_volatile_fields(&self.object.json)),
            Action::Replace(desired) => {
                let [before, desired, now] = [&self.object.json, desired, &live.json].map(|it| self.written(it));
                // The old object contains a replacement that only drops fields. But the server may fill some in again.
                let has_landed = match was_accepted {
                    true => live.meta.resource_version != self.object.meta.resource_version,
                    false => now != before && !keeps_dropped(&before, &desired, &now),
                };
                same && has_landed && contains(&now, &desired)
            }
            Action::Patch(patch) => same && contains(&live.json, patch),
            Action::Delete => !same || live.meta.is_terminating(),
        }
    }

    /// The part of a replacement that the server stores.
    fn written(&self, desired: &Value) -> Value {
        if self.subresource == "status" {
            json!({"status": desired["status"]})
        } else {
            without_volatile_fields(desired)
        }
    }

    /// Whether what this change was decided on still holds: the fields that a patch sets, or else all but status.
    fn still_applies_to(&self, live: &RawObject) -> bool {
        live.meta.uid == self.object.meta.uid
            && match &self.action {
                _ if self.is_pinned_by_uid => true,
                Action::Patch(patch) => agree_under(patch, &live.json, &self.object.json),
                _ => without_volatile_fields(&live.json) == without_volatile_fields(&self.object.json),
            }
    }
}

fn merged(object: &Value, patch: &Value) -> Value {
    let mut merged = object.clone();
    json_patch::merge(&mut merged, patch);
    merged
}

/// Whether `whole` has all of `part`, beside what the server filled in by default.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, part)| contains(&whole[name], part)),
        (Value::Array(all), Value::Array(parts)) => {
            all.len() == parts.len() && all.iter().zip(parts).all(|(whole, part)| contains(whole, part))
        }
        (Value::Null, Value::Array(parts)) => parts.is_empty(),
        (Value::Null, Value::String(text)) => text.is_empty(),
        _ => whole == part,
    }
}

fn keeps_dropped(before: &Value, desired: &Value, now: &Value) -> bool {
    match before {
        Value::Object(fields) => fields.iter().any(|(name, before)| keeps_dropped(before, &desired[name], &now[name])),
        _ => desired.is_null() && !now.is_null(),
    }
}

fn agree_under(patch: &Value, one: &Value, other: &Value) -> bool {
    match patch {
        Value::Object(fields) => {
            fields.iter().all(|(name, patch)| name == REQUESTED_AT || agree_under(patch, &one[name], &other[name]))
        }
        _ => one == other,
    }
}

impl Cluster {
    /// Runs authorisation, validation and admission, and stores nothing.
    pub async fn dry_run(&self, write: &Write, attribution: &Attribution) -> Result<(), ApiError> {
        self.send(write, None, attribution, true).await
    }

    /// The dry run of a server-side apply by which `manager` takes over all the fields that it sets.
    pub async fn dry_apply(&self, object: &RawObject, manager: &str) -> Result<(), ApiError> {
        let url = format!("{}?fieldManager={manager}&force=true&dryRun=All", object.resource.path(&object.meta.key()));
        let (headers, body) = (vec![("content-type", "application/apply-patch+yaml")], Some(&object.json));
        let call = Call {
            method: Method::PATCH,
            url,
            headers,
            body,
            acting_as: ActingAs::Configured,
            deadline: LONG_DEADLINE,
        };
        self.fetch::<serde::de::IgnoredAny>(&call).await.map(drop)
    }

    /// Makes the change at most once, and succeeds only when the object is read back with it.
    pub async fn write(&self, _: &WriteKey, write: &Write, attribution: &Attribution) -> Result<(), ApiError> {
        let stamped = write.stamped()?;
        let write = stamped.as_ref().unwrap_or(write);
        let (resource, key) = (&write.object.resource, write.object.meta.key());
        let conflict = |what: &str| ApiError::Status { code: 409, message: format!("{} {what}", write.target()) };
        let mut version = write.object.meta.resource_version.clone();
        for _ in 0..ATTEMPTS {
            let sent = self.send(write, Some(&version), attribution, false).await;
            if resource.kind == "CustomResourceDefinition" {
                self.discovery.clear();
            }
            if sent.as_ref().is_err_and(|error| error.is_rejection() && !matches!(error.code(), Some(404 | 409))) {
                return sent;
            }
            // After a timeout or a 5xx the outcome is unknown, and after a 200 the server may have dropped the change.
            let live = self.get(resource, &key).await?;
            if write.is_shown_by(live.as_ref(), sent.is_ok()) {
                return Ok(());
            }
            match (sent, live) {
                (Ok(()), _) if write.may_be_overtaken => return Ok(()),
                (Err(error), live)
                    if write.may_be_overtaken
                        && matches!(error.code(), Some(404 | 409))
                        && live.as_ref().is_none_or(|it| !write.still_applies_to(it)) =>
                {
                    return Ok(());
                }
                (Ok(()), _) => return Err(ApiError::Garbled(format!("{} does not show the change", write.target()))),
                (Err(error), Some(live)) if error.code() == Some(409) && write.action != Action::Create => {
                    if !write.still_applies_to(&live) {
                        return Err(conflict("was changed by someone else"));
                    }
                    version = live.meta.resource_version;
                }
                (Err(error), _) => return Err(error),
            }
        }
        Err(conflict("keeps changing"))
    }

    /// Creates an object under the caller's own name, whoever `--as` names. One that is there already counts.
    pub async fn create_as_caller(&self, _: &WriteKey, resource: &Resource, object: &Value) -> Result<(), ApiError> {
        let url = format!("{}?fieldManager={MANAGER}", resource.path(&Key::default()));
        match self
            .fetch::<serde::de::IgnoredAny>(&Call { acting_as: ActingAs::Caller, ..Call::post(url, object) })
            .await
        {
            Err(error) if error.code() == Some(409) => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// Without a `version` only the UID is required to match.
    async fn send(
        &self,
        write: &Write,
        version: Option<&str>,
        attribution: &Attribution,
        dry: bool,
    ) -> Result<(), ApiError> {
        let RawObject { resource, meta, json: object } = &write.object;
        let mut guard = json!({"uid": meta.uid});
        if let Some(version) = version {
            guard["resourceVersion"] = version.into();
        }
        let (mut key, waiver) = (meta.key(), attribution.direct_waiver.as_ref());
        let (method, body) = match &write.action {
            Action::Create => {
                key = Key::new(&meta.namespace, "");
                (Method::POST, object.clone())
            }
            Action::Replace(desired) => {
                guard["resourceVersion"] = version.unwrap_or(&meta.resource_version).into();
                (Method::PUT, merged(desired, &json!({"metadata": guard})))
            }
            Action::Patch(patch) => (Method::PATCH, merged_patch(patch, guard)),
            Action::Delete => {
                // When a delete has a body, the server ignores the options in its URL.
                let dry_run = if dry { json!(["All"]) } else { json!([]) };
                // Any other policy would take off the finalizer by which an object has chosen its own.
                let policy = match () {
                    () if meta.orphans() => "Orphan",
                    () if meta.finalizers.iter().any(|it| it == "foregroundDeletion") => "Foreground",
                    () => "Background",
                };
                let mut options = json!({"preconditions": guard, "propagationPolicy": policy, "dryRun": dry_run});
                if let Some(waiver) = waiver.filter(|it| it.marked_resources.contains(&resource.qualified())) {
                    options["gracePeriodSeconds"] = waiver.grace_period.into();
                }
                (Method::DELETE, options)
            }
        };
        let slash = if write.subresource.is_empty() { "" } else { "/" };
        let dry_run = if dry { "&dryRun=All" } else { "" };
        let path = resource.path(&key);
        let manager = waiver.map_or(MANAGER, |it| &it.field_manager);
        let url = format!("{path}{slash}{}?fieldManager={manager}&fieldValidation=Strict{dry_run}", write.subresource);
        let format = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let mut headers = vec![("content-type", format)];
        let user_agent = waiver.map(|it| user_agent_with(&it.remark));
        headers.extend(user_agent.as_deref().map(|it| ("user-agent", it)));
        if !dry && !attribution.audit_id.is_empty() {
            headers.push(("audit-id", &attribution.audit_id));
        }
        let acting_as = attribution.acting_as.as_ref().map_or(ActingAs::Configured, ActingAs::Other);
        let call = Call { method, url, headers, body: Some(&body), acting_as, deadline: LONG_DEADLINE };
        self.fetch::<serde::de::IgnoredAny>(&call).await.map(drop)
    }
}

/// Adds preconditions to a patch. Merging would lose the nulls with which the patch removes fields.
fn merged_patch(patch: &Value, guard: Value) -> Value {
    let mut patch = patch.clone();
    for (name, value) in guard.as_object().into_iter().flatten() {
        patch["metadata"][name] = value.clone();
    }
    patch
}
