//! One repository often serves several clusters, and a move protects only the one that it runs on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::file::parse;
use super::layout::entries;
use super::{FieldEdit, FileObject, RepoError, RepoResult, WorkTree, clean};
use crate::areas::flux::{KUSTOMIZE, Kustomization};
use crate::sources::{ObjectRef, from_value};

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
    fn lists(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let with_folder = |file: PathBuf| Some((file.parent()?.to_owned(), file));
        let files = self.under(Path::new("")).into_iter().filter_map(with_folder);
        files.filter(|(folder, file)| self.list_in(folder).as_ref() == Some(file))
    }

    /// Fails if an overlay that `own` does not use declares less in `after`. It is most likely another cluster's.
    pub fn spare_other_overlays(&self, after: &Self, own: &Kustomization) -> RepoResult<()> {
        let used: HashSet<_> = self.declarations(own)?.into_iter().flat_map(|it| it.route).map(|it| it.path).collect();
        let edited: Vec<_> = after.pending().map(|(file, _)| file).filter(|file| self.is_file(file)).collect();
        for (folder, list) in self.lists().filter(|(folder, list)| !used.contains(folder) && after.is_file(list)) {
            let mut overlay = Kustomization::default();
            overlay.spec.path = folder.to_string_lossy().into();
            if self.reaches(&overlay, &edited)
                && let Some(lost) = self.dropped(after, &overlay)
            {
                return Err(RepoError::Unsafe(format!(
                    "{} includes {lost} too, and its cluster would lose it",
                    list.display()
                )));
            }
        }
        Ok(())
    }

    /// An object that the Kustomization declares here, and not in `after`.
    fn dropped(&self, after: &Self, kustomization: &Kustomization) -> Option<ObjectRef> {
        let objects =
            |tree: &Self| tree.declarations(kustomization).unwrap_or_default().into_iter().map(|it| it.object);
        let kept: HashSet<_> = objects(after).collect();
        objects(self).find(|object| !kept.contains(object))
    }

    /// Whether one of the files lies in a Kustomization's path or components, or in what their lists name.
    pub fn reaches(&self, kustomization: &Kustomization, files: &[&PathBuf]) -> bool {
        let root = clean(&*kustomization.spec.path);
        let mut waiting: Vec<_> = kustomization.spec.components.iter().map(|it| clean(root.join(it))).collect();
        waiting.push(root);
        let mut seen = HashSet::new();
        while let Some(path) = waiting.pop() {
            if files.iter().any(|file| file.starts_with(&path)) {
                return true;
            }
            match self.list_in(&path).map(|list| self.list(&list).unwrap_or_default()) {
                _ if self.is_file(&path) || !seen.insert(path.clone()) => {}
                Some(list) => waiting.extend(possible_paths(&list).iter().map(|it| clean(path.join(it)))),
                None => waiting.extend(self.discover(&path)),
            }
        }
        false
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
        let list = self
            .list_in(root)
            .ok_or(RepoError::Unsafe(format!("{} has no kustomization.yaml to patch it in", root.display())))?;
        let (object, content) = (&declaration.object, &declaration.content);
        let target = json!({"group": object.group, "kind": object.kind, "name": object.key.name});
        let existing = self.list(&list)?["patches"].as_array().cloned().unwrap_or_default();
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
            self.edit_list(&list, &FieldEdit::Item { list: "patches".into(), item, present })?;
        }
        Ok(())
    }

    /// The pruning Kustomizations, declared anywhere here, that render less in `after`, and their files.
    pub fn would_prune_after(&self, after: &Self) -> Vec<(Kustomization, PathBuf)> {
        let mut bereaved = Vec::new();
        for file in self
            .under(Path::new(""))
            .into_iter()
            .filter(|file| self.text(file).is_ok_and(|text| text.contains(KUSTOMIZE)))
        {
            let documents = self.documents(&file).unwrap_or_default();
            let manifests = documents
                .iter()
                .filter_map(|text| parse(text).ok())
                .filter(|it| it["kind"] == "Kustomization" && it["spec"]["path"].is_string());
            for kustomization in
                manifests.filter_map(|it| from_value::<Kustomization>(&it).ok()).filter(|it| it.spec.prune)
            {
                if self.dropped(after, &kustomization).is_some() {
                    bereaved.push((kustomization, file.clone()));
                }
            }
        }
        bereaved
    }
}
