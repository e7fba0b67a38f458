//! The checkouts that were given, and what kustomize makes of them.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use crate::areas::flux::repo::{BuildFolder, RemoteBases, RepoResult, WorkTree};
use crate::sources::ObjectRef;

/// Runs kustomize, and remembers what it built.
pub struct Builder {
    pub given: BTreeMap<ObjectRef, WorkTree>,
    remote_bases: RemoteBases,
    built: HashMap<(u64, String), RepoResult<Option<Vec<Value>>>>,
}

impl Builder {
    pub fn new(given: BTreeMap<ObjectRef, WorkTree>, remote_bases: RemoteBases) -> Self {
        Self { given, remote_bases, built: HashMap::new() }
    }

    /// A build edits its folder's kustomization.yaml, so each thread has a folder of its own.
    pub fn build(&mut self, files: &WorkTree, manifests: &[&Value]) -> Vec<RepoResult<Option<Vec<Value>>>> {
        let id = files.fingerprint();
        let key = |manifest: &Value| (id, manifest["spec"].to_string());
        let new =
            manifests.iter().filter(|it| !self.built.contains_key(&key(it))).unique_by(|it| key(it)).collect_vec();
        let share = |manifests: &[&&Value]| {
            let folder = files.copy();
            let build = |it: &Value| {
                folder
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|folder: &BuildFolder| folder.build(it, self.remote_bases))
            };
            manifests.iter().map(|it| (key(it), build(it))).collect_vec()
        };
        let built: Vec<_> =
            new.par_chunks(new.len().div_ceil(rayon::current_num_threads()).max(1)).flat_map(share).collect();
        self.built.extend(built);
        manifests.iter().map(|it| self.built[&key(it)].clone()).collect()
    }
}
