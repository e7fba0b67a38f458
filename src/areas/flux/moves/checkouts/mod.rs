//! Making a move's edits in checkouts. An edit is kept only if rendering shows that it does what it should and no more.

mod bystanders;
mod commit;
mod delivery;
mod editor;
mod generated;
mod other_clusters;
mod relocate;
mod undo;

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value;

pub use commit::GitCommit;
pub use delivery::{CommitDelivery, Workspace, failure_of};
pub use editor::only_changes;
pub use generated::{in_repository, is_generated, manifest_in_repository};
pub use relocate::Location;

use crate::areas::flux::Kustomization;
use crate::areas::flux::merged::MergedState;
use crate::areas::flux::repo::{
    FileObject, Rendered, RepoError, RepoResult, Variables, WorkTree, commit_of, repository_id,
};
use crate::engine::LiveReader;
use crate::sources::{ObjectRef, RawObject, from_value};
use crate::text::truncated_list;

#[derive(Clone)]
pub struct Checkouts<'a> {
    workspace: &'a Workspace,
    pub trees: Vec<WorkTree>,
    /// The Kustomizations whose files were edited, or were found to need no edit.
    appliers: Vec<Applier>,
    /// The URL that each of these sources is about to get.
    pub repointed: BTreeMap<ObjectRef, String>,
    /// What is shared with other clusters is patched in this one's overlay, not edited.
    pub this_cluster_only: bool,
}

#[derive(Clone)]
struct Applier {
    live: LiveReader,
    manifest: Value,
    kustomization: Kustomization,
    /// The index of its checkout.
    tree: usize,
}

fn variables(live: &LiveReader, manifest: &Value) -> RepoResult<Variables> {
    Ok(MergedState::before_the_merge(live).variables(manifest)?)
}

pub fn render(live: &LiveReader, tree: &WorkTree, manifest: &Value) -> RepoResult<Rendered> {
    tree.render(&manifest_in_repository(live, manifest)?, &variables(live, manifest)?)
}

/// The objects written out under a Kustomization's path, named with its variables filled in.
pub fn declarations(live: &LiveReader, tree: &WorkTree, manifest: &Value) -> RepoResult<Vec<FileObject>> {
    let (mut all, variables) =
        (tree.declarations(&in_repository(live, &from_value(manifest)?)?)?, variables(live, manifest)?);
    for part in all.iter_mut().flat_map(|it| [&mut it.object.key.namespace, &mut it.object.key.name]) {
        *part = variables.fill_text(part).into();
    }
    Ok(all)
}

/// Rendering gives cluster-scoped objects the overlay's namespace too.
pub fn is_same(rendered: &ObjectRef, object: &ObjectRef) -> bool {
    (&rendered.group, &rendered.kind, &rendered.key.name) == (&object.group, &object.kind, &object.key.name)
        && (object.key.namespace.is_empty() || rendered.key.namespace == object.key.namespace)
}

pub fn differences(expected: &Rendered, actual: &Rendered) -> RepoResult<()> {
    let differing =
        expected.keys().chain(actual.keys()).unique().filter(|object| expected.get(object) != actual.get(object));
    let describe = |object: &ObjectRef| match (expected.contains_key(object), actual.contains_key(object)) {
        (true, true) => format!("{object} would be rendered differently"),
        (true, false) => format!("{object} would no longer be rendered"),
        _ => format!("{object} would be new"),
    };
    Some(truncated_list(differing.map(describe)))
        .filter(|text| !text.is_empty())
        .map(RepoError::Unsafe)
        .map_or(Ok(()), Err)
}

pub fn find<'r>(rendered: &'r Rendered, object: &ObjectRef) -> Option<&'r Value> {
    rendered.iter().find(|(it, _)| is_same(it, object)).map(|(_, content)| content)
}

pub fn without(mut rendered: Rendered, objects: &[ObjectRef]) -> Rendered {
    rendered.retain(|it, _| !objects.iter().any(|object| is_same(it, object)));
    rendered
}

