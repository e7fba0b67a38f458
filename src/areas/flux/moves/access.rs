//! Whose access changes when namespaces change tenants. Bindings are found by their subjects, never by their names.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::object_edit::{ObjectEdit, managing, manifest_of};
use crate::areas::tenancy::TenancySettings;
use crate::areas::tenancy::rbac::{self, Subject};
use crate::areas::tenancy::{ClusterRoleBinding, Membership, People, RoleBinding, renamed, tenant_bindings};
use crate::engine::{LiveReader, Result, is_managed};
use crate::refuse;
use crate::sources::{Access, Key, Meta, Object, ObjectRef, RawObject, Source, from_value};
use crate::text::{Str, truncated_list};

pub fn subjects(binding: &RawObject) -> Vec<Subject> {
    subjects_in(&binding.json)
}

pub fn subjects_in(manifest: &Value) -> Vec<Subject> {
    from_value(&manifest["subjects"]).unwrap_or_default()
}

/// The rights that an account lacks to apply and prune these objects.
pub fn lacking(live: &LiveReader, account: &Subject, objects: &[ObjectRef]) -> Result<Vec<Access>> {
    let (identity, mut lacking) = (account.identity(), Vec::new());
    for object in objects
        .iter()
        .unique_by(|it| (&it.group, &it.kind, if it.kind == "Namespace" { &it.key.name } else { &it.key.namespace }))
    {
        let Some(resource) = live.resource(&object.group, &object.kind)? else { continue };
        let home = if object.kind == "Namespace" { &object.key.name } else { &object.key.namespace };
        for access in ["get", "patch"].map(|verb| Access::to(verb, &object.group, &resource.plural).on(home, "")) {
            lacking.extend((!live.allows(Some(&identity), &access)?).then_some(access));
        }
    }
    Ok(lacking)
}

fn granted(grant: &ObjectEdit) -> Vec<Subject> {
    match grant {
        ObjectEdit::Presence { manifest, .. } => subjects_in(manifest),
        ObjectEdit::Change { .. } => Vec::new(),
    }
}

/// A binding that is added or removed, as a line of the impact page.
pub fn grant_line(object_edit: &ObjectEdit) -> String {
    match object_edit {
        ObjectEdit::Presence { manifest, .. } if manifest["roleRef"].is_object() => {
            format!(
                "{}: {}, through {}",
                subjects_in(manifest).iter().join(", "),
                manifest["roleRef"]["name"].as_str().unwrap_or_default(),
                object_edit.object()
            )
        }
        ObjectEdit::Change { edit: crate::areas::flux::repo::FieldEdit::Item { item, .. }, object, .. } => {
            format!("{}, through {object}", from_value::<Subject>(item).unwrap_or_default())
        }
        _ => object_edit.object().to_string(),
    }
}

/// One namespace's change of custody.
pub struct AccessTransfer<'a> {
    pub live: &'a LiveReader,
    pub source: &'a Source,
    pub people: &'a People,
    pub namespace: &'a RawObject,
    pub from: &'a str,
    pub to: &'a str,
    /// Reconciler accounts, old to new.
    pub accounts: &'a [(Subject, Subject)],
    /// Namespaces that those accounts apply objects to.
    pub applied_in: &'a BTreeSet<Str>,
    /// Named by the user: who is to gain access, and who to lose it.
    pub joining: &'a [Subject],
    pub leaving: &'a [String],
}

#[derive(Default)]
pub struct AccessChange {
    pub grants: Vec<ObjectEdit>,
    pub revocations: Vec<ObjectEdit>,
    /// The old tenant's people and accounts that were bound in the namespace.
    pub leaving: Vec<Subject>,
    /// Who keeps access because nothing ties them to the old tenant.
    pub staying: Vec<String>,
}

/// A binding's subjects, by what the move means for them.
#[derive(Default)]
struct BoundSubjects {
    /// The old tenant's people and accounts.
    leaving: Vec<Subject>,
    /// Reconciler accounts that get a successor.
    retiring: Vec<Subject>,
    others: Vec<Subject>,
}

