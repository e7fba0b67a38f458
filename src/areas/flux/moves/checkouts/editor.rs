//! One edit to one object, made in the file that really sets it.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Checkouts, declarations, differences, find, manifest_in_repository, render, source_spec, without};
use crate::areas::flux::Kustomization;
use crate::areas::flux::merged::differing_fields;
use crate::areas::flux::moves::object_edit::{ObjectEdit, manifest_of};
use crate::areas::flux::moves::variables::as_declared;
use crate::areas::flux::repo::{
    FieldEdit, FileObject, Rendered, RepoError, RepoResult, Variables, WorkTree, clean, value_at,
};
use crate::engine::{LiveReader, merge_patch_between};
use crate::sources::{ObjectRef, RawObject};
use crate::text::Str;

impl Checkouts<'_> {
    /// One line can set a value for many objects, so the edit may reach others in the namespaces of `scope`.
    pub fn apply_edit(
        &mut self,
        live: &LiveReader,
        owner: &RawObject,
        edit: &ObjectEdit,
        scope: &[Str],
    ) -> RepoResult<()> {
        let index = self.for_editing(live, owner)?;
        let (tree, manifest) = (&self.trees[index], &manifest_in_repository(live, &owner.json)?);
        let before = render(live, tree, manifest)?;
        if edit.holds_in(find(&before, &edit.object())) {
            return Ok(());
        }
        let (kustomization, declared) = (crate::sources::from_value(manifest)?, declarations(live, tree, manifest)?);
        let this_cluster_only = self.this_cluster_only;
        let editor =
            ObjectEditor { live, tree, manifest, kustomization, declared, before, edit, scope, this_cluster_only };
        self.trees[index] = match edit {
            ObjectEdit::Change { edit, .. } => editor.change(edit)?,
            ObjectEdit::Presence { present: true, manifest, beside, .. } => editor.add(manifest, beside.as_ref())?,
            ObjectEdit::Presence { .. } => editor.remove()?,
        };
        Ok(())
    }
}

/// Fails unless the edit has taken effect, and nothing else differs but the same field in the scope's namespaces.
pub fn only_changes(edit: &ObjectEdit, scope: &[Str], before: &Rendered, after: &Rendered) -> RepoResult<()> {
    let object = [edit.object()];
    let mut expected = before.clone();
    if let ObjectEdit::Change { edit, .. } = edit {
        for (other, content) in expected.iter_mut().filter(|(it, _)| scope.contains(ObjectEdit::home_of(it))) {
            if after.get(other) == Some(&edit.made_in(content)) {
                *content = edit.made_in(content);
            }
        }
        // The line that was edited may feed more of the object than this field.
        if let Some((was, is)) = find(before, &object[0]).zip(find(after, &object[0]))
            && edit.holds_in(is)
            && !differing_fields(&edit.made_in(was), is, |_| true).is_empty()
        {
            return Err(RepoError::Unsafe(format!("more of {} would change", object[0])));
        }
    }
    differences(&without(expected, &object), &without(after.clone(), &object))?;
    match edit.holds_in(find(after, &object[0])) {
        true => Ok(()),
        false => Err(RepoError::Unsafe("a patch or overlay overrides its file".into())),
    }
}

struct ObjectEditor<'a> {
    live: &'a LiveReader,
    tree: &'a WorkTree,
    /// The Kustomization that declares the object, whole and as it is read.
    manifest: &'a Value,
    kustomization: Kustomization,
    declared: Vec<FileObject>,
    before: Rendered,
    edit: &'a ObjectEdit,
    scope: &'a [Str],
    this_cluster_only: bool,
}