/// Null if the source does not exist.
fn source_spec(live: &LiveReader, kustomization: &Kustomization) -> RepoResult<Value> {
    let source = live.find(&kustomization.source())?;
    Ok(source.map(|it| it.json["spec"].clone()).unwrap_or_default())
}

impl Checkouts<'_> {
    /// The checkout of a Kustomization's source: by its remote, or else by what it declares.
    pub fn of(&self, live: &LiveReader, kustomization: &Kustomization) -> RepoResult<usize> {
        let kustomization = &in_repository(live, kustomization)?;
        let (now, next) =
            (source_spec(live, kustomization).unwrap_or_default(), self.repointed.get(&kustomization.source()));
        let url = next.map(String::as_str).or(now["url"].as_str()).map(repository_id);
        let applied = kustomization.objects().collect_vec();
        let mut scores = Vec::new();
        for tree in &self.trees {
            let mut remotes = tree.checkout().remote_urls().into_iter().chain([tree.root.display().to_string()]);
            let is_remote = remotes.any(|it| Some(repository_id(&it)) == url);
            let declares = || {
                tree.declarations(kustomization)
                    .map(|all| all.iter().any(|it| applied.iter().any(|object| it.is_of(object))))
            };
            // The repository that a source leaves declares the same objects.
            let declares = (is_remote || next.is_none()) && declares()?;
            // Between a commit and its being applied, a mirror's files may declare nothing that is in the inventory.
            let has_applied_commit = || {
                let commit = commit_of(&kustomization.status.last_applied_revision);
                next.is_none() && commit.is_some_and(|it| tree.checkout().has_commit(it))
            };
            scores.push((declares, is_remote, !declares && !is_remote && has_applied_commit()));
        }
        match scores.iter().position_max().filter(|best| scores[*best] != (false, false, false)) {
            Some(best) => Ok(best),
            None => Err(RepoError::NoCheckout { none_given: self.trees.is_empty() }),
        }
    }

    /// The same, for one whose files the stage is about to edit. The stage then waits until it has applied them.
    pub fn for_editing(&mut self, live: &LiveReader, owner: &RawObject) -> RepoResult<usize> {
        match self.applier(live, owner) {
            Some(known) => Ok(known.tree),
            None => self
                .of(live, &from_value(&owner.json)?)
                .and_then(|tree| self.add_applier(live, owner, tree).map(|()| tree)),
        }
    }

    fn applier(&self, live: &LiveReader, owner: &RawObject) -> Option<&Applier> {
        self.appliers
            .iter()
            .find(|it| it.live.name() == live.name() && it.kustomization.metadata.key() == owner.meta.key())
    }

    fn add_applier(&mut self, live: &LiveReader, owner: &RawObject, tree: usize) -> RepoResult<()> {
        if self.applier(live, owner).is_none() {
            let (manifest, kustomization) = (owner.json.clone(), in_repository(live, &from_value(&owner.json)?)?);
            self.appliers.push(Applier { live: live.clone(), manifest, kustomization, tree });
        }
        Ok(())
    }

    /// These objects, as a Kustomization renders them from its checkout with the variables of its own spec only.
    pub fn rendered(&self, live: &LiveReader, manifest: &Value, objects: &[ObjectRef]) -> RepoResult<Rendered> {
        let tree = &self.trees[self.of(live, &from_value(manifest)?)?];
        let mut rendered =
            tree.render(&manifest_in_repository(live, manifest)?, &Variables::inline(&manifest["spec"]["postBuild"]))?;
        rendered.retain(|it, _| objects.iter().any(|object| is_same(it, object)));
        Ok(rendered)
    }

    /// The files of a checkout that were edited since `before`.
    fn edited_since(&self, before: &Self, index: usize) -> Vec<PathBuf> {
        self.trees[index].differing_files(&before.trees[index])
    }
}
