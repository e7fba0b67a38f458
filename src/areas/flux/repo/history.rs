//! Taking a commit back. Only Git's history holds a removed declaration with its comments and secrets.

use std::path::Path;

use super::{RepoError, RepoResult, WorkTree};
use crate::sources::Checkout;

impl WorkTree {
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
