//! What changes inside a namespace when it goes to another tenant: accounts, bindings and labels.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::request::MoveRequest;
use crate::areas::flux::moves::access::{AccessChange, AccessTransfer};
use crate::areas::flux::moves::accounts::{ACCOUNT_FIELDS, SWITCHED_KINDS, accounts_named_by, list, workloads_of};
use crate::areas::flux::moves::baseline::{check_preconditions, with_applied};
use crate::areas::flux::moves::impact;
use crate::areas::flux::moves::object_edit::{ObjectEdit, managing, manifest_of, strings};
use crate::areas::flux::repo::value_at;
use crate::areas::flux::{KUSTOMIZE, Kustomization, applier};
use crate::areas::tenancy::TenancySettings;
use crate::areas::tenancy::rbac::{self, Subject};
use crate::areas::tenancy::{CAPSULE_LABEL, People, renamed};
use crate::engine::{LiveReader, Result, Section, Tone};
use crate::refuse;
use crate::sources::{Key, ObjectRef, RawObject, Source};
use crate::text::{Str, truncated_list};

/// What must not notice the move, beside all that Flux applies.
const WORKLOADS: [(&str, &str); 6] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "CronJob"),
    ("", "Service"),
    ("", "PersistentVolumeClaim"),
];
/// The kinds that follow the tenant label. On a workload it may have reached a selector, which cannot change.
const PLUMBING: [(&str, &str); 3] = [("", "ServiceAccount"), (rbac::GROUP, "Role"), (rbac::GROUP, "RoleBinding")];

/// The edits of all the namespaces, stage by stage.
#[derive(Default)]
pub struct Changes {
    pub access: AccessChange,
    pub rights: Vec<(Subject, Vec<ObjectRef>)>,
    pub switches: Vec<ObjectEdit>,
    pub labels: Vec<ObjectEdit>,
    pub untouched: Vec<RawObject>,
    pub notes: Vec<Section>,
}

