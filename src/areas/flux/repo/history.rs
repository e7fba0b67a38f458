//! Earlier commits: reading one, and taking one back. Only Git's history holds a removed declaration with its comments and secrets.

use std::path::{Path, PathBuf};

use super::{RepoError, RepoResult, WorkTree};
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
