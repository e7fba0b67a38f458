//! Git as a backend of plans: one commit in one checkout, or as a pull request on its remote.

use crate::areas::flux::repo::repository_id;
use crate::engine::{
    BackendRef, Change, Content, LiveReader, Preconditions, Registry, Result, StepDocument, WriteAccess,
};
use crate::sources::{Checkout, Commit, Upstream};
use crate::text::{Str, count, sanitize};

pub struct GitCommit {
    pub commit: Commit,
    /// Its edits, without the secrets that a plain diff's context could show.
    pub account: String,
    pub pull_request: Option<PullRequest>,
}

pub struct PullRequest {
    pub into: Upstream,
    pub branch: String,
    pub body: String,
}

/// Deletes the branch of a pull request that must no longer be merged.
pub struct BranchRemoval {
    pub checkout: Checkout,
    pub remote: String,
    pub branch: String,
}

fn backend_of(checkout: &Checkout) -> BackendRef {
    let remote = checkout.remote_urls().first().map(|url| repository_id(&sanitize(url)));
    BackendRef { kind: "git".into(), id: remote.unwrap_or(checkout.root.display().to_string()).into() }
}

impl Change for GitCommit {
    fn source(&self) -> Option<&Str> {
        None
    }

    fn summary(&self) -> String {
        let (files, root) = (count(self.commit.files.len(), "file"), self.commit.checkout.root.display());
        match &self.pull_request {
            Some(PullRequest { into, .. }) => {
                format!("push {files} from {root}, as a pull request into {}", into.branch)
            }
            None => format!("commit {files} in {root}"),
        }
    }

    fn diff(&self, _: &Registry) -> String {
        self.account.clone()
    }

    fn document(&self, _: &LiveReader) -> Result<StepDocument> {
        let Commit { checkout, base, files, .. } = &self.commit;
        let paths = files.iter().map(|(path, _)| format!(" {}", path.display()));
        let changed = self.account.lines().filter(|line| line.starts_with(['+', '-'])).map(|it| sanitize(it).into());
        Ok(StepDocument {
            backend: backend_of(checkout),
            verb: if self.pull_request.is_some() { "propose" } else { "commit" }.into(),
            target: self.pull_request.as_ref().map_or("HEAD", |it| &it.into.branch).into(),
            preconditions: Preconditions { revision: Some(base.into()), ..Preconditions::default() },
            content: Content::Lines(paths.chain(changed).collect()),
        })
    }

    fn apply(&self, live: &LiveReader, access: &WriteAccess) -> Result<()> {
        let actor = live.actor()?;
        let (author, checkout) = (&actor.caller.as_ref().unwrap_or(&actor.user).username, &self.commit.checkout);
        let Some(PullRequest { into, branch, body }) = &self.pull_request else {
            return Ok(self.commit.make(access.key, author)?);
        };
        self.commit.push_as(access.key, author, &into.remote, branch)?;
        Ok(checkout.open_pull_request(
            access.key,
            into,
            branch,
            [self.commit.message.lines().next().unwrap_or_default(), body],
        )?)
    }
}

impl Change for BranchRemoval {
    fn source(&self) -> Option<&Str> {
        None
    }

    fn summary(&self) -> String {
        format!("delete branch {} of {}, which closes its pull request", self.branch, self.remote)
    }

    fn diff(&self, _: &Registry) -> String {
        String::new()
    }

    fn document(&self, _: &LiveReader) -> Result<StepDocument> {
        let (backend, preconditions) = (backend_of(&self.checkout), Preconditions::default());
        Ok(StepDocument {
            backend,
            verb: "delete".into(),
            target: self.branch.clone(),
            preconditions,
            content: Content::Removal,
        })
    }

    fn apply(&self, _: &LiveReader, access: &WriteAccess) -> Result<()> {
        Ok(self.checkout.delete_remote_branch(access.key, &self.remote, &self.branch)?)
    }
}
