//! Other Kustomizations of this cluster can render the very files that a move edits.

use std::path::PathBuf;

use itertools::Itertools;

use super::files::{Checkouts, differences, is_same, render};
use super::transfer::have_one_source;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{Rendered, RepoResult, WorkTree};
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
            for other in readers.map_err(|error| error.to_string())? {
                let others = |mut rendered: Rendered| {
                    rendered.retain(|it, _| !objects.iter().any(|object| is_same(it, object)));
                    rendered
                };
                let compare = |was, is: RepoResult<Rendered>| differences(&others(was), &others(is?));
                // Flux may have files that the checkout lacks, so one that cannot be rendered here still counts.
                let outcome =
                    render(old, &other.json).map(|was| compare(was, render(new, &other.json))).or_else(|_| {
                        let lean = from_value(&other.json)?;
                        old.as_written(&lean).map(|was| compare(was, new.as_written(&lean)))
                    });
                outcome
                    .flatten()
                    .map_err(|why| format!("{} renders the same files, and there {why}", other.reference()))?;
            }
        }
        Ok(())
    }

    /// Whether another Kustomization reaches the file in which the declarer has the object. It needs no rendering.
    pub fn is_read_by_others(&self, live: &LiveReader, owner: &RawObject, object: &ObjectRef) -> Result<bool> {
        let applier: Kustomization = owner.read()?;
        let Ok(tree) = self.of(live, &applier).map(|index| &self.trees[index]) else { return Ok(false) };
        let declarations = tree.declarations(&applier).unwrap_or_default();
        let files = declarations.iter().filter(|it| it.is_of(object)).map(|it| &it.file).collect_vec();
        Ok(!readers(live, &applier, tree, &files, &[applier.metadata.key()])?.is_empty())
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
