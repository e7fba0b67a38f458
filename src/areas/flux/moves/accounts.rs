//! What runs as a service account. None of it may be left without its account.

use serde_json::Value;

use super::access::subjects_in;
use super::baseline::pod_template;
use super::object_edit::ObjectEdit;
use crate::areas::flux::operator::OPERATOR;
use crate::areas::flux::repo::FieldEdit;
use crate::areas::flux::{HELM, KUSTOMIZE, SOURCE};
use crate::areas::tenancy::rbac::Subject;
use crate::engine::{LiveReader, Result};
use crate::sources::{ObjectRef, RawObject, Scope, from_value};

const IMAGE: &str = "image.toolkit.fluxcd.io";

/// The kinds of Flux that name an account. A change of it restarts nothing.
pub const SWITCHED_KINDS: [(&str, &str); 11] = [
    (KUSTOMIZE, "Kustomization"),
    (HELM, "HelmRelease"),
    (SOURCE, "GitRepository"),
    (SOURCE, "OCIRepository"),
    (SOURCE, "HelmRepository"),
    (SOURCE, "Bucket"),
    (IMAGE, "ImageRepository"),
    (IMAGE, "ImageUpdateAutomation"),
    ("notification.toolkit.fluxcd.io", "Provider"),
    (OPERATOR, "ResourceSet"),
    (OPERATOR, "ResourceSetInputProvider"),
];
pub const ACCOUNT_FIELDS: [&[&str]; 2] =
    [&["spec", "serviceAccountName"], &["spec", "decryption", "serviceAccountName"]];

/// A change of their account replaces their pods.
pub const POD_KINDS: [(&str, &str); 6] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "CronJob"),
    ("batch", "Job"),
    ("", "Pod"),
];

pub fn accounts_named_by(object: &Value) -> impl Iterator<Item = &str> {
    let own = ACCOUNT_FIELDS.iter().map(move |path| path.iter().fold(object, |value, key| &value[key]));
    own.chain(pod_template(object).map(|pods| &pods["spec"]["serviceAccountName"])).filter_map(Value::as_str)
}

pub fn list(live: &LiveReader, kinds: &[(&str, &str)], namespace: &str) -> Result<Vec<RawObject>> {
    let lists = kinds.iter().map(|(group, kind)| live.list_raw(group, kind, &Scope::within(namespace)));
    itertools::Itertools::flatten_ok(lists).collect()
}

/// The workloads that run as the account. What one of them has made, or has run to its end, does not count.
pub fn workloads_of(live: &LiveReader, account: &Subject) -> Result<Vec<RawObject>> {
    let is_over =
        |it: &RawObject| it.json["status"]["completionTime"].is_string() || it.json["status"]["phase"] == "Succeeded";
    let is_made = |it: &RawObject| {
        it.meta
            .owner_references
            .iter()
            .any(|by| ["ReplicaSet", "StatefulSet", "DaemonSet", "CronJob", "Job"].contains(&&*by.kind))
    };
    let mut all = list(live, &POD_KINDS, &account.namespace)?;
    all.retain(|it| !is_made(it) && !is_over(it) && accounts_named_by(&it.json).any(|name| name == account.name));
    Ok(all)
}

/// Splits the edits into those that can be made, and the reasons why an account, with its bindings, has to stay:
/// something has taken it up since the move began.
pub fn sparing_accounts_in_use(live: &LiveReader, edits: &[ObjectEdit]) -> Result<(Vec<ObjectEdit>, Vec<String>)> {
    let (mut free, mut reasons) = (edits.to_vec(), Vec::new());
    let removed = edits.iter().filter(|edit| edit.is_removal()).map(ObjectEdit::object);
    for account in removed.filter(|it| it.kind == "ServiceAccount") {
        let subject = Subject::service_account(&account.key.namespace, &account.key.name);
        let mut users = list(live, &SWITCHED_KINDS, &subject.namespace)?;
        users.retain(|it| accounts_named_by(&it.json).any(|name| name == subject.name));
        for user in users.iter().chain(&workloads_of(live, &subject)?) {
            free.retain(|edit| !concerns(edit, &account));
            reasons.push(format!("{} still runs as {account}; switch it first", user.reference()));
        }
    }
    Ok((free, reasons))
}

/// Whether the edit is to a service account, or to a binding of it.
fn concerns(edit: &ObjectEdit, account: &ObjectRef) -> bool {
    let subjects = match edit {
        ObjectEdit::Presence { manifest, .. } => subjects_in(manifest),
        ObjectEdit::Change { edit: FieldEdit::Item { item, .. }, .. } => Vec::from_iter(from_value(item).ok()),
        ObjectEdit::Change { .. } => Vec::new(),
    };
    let (object, subject) = (edit.object(), Subject::service_account(&account.key.namespace, &account.key.name));
    object == *account || subjects.iter().any(|it| it.bound_in(&object.key.namespace) == subject)
}
