//! What an undo takes from Git's history: the declarations that were removed, and the files' own layout.

use itertools::Itertools;

use super::{Checkouts, declarations, differences, is_same, render, without};
use crate::areas::flux::repo::{RepoError, RepoResult, WorkTree};
use crate::engine::LiveReader;
use crate::sources::{Checkout, ObjectRef, RawObject};

impl Checkouts<'_> {
    /// Has the declarer render an object again, by reverting the newest commit with this subject if need be.
    /// Returns the checkout, if there is one and such a commit is in it. The error says what to do by hand.
    pub fn restore(
        &mut self,
        live: &LiveReader,
        owner: &RawObject,
        object: &ObjectRef,
        subject: &str,
    ) -> RepoResult<Option<Checkout>> {
        let Ok(index) = self.for_editing(live, owner) else { return Ok(None) };
        let mut tree = self.trees[index].clone();
        let renders =
            |tree: &WorkTree| render(live, tree, &owner.json).map(|all| all.keys().any(|it| is_same(it, object)));
        let (checkout, removal) = (tree.checkout(), tree.commit_titled(subject));
        if renders(&tree)? {
            return Ok(removal.map(|_| checkout));
        }
        let Some(commit) = removal else {
            return Err(RepoError::Unsafe(format!("restore it from the history of {}", tree.root.display())));
        };
        if !tree.revert(&commit).and_then(|()| renders(&tree)).unwrap_or(false) {
            return Err(RepoError::Unsafe(format!("revert commit {commit} in {}", tree.root.display())));
        }
        self.trees[index] = tree;
        Ok(Some(checkout))
    }

    /// Ends an undo with the files as they were when the move began, byte for byte, as far as nobody else has changed
    /// them. `redeclared` are the objects that the undo has had to write anew, and `edited` all that the move edited.
    pub fn put_back_the_layout(&mut self, redeclared: &[ObjectRef], edited: &[ObjectRef]) -> RepoResult<()> {
        for index in self.appliers.iter().map(|it| it.tree).unique().collect_vec() {
            let tree = &self.trees[index];
            let start = self.workspace.delivery.began_at.iter().find(|commit| tree.checkout().has_commit(commit));
            let Some(original) = start.map(|commit| WorkTree::read(&tree.root)?.at(commit)).transpose()? else {
                continue;
            };
            let appliers = || self.appliers.iter().filter(|it| it.tree == index);
            let declared =
                appliers().flat_map(|it| declarations(&it.live, &original, &it.manifest).unwrap_or_default());
            let declared = declared.filter(|it| edited.iter().any(|object| it.is_of(object)));
            let touched = declared.map(|it| it.file).chain(tree.pending().map(|(file, _)| file.clone())).collect_vec();
            let (same, mut others): (Vec<_>, Vec<_>) =
                tree.differing_files(&original).into_iter().partition(|file| tree.means_the_same(&original, file));
            others.retain(|file| touched.contains(file));

            let mut restored = tree.clone();
            let renders_the_same = |restored: &WorkTree| {
                appliers().try_for_each(|it| {
                    let rendered = |tree| render(&it.live, tree, &it.manifest).map(|all| without(all, redeclared));
                    differences(&rendered(tree)?, &rendered(restored)?)
                })
            };
            if restored.put_back(&original, &others).and_then(|()| renders_the_same(&restored)).is_err() {
                restored = tree.clone();
            }
            let is_ours =
                |file: &&_| touched.contains(file) || appliers().any(|it| tree.reaches(&it.kustomization, &[file]));
            for file in same.iter().filter(is_ours) {
                // One that has gained a comment stays as it is.
                _ = restored.put_back(&original, std::slice::from_ref(file));
            }
            self.trees[index] = restored;
        }
        Ok(())
    }
}
