//! Moving objects' files from one folder of a checkout to another.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Checkouts, differences, is_same, render, source_spec};
use crate::areas::flux::Kustomization;
use crate::areas::flux::repo::{FileObject, Rendered, RepoResult, clean};
use crate::engine::LiveReader;
use crate::sources::{ObjectRef, Projection, from_value};

/// A Kustomization and the folder of it that objects leave or enter.
pub struct Location<'a> {
    pub manifest: &'a Value,
    pub folder: PathBuf,
}

impl Checkouts<'_> {
    /// Moves the objects' declarations within one checkout. They must render exactly as before, and all else too.
    pub fn relocate(
        &mut self,
        live: &LiveReader,
        index: usize,
        from: &Location,
        to: &Location,
        objects: &[ObjectRef],
        from_retires: bool,
    ) -> RepoResult<()> {
        let (old, mut new) = (&self.trees[index], self.trees[index].clone());
        let (source, target): (Kustomization, Kustomization) = (from_value(from.manifest)?, from_value(to.manifest)?);
        let is_chosen = |it: &FileObject| objects.iter().any(|object| it.is_of(object));
        let arrived = new.declarations(&target)?;
        let is_same_parent = source.metadata.key() == target.metadata.key();
        // What the target already declares is only taken out of the source.
        while let Some(twice) = new.declarations(&source)?.into_iter().find(|it| {
            !is_same_parent
                && is_chosen(it)
                && arrived
                    .iter()
                    .any(|there| there.object == it.object && there.content == it.content && there.file != it.file)
        }) {
            new.undeclare(&twice)?;
        }
        if clean(&*source.spec.path) != to.folder || is_same_parent {
            new.relocate((&source, &from.folder), (&target, &to.folder), &is_chosen)?;
        }
        if !from_retires {
            new.keep_folder(&clean(&*source.spec.path))?;
        }

        new.check_shipped(old, &source_spec(live, &target)?)?;
        let mut staying = render(live, old, from.manifest)?;
        if is_same_parent {
            differences(&staying, &render(live, &new, from.manifest)?)?;
        } else {
            let leaving: Rendered =
                staying.extract_if(.., |it, _| objects.iter().any(|object| is_same(it, object))).collect();
            differences(
                &render(live, old, to.manifest)?.into_iter().chain(leaving).collect(),
                &render(live, &new, to.manifest)?,
            )?;
            if !from_retires {
                differences(&staying, &render(live, &new, from.manifest)?)?;
            }
        }
        let mut after = self.clone();
        after.trees[index] = new;
        self.keep_if_harmless(after, live, [(index, &source), (index, &target)])
    }

    /// The same between two checkouts, each with the Kustomization that renders it. An old owner that retires keeps
    /// its files, which nothing renders any more.
    pub fn carry(
        &mut self,
        live: &LiveReader,
        [(from, old_owner), (to, new_owner)]: [(usize, &Value); 2],
        objects: &[ObjectRef],
        from_retires: bool,
    ) -> RepoResult<()> {
        let (source, target): (Kustomization, Kustomization) = (from_value(old_owner)?, from_value(new_owner)?);
        let (mut after, is_chosen) = (self.clone(), |it: &FileObject| objects.iter().any(|object| it.is_of(object)));
        let mut staying = render(live, &self.trees[from], old_owner)?;
        let leaving: Rendered =
            staying.extract_if(.., |it, _| objects.iter().any(|object| is_same(it, object))).collect();
        after.trees[to].take_in(&self.trees[from], &source, &target, &is_chosen)?;
        after.trees[to].check_shipped(&self.trees[to], &source_spec(live, &target)?)?;
        let expected = render(live, &self.trees[to], new_owner)?.into_iter().chain(leaving).collect();
        differences(&expected, &render(live, &after.trees[to], new_owner)?)?;
        if !from_retires {
            let tree = &mut after.trees[from];
            while let Some(next) = tree.declarations(&source)?.into_iter().find(is_chosen) {
                tree.undeclare(&next)?;
                tree.keep_folder(&clean(&*source.spec.path))?;
            }
            differences(&staying, &render(live, tree, old_owner)?)?;
        }
        self.keep_if_harmless(after, live, [(from, &source), (to, &target)])
    }

    /// `parties` are the two Kustomizations, each with its checkout.
    fn keep_if_harmless(
        &mut self,
        mut after: Self,
        live: &LiveReader,
        parties: [(usize, &Kustomization); 2],
    ) -> RepoResult<()> {
        for (index, party) in parties {
            let existing = live.find(&Kustomization::KIND.named(party.metadata.key()))?;
            existing.iter().try_for_each(|it| after.add_applier(live, it, index))?;
        }
        let parties = parties.map(|(_, it)| it.metadata.key());
        after.spare_bystanders(self, live, &parties, &[])?;
        after.spare_other_clusters(self, &[])?;
        *self = after;
        Ok(())
    }

    /// The folder of `from`'s that holds an object, and its sibling for `to`, where folders are named for tenants.
    pub fn tenant_folders(
        &self,
        index: usize,
        parent: &Kustomization,
        object: &ObjectRef,
        rename: &dyn Fn(&str) -> Option<String>,
    ) -> Option<(PathBuf, PathBuf)> {
        let tree = &self.trees[index];
        let file = tree.declarations(parent).ok()?.into_iter().find(|it| it.is_of(object))?.file;
        let sibling =
            |folder: &Path| Some((folder.to_owned(), folder.with_file_name(rename(folder.file_name()?.to_str()?)?)));
        file.ancestors().skip(1).filter_map(sibling).find(|(_, sibling)| tree.exists(sibling))
    }
}
