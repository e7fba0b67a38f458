//! What changes inside a namespace when it goes to another tenant: accounts, bindings and labels.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::json;

use super::Move;
use crate::areas::flux::moves::access::{AccessChange, AccessTransfer};
use crate::areas::flux::moves::baseline::{check_preconditions, pod_template, with_applied};
use crate::areas::flux::moves::impact;
use crate::areas::flux::moves::job::MovePhase;
use crate::areas::flux::moves::object_edit::{ObjectEdit, managing};
use crate::areas::flux::{KUSTOMIZE, Kustomization, RECONCILED, SOURCE, applier};
use crate::areas::tenancy::TenancySettings;
use crate::areas::tenancy::rbac::{self, Subject};
use crate::areas::tenancy::{CAPSULE_LABEL, People, renamed};
use crate::engine::{LiveReader, Result, Section, Tone};
use crate::refuse;
use crate::sources::{Key, ObjectRef, RawObject, Scope, Source};
use crate::text::Str;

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
const PLUMBING: [(&str, &str); 4] =
    [("", "ServiceAccount"), (rbac::GROUP, "Role"), (rbac::GROUP, "RoleBinding"), (SOURCE, "GitRepository")];

/// The edits of all the namespaces, stage by stage.
#[derive(Default)]
pub struct Changes {
    pub access: AccessChange,
    pub rights: Vec<MovePhase>,
    pub switches: Vec<ObjectEdit>,
    pub labels: Vec<ObjectEdit>,
    pub untouched: Vec<RawObject>,
    pub notes: Vec<Section>,
}

fn list(live: &LiveReader, kinds: &[(&str, &str)], namespace: &str) -> Result<Vec<RawObject>> {
    kinds.iter().map(|(group, kind)| live.list_raw(group, kind, &Scope::within(namespace))).flatten_ok().collect()
}

impl Move {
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
        let (reconciled, plumbing) = (list(live, &RECONCILED, name)?, list(live, &PLUMBING, name)?);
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
            !self.names.iter().any(|moved| moved == *it)
                && people.owners.of_namespace(it).iter().any(|owner| owner == from)
        }) {
            refuse!(
                "a Kustomization in {name} applies objects in {other}, which stays {from}'s. Move both together, \
                 or hand those objects over first"
            );
        }

        // An account that is named for the tenant is replaced. Any other belongs to the namespace, and stays.
        let account_name = |it: &RawObject| it.json["spec"]["serviceAccountName"].as_str().map(Str::from);
        let candidates = reconciled.iter().filter_map(account_name).chain(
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
        let joining = self
            .group
            .iter()
            .map(|it| Subject::group(it))
            .chain(self.user.iter().map(|it| Subject::user(it)))
            .collect_vec();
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
            let runs_pods = inside
                .iter()
                .filter(|it| {
                    it.meta.namespace == name
                        && pod_template(it).is_some_and(|pod| pod["spec"]["serviceAccountName"] == *old.name)
                })
                .collect_vec();
            if existing(new).is_none() {
                let blank = json!({
                    "apiVersion": "v1",
                    "kind": "ServiceAccount",
                    "metadata": {"name": new.name, "namespace": name},
                });
                let (manifest, beside) = existing(old)
                    .map_or((blank, None), |model| (transfer.twin(model, &new.name), Some(model.reference())));
                access.grants.insert(0, ObjectEdit::Presence { manifest, present: true, beside, parent: None });
            }
            if let Some(retired) = existing(old).filter(|_| runs_pods.is_empty()) {
                access.revocations.push(
                    transfer.removal(retired, Some(ObjectRef::new("", "ServiceAccount", Key::new(name, &new.name))))?,
                );
            }
            changes.notes.push(Section::new(
                Tone::Warn,
                format!("{old} stays for these pods, without its bindings"),
                runs_pods.iter().map(|it| it.reference()),
            ));
            let users = reconciled.iter().filter(|it| account_name(it).as_ref() == Some(&old.name));
            changes.switches.extend(users.map(|it| ObjectEdit::set(it, &["spec", "serviceAccountName"], &new.name)));
            let objects = own
                .iter()
                .filter(|it| it.spec.service_account_name == old.name && !it.is_remote())
                .flat_map(Kustomization::objects);
            changes.rights.push(MovePhase::Rights {
                account: new.clone(),
                objects: objects.unique_by(|it| (it.kind.clone(), it.key.namespace.clone())).collect(),
            });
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

        changes.notes.push(impact::secrets(live, name, from));
        changes.untouched.extend(inside);
        changes.access.grants.extend(access.grants);
        changes.access.revocations.extend(access.revocations);
        changes.access.staying.extend(access.staying);
        changes.access.residual.extend(access.residual);
        Ok(())
    }
}
