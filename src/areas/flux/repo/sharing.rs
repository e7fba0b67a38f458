//! Which files a Kustomization reads, and patches that keep an edit out of those that others read too.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::layout::entries;
use super::{FieldEdit, FileObject, RepoError, RepoResult, WorkTree, clean, has_word, is_yaml};
use crate::areas::flux::Kustomization;
use crate::sources::ObjectRef;

/// Every text in a list, since patches, generators and plugins all name files. A generator's may read `KEY=PATH`.
fn possible_paths(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) if !text.starts_with('/') => {
            [text.as_str()].into_iter().chain(text.split_once('=').map(|it| it.1)).collect()
        }
        Value::Array(items) => items.iter().flat_map(possible_paths).collect(),
        Value::Object(fields) => fields.values().flat_map(possible_paths).collect(),
        _ => Vec::new(),
    }
}

impl WorkTree {
    /// Whether a list off the declaration's own route includes it too.
    pub fn is_shared(&self, declaration: &FileObject) -> bool {
        let is_on_route = |path: &Path| declaration.route.iter().any(|hop| hop.path == path);
        let includes_it = |folder: &Path, list: &Value| {
            entries(list).any(|entry| declaration.route[1..].iter().any(|hop| hop.path == clean(folder.join(entry))))
        };
        let mut lists = self.lists().filter_map(|(folder, list)| Some((folder, self.list(&list).ok()?)));
        lists.any(|(folder, list)| !is_on_route(&folder) && includes_it(&folder, &list))
    }

    /// Each folder that has a list, and that list.
    pub(super) fn lists(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let with_folder = |file: PathBuf| Some((file.parent()?.to_owned(), file));
        let files = self.under(Path::new("")).into_iter().filter_map(with_folder);
        files.filter(|(folder, file)| self.list_in(folder).as_ref() == Some(file))
    }

    /// Whether one of the files lies in a Kustomization's path or components, or in what their lists name.
    pub fn reaches(&self, kustomization: &Kustomization, files: &[&PathBuf]) -> bool {
        self.reach(kustomization).iter().any(|path| files.iter().any(|file| file.starts_with(path)))
    }

    /// The YAML files that have a word, among those that a Kustomization reaches.
    pub fn files_with(&self, kustomization: &Kustomization, word: &str) -> BTreeSet<PathBuf> {
        let files: BTreeSet<_> = self.reach(kustomization).iter().flat_map(|path| self.under(path)).collect();
        files.into_iter().filter(|file| is_yaml(file) && self.text(file).is_ok_and(|it| has_word(&it, word))).collect()
    }

    fn reach(&self, kustomization: &Kustomization) -> HashSet<PathBuf> {
        let root = clean(&*kustomization.spec.path);
        let mut waiting: Vec<_> = kustomization.spec.components.iter().map(|it| clean(root.join(it))).collect();
        waiting.push(root);
        let mut seen = HashSet::new();
        while let Some(path) = waiting.pop() {
            match self.list_in(&path).map(|list| self.list(&list).unwrap_or_default()) {
                _ if !seen.insert(path.clone()) || self.is_file(&path) => {}
                Some(list) => waiting.extend(possible_paths(&list).iter().map(|it| clean(path.join(it)))),
                None => waiting.extend(self.discover(&path)),
            }
        }
        seen
    }

    /// Has the patches that a Kustomization's lists hold or name follow an object to its new name.
    pub fn retarget_patches(
        &mut self,
        kustomization: &Kustomization,
        object: &ObjectRef,
        name: &str,
    ) -> RepoResult<()> {
        let (old, declared) = (&object.key.name, self.declarations(kustomization)?);
        let is_its =
            |it: &Value, name: &Value| name == old.as_str() && (it["kind"].is_null() || it["kind"] == *object.kind);
        let reword = |path: Vec<String>| FieldEdit::Word {
            path,
            key: Some("name".into()),
            old: old.to_string(),
            new: name.into(),
        };
        for file in
            self.files_with(kustomization, old).iter().filter(|file| declared.iter().all(|it| it.file != **file))
        {
            for (index, document) in self.contents(file)?.iter().enumerate() {
                let patches = document["patches"].as_array().into_iter().flatten();
                if patches.into_iter().any(|it| is_its(&it["target"], &it["target"]["name"])) {
                    self.edit(file, index, &reword(vec!["patches".into()]))?;
                } else if document["spec"].is_object() && is_its(document, &document["metadata"]["name"]) {
                    self.edit(file, index, &reword(vec!["metadata".into()]))?;
                }
            }
        }
        Ok(())
    }

    /// Puts a patch into the list of a folder, or takes it out.
    pub fn list_patch(&mut self, folder: &Path, patch: &Value, present: bool) -> RepoResult<()> {
        let why = || RepoError::Unsafe(format!("{} has no kustomization.yaml to patch it in", folder.display()));
        let list = self.list_in(folder).ok_or_else(why)?;
        self.edit_list(&list, &FieldEdit::Item { list: "patches".into(), item: patch.clone(), present })
    }

    /// Keeps a strategic-merge patch of one object in the overlay's own list, or takes it out.
    /// `about` tells it from others.
    pub fn patch_in_overlay(
        &mut self,
        root: &Path,
        declaration: &FileObject,
        about: &str,
        change: Option<Value>,
    ) -> RepoResult<()> {
        let (object, content) = (&declaration.object, &declaration.content);
        let target = json!({"group": object.group, "kind": object.kind, "name": object.key.name});
        let list = self.list_in(root).map(|list| self.list(&list)).transpose()?.unwrap_or_default();
        let existing = list["patches"].as_array().cloned().unwrap_or_default();
        let is_earlier = |item: &Value| {
            item["target"] == target
                && item["patch"].as_str().is_some_and(|text| text.contains(&json!(about).to_string()))
        };
        let wanted = change.map(|mut patch| {
            let metadata = json!({"name": object.key.name});
            let identity = json!({"apiVersion": content["apiVersion"], "kind": object.kind, "metadata": metadata});
            json_patch::merge(&mut patch, &identity);
            json!({"target": target, "patch": patch.to_string()})
        });
        let outdated = existing
            .into_iter()
            .filter(|item| is_earlier(item) && Some(item) != wanted.as_ref())
            .map(|item| (item, false));
        for (item, present) in outdated.collect::<Vec<_>>().into_iter().chain(wanted.map(|item| (item, true))) {
            self.list_patch(root, &item, present)?;
        }
        Ok(())
    }
}
