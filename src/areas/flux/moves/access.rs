//! Whose access changes when namespaces change tenants. Bindings are found by their subjects, never by their names.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::object_edit::{ObjectEdit, managing, manifest_of};
use crate::areas::tenancy::rbac::{self, Subject};
use crate::areas::tenancy::{ClusterRoleBinding, Membership, People, RoleBinding, renamed, tenant_bindings};
use crate::engine::{LiveReader, Result, is_managed};
use crate::refuse;
use crate::sources::{Access, Key, Meta, Object, ObjectRef, RawObject, Source, from_value};
use crate::text::{Str, truncated_list};

pub fn subjects(binding: &RawObject) -> Vec<Subject> {
    from_value(&binding.json["subjects"]).unwrap_or_default()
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

/// A binding that is added or removed, as a line of the impact page.
pub fn grant_line(object_edit: &ObjectEdit) -> String {
    match object_edit {
        ObjectEdit::Presence { manifest, .. } if manifest["roleRef"].is_object() => {
            let subjects: Vec<Subject> = from_value(&manifest["subjects"]).unwrap_or_default();
            format!(
                "{}: {}, through {}",
                subjects.iter().join(", "),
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
    /// Who keeps access because nothing ties them to the old tenant.
    pub staying: Vec<String>,
    /// What the old tenant keeps through cluster-wide bindings.
    pub residual: Vec<String>,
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
    fn newcomers(&self, role: &str, leaving: &[&Subject]) -> Vec<Subject> {
        let namesake =
            |old: &&Subject| Some(Subject { name: renamed(&old.name, self.from, self.to)?.into(), ..(*old).clone() });
        let namesakes = || leaving.iter().filter_map(namesake).filter(|new| self.people.is_known(new)).collect();
        [self.joining.to_vec(), self.people.holding(self.to, role), namesakes()]
            .into_iter()
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    pub fn change(&self) -> Result<AccessChange> {
        let (name, mut change) = (&self.namespace.meta.name, AccessChange::default());
        let local = self.source.all::<RoleBinding>().map(|it| (it as &dyn Object, &it.subjects));
        let bindings = local.chain(self.source.all::<ClusterRoleBinding>().map(|it| (it as &dyn Object, &it.subjects)));
        let mut people_lose = false;
        for (binding, bound) in bindings.filter(|(binding, _)| !is_generated_by_capsule(binding.meta())) {
            let (meta, is_here) = (binding.meta(), binding.meta().namespace == name);
            let placed = bound.iter().map(|it| it.bound_in(&meta.namespace)).collect_vec();
            // tenure's own bindings go whole, and the new tenant's come whole.
            let is_old_managed = is_here && is_managed(meta) && People::managed_for(meta) == Some(self.from);
            let leaving = placed.iter().filter(|it| is_here && (is_old_managed || self.is_leaving(it))).collect_vec();
            let retiring = placed.iter().filter(|it| self.successor(it).is_some()).collect_vec();
            if meta.namespace.is_empty() && !is_managed(meta) {
                change.residual.extend(
                    placed
                        .iter()
                        .filter(|it| self.is_leaving(it))
                        .map(|it| format!("{it}, through {}", binding.reference())),
                );
            }
            let is_neutral = |it: &&Subject| !leaving.contains(it) && !retiring.contains(it) && !self.is_local(it);
            change.staying.extend(
                placed
                    .iter()
                    .filter(|_| is_here)
                    .filter(is_neutral)
                    .map(|it| format!("{it}, through {}", binding.reference())),
            );
            if leaving.is_empty() && retiring.is_empty() {
                continue;
            }
            people_lose |= leaving.iter().any(|it| !it.is_account());

            let raw_object = self.live.require(&binding.reference())?;
            let is_needed = is_here || meta.namespace.is_empty() || self.applied_in.contains(&meta.namespace);
            let mut mirrored =
                retiring.iter().filter_map(|it| self.successor(it)).filter(|_| is_needed).cloned().collect_vec();
            if !is_old_managed && leaving.iter().any(|it| !it.is_account()) {
                mirrored
                    .extend(self.newcomers(raw_object.json["roleRef"]["name"].as_str().unwrap_or_default(), &leaving));
            }
            // A binding goes if all that would be left is what Flux adds for the namespace itself.
            let others = placed.iter().filter(|it| !leaving.contains(it) && !retiring.contains(it)).collect_vec();
            let goes = others.iter().all(|it| self.is_local(it) && !it.is_account())
                && (others.is_empty() || !mirrored.is_empty());
            mirrored.extend(others.into_iter().filter(|_| goes).cloned());
            let mirror = (!mirrored.is_empty()).then(|| self.mirror(&raw_object, mirrored)).transpose()?;
            if goes {
                change.revocations.push(self.removal(&raw_object, mirror.as_ref().map(ObjectEdit::object))?);
            } else {
                let unbound = bound
                    .iter()
                    .zip(&placed)
                    .filter(|(_, placed)| leaving.contains(placed) || retiring.contains(placed));
                change
                    .revocations
                    .extend(unbound.map(|(as_written, _)| ObjectEdit::unbind(raw_object.reference(), as_written)));
            }
            change.grants.extend(mirror);
        }
        self.add_people(&mut change, people_lose)?;
        Ok(change)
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
        let has_people = |grant: &ObjectEdit| {
            let ObjectEdit::Presence { manifest, .. } = grant else { return false };
            from_value::<Vec<Subject>>(&manifest["subjects"])
                .unwrap_or_default()
                .iter()
                .any(|it| !it.is_account() && !self.is_local(it))
        };
        if !self.joining.is_empty()
            && !change
                .grants
                .iter()
                .any(|grant| self.joining.iter().all(|it| grant_line(grant).contains(&it.to_string())))
        {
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
        let (mut manifest, label) = (manifest_of(model), self.live.settings().tenancy.label.as_str());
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
