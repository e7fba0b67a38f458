//! The Kustomizations that need no build: Flux has applied the very files that they would render, and nothing else
//! that the merge does concerns them. Any doubt means a build.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

use super::merge::Merge;
use crate::areas::flux::merged::variable_inputs;
use crate::areas::flux::repo::{WorkTree, commit_of};
use crate::areas::flux::{Kustomization, inventory_of};
use crate::sources::{Key, ObjectRef, Projection};

/// These change what an artifact holds, though no kustomization names them.
const SHAPING_FILES: [&str; 3] = [".sourceignore", ".gitattributes", ".gitmodules"];

/// The commit that the inventory is of. After a failed run it may be of a later one than `lastAppliedRevision`.
fn applied_commit(kustomization: &Value) -> Option<&str> {
    let (status, applied) = (&kustomization["status"], &kustomization["status"]["lastAppliedRevision"]);
    let is_ready = status["conditions"].as_array()?.iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
    let is_current = status["observedGeneration"] == kustomization["metadata"]["generation"]
        && [applied, &Value::Null].contains(&&status["lastAttemptedRevision"]);
    commit_of(applied.as_str().filter(|_| is_ready && is_current)?)
}

/// Whether its files alone decide what its next run does.
fn is_plain(spec: &Value) -> bool {
    let is_set = |field: &&str| ![Value::Null, false.into()].contains(&spec[field]);
    !["force", "suspend", "kubeConfig", "decryption"].iter().any(is_set)
        && spec["postBuild"]["substituteFrom"].is_null()
}

fn is_touched(files: &WorkTree, spec: &Value, changed: &[PathBuf]) -> bool {
    // A changed submodule is one path, above the files that are read from it.
    let reaches = |input: &PathBuf| changed.iter().any(|it| it.starts_with(input) || input.starts_with(it));
    let is_shaping = |file: &PathBuf| SHAPING_FILES.iter().any(|name| file.ends_with(Path::new(name)));
    changed.iter().any(is_shaping) || files.inputs_of(spec).ok().is_none_or(|inputs| inputs.iter().any(reaches))
}

impl Merge<'_> {
    /// The objects that two Kustomizations list, or that one takes variables from.
    pub fn entangled(&self) -> HashSet<ObjectRef> {
        let listed = self.now.values().flat_map(|it| inventory_of(it).objects().collect_vec());
        let manifests = self.now.values().map(|it| &it.json).chain(self.state.rendered.values());
        let variables = manifests.flat_map(variable_inputs).map(|(input, _)| input);
        listed.duplicates().chain(variables).collect()
    }

    /// Of the Kustomizations that read these files of a GitRepository.
    pub fn at_rest(
        &self,
        files: &WorkTree,
        users: impl Iterator<Item = Key>,
        entangled: &HashSet<ObjectRef>,
    ) -> HashSet<Key> {
        // Flux's own objects steer other runs, and a hand edit of one is undone by the next.
        let is_concerned = |object: ObjectRef| {
            object.group.contains("fluxcd.")
                || entangled.contains(&object)
                || self.state.rendered.contains_key(&object)
                || self.state.dropped.contains(&object)
        };
        let mut changes = HashMap::new();
        let mut rests = |key: &Key| {
            let now = self.now.get(key).filter(|it| is_plain(&it.json["spec"]))?;
            let commit = applied_commit(&now.json)?;
            let changed = changes.entry(commit).or_insert_with(|| files.changed_since(commit).ok()).as_ref()?;
            let is_involved = self.state.dropped.contains(&Kustomization::KIND.named(key.clone()))
                || inventory_of(now).objects().any(is_concerned);
            Some(!is_involved && !is_touched(files, &now.json["spec"], changed))
        };
        users.filter(|key| rests(key) == Some(true)).collect()
    }
}
