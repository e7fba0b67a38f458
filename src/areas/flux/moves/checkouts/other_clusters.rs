//! Clusters outside the move can render the files that it edits. The checkout must show them to be unharmed.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value;

use super::{Checkouts, find, in_repository, is_same};
use crate::areas::flux::Kustomization;
use crate::areas::flux::moves::accounts::accounts_named_by;
use crate::areas::flux::moves::side::have_one_source;
use crate::areas::flux::repo::{OtherKustomization, Rendered, RepoError, RepoResult, Variables, WorkTree, has_word};
use crate::sources::{Key, ObjectRef, Scope, from_value};

/// Another cluster may gain and lose these as this one does. Nothing runs in them.
const ACCESS_KINDS: [&str; 4] = ["ServiceAccount", "RoleBinding", "ClusterRoleBinding", "GitRepository"];

/// Flux may have files that the checkout lacks, so one that cannot be rendered here counts as it is written.
fn render_other(tree: &WorkTree, other: &OtherKustomization) -> RepoResult<Rendered> {
    let variables = Variables::inline(&other.manifest["spec"]["postBuild"]);
    tree.render(&other.manifest, &variables).or_else(|_| tree.as_written(&other.kustomization))
}

/// The accounts that an object runs as, or has others run as.
fn accounts_of(object: &ObjectRef, content: &Value) -> Vec<ObjectRef> {
    let named = |name: &str| ObjectRef::new("", "ServiceAccount", Key::new(&object.key.namespace, name));
    accounts_named_by(content).map(named).collect()
}

impl Checkouts<'_> {
    fn others(&self, index: usize, tree: &WorkTree) -> RepoResult<Vec<OtherKustomization>> {
        let mut own = Vec::new();
        for live in &self.workspace.clusters {
            let all: Vec<_> = live
                .list::<Kustomization>(&Scope::default())?
                .iter()
                .map(|it| in_repository(live, it))
                .try_collect()?;
            let is_edited = |it: &&super::Applier| it.tree == index && it.live.name() == live.name();
            let known = self.appliers.iter().find(is_edited).map(|it| &it.kustomization);
            let found = || all.iter().unique_by(|it| it.source()).find(|it| self.of(live, it).ok() == Some(index));
            let Some(applier) = known.or_else(found) else { continue };
            for kustomization in &all {
                own.extend(have_one_source(live, kustomization, applier)?.then(|| Kustomization::clone(kustomization)));
            }
        }
        Ok(tree.other_kustomizations(&own))
    }

    /// Whether a cluster outside the move reads one of these files of a checkout.
    pub fn is_read_by_others(&self, index: usize, files: &[PathBuf]) -> RepoResult<bool> {
        let (tree, files) = (&self.trees[index], files.iter().collect_vec());
        Ok(self.others(index, tree)?.iter().any(|other| tree.reaches(&other.kustomization, &files)))
    }

    /// Fails if the edits since `before` harm another cluster. `objects` are those that they are meant for.
    /// Gives the other clusters' Kustomizations that change too, without harm.
    pub fn spare_other_clusters(&self, before: &Self, objects: &[ObjectRef]) -> RepoResult<Vec<String>> {
        let (mut changing, mut lost_accounts) = (Vec::new(), Vec::new());
        for (index, (old, new)) in before.trees.iter().zip(&self.trees).enumerate() {
            let edited = self.edited_since(before, index);
            if edited.is_empty() {
                continue;
            }
            for other in self.others(index, old)? {
                let reaches = |tree: &WorkTree| tree.reaches(&other.kustomization, &edited.iter().collect_vec());
                let Some(was) = (reaches(old) || reaches(new)).then(|| render_other(old, &other).ok()).flatten() else {
                    continue;
                };
                let is =
                    render_other(new, &other).map_err(|why| harmed(&other, format!("could not be rendered: {why}")))?;
                harm(&was, &is, objects).map_or(Ok(()), |harm| Err(harmed(&other, harm)))?;
                lost_accounts
                    .extend(was.keys().filter(|it| it.kind == "ServiceAccount" && !is.contains_key(it)).cloned());
                changing.extend((was != is).then(|| other.origin.trim_end_matches(',').to_owned()));
            }
        }
        lost_accounts.iter().unique().try_for_each(|account| self.check_unused_by_others(account))?;
        Ok(changing)
    }

    /// What runs as an account can be in any overlay, of any checkout.
    fn check_unused_by_others(&self, account: &ObjectRef) -> RepoResult<()> {
        for (index, tree) in self.trees.iter().enumerate() {
            for other in self.others(index, tree)? {
                let is_patched_in = has_word(&other.manifest["spec"]["patches"].to_string(), &account.key.name);
                if !is_patched_in && tree.files_with(&other.kustomization, &account.key.name).is_empty() {
                    continue;
                }
                let rendered = render_other(tree, &other).unwrap_or_default();
                // Without a namespace of its own, it may well get the account's.
                let runs_as_it = |(it, content): &(&ObjectRef, &Value)| {
                    accounts_of(it, content).iter().any(|own| is_same(account, own))
                };
                if let Some((user, _)) = rendered.iter().find(runs_as_it) {
                    return Err(harmed(&other, format!("has {user} run as {account}, which goes")));
                }
            }
        }
        Ok(())
    }
}

fn harmed(other: &OtherKustomization, harm: String) -> RepoError {
    RepoError::Unsafe(format!("{} is another cluster's, and {harm}", other.origin))
}

fn harm(was: &Rendered, is: &Rendered, objects: &[ObjectRef]) -> Option<String> {
    let is_meant =
        |it: &ObjectRef| ACCESS_KINDS.contains(&&*it.kind) && objects.iter().any(|object| is_same(it, object));
    if let Some(lost) = was.keys().find(|it| !is.contains_key(it) && !is_meant(it)) {
        return Some(format!("would lose {lost}"));
    }
    if let Some(gained) = is.keys().find(|it| !was.contains_key(it) && !is_meant(it)) {
        return Some(format!("would gain {gained}"));
    }
    is.iter().filter_map(|(object, now)| Some((object, was.get(object)?, now))).find_map(|(object, earlier, now)| {
        let missing = accounts_of(object, now).into_iter().find(|it| find(is, it).is_none());
        let had_its_own = accounts_of(object, earlier).iter().all(|it| find(was, it).is_some());
        // Nothing here can show what another URL, or another Kustomization to wait for, means there.
        let steered =
            ["url", "dependsOn", "healthChecks"].into_iter().find(|field| earlier["spec"][field] != now["spec"][field]);
        let steered = steered.or((renames(earlier) != renames(now)).then_some("patches"));
        match (missing.filter(|_| had_its_own), steered) {
            (Some(account), _) => Some(format!("would have {object} run as {account}, which it lacks")),
            (_, field) => field.map(|field| format!("would have spec.{field} of {object} changed, unchecked")),
        }
    })
}

/// How many of a Kustomization's patches change names.
fn renames(kustomization: &Value) -> usize {
    let patches: Vec<Value> = from_value(&kustomization["spec"]["patches"]).unwrap_or_default();
    patches.iter().filter(|it| it.to_string().contains("/metadata/name")).count()
}