impl ObjectEditor<'_> {
    fn root(&self) -> PathBuf {
        clean(&*self.kustomization.spec.path)
    }

    fn declaration(&self, object: &ObjectRef) -> RepoResult<&FileObject> {
        self.declared.iter().find(|it| it.is_of(object)).ok_or(RepoError::Unsafe("no file declares it".into()))
    }

    fn is_off_limits(&self, declaration: &FileObject) -> bool {
        self.this_cluster_only && self.tree.is_shared(declaration)
    }

    fn checked(&self, tree: WorkTree) -> RepoResult<WorkTree> {
        only_changes(self.edit, self.scope, &self.before, &render(self.live, &tree, self.manifest)?).map(|()| tree)
    }

    fn change(&self, edit: &FieldEdit) -> RepoResult<WorkTree> {
        let (found, mut tree) = (self.declaration(&self.edit.object())?, self.tree.clone());
        if self.is_off_limits(found) && !matches!(edit, FieldEdit::Item { .. }) {
            let change = (!edit.holds_in(&found.content)).then(|| edit.merge_patch(&found.content));
            tree.patch_in_overlay(&self.root(), found, edit.path().last().map_or("", String::as_str), change)?;
            return self.checked(tree);
        }
        let in_its_file = tree.edit(&found.file, found.index, edit).map(|()| tree);
        let Some((old, new)) = self.edit.words() else { return self.checked(in_its_file?) };
        // Where its own file does not say the old value, a patch, a component or `labels` does.
        let says_it = !value_at(&found.content, &edit.path()).is_null();
        let direct = || in_its_file.clone().and_then(|tree| self.checked(tree));
        let elsewhere = || {
            let start = in_its_file.as_ref().ok().filter(|_| says_it).unwrap_or(self.tree);
            let files = start.files_with(&self.kustomization, old);
            // Lists and patches come first, as they are the likely place.
            let is_declaration = |file: &&PathBuf| self.declared.iter().any(|it| it.file == **file);
            let (declaring, others): (Vec<_>, Vec<_>) = files.iter().partition(is_declaration);
            let trees = others.into_iter().chain(declaring).flat_map(|file| start.rewordings(file, old, new));
            trees.take(MOST_LINES_TRIED).find_map(|tree| self.checked(tree).ok())
        };
        match says_it {
            true => direct().or_else(|why| elsewhere().ok_or(why)),
            false => elsewhere().map_or_else(direct, Ok),
        }
    }

    fn remove(&self) -> RepoResult<WorkTree> {
        let (found, mut tree) = (self.declaration(&self.edit.object())?, self.tree.clone());
        if self.is_off_limits(found) {
            tree.patch_in_overlay(&self.root(), found, "$patch", Some(json!({"$patch": "delete"})))?;
        } else {
            tree.undeclare(found)?;
            tree.keep_folder(&self.root())?;
        }
        self.checked(tree)
    }

    fn add(&self, wanted: &Value, beside: Option<&ObjectRef>) -> RepoResult<WorkTree> {
        let (object, mut tree) = (self.edit.object(), self.tree.clone());
        if let Ok(found) = self.declaration(&object) {
            tree.patch_in_overlay(&self.root(), found, "$patch", None)?;
            return self.checked(tree);
        }
        let neighbour = beside.and_then(|it| self.declaration(it).ok());
        // A commit that Flux has yet to apply has moved both to another Kustomization's folder.
        if beside.is_some() && neighbour.is_none() && self.live.find(&object)?.is_some() {
            return Err(RepoError::Unsafe("no file declares it".into()));
        }
        let (model, mut neighbour) =
            (self.live.find_all(beside)?.pop(), neighbour.filter(|it| !self.is_off_limits(it)));
        if let Some((model, declared)) = model.as_ref().zip(neighbour).filter(|(_, it)| it.object.kind == object.kind) {
            match self.declare(&twin_of(&declared.content, &manifest_of(model), wanted), wanted, neighbour) {
                Ok(tree) => return Ok(tree),
                // What only this cluster gives the model, such as its cloud role, must not reach the others.
                Err(_) => neighbour = neighbour.filter(|it| !tree.is_shared(it)),
            }
        }
        let unfilled = self.tree.render(self.manifest, &Variables::default())?;
        let declared = beside.and_then(|it| find(&unfilled, it)).unwrap_or(&Value::Null);
        self.declare(
            &as_declared(self.live, wanted, &model.map(|it| it.json).unwrap_or_default(), declared)?,
            wanted,
            neighbour,
        )
    }

    /// Writes `content` after its neighbour, or into a file of its own. It must then render as `wanted`.
    fn declare(&self, content: &Value, wanted: &Value, neighbour: Option<&FileObject>) -> RepoResult<WorkTree> {
        let (object, root, mut tree) = (self.edit.object(), self.root(), self.tree.clone());
        let own_file =
            root.join(format!("{}-{}.yaml", object.kind, object.key.name).to_lowercase().replace([':', '/'], "-"));
        tree.declare(neighbour.map_or(&own_file, |it| &it.file), content, &self.live.registry().redact(content))?;
        if neighbour.is_none() {
            tree.enlist(&own_file, &root, &root)?;
        }
        tree.check_shipped(self.tree, &source_spec(self.live, &self.kustomization)?)?;
        // A patch that appends would otherwise add to the copy what it has already added to the model.
        let rendered = render(self.live, &tree, self.manifest)?;
        let made = find(&rendered, &object).unwrap_or(wanted);
        // The server gives a source its timeout.
        let is_set = |field: &str| field != "timeout" || !made["spec"][field].is_null();
        let lacks = |(key, value): (&String, &Value)| made["metadata"]["annotations"][key] != *value;
        if wanted["metadata"]["annotations"].as_object().into_iter().flatten().any(lacks)
            || made["imagePullSecrets"] != wanted["imagePullSecrets"]
        {
            return Err(RepoError::Unsafe("a patch or overlay would change its annotations or pull secrets".into()));
        }
        match differing_fields(&made["spec"], &wanted["spec"], is_set).first() {
            Some(field) => Err(RepoError::Unsafe(format!("a patch or overlay would change its spec.{field}"))),
            None => self.checked(tree),
        }
    }
}

/// Each line takes a run of kustomize.
const MOST_LINES_TRIED: usize = 40;

/// The model's declaration, changed as the wanted object differs from the model. So what overlays and variables add
/// to the model is not written into its twin.
fn twin_of(declared: &Value, model: &Value, wanted: &Value) -> Value {
    let (mut twin, mut change) = (declared.clone(), merge_patch_between(model, wanted));
    if declared["metadata"]["labels"].is_null() {
        change["metadata"]["labels"] = Value::Null;
    }
    json_patch::merge(&mut twin, &change);
    twin
}
