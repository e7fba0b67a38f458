//! Which of the cluster's sources a checkout stands for.

use itertools::Itertools;

use super::Preview;
use crate::areas::flux::repo::{WorkTree, clean, line_of, repository_id};
use crate::areas::flux::{GitRepository, Kustomization, SOURCE};
use crate::engine::{Error, LiveReader, Result};
use crate::sources::{Checkout, Key, ObjectRef, Projection, RawObject, Scope};
use crate::text::truncated_list;

impl Preview {
    /// The sources that the checkout stands for. One URL can be several, on different branches.
    pub(super) fn sources(&self, live: &LiveReader, tree: &WorkTree, all: &[RawObject]) -> Result<Vec<ObjectRef>> {
        if !self.source.is_empty() {
            let named = self.source.iter().map(|text| GitRepository::KIND.named(Key::parse(text, "flux-system")));
            return named.map(|source| live.require(&source).map(|_| source)).collect();
        }
        let remotes =
            Checkout { root: tree.root.clone() }.remote_urls().into_iter().chain([tree.root.display().to_string()]);
        let remotes = remotes.map(|url| repository_id(&url)).collect_vec();
        let users: Vec<Kustomization> = all.iter().map(RawObject::read).try_collect()?;
        let repositories = live.list_raw(SOURCE, "GitRepository", &Scope::default())?;
        let line = |source: &ObjectRef| match repositories.iter().find(|it| it.reference() == *source) {
            Some(repository) => line_of(&repository.json["spec"]),
            None => (String::new(), source.to_string()),
        };
        let mut lines = users.iter().into_group_map_by(|it| line(&it.source())).into_iter().collect_vec();
        let by_remote = lines.iter().any(|((url, _), _)| remotes.contains(url));
        lines.retain(|((url, _), _)| !by_remote || remotes.contains(url));
        // Content does not tell branches apart: the one that has lost all its objects is the one to look at.
        if by_remote && lines.len() > 1 {
            lines.retain(|(_, users)| users.iter().any(|it| tree.exists(&clean(&*it.spec.path))));
        } else if !by_remote {
            let declares_its_own = |it: &&Kustomization| {
                tree.declarations(it)
                    .unwrap_or_default()
                    .iter()
                    .any(|found| it.objects().any(|object| found.is_of(&object)))
            };
            let has_its_path = |it: &&Kustomization| {
                !clean(&*it.spec.path).as_os_str().is_empty() && tree.exists(&clean(&*it.spec.path))
            };
            let by_content = lines.iter().any(|(_, users)| users.iter().any(declares_its_own));
            lines.retain(|(_, users)| {
                users.iter().any(|it| if by_content { declares_its_own(it) } else { has_its_path(it) })
            });
        }
        let sources = lines.iter().flat_map(|(_, users)| users).map(|it| it.source()).unique().collect_vec();
        match lines.len() {
            1 => Ok(sources),
            0 => Err(Error::Incomplete(format!(
                "no Kustomization's source is known to be {}; name it with --source",
                tree.root.display()
            ))),
            _ => Err(Error::Incomplete(format!(
                "{} could be {}; choose with --source",
                tree.root.display(),
                truncated_list(&sources)
            ))),
        }
    }
}
