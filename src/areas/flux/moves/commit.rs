//! Git as a backend of plans: one commit in one checkout.

use crate::areas::flux::repo::repository_id;
use crate::engine::{
    BackendRef, Change, Content, LiveReader, Preconditions, Registry, Result, StepDocument, WriteAccess,
};
use crate::sources::Commit;
use crate::text::{Str, count, sanitize};

pub struct GitCommit {
    pub commit: Commit,
    /// Its edits, without the secrets that a plain diff's context could show.
    pub account: String,
}

impl Change for GitCommit {
    fn source(&self) -> Option<&Str> {
        None
    }

    fn summary(&self) -> String {
        format!("commit {} in {}", count(self.commit.files.len(), "file"), self.commit.checkout.root.display())
    }

    fn diff(&self, _: &Registry) -> String {
        self.account.clone()
    }

    fn document(&self, _: &LiveReader) -> Result<StepDocument> {
        let Commit { checkout, base, files, .. } = &self.commit;
        let remote = checkout.remote_urls().first().map(|url| repository_id(&sanitize(url)));
        let paths = files.iter().map(|(path, _)| format!(" {}", path.display()));
        let changed = self.account.lines().filter(|line| line.starts_with(['+', '-'])).map(|it| sanitize(it).into());
        Ok(StepDocument {
            backend: BackendRef {
                kind: "git".into(),
                id: remote.unwrap_or(checkout.root.display().to_string()).into(),
            },
            verb: "commit".into(),
            target: "HEAD".into(),
            preconditions: Preconditions { revision: Some(base.into()), ..Preconditions::default() },
            content: Content::Lines(paths.chain(changed).collect()),
        })
    }

    fn apply(&self, live: &LiveReader, access: &WriteAccess) -> Result<()> {
        let actor = live.actor()?;
        Ok(self.commit.make(access.key, &actor.caller.as_ref().unwrap_or(&actor.user).username)?)
    }
}
