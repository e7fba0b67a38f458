//! Earlier commits: reading one, and taking one back. Only Git's history holds a removed declaration with its comments and secrets.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

use super::relocate::KEEPER;
use super::{RepoError, RepoResult, WorkTree, is_yaml};
use crate::sources::Checkout;

/// The commit in one of Flux's revisions, such as `main@sha1:5f3a…`.
pub fn commit_of(revision: &str) -> Option<&str> {
    revision.rsplit([':', '/']).next().filter(|it| !it.is_empty() && it.chars().all(|c| c.is_ascii_hexdigit()))
}

impl WorkTree {
    /// The tree as it was at a commit.
    pub fn at(&self, commit: &str) -> RepoResult<Self> {
        let differing =
            |filter: &str| self.git(&["diff", "--name-only", "--relative", "--no-renames", "-z", filter, commit]);
        let (added, others) = (differing("--diff-filter=A")?, differing("--diff-filter=a")?);
        let mut tree = self.clone();
        let added = added.split_terminator('\0').map(PathBuf::from).chain(self.checkout().untracked()?);
        tree.edits.extend(added.map(|path| (path, None)));
        for path in others.split_terminator('\0') {
            tree.edits.insert(path.into(), Some(self.checkout().file_at(commit, &format!("./{path}"))?));
        }
        Ok(tree)
    }

    /// The paths that have changed since a commit, whether or not the change is committed.
    pub fn changed_since(&self, commit: &str) -> RepoResult<Vec<PathBuf>> {
        let differing =
            self.git(&["diff", "--name-only", "--no-renames", "--ignore-submodules=none", "-z", commit, "--"])?;
        Ok(differing.split_terminator('\0').map(PathBuf::from).chain(self.checkout().untracked()?).collect())
    }

    /// The files that are not the same in another tree of the checkout.
    pub fn differing_files(&self, other: &Self) -> Vec<PathBuf> {
        let content = |tree: &Self, file: &Path| tree.is_file(file).then(|| tree.bytes(file).ok());
        let edited = self.edits.keys().chain(other.edits.keys()).unique();
        edited.filter(|file| content(self, file) != content(other, file)).cloned().collect()
    }

    /// Whether a file has the same objects in another tree, in whatever order and layout.
    pub fn means_the_same(&self, other: &Self, file: &Path) -> bool {
        let objects = |tree: &Self| {
            let all = tree.contents(file).ok()?.into_iter().filter(|it| !it.is_null()).map(|mut it| {
                it.sort_all_objects();
                for list in ["resources", "subjects"] {
                    it.get_mut(list)
                        .and_then(Value::as_array_mut)
                        .into_iter()
                        .for_each(|all| all.sort_by_key(Value::to_string));
                }
                it.to_string()
            });
            Some(all.sorted().collect_vec())
        };
        is_yaml(file) && objects(self).is_some_and(|own| Some(own) == objects(other))
    }

    /// Puts the files back as they are in an earlier tree, unless that would lose a comment.
    pub fn put_back(&mut self, earlier: &Self, files: &[PathBuf]) -> RepoResult<()> {
        let comments = |tree: &Self| -> HashSet<String> {
            let texts = files.iter().filter(|it| tree.is_file(it)).filter_map(|it| tree.text(it).ok());
            let of_text = |text: String| text.lines().filter_map(|it| Some(it.split_once('#')?.1.into())).collect_vec();
            texts.filter(|text| text != KEEPER).flat_map(of_text).collect()
        };
        if !comments(self).is_subset(&comments(earlier)) {
            return Err(RepoError::Unsafe("they have gained a comment".into()));
        }
        for file in files {
            self.put(file, earlier.is_file(file).then(|| earlier.bytes(file)).transpose()?)?;
            self.account.extend([format!(" {}", file.display()), "+as it was before the move".into()]);
        }
        Ok(())
    }

    pub fn checkout(&self) -> Checkout {
        Checkout { root: self.root.clone() }
    }

    fn git(&self, arguments: &[&str]) -> RepoResult<String> {
        Ok(self.checkout().git(arguments)?)
    }

    /// The newest commit with this subject.
    pub fn commit_titled(&self, subject: &str) -> Option<String> {
        let log = self.git(&["log", "--format=%h %s", "--fixed-strings", "--grep", subject]).ok()?;
        log.lines().filter_map(|line| line.split_once(' ')).find(|(_, it)| *it == subject).map(|(id, _)| id.into())
    }

    /// Puts a commit's files back as they were before it, unless one has changed since.
    pub fn revert(&mut self, commit: &str) -> RepoResult<()> {
        let before = format!("{commit}^");
        let changed = |from: &str, to: &str| self.git(&["diff", "--name-only", "--no-renames", "-z", from, to]);
        let (touched, since) = (changed(&before, commit)?, changed(commit, "HEAD")?);
        let added = self.git(&["diff", "--name-only", "--no-renames", "--diff-filter=A", "-z", &before, commit])?;
        for path in touched.split_terminator('\0') {
            if since.split('\0').any(|it| it == path) {
                return Err(RepoError::Unsafe(format!("{path} has changed since")));
            }
            let content = added.split('\0').all(|it| it != path).then(|| self.checkout().file_at(&before, path));
            self.put(Path::new(path), content.transpose()?)?;
            self.account.extend([format!(" {path}"), format!("+as it was before commit {commit}")]);
        }
        Ok(())
    }
}