impl MoveRequest {
    pub(super) fn add_namespace(
        &self,
        live: &LiveReader,
        source: &Source,
        people: &People,
        namespace: &RawObject,
        from: &str,
        changes: &mut Changes,
    ) -> Result<()> {
        let (name, label) = (&namespace.meta.name, live.settings().section::<TenancySettings>().label.as_str());
        let (reconciled, plumbing) = (list(live, &SWITCHED_KINDS, name)?, list(live, &PLUMBING, name)?);
        let inside =
            with_applied(live, [vec![namespace.clone()], reconciled.clone(), list(live, &WORKLOADS, name)?].concat())?;
        let parent = managing(live, namespace)?;
        let own: Vec<Kustomization> =
            reconciled.iter().filter(|it| it.resource.group == KUSTOMIZE).map(RawObject::read).try_collect()?;
        let parent_kustomization: Option<Kustomization> = parent.as_ref().map(RawObject::read).transpose()?;
        check_preconditions(live, &inside, &own.iter().chain(&parent_kustomization).collect_vec())?;
        let applied = own.iter().filter(|it| !it.is_remote()).flat_map(Kustomization::objects).collect_vec();
        let applied_in: BTreeSet<Str> =
            applied.iter().map(|it| it.key.namespace.clone()).filter(|it| !it.is_empty()).collect();
        if let Some(other) = applied_in.iter().find(|it| {
            !self.namespaces.contains(it) && people.owners.of_namespace(it).iter().any(|owner| owner == from)
        }) {
            refuse!(
                "a Kustomization in {name} applies objects in {other}, which stays {from}'s. Move both together, \
                 or hand those objects over first"
            );
        }

        // An account that is named for the tenant is replaced. Any other belongs to the namespace, and stays.
        let candidates = reconciled.iter().flat_map(|it| accounts_named_by(&it.json)).map(Str::from).chain(
            plumbing
                .iter()
                .filter(|it| it.resource.kind == "ServiceAccount" && it.meta.name == from)
                .map(|it| it.meta.name.clone()),
        );
        let account = |name_in: &str| Subject::service_account(name, name_in);
        let accounts = candidates
            .unique()
            .filter_map(|old| Some((account(&old), account(&renamed(&old, from, &self.to)?))))
            .collect_vec();
        let joining = self.joining();
        let transfer = AccessTransfer {
            live,
            source,
            people,
            namespace,
            from,
            to: &self.to,
            accounts: &accounts,
            applied_in: &applied_in,
            joining: &joining,
            leaving: &self.revoke,
        };
        let mut access = transfer.change()?;

        for (old, new) in &accounts {
            let existing = |it: &Subject| {
                plumbing.iter().find(|found| found.resource.kind == "ServiceAccount" && found.meta.name == it.name)
            };
            let workloads = workloads_of(live, old)?;
            if !workloads.is_empty() {
                refuse!(
                    "{old} goes with {from}, and {} would be left without it. Another account replaces their pods, so \
                     give them one of their own first",
                    truncated_list(workloads.iter().map(RawObject::reference))
                );
            }
            if existing(new).is_none() {
                let blank = json!({
                    "apiVersion": "v1",
                    "kind": "ServiceAccount",
                    "metadata": {"name": new.name, "namespace": name},
                });
                let (manifest, beside) = existing(old).map_or((blank, None), |model| {
                    (successor(transfer.twin(model, &new.name), model), Some(model.reference()))
                });
                access.grants.insert(0, ObjectEdit::Presence { manifest, present: true, beside, parent: None });
            }
            if let Some(retired) = existing(old) {
                access.revocations.push(
                    transfer.removal(retired, Some(ObjectRef::new("", "ServiceAccount", Key::new(name, &new.name))))?,
                );
            }
            changes.notes.extend(existing(old).map(|model| carried(model, new, existing(new).is_some())));
            for (user, field) in reconciled.iter().cartesian_product(ACCOUNT_FIELDS) {
                let names_it = value_at(&user.json, &strings(field)) == &*old.name;
                changes.switches.extend(names_it.then(|| ObjectEdit::set(user, field, &new.name)));
            }
            let objects = own
                .iter()
                .filter(|it| it.spec.service_account_name == old.name && !it.is_remote())
                .flat_map(Kustomization::objects);
            changes
                .rights
                .push((new.clone(), objects.unique_by(|it| (it.kind.clone(), it.key.namespace.clone())).collect()));
        }

        let goes = |object: &RawObject| {
            access
                .revocations
                .iter()
                .any(|it| matches!(it, ObjectEdit::Presence { .. }) && it.object() == object.reference())
        };
        let follows = |it: &&RawObject| {
            it.meta.labels.get(label) == Some(from)
                && !goes(it)
                && applier(&it.meta).is_none_or(|key| Some(key) == applier(&namespace.meta))
        };
        let is_only_capsules =
            namespace.meta.labels.get(CAPSULE_LABEL).is_some() && namespace.meta.labels.get(label).is_none();
        let relabelled = [namespace]
            .into_iter()
            .filter(|_| !is_only_capsules)
            .chain(plumbing.iter().chain(&reconciled).filter(follows));
        changes.labels.extend(relabelled.map(|it| ObjectEdit::set(it, &["metadata", "labels", label], &self.to)));

        changes.notes.extend((from != super::NOBODY).then(|| impact::secrets(live, name, from)));
        changes.untouched.extend(inside);
        changes.access.grants.extend(access.grants);
        changes.access.revocations.extend(access.revocations);
        changes.access.staying.extend(access.staying);
        changes.access.leaving.extend(access.leaving);
        Ok(())
    }
}

/// The annotations by which clouds, and tools such as Vault, give an account an identity. Flux's markers are not.
fn identity_of(account: &RawObject) -> Vec<(String, Value)> {
    let annotations = manifest_of(account)["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    let is_bookkeeping = |key: &str| ["fluxcd.io/", "kubectl.", "openshift.io/"].iter().any(|it| key.contains(it));
    annotations.into_iter().filter(|(key, _)| !is_bookkeeping(key)).collect()
}

/// OpenShift gives each account a pull secret of its own, which goes with it.
fn pull_secrets_of(account: &RawObject) -> Vec<&str> {
    let generated = format!("{}-dockercfg-", account.meta.name);
    let all = account.json["imagePullSecrets"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    all.filter(|name| !name.starts_with(&generated)).collect()
}

/// The new account carries what the old one does.
fn successor(mut twin: Value, model: &RawObject) -> Value {
    identity_of(model).into_iter().for_each(|(key, value)| twin["metadata"]["annotations"][key] = value);
    let secrets = pull_secrets_of(model).into_iter().map(|name| json!({"name": name})).collect_vec();
    json_patch::merge(&mut twin, &json!({"imagePullSecrets": Some(secrets).filter(|it| !it.is_empty())}));
    twin
}

fn carried(old: &RawObject, new: &Subject, exists: bool) -> Section {
    let user = new.identity().username;
    let identity = identity_of(old).into_iter().map(|(key, value)| {
        format!("{key}: {value}. If that is a cloud identity, have it trust {user} before the first merge")
    });
    let secrets = pull_secrets_of(old).into_iter();
    let fate = if exists { format!("Not copied, as {new} exists") } else { format!("Copied to {new}") };
    let lines = identity.chain(secrets.map(|name| format!("pull secret {name}: rotate it")));
    Section::new(Tone::Warn, format!("{fate}: what {} carries", old.reference()), lines)
}
