//! Renaming a Kustomization where it is declared, in two merges: one protects it, and one changes its name.
//!
//! Only this cluster is seen to have applied the first before the second. So where another renders the same file, or a
//! patch overrides it, a patch that this cluster alone reads does the work.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checkouts::{Checkouts, declarations, differences, find, manifest_in_repository, render, without};
use super::object_edit::{ObjectEdit, managing, strings};
use super::stage::StagePlanner;
use crate::areas::flux::merged::differing_fields;
use crate::areas::flux::repo::{FieldEdit, FileObject, Rendered, RepoError, RepoResult, WorkTree, clean};
use crate::areas::flux::{KUSTOMIZE, Kustomization};
use crate::engine::{LiveReader, Result};
use crate::refuse;
use crate::sources::{Key, ObjectRef, Projection, RawObject};

const PROTECTION: [(&str, &str); 2] = [("prune", "false"), ("deletionPolicy", "\"Orphan\"")];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Place {
    /// The Kustomization's own declaration.
    File,
    /// The kustomization.yaml of its parent's path.
    Overlay,
    /// Its parent's `spec.patches`.
    Parent,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InPlaceRename {
    parent: Key,
    /// As the rename began. An undo goes from the second to the first.
    names: [ObjectRef; 2],
    pub is_reversed: bool,
    protection: Place,
    name: Place,
    /// What its file says for the fields that protect it.
    declared: Value,
    /// The patches that point the parent's other Kustomizations at the new name, where the name is patched too.
    dependents: Vec<Value>,
}

/// A parent's files and its own spec, as they are edited.
#[derive(Clone)]
struct ParentDraft<'a> {
    live: &'a LiveReader,
    tree: WorkTree,
    parent: Value,
    /// The changes to that spec.
    edits: Vec<ObjectEdit>,
}

impl ParentDraft<'_> {
    fn render(&self) -> RepoResult<Rendered> {
        render(self.live, &self.tree, &self.parent)
    }

    fn declaration(&self, names: &[ObjectRef]) -> RepoResult<FileObject> {
        let all = declarations(self.live, &self.tree, &self.parent)?;
        all.into_iter()
            .find(|it| names.iter().any(|name| it.is_of(name)))
            .ok_or(RepoError::Unsafe("no file declares it".into()))
    }

    fn set(&mut self, names: &[ObjectRef], path: &[&str], value: Value) -> RepoResult<()> {
        let found = self.declaration(names)?;
        self.tree.edit(&found.file, found.index, &FieldEdit::Field { path: strings(path), value })
    }

    fn patch(&mut self, place: Place, patch: &Value, present: bool) -> RepoResult<()> {
        if place == Place::Overlay {
            return self.tree.list_patch(
                &clean(self.parent["spec"]["path"].as_str().unwrap_or_default()),
                patch,
                present,
            );
        }
        let edit = ObjectEdit::item(crate::engine::reference_of(&self.parent), "spec/patches", patch, present);
        if let ObjectEdit::Change { edit, .. } = &edit {
            self.parent = if edit.holds_in(&self.parent) { self.parent.take() } else { edit.made_in(&self.parent) };
        }
        self.edits.push(edit);
        Ok(())
    }
}

/// An overlay's patches run before it sets the namespace, so they cannot select by it.
fn patch_of(place: Place, object: &ObjectRef, fields: &[(String, String)]) -> Value {
    let mut target = json!({"group": KUSTOMIZE, "kind": object.kind, "name": object.key.name});
    if place == Place::Parent {
        target["namespace"] = json!(object.key.namespace);
    }
    let operations = fields.iter().map(|(path, value)| format!("- op: add\n  path: {path}\n  value: {value}\n"));
    json!({"target": target, "patch": operations.collect::<String>()})
}

