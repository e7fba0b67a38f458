//! Making a move's edits in checkouts. An edit is kept only if rendering shows that it does what it should and no more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use super::commit::GitCommit;
use super::object_edit::ObjectEdit;
use super::variables::as_declared;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{
    FieldEdit, FileObject, Rendered, RepoError, RepoResult, WorkTree, clean, has_kustomize, repository_id,
};
use crate::engine::{LiveReader, Plan, Result, Tone};
use crate::refuse;
use crate::sources::{Checkout, Commit, ObjectRef, RawObject, from_value};
use crate::text::truncated_list;

#[derive(Clone)]
pub struct Checkouts {
    pub(super) trees: Vec<WorkTree>,
    /// For each checkout that was edited, a Kustomization that applies it.
    pub(super) appliers: BTreeMap<usize, Kustomization>,
    /// Edited files outside their Kustomization's own path.
    shared: Vec<PathBuf>,
    /// What is shared with other clusters is patched in this one's overlay, not edited.
    pub this_cluster_only: bool,
}

/// A Kustomization and the folder of it that objects leave or enter.
pub struct Location<'a> {
    pub manifest: &'a Value,
    pub folder: PathBuf,
}

pub fn render(tree: &WorkTree, manifest: &Value) -> RepoResult<Rendered> {
    Ok(tree.render(manifest)?.unwrap_or_default())
}

/// Rendering gives cluster-scoped objects the overlay's namespace too.
pub fn is_same(rendered: &ObjectRef, object: &ObjectRef) -> bool {
    (&rendered.group, &rendered.kind, &rendered.key.name) == (&object.group, &object.kind, &object.key.name)
        && (object.key.namespace.is_empty() || rendered.key.namespace == object.key.namespace)
}

pub fn differences(expected: &Rendered, actual: &Rendered) -> RepoResult<()> {
    let differing =
        expected.keys().chain(actual.keys()).unique().filter(|object| expected.get(object) != actual.get(object));
    let describe = |object: &ObjectRef| match (expected.contains_key(object), actual.contains_key(object)) {
        (true, true) => format!("{object} would be rendered differently"),
        (true, false) => format!("{object} would no longer be rendered"),
        _ => format!("{object} would be new"),
    };
    Some(truncated_list(differing.map(describe)))
        .filter(|text| !text.is_empty())
        .map(RepoError::Unsafe)
        .map_or(Ok(()), Err)
}

/// An object as a Kustomization renders it before any variable is filled in. Null if it does not.
fn unfilled(tree: &WorkTree, manifest: &Value, object: Option<&ObjectRef>) -> RepoResult<Value> {
    let mut manifest = manifest.clone();
    manifest["spec"]["postBuild"] = Value::Null;
    let mut rendered = render(tree, &manifest)?.into_iter();
    Ok(rendered.find(|(it, _)| object.is_some_and(|object| is_same(it, object))).unwrap_or_default().1)
}

/// Null if the source does not exist.
fn source_spec(live: &LiveReader, kustomization: &Kustomization) -> RepoResult<Value> {
    let source = live.find(&kustomization.source())?;
    Ok(source.map(|it| it.json["spec"].clone()).unwrap_or_default())
}

impl Checkouts {
    pub fn open(live: &LiveReader, roots: &[PathBuf]) -> Result<Self> {
        let read = |root: &PathBuf| -> Result<WorkTree> {
            let earlier = live.assumed::<GitCommit>().map(|it| &it.commit).filter(|it| it.checkout.root == *root);
            Ok(WorkTree::read(root)?.assuming(earlier.flat_map(|commit| commit.files.clone())))
        };
        let trees = roots.iter().map(read).try_collect()?;
        Ok(Self { trees, appliers: BTreeMap::new(), shared: Vec::new(), this_cluster_only: false })
    }