impl AccessTransfer<'_> {
    fn is_leaving(&self, subject: &Subject) -> bool {
        self.leaving.iter().any(|name| *name == subject.name)
            || (subject.namespace != self.namespace.meta.name
                && self.people.belongs(subject, self.from)
                && !self.people.belongs(subject, self.to))
    }

    fn successor(&self, subject: &Subject) -> Option<&Subject> {
        self.accounts.iter().find(|(old, _)| old == subject).map(|(_, new)| new)
    }

    /// The new tenant's people for a role: those who hold it in its own namespaces, or else namesakes of the old.
    fn newcomers(&self, role: &str, leaving: &[Subject]) -> Vec<Subject> {
        let namesake =
            |old: &Subject| Some(Subject { name: renamed(&old.name, self.from, self.to)?.into(), ..old.clone() });
        let namesakes = || leaving.iter().filter_map(namesake).filter(|new| self.people.is_known(new)).collect();
        [self.joining.to_vec(), self.people.holding(self.to, role), namesakes()]
            .into_iter()
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    pub fn change(&self) -> Result<AccessChange> {
        let local = self.source.all::<RoleBinding>().map(|it| (it as &dyn Object, &it.subjects));
        let global = self.source.all::<ClusterRoleBinding>().map(|it| (it as &dyn Object, &it.subjects));
        let (mut change, mut people_lose) = (AccessChange::default(), false);
        for (binding, bound) in local.chain(global).filter(|(binding, _)| !is_generated_by_capsule(binding.meta())) {
            let (meta, sorted) = (binding.meta(), self.sort_subjects(binding.meta(), bound));
            let through = |subject: &Subject| format!("{subject}, through {}", binding.reference());
            if meta.namespace == self.namespace.meta.name {
                change.staying.extend(sorted.others.iter().filter(|it| !self.is_local(it)).map(through));
            }
            if !sorted.leaving.is_empty() || !sorted.retiring.is_empty() {
                change.leaving.extend(sorted.leaving.iter().filter(|it| !self.is_local(it)).cloned());
                people_lose |= sorted.leaving.iter().any(|it| !it.is_account());
                self.replace(&self.live.require(&binding.reference())?, sorted, &mut change)?;
            }
        }
        self.add_people(&mut change, people_lose)?;
        // Someone can belong to both tenants.
        let gaining = change.grants.iter().flat_map(granted).collect_vec();
        change
            .leaving
            .retain(|it| !gaining.iter().any(|other| other.is_same_as(it)) && !self.people.belongs(it, self.to));
        Ok(change)
    }

    /// tenure's own bindings are removed as they are, and the new tenant's are added from its membership.
    fn is_old_tenants_own(&self, binding: &Meta) -> bool {
        binding.namespace == self.namespace.meta.name
            && is_managed(binding)
            && People::managed_for(binding) == Some(self.from)
    }

    fn sort_subjects(&self, binding: &Meta, bound: &[Subject]) -> BoundSubjects {
        let (is_here, mut sorted) = (binding.namespace == self.namespace.meta.name, BoundSubjects::default());
        for subject in bound.iter().map(|it| it.bound_in(&binding.namespace)) {
            let is_leaving = self.is_old_tenants_own(binding) || (is_here && self.is_leaving(&subject));
            let is_retiring = self.successor(&subject).is_some();
            sorted.leaving.extend(is_leaving.then(|| subject.clone()));
            sorted.retiring.extend(is_retiring.then(|| subject.clone()));
            sorted.others.extend((!is_leaving && !is_retiring).then_some(subject));
        }
        sorted
    }

    /// Gives a binding a twin for the new tenant, and takes the old tenant out of it.
    fn replace(&self, binding: &RawObject, sorted: BoundSubjects, change: &mut AccessChange) -> Result<()> {
        let (BoundSubjects { leaving, retiring, others }, home) = (sorted, &binding.meta.namespace);
        let mut newcomers = Vec::new();
        if home == self.namespace.meta.name || home.is_empty() || self.applied_in.contains(home) {
            newcomers.extend(retiring.iter().filter_map(|it| self.successor(it)).cloned());
        }
        if !self.is_old_tenants_own(&binding.meta) && leaving.iter().any(|it| !it.is_account()) {
            newcomers.extend(self.newcomers(binding.json["roleRef"]["name"].as_str().unwrap_or_default(), &leaving));
        }
        // A binding goes if all that would be left is what Flux adds for the namespace itself.
        let is_only_flux_left = others.iter().all(|it| self.is_local(it) && !it.is_account());
        let goes = is_only_flux_left && (others.is_empty() || !newcomers.is_empty());
        if goes {
            newcomers.extend(others);
        }
        let twin = (!newcomers.is_empty()).then(|| self.mirror(binding, newcomers)).transpose()?;
        if goes {
            change.revocations.push(self.removal(binding, twin.as_ref().map(ObjectEdit::object))?);
        } else {
            let is_unbound = |it: &Subject| leaving.iter().chain(&retiring).contains(&it.bound_in(home));
            let unbound = subjects(binding).into_iter().filter(is_unbound);
            change.revocations.extend(unbound.map(|as_written| ObjectEdit::unbind(binding.reference(), &as_written)));
        }
        change.grants.extend(twin);
        Ok(())
    }

    /// An account of this namespace, or the user that Flux names after it. Both stay with the namespace.
    fn is_local(&self, subject: &Subject) -> bool {
        subject.namespace == self.namespace.meta.name
            || subject.name == format!("gotk:{}:reconciler", self.namespace.meta.name)
    }

    fn add_people(&self, change: &mut AccessChange, people_lose: bool) -> Result<()> {
        let name = &self.namespace.meta.name;
        let membership = Membership::find(self.live, self.to)?;
        for manifest in membership.iter().flat_map(|membership| tenant_bindings(membership, name)) {
            change.grants.push(ObjectEdit::Presence { manifest, present: true, beside: None, parent: None });
        }
        let has_people = |grant: &ObjectEdit| granted(grant).iter().any(|it| !it.is_account() && !self.is_local(it));
        let lets_all_join = |grant: &ObjectEdit| self.joining.iter().all(|it| granted(grant).contains(it));
        if !self.joining.is_empty() && !change.grants.iter().any(lets_all_join) {
            let metadata = json!({"name": format!("{}-admins", self.to), "namespace": name});
            let role = json!({"apiGroup": rbac::GROUP, "kind": "ClusterRole", "name": "admin"});
            let manifest = json!({
                "apiVersion": format!("{}/v1", rbac::GROUP),
                "kind": "RoleBinding",
                "metadata": metadata,
                "roleRef": role,
                "subjects": self.joining,
            });
            change.grants.push(ObjectEdit::Presence {
                manifest,
                present: true,
                beside: Some(self.namespace.reference()),
                parent: None,
            });
        }
        let is_capsule = self.namespace.meta.owner(crate::areas::tenancy::CAPSULE, "Tenant").is_some();
        if people_lose && !is_capsule && !change.grants.iter().any(has_people) {
            refuse!(
                "nobody of tenant {} is known, so {name} would be left without people; \
                 name them with --group or --user",
                self.to
            );
        }
        Ok(())
    }

    /// The same object for the new tenant, declared beside the old.
    pub fn twin(&self, model: &RawObject, name: &str) -> Value {
        let (mut manifest, label) =
            (manifest_of(model), self.live.settings().section::<TenancySettings>().label.as_str());
        let tenant = model.meta.labels.get(label).map(|_| self.to);
        json_patch::merge(&mut manifest, &json!({"metadata": {"name": name, "annotations": null}}));
        if tenant.is_some() {
            manifest["metadata"]["labels"][label] = json!(tenant);
        }
        manifest
    }

    fn mirror(&self, model: &RawObject, subjects: Vec<Subject>) -> Result<ObjectEdit> {
        let old = &model.meta.name;
        let names = renamed(old, self.from, self.to)
            .into_iter()
            .chain([format!("{old}-{}", self.to), format!("{old}-{}-{}", self.to, self.namespace.meta.name)]);
        let names = names.collect_vec();
        for name in &names {
            if self.live.find(&model.resource.named(Key::new(&model.meta.namespace, name)))?.is_none() {
                let mut manifest = self.twin(model, name);
                manifest["subjects"] = json!(subjects.iter().unique().collect_vec());
                return Ok(ObjectEdit::Presence {
                    manifest,
                    present: true,
                    beside: Some(model.reference()),
                    parent: None,
                });
            }
        }
        refuse!(
            "{} needs a twin for {}, and these names are taken: {}",
            model.reference(),
            self.to,
            truncated_list(names)
        )
    }

    /// `beside` is where an undo declares it again.
    pub fn removal(&self, object: &RawObject, beside: Option<ObjectRef>) -> Result<ObjectEdit> {
        let parent = managing(self.live, object)?.map(|parent| parent.meta.key());
        let mut manifest = manifest_of(object);
        if is_managed(&object.meta) {
            manifest["metadata"]["labels"] = json!(object.meta.labels);
        }
        Ok(ObjectEdit::Presence { manifest, present: false, beside: beside.filter(|_| parent.is_some()), parent })
    }
}

/// Capsule replaces these by itself.
fn is_generated_by_capsule(meta: &Meta) -> bool {
    meta.labels.get("capsule.clastix.io/role-binding").is_some() || meta.name.starts_with("capsule:managed:")
}