impl InPlaceRename {
    /// `None` if the checkouts offer no place where the rename does that and no more. Takes out of `dependents` the
    /// edits that it makes itself.
    pub fn find(
        live: &LiveReader,
        checkouts: &Checkouts,
        old_owner: &RawObject,
        to: &Key,
        dependents: &mut Vec<ObjectEdit>,
    ) -> Result<Option<Self>> {
        let Some(parent) = managing(live, old_owner)? else { return Ok(None) };
        let Ok(index) = checkouts.of(live, &parent.read()?) else { return Ok(None) };
        let draft = ParentDraft {
            live,
            tree: checkouts.trees[index].clone(),
            parent: manifest_in_repository(live, &parent.json)?,
            edits: Vec::new(),
        };
        let names = [old_owner.reference(), Kustomization::KIND.named(to.clone())];
        let Ok(declaration) = draft.declaration(&names[..1]) else { return Ok(None) };
        let declared: Value =
            PROTECTION.iter().map(|(field, _)| (*field, declaration.content["spec"][field].clone())).collect();
        let (mut siblings, mut elsewhere) = (Vec::new(), Vec::new());
        for edit in dependents.iter() {
            let is_sibling = edit.owner(live)?.is_some_and(|it| it.meta.uid == parent.meta.uid);
            if is_sibling { siblings.push((edit, live.require(&edit.object())?)) } else { elsewhere.push(edit.clone()) }
        }
        let is_this_clusters = |edited: &ParentDraft| {
            let mut trial = checkouts.clone();
            trial.for_editing(live, &parent)?;
            let (mut touched, mut all) =
                (trial.is_read_by_others(index, &edited.tree.differing_files(&draft.tree))?, edited.edits.iter());
            if let Some(grandparent) = managing(live, &parent)?.filter(|_| !edited.edits.is_empty()) {
                all.try_for_each(|edit| trial.apply_edit(live, &grandparent, edit, &[]))?;
                let at = trial.for_editing(live, &grandparent)?;
                touched |= trial.is_read_by_others(at, &trial.trees[at].differing_files(&checkouts.trees[at]))?;
            }
            RepoResult::Ok(!touched)
        };
        const PLACES: [Place; 3] = [Place::File, Place::Overlay, Place::Parent];
        for (name, protection) in PLACES.into_iter().cartesian_product(PLACES) {
            let follow = |(edit, dependent): &(&ObjectEdit, RawObject)| {
                let ObjectEdit::Change { edit, .. } = edit else { return None };
                let (path, edited) = (format!("/{}", edit.path().join("/")), edit.made_in(&dependent.json));
                Some(patch_of(name, &dependent.reference(), &[(path.clone(), edited.pointer(&path)?.to_string())]))
            };
            let patches = siblings.iter().filter(|_| name != Place::File).filter_map(follow).collect();
            let (parent, names, declared) = (parent.meta.key(), names.clone(), declared.clone());
            let renaming = Self { parent, names, is_reversed: false, protection, name, declared, dependents: patches };
            let works = || {
                let protected = renaming.protected(draft.clone())?;
                RepoResult::Ok(is_this_clusters(&protected)? && is_this_clusters(&renaming.renamed(protected)?)?)
            };
            if works().unwrap_or(false) {
                if name != Place::File {
                    *dependents = elsewhere;
                }
                return Ok(Some(renaming));
            }
        }
        Ok(None)
    }

    /// The name that goes, and the one that comes.
    fn sides(&self) -> [&ObjectRef; 2] {
        if self.is_reversed { [&self.names[1], &self.names[0]] } else { [&self.names[0], &self.names[1]] }
    }

    fn protect(&self, draft: &mut ParentDraft, object: &ObjectRef, on: bool) -> RepoResult<()> {
        if self.protection != Place::File {
            let fields = PROTECTION.map(|(field, value)| (format!("/spec/{field}"), value.into()));
            return draft.patch(self.protection, &patch_of(self.protection, object, &fields), on);
        }
        PROTECTION.iter().try_for_each(|(field, value)| {
            let value = if on { serde_json::from_str(value).unwrap_or_default() } else { self.declared[field].clone() };
            draft.set(&self.names, &["spec", field], value)
        })
    }