    /// The checkout of a Kustomization's source: by its remote, or else by what it declares.
    pub fn of(&self, live: &LiveReader, kustomization: &Kustomization) -> RepoResult<usize> {
        let url = source_spec(live, kustomization).unwrap_or_default()["url"].as_str().map(repository_id);
        let applied = kustomization.objects().collect_vec();
        let mut scores = Vec::new();
        for tree in &self.trees {
            let remotes = tree.checkout().remote_urls();
            let is_remote = remotes
                .iter()
                .map(|it| repository_id(it))
                .chain([repository_id(&tree.root.to_string_lossy())])
                .any(|it| Some(it) == url);
            let declares =
                tree.declarations(kustomization)?.iter().any(|it| applied.iter().any(|object| it.is_of(object)));
            scores.push((declares, is_remote));
        }
        match scores.iter().position_max().filter(|best| scores[*best] != (false, false)) {
            Some(best) => Ok(best),
            None => Err(RepoError::NoCheckout { none_given: self.trees.is_empty() }),
        }
    }

    pub fn apply_edits(&mut self, live: &LiveReader, owner: &RawObject, object_edit: &ObjectEdit) -> RepoResult<()> {
        let kustomization: Kustomization = from_value(&owner.json)?;
        let index = self.of(live, &kustomization)?;
        let (mut tree, object, root) =
            (self.trees[index].clone(), object_edit.object(), clean(&*kustomization.spec.path));
        let declarations = tree.declarations(&kustomization)?;
        let find = |object: &ObjectRef| declarations.iter().find(|it| it.is_of(object));
        let is_off_limits = |it: &FileObject| self.this_cluster_only && self.trees[index].is_shared(it);
        match (object_edit, find(&object)) {
            (ObjectEdit::Change { edit: edit @ FieldEdit::Field { path, .. }, .. }, Some(found))
                if is_off_limits(found) =>
            {
                let change = (!edit.holds_in(&found.content)).then(|| edit.merge_patch(&found.content));
                tree.patch_in_overlay(&root, found, path.last().map_or("", String::as_str), change)?;
            }
            (ObjectEdit::Presence { present, .. }, Some(found)) if is_off_limits(found) => {
                tree.patch_in_overlay(&root, found, "$patch", (!present).then(|| json!({"$patch": "delete"})))?;
            }
            (ObjectEdit::Change { edit, .. }, Some(found)) => tree.edit(&found.file, found.index, edit)?,
            (ObjectEdit::Change { .. }, None) => return Err(RepoError::Unsafe("no file declares it".into())),
            (ObjectEdit::Presence { present: false, .. }, Some(found)) => {
                tree.undeclare(found)?;
                tree.keep_folder(&root)?;
            }
            // A commit that Flux has yet to apply has moved both to another Kustomization's folder.
            (ObjectEdit::Presence { present: true, beside: Some(beside), .. }, None)
                if find(beside).is_none() && live.find(&object)?.is_some() =>
            {
                return Err(RepoError::Unsafe("no file declares it".into()));
            }
            (ObjectEdit::Presence { manifest, present: true, beside, .. }, None) => {
                let own_file = root
                    .join(format!("{}-{}.yaml", object.kind, object.key.name).to_lowercase().replace([':', '/'], "-"));
                let applied = live.find_all(beside)?.pop().map(|it| it.json);
                let declared = unfilled(&tree, &owner.json, beside.as_ref())?;
                let manifest = &as_declared(live, manifest, &applied.unwrap_or_default(), &declared)?;
                let neighbour = beside.as_ref().and_then(find).filter(|it| !is_off_limits(it));
                tree.declare(neighbour.map_or(&own_file, |it| &it.file), manifest, &live.registry().redact(manifest))?;
                if neighbour.is_none() {
                    tree.enlist(&own_file, &root, &root)?;
                }
                tree.check_shipped(&self.trees[index], &source_spec(live, &kustomization)?)?;
                // A patch that appends would otherwise add to the copy what it has already added to the model.
                let made = unfilled(&tree, &owner.json, Some(&object))?;
                let mut fields = made["spec"].as_object().into_iter().flatten();
                if let Some((field, _)) = fields.find(|(field, value)| manifest["spec"][field] != **value) {
                    return Err(RepoError::Unsafe(format!("a patch or overlay would change its spec.{field}")));
                }
            }
            (ObjectEdit::Presence { .. }, _) => {}
        }
        if tree.pending().next().is_none() && object_edit.is_shown(live, true).unwrap_or(false) {
            return Ok(());
        }

        let (mut before, mut after) = (render(&self.trees[index], &owner.json)?, render(&tree, &owner.json)?);
        before.retain(|it, _| !is_same(it, &object));
        let edited = after.extract_if(.., |it, _| is_same(it, &object)).next().map(|(_, content)| content);
        differences(&before, &after)?;
        let took_effect = match object_edit {
            ObjectEdit::Change { edit, .. } => edited.is_some_and(|content| edit.holds_in(&content)),
            ObjectEdit::Presence { present, .. } => edited.is_some() == *present,
        };
        if !took_effect {
            return Err(RepoError::Unsafe("a patch or overlay overrides its file".into()));
        }
        self.shared.extend(
            tree.pending()
                .map(|(path, _)| path)
                .filter(|path| !path.starts_with(&root) && self.trees[index].pending().all(|(known, _)| known != *path))
                .cloned(),
        );
        self.trees[index] = tree;
        self.appliers.insert(index, kustomization);
        Ok(())
    }

