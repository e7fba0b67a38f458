//! Other Kustomizations of this cluster can render the very files that a move edits.

use std::path::PathBuf;

use itertools::Itertools;

use super::files::{Checkouts, differences, is_same, render};
use super::transfer::have_one_source;
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{Outcome, Tree, clean};
use crate::engine::{Live, Result};
use crate::sources::{Key, Object, ObjectRef, Scope, Whole};

impl Checkouts {
    /// Fails if the edits since `before` change what any Kustomization but the `parties` renders, beside `objects`.
    pub fn spare_bystanders(&self, before: &Self, live: &Live, parties: &[Key], objects: &[ObjectRef]) -> Outcome<()> {
        for (index, applier) in &self.appliers {
            let (old, new) = (&before.trees[*index], &self.trees[*index]);
            let edited = new.edits.iter().filter(|(path, content)| old.edits.get(*path) != Some(content));
            let readers = readers(live, applier, old, &edited.map(|(path, _)| path).collect_vec(), parties);
            for other in readers.map_err(|error| error.to_string())? {
                let [was, is] = [old, new].map(|tree| {
                    let mut rendered = render(tree, &other.json)?;
                    rendered.retain(|it, _| !objects.iter().any(|object| is_same(it, object)));
                    Ok(rendered)
                });
                // One that cannot be rendered now applies nothing either way.
                let Ok(was) = was else { continue };
                is.and_then(|is| differences(&was, &is))
                    .map_err(|why| format!("{} renders the same files, and there {why}", other.reference()))?;
            }
        }
        Ok(())
    }
}

/// The Kustomizations of the applier's source that reach one of the files.
fn readers(live: &Live, applier: &Kustomization, tree: &Tree, files: &[&PathBuf], but: &[Key]) -> Result<Vec<Whole>> {
    let mut readers = Vec::new();
    for it in live.list::<Kustomization>(&Scope::default())?.iter().filter(|it| !but.contains(&it.metadata.key())) {
        if tree.reaches(&clean(&*it.spec.path), files) && have_one_source(live, it, applier)? {
            readers.push(it.reference());
        }
    }
    live.find_all(&readers)
}
