//! One repository often serves several clusters. This finds, from its files alone, what the others apply.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use super::layout::entries;
use super::{WorkTree, clean, is_yaml};
use crate::areas::flux::{KUSTOMIZE, Kustomization};
use crate::engine::reference_of;
use crate::sources::{Projection, from_value};

/// A Kustomization of another cluster, or an overlay that such a one presumably applies.
pub struct OtherKustomization {
    /// Where the checkout shows it.
    pub origin: String,
    pub manifest: Value,
    pub kustomization: Kustomization,
}

impl WorkTree {
    /// `own` are the Kustomizations of the connected clusters that apply this repository.
    pub fn other_kustomizations(&self, own: &[Kustomization]) -> Vec<OtherKustomization> {
        let declared = own.iter().flat_map(|it| self.declarations(it).unwrap_or_default());
        let mut used: HashSet<_> = declared.flat_map(|it| it.route).map(|hop| hop.path).collect();
        used.extend(own.iter().map(|it| clean(&*it.spec.path)));

        let files = self.under(Path::new("")).into_iter().filter(|file| is_yaml(file) && !used.contains(file));
        let files = files.filter(|file| self.text(file).is_ok_and(|text| text.contains(KUSTOMIZE)));
        let in_file =
            |file: PathBuf| self.contents(&file).unwrap_or_default().into_iter().map(move |it| (file.clone(), it));
        let mut waiting = files.flat_map(in_file).collect_vec();
        waiting.extend(self.outermost_overlays().filter(|(folder, _)| !used.contains(folder)).map(|(folder, list)| {
            (list, json!({"apiVersion": format!("{KUSTOMIZE}/v1"), "kind": "Kustomization", "spec": {"path": folder}}))
        }));

        let mut others: Vec<OtherKustomization> = Vec::new();
        while let Some((file, manifest)) = waiting.pop() {
            let Some(pattern) = manifest["spec"]["path"].as_str() else { continue };
            // Every repository has a root, so there only the source's name tells whether it is this one.
            let has_own_source = own.iter().any(|it| manifest["spec"]["sourceRef"]["name"] == *it.spec.source_ref.name);
            let paths = self.folders_like(pattern).into_iter().filter(|it| has_own_source || it != Path::new(""));
            for path in paths.filter(|_| Kustomization::KIND.describes(&reference_of(&manifest))) {
                let mut manifest = manifest.clone();
                manifest["spec"]["path"] = json!(path);
                let origin = match manifest["metadata"]["name"].as_str() {
                    Some(name) => format!("Kustomization {name} of {}, on ./{},", file.display(), path.display()),
                    None => file.display().to_string(),
                };
                let Ok(kustomization) = from_value(&manifest) else { continue };
                if others.iter().all(|it| it.origin != origin) {
                    let nested = self.declarations(&kustomization).unwrap_or_default();
                    waiting.extend(nested.into_iter().map(|it| (it.file, it.content)));
                    others.push(OtherKustomization { origin, manifest, kustomization });
                }
            }
        }
        others
    }

    /// The folders with a list that no other list includes, and their lists. Components are no overlays.
    fn outermost_overlays(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let lists =
            self.lists().filter_map(|(folder, file)| Some((folder, self.list(&file).ok()?, file))).collect_vec();
        let included: HashSet<_> =
            lists.iter().flat_map(|(folder, list, _)| entries(list).map(|entry| clean(folder.join(entry)))).collect();
        let outermost = lists
            .into_iter()
            .filter(move |(folder, list, _)| !included.contains(folder) && list["kind"] != "Component");
        outermost.map(|(folder, _, file)| (folder, file))
    }

    /// The folders that a path can stand for, where a part with a variable in it can be any.
    fn folders_like(&self, path: &str) -> Vec<PathBuf> {
        let pattern = clean(path);
        let depth = pattern.iter().count();
        let fixed: PathBuf = pattern.iter().take_while(|part| !part.to_string_lossy().contains('$')).collect();
        let fits = |folder: &PathBuf| {
            pattern.iter().zip(folder).all(|(part, it)| part == it || part.to_string_lossy().contains('$'))
        };
        let deep_enough = self.under(&fixed).into_iter().filter(|file| file.iter().count() > depth);
        deep_enough.map(|file| file.iter().take(depth).collect()).dedup().filter(fits).collect()
    }
}