    fn protected<'a>(&self, mut draft: ParentDraft<'a>) -> RepoResult<ParentDraft<'a>> {
        let (from, before) = (self.sides()[0], draft.render()?);
        // An undo of a rename that was never made has nothing to protect.
        if find(&before, from).is_none() {
            return Ok(draft);
        }
        self.protect(&mut draft, from, true)?;
        let (after, object) = (draft.render()?, std::slice::from_ref(from));
        let spec = find(&after, from).map(|it| it["spec"].clone()).unwrap_or_default();
        differences(&without(before, object), &without(after, object))?;
        match spec["prune"] == false && spec["deletionPolicy"] == "Orphan" {
            true => Ok(draft),
            false => Err(RepoError::Unsafe("a patch or overlay overrides its file".into())),
        }
    }

    fn renamed<'a>(&self, mut draft: ParentDraft<'a>) -> RepoResult<ParentDraft<'a>> {
        let [from, to] = self.sides();
        self.names.iter().try_for_each(|name| self.protect(&mut draft, name, false))?;
        let before = draft.render()?;
        if self.name == Place::File {
            draft.set(&self.names, &["metadata", "name"], json!(to.key.name))?;
            draft.tree.retarget_patches(&crate::sources::from_value(&draft.parent)?, from, &to.key.name)?;
        } else {
            let rename =
                patch_of(self.name, &self.names[0], &[("/metadata/name".into(), self.names[1].key.name.to_string())]);
            [&rename]
                .into_iter()
                .chain(&self.dependents)
                .try_for_each(|patch| draft.patch(self.name, patch, !self.is_reversed))?;
        }
        let after = draft.render()?;
        let (was, is) =
            (find(&before, from).or(find(&before, to)), find(&after, to).filter(|_| find(&after, from).is_none()));
        let is_twin = |(was, is): (&Value, &Value)| was["spec"] == is["spec"];
        let may_differ = |it: &ObjectRef, was: &Value| {
            let is_waiting = |field: &str| ["dependsOn", "healthChecks"].contains(&field);
            after.get(it).is_some_and(|is| {
                was != is && differing_fields(&was["spec"], &is["spec"], |it| !is_waiting(it)).is_empty()
            })
        };
        let exempt = before
            .iter()
            .filter(|(it, was)| !self.dependents.is_empty() && may_differ(it, was))
            .map(|(it, _)| it.clone());
        let exempt = exempt.chain(self.names.clone()).collect_vec();
        if !was.zip(is).is_some_and(is_twin) {
            return Err(RepoError::Unsafe(format!("{to} would not be rendered as {from} is")));
        }
        differences(&without(before, &exempt), &without(after, &exempt)).map(|()| draft)
    }

    pub fn plan_protection(&self, planner: &mut StagePlanner) -> Result<()> {
        let edits = self.edit(planner, Self::protected)?;
        planner.apply_edits(&edits)
    }

    pub fn plan_rename(&self, planner: &mut StagePlanner) -> Result<()> {
        let edits = self.edit(planner, Self::renamed)?;
        // A parent that is in no Git would lose its protection long before the merge, so that waits for the release.
        let in_cluster = planner
            .apply_in_git(&edits)?
            .into_iter()
            .filter(|it| !self.unprotection().iter().any(|other| json!(other) == json!(it)));
        planner.apply_edits(&in_cluster.cloned().collect_vec())
    }

    /// The edits that take the protection out of the parent's spec.
    pub fn unprotection(&self) -> Vec<ObjectEdit> {
        let fields = PROTECTION.map(|(field, value)| (format!("/spec/{field}"), value.into()));
        let parent = Kustomization::KIND.named(self.parent.clone());
        let edit =
            |name| ObjectEdit::item(parent.clone(), "spec/patches", &patch_of(Place::Parent, name, &fields), false);
        self.names.iter().filter(|_| self.protection == Place::Parent).map(edit).collect()
    }

    /// Edits the parent's files, and gives the edits to its spec.
    fn edit(
        &self,
        planner: &mut StagePlanner,
        change: impl for<'a> Fn(&Self, ParentDraft<'a>) -> RepoResult<ParentDraft<'a>>,
    ) -> Result<Vec<ObjectEdit>> {
        let (live, before) = (&planner.live.clone(), planner.checkouts.clone());
        let parent = live.require(&Kustomization::KIND.named(self.parent.clone()))?;
        let edited = planner.checkouts.for_editing(live, &parent).and_then(|index| {
            let tree = planner.checkouts.trees[index].clone();
            Ok((
                index,
                change(
                    self,
                    ParentDraft { live, tree, parent: manifest_in_repository(live, &parent.json)?, edits: Vec::new() },
                )?,
            ))
        });
        let (index, ParentDraft { tree, edits, .. }) = match edited {
            Ok(edited) => edited,
            Err(why) => refuse!("{} cannot be renamed in its files: {why}", self.sides()[0]),
        };
        planner.checkouts.trees[index] = tree;
        planner.spare_bystanders(&before, std::slice::from_ref(&self.parent), &self.names)?;
        Ok(edits)
    }

    pub fn parent(&self) -> &Key {
        &self.parent
    }
}
