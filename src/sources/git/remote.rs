//! A checkout's remote: its branches, and pull requests on it.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use super::Checkout;
use crate::sources::{BadInput, WriteKey};
use crate::text::without_url_credentials;

/// The branch that a checkout's work is merged into.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub remote: String,
    pub branch: String,
}

impl Checkout {
    /// One branch or tag of a repository, without its history.
    pub fn shallow_clone(url: &str, branch: &str, into: &Path) -> Result<Self, BadInput> {
        let checkout = Self { root: into.into() };
        let cloned = checkout.git(&["clone", "--quiet", "--depth=1", &format!("--branch={branch}"), "--", url, "."]);
        cloned.map(|_| checkout).map_err(|error| BadInput::new(without_url_credentials(url), error.cause))
    }

    /// The branch that it tracks, or else the remote's default branch.
    pub fn upstream(&self) -> Result<Upstream, BadInput> {
        let named =
            ["@{upstream}", "origin/HEAD"].iter().find_map(|it| self.git(&["rev-parse", "--abbrev-ref", it]).ok());
        let upstream = named.as_deref().and_then(|it| it.split_once('/'));
        upstream
            .map(|(remote, branch)| Upstream { remote: remote.into(), branch: branch.into() })
            .ok_or_else(|| BadInput::new(self.root.display(), "its branch tracks none, so a pull request has no base"))
    }

    /// Updates what the checkout knows of its remote's branches.
    pub fn fetch(&self) -> Result<(), BadInput> {
        self.git(&["fetch", "--quiet", "--no-write-fetch-head"]).map(drop)
    }

    /// Fetches a branch of the remote, and gives its last commit.
    pub fn fetch_branch(&self, remote: &str, branch: &str) -> Result<String, BadInput> {
        let tracking = format!("refs/remotes/{remote}/{branch}");
        self.git(&[
            "fetch",
            "--quiet",
            "--no-write-fetch-head",
            "--",
            remote,
            &format!("+refs/heads/{branch}:{tracking}"),
        ])?;
        self.git(&["rev-parse", &tracking])
    }

    /// The remote's branches whose names start with the prefix.
    pub fn remote_branches(&self, remote: &str, prefix: &str) -> Result<Vec<String>, BadInput> {
        let listed = self.git(&["ls-remote", "--heads", "--", remote, &format!("refs/heads/{prefix}*")])?;
        Ok(listed.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1.into())).collect())
    }

    /// GitHub and GitLab then close its pull request.
    pub fn delete_remote_branch(&self, _: &WriteKey, remote: &str, branch: &str) -> Result<(), BadInput> {
        self.git(&["push", "--quiet", "--", remote, &format!(":refs/heads/{branch}")]).map(drop)
    }

    /// Opens it with `gh` or `glab`. Where neither is installed, the pushed branch has to do.
    pub fn open_pull_request(
        &self,
        _: &WriteKey,
        into: &Upstream,
        branch: &str,
        [title, body]: [&str; 2],
    ) -> Result<(), BadInput> {
        let github = ["gh", "pr", "create", "--head", branch, "--base", &into.branch, "--title", title, "--body", body];
        let gitlab = [
            "glab",
            "mr",
            "create",
            "--yes",
            "--source-branch",
            branch,
            "--target-branch",
            &into.branch,
            "--title",
            title,
            "--description",
            body,
        ];
        let url = self.git(&["remote", "get-url", "--", &into.remote])?;
        let tools: &[&[&str]] = match () {
            () if url.contains("github") => &[&github],
            () if url.contains("gitlab") => &[&gitlab],
            () => &[&github, &gitlab],
        };
        let mut failure = None;
        for words in tools {
            match Command::new(words[0]).args(&words[1..]).current_dir(&self.root).stdin(Stdio::null()).output() {
                Ok(output) if output.status.success() => return Ok(()),
                Ok(output) => {
                    failure = Some(format!("{}: {}", words[0], String::from_utf8_lossy(&output.stderr).trim()))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => failure = Some(format!("{}: {error}", words[0])),
            }
        }
        let advice = |why| format!("branch {branch} is pushed; open its pull request by hand ({why})");
        failure.map_or(Ok(()), |why| Err(BadInput::new(self.root.display(), advice(why))))
    }
}
