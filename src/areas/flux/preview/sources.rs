//! Which of the cluster's sources a checkout stands for.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::Preview;
use crate::areas::flux::repo::{WorkTree, clean, line_of, repository_id};
use crate::areas::flux::{Kustomization, SOURCE};
use crate::engine::{Error, LiveReader, Result};
use crate::misuse;
use crate::sources::{Checkout, Key, ObjectRef, RawObject, Scope};
use crate::text::truncated_list;

fn open(folder: &Path) -> Result<WorkTree> {
    if !folder.is_dir() {
        misuse!("{}: no such folder", folder.display());
    }
    Ok(WorkTree::read(&Checkout::open(folder).map_or(folder.into(), |checkout| checkout.root))?)
}

impl Preview {
    /// The files that stand for each source.
    pub(super) fn given(&self, live: &LiveReader, all: &[RawObject]) -> Result<BTreeMap<ObjectRef, WorkTree>> {
        let (mut given, mut repos) =
            (BTreeMap::new(), self.repo.iter().map(|it| open(it)).collect::<Result<Vec<_>>>()?);
        let mut has_named_the_first = false;
        for text in &self.source {
            let (name, folder) =
                text.split_once('=').map_or((text.as_str(), None), |(name, folder)| (name, Some(Path::new(folder))));
            let files = match folder {
                // An OCI artifact is often one folder of a checkout.
                Some(folder) => open(folder).and_then(|_| Ok(WorkTree::read(folder)?))?,
                None => repos[0].clone(),
            };
            has_named_the_first |= folder.is_none();
            given.insert(source_named(live, name)?, files);
        }
        let is_mapped = |repo: &WorkTree| {
            given.values().any(|it: &WorkTree| it.root.canonicalize().is_ok_and(|it| it.starts_with(&repo.root)))
        };
        let optional = repos.iter().map(is_mapped).collect_vec();
        for (repo, is_optional) in repos.drain(..).zip(optional).skip(usize::from(has_named_the_first)) {
            match Self::sources_of(live, &repo, all) {
                Ok(sources) => {
                    sources.into_iter().for_each(|source| _ = given.entry(source).or_insert_with(|| repo.clone()))
                }
                Err(Error::Incomplete(_)) if is_optional => {}
                Err(error) => return Err(error),
            }
        }
        Ok(given)
    }

    /// The GitRepositories that a checkout stands for. One URL can be several, on different branches.
    fn sources_of(live: &LiveReader, tree: &WorkTree, all: &[RawObject]) -> Result<Vec<ObjectRef>> {
        let remotes =
            Checkout { root: tree.root.clone() }.remote_urls().into_iter().chain([tree.root.display().to_string()]);
        let remotes = remotes.map(|url| repository_id(&url)).collect_vec();
        let users: Vec<Kustomization> = all.iter().map(RawObject::read).try_collect()?;
        let repositories = live.list_raw(SOURCE, "GitRepository", &Scope::default())?;
        let line = |source: &ObjectRef| match repositories.iter().find(|it| it.reference() == *source) {
            Some(repository) => line_of(&repository.json["spec"]),
            None => (String::new(), source.to_string()),
        };
        let in_git = users.iter().filter(|it| it.spec.source_ref.kind == "GitRepository");
        let mut lines = in_git.into_group_map_by(|it| line(&it.source()));
        // One that no Kustomization names may still feed an ArtifactGenerator, or be included.
        for unused in repositories.iter().map(|it| line(&it.reference())).filter(|(url, _)| remotes.contains(url)) {
            lines.entry(unused).or_default();
        }
        let mut lines = lines.into_iter().collect_vec();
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
        let named = users.iter().map(Kustomization::source).chain(repositories.iter().map(RawObject::reference));
        let sources = named.unique().filter(|source| lines.iter().any(|(it, _)| *it == line(source))).collect_vec();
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

/// `[KIND/]NAMESPACE/NAME`, where the kind defaults to GitRepository.
fn source_named(live: &LiveReader, text: &str) -> Result<ObjectRef> {
    const KINDS: [&str; 4] = ["GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"];
    let (kind, key) = match text.split('/').collect_vec()[..] {
        [kind, namespace, name] => match KINDS.iter().find(|it| it.eq_ignore_ascii_case(kind)) {
            Some(kind) => (*kind, Key::new(namespace, name)),
            None => misuse!("--source {text}: the kind must be one of {}", KINDS.join(", ")),
        },
        _ => (KINDS[0], Key::parse(text, "flux-system")),
    };
    Ok(live.require(&ObjectRef::new(SOURCE, kind, key))?.reference())
}