    /// Has the declarer render an object again, by reverting the newest commit with this subject if need be.
    /// Returns the checkout, if there is one and such a commit is in it. The error says what to do by hand.
    pub fn restore(
        &mut self,
        live: &LiveReader,
        owner: &RawObject,
        object: &ObjectRef,
        subject: &str,
    ) -> RepoResult<Option<Checkout>> {
        let Ok(index) = self.of(live, &from_value(&owner.json)?) else { return Ok(None) };
        let mut tree = self.trees[index].clone();
        let renders = |tree: &WorkTree| render(tree, &owner.json).map(|all| all.keys().any(|it| is_same(it, object)));
        let (checkout, removal) = (tree.checkout(), tree.commit_titled(subject));
        if renders(&tree)? {
            return Ok(removal.map(|_| checkout));
        }
        let Some(commit) = removal else {
            return Err(RepoError::Unsafe(format!("restore it from the history of {}", tree.root.display())));
        };
        if !tree.revert(&commit).and_then(|()| renders(&tree)).unwrap_or(false) {
            return Err(RepoError::Unsafe(format!("revert commit {commit} in {}", tree.root.display())));
        }
        self.trees[index] = tree;
        Ok(Some(checkout))
    }

    /// Moves the objects' declarations within one checkout. They must render exactly as before, and all else too.
    pub fn relocate(
        &mut self,
        live: &LiveReader,
        index: usize,
        from: &Location,
        to: &Location,
        objects: &[ObjectRef],
        from_retires: bool,
    ) -> RepoResult<()> {
        let (old, mut new) = (&self.trees[index], self.trees[index].clone());
        let (source, target): (Kustomization, Kustomization) = (from_value(from.manifest)?, from_value(to.manifest)?);
        let is_chosen = |it: &FileObject| objects.iter().any(|object| it.is_of(object));
        let arrived = new.declarations(&target)?;
        let is_same_parent = source.metadata.key() == target.metadata.key();
        // What the target already declares is only taken out of the source.
        while let Some(twice) = new.declarations(&source)?.into_iter().find(|it| {
            !is_same_parent
                && is_chosen(it)
                && arrived
                    .iter()
                    .any(|there| there.object == it.object && there.content == it.content && there.file != it.file)
        }) {
            new.undeclare(&twice)?;
        }
        if clean(&*source.spec.path) != to.folder || is_same_parent {
            new.relocate((&source, &from.folder), (&target, &to.folder), &is_chosen)?;
        }
        if !from_retires {
            new.keep_folder(&clean(&*source.spec.path))?;
        }

        // The old owner itself is among them only until it is protected.
        let mut pruning = old.would_prune_after(&new);
        if let Some(own) =
            pruning.iter().position(|(it, _)| source.spec.prune && it.metadata.name == source.metadata.name)
        {
            pruning.remove(own);
        }
        if let Some((other, file)) = pruning.first() {
            return Err(RepoError::Unsafe(format!(
                "Kustomization {} in {} renders them too, and its cluster would prune them",
                other.metadata.name,
                file.display()
            )));
        }
        old.spare_other_overlays(&new, &source)?;
        new.check_shipped(old, &source_spec(live, &target)?)?;
        let mut staying = render(old, from.manifest)?;
        if is_same_parent {
            differences(&staying, &render(&new, from.manifest)?)?;
        } else {
            let leaving: Rendered =
                staying.extract_if(.., |it, _| objects.iter().any(|object| is_same(it, object))).collect();
            differences(&render(old, to.manifest)?.into_iter().chain(leaving).collect(), &render(&new, to.manifest)?)?;
            if !from_retires {
                differences(&staying, &render(&new, from.manifest)?)?;
            }
        }
        let mut after = self.clone();
        after.trees[index] = new;
        let parties = [source.metadata.key(), target.metadata.key()];
        after.appliers.insert(index, source);
        after.spare_bystanders(self, live, &parties, &[])?;
        *self = after;
        Ok(())
    }

