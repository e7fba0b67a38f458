//! Other Kustomizations of this cluster can render the very files that a move edits.

use std::path::PathBuf;

use itertools::Itertools;

use super::files::{Checkouts, differences, is_same, render};
use super::side::have_one_source;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{Rendered, RepoError, RepoResult, WorkTree};
use crate::engine::{LiveReader, Result};
use crate::sources::{Key, Object, ObjectRef, RawObject, Scope, from_value};

impl Checkouts {
    /// Fails if the edits since `before` change what any Kustomization but the `parties` renders, beside `objects`.
    pub fn spare_bystanders(
        &self,
        before: &Self,
        live: &LiveReader,
        parties: &[Key],
        objects: &[ObjectRef],
    ) -> RepoResult<()> {
        for (index, applier) in &self.appliers {
            let (old, new) = (&before.trees[*index], &self.trees[*index]);
            let edited = new.edits.iter().filter(|(path, content)| old.edits.get(*path) != Some(content));
            let readers = readers(live, applier, old, &edited.map(|(path, _)| path).collect_vec(), parties);
            for other in readers? {
                let others = |mut rendered: Rendered| {
                    rendered.retain(|it, _| !objects.iter().any(|object| is_same(it, object)));
                    rendered
                };
                let compare = |was, is: RepoResult<Rendered>| differences(&others(was), &others(is?));
                // Flux may have files that the checkout lacks, so one that cannot be rendered here still counts.
                let outcome =
                    render(old, &other.json).map(|was| compare(was, render(new, &other.json))).or_else(|_| {
                        let kustomization = from_value(&other.json)?;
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
        if tree.reaches(it, files) && have_one_source(live, it, applier)? {
            readers.push(it.reference());
        }
    }
    live.find_all(&readers)
}
