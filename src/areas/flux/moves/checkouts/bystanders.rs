//! Other Kustomizations of this cluster can render the very files that a move edits.

use std::path::PathBuf;

use itertools::Itertools;

use super::{Checkouts, differences, in_repository, render, without};
use crate::areas::flux::Kustomization;
use crate::areas::flux::moves::side::have_one_source;
use crate::areas::flux::repo::{Rendered, RepoError, RepoResult, WorkTree};
use crate::engine::{LiveReader, Result};
use crate::sources::{Key, Object, ObjectRef, RawObject, Scope, from_value};

impl Checkouts<'_> {
    /// Fails if the edits since `before` change what any Kustomization but the `parties` renders, beside `objects`.
    pub fn spare_bystanders(
        &self,
        before: &Self,
        live: &LiveReader,
        parties: &[Key],
        objects: &[ObjectRef],
    ) -> RepoResult<()> {
        for applier in self.appliers.iter().filter(|it| it.live.name() == live.name()).unique_by(|it| it.tree) {
            let (old, new) = (&before.trees[applier.tree], &self.trees[applier.tree]);
            let edited = self.edited_since(before, applier.tree);
            for other in readers(live, &applier.kustomization, old, &edited.iter().collect_vec(), parties)? {
                let others = |rendered: Rendered| without(rendered, objects);
                let compare = |was, is: RepoResult<Rendered>| differences(&others(was), &others(is?));
                // Flux may have files that the checkout lacks, so one that cannot be rendered here still counts.
                let outcome = render(live, old, &other.json)
                    .map(|was| compare(was, render(live, new, &other.json)))
                    .or_else(|_| {
                        let kustomization = in_repository(live, &from_value(&other.json)?)?;
                        old.as_written(&kustomization).map(|was| compare(was, new.as_written(&kustomization)))
                    });
                outcome.flatten().map_err(|why| {
                    RepoError::Unsafe(format!("{} renders the same files, and there {why}", other.reference()))
                })?;
            }
        }
        Ok(())
    }
}

/// The Kustomizations of the applier's source that reach one of the files.
fn readers(
    live: &LiveReader,
    applier: &Kustomization,
    tree: &WorkTree,
    files: &[&PathBuf],
    but: &[Key],
) -> Result<Vec<RawObject>> {
    let mut readers = Vec::new();
    for it in live.list::<Kustomization>(&Scope::default())?.iter().filter(|it| !but.contains(&it.metadata.key())) {
        let read = &in_repository(live, it)?;
        if !files.is_empty() && have_one_source(live, read, applier)? && tree.reaches(read, files) {
            readers.push(it.reference());
        }
    }
    live.find_all(&readers)
}