    /// These objects, as a Kustomization renders them from its checkout.
    pub fn rendered(&self, live: &LiveReader, manifest: &Value, objects: &[ObjectRef]) -> RepoResult<Rendered> {
        let mut rendered = render(&self.trees[self.of(live, &from_value(manifest)?)?], manifest)?;
        rendered.retain(|it, _| objects.iter().any(|object| is_same(it, object)));
        Ok(rendered)
    }

    /// The folder of `from`'s that holds an object, and its sibling for `to`, where folders are named for tenants.
    pub fn tenant_folders(
        &self,
        index: usize,
        parent: &Kustomization,
        object: &ObjectRef,
        rename: &dyn Fn(&str) -> Option<String>,
    ) -> Option<(PathBuf, PathBuf)> {
        let tree = &self.trees[index];
        let file = tree.declarations(parent).ok()?.into_iter().find(|it| it.is_of(object))?.file;
        let sibling =
            |folder: &Path| Some((folder.to_owned(), folder.with_file_name(rename(folder.file_name()?.to_str()?)?)));
        file.ancestors().skip(1).filter_map(sibling).find(|(_, sibling)| tree.exists(sibling))
    }

    pub fn commit(&self, message: &str, plan: &mut Plan) -> Result<()> {
        for tree in self.trees.iter().filter(|tree| tree.pending().next().is_some()) {
            let checkout = tree.checkout();
            let uncommitted = checkout.uncommitted()?;
            if !uncommitted.is_empty() {
                refuse!(
                    "{} has uncommitted work in {}; commit or stash it first",
                    tree.root.display(),
                    truncated_list(uncommitted)
                );
            }
            let commit = Commit {
                base: checkout.head()?,
                checkout,
                message: message.into(),
                files: tree.pending().map(|(path, content)| (path.clone(), content.clone())).collect(),
            };
            plan.change(GitCommit { commit, account: tree.account.join("\n") });
            plan.note(
                Tone::Unknown,
                "Not rendered",
                (!has_kustomize())
                    .then_some("Neither kustomize nor kubectl is installed, so patches were not checked."),
            );
        }
        plan.note(
            Tone::Warn,
            "Shared files: any other cluster that uses them changes too",
            self.shared.iter().map(|path| path.display()),
        );
        Ok(())
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.trees.iter().map(|tree| tree.root.clone()).collect()
    }
}
