//! Making a commit.

use std::path::{Path, PathBuf};

use super::Checkout;
use crate::sources::{BadInput, WriteKey};

/// Files to write, or with `None` to remove, as one commit on top of `base`.
#[derive(Clone, Debug)]
pub struct Commit {
    pub checkout: Checkout,
    pub base: String,
    pub message: String,
    pub files: Vec<(PathBuf, Option<Vec<u8>>)>,
}

impl Commit {
    /// The commit is built apart from the work tree and then fast-forwarded to. A kill therefore leaves all of it or
    /// none, and Git itself refuses to overwrite anyone's changes.
    pub fn make(&self, _: &WriteKey, fallback_author: &str) -> Result<(), BadInput> {
        self.checkout.git(&["merge", "--ff-only", "--no-autostash", "--quiet", &self.build(fallback_author)?]).map(drop)
    }

    /// Pushes it as a new branch, and leaves the checkout's own branches and files alone.
    pub fn push_as(&self, _: &WriteKey, fallback_author: &str, remote: &str, branch: &str) -> Result<(), BadInput> {
        let refspec = format!("{}:refs/heads/{branch}", self.build(fallback_author)?);
        self.checkout.git(&["push", "--quiet", "--", remote, &refspec]).map(drop)
    }

    /// Commit hooks do not run.
    fn build(&self, fallback_author: &str) -> Result<String, BadInput> {
        let checkout = &self.checkout;
        let scratch = tempfile::tempdir().map_err(|error| BadInput::new("temporary folder", error))?;
        let has_author = checkout.git(&["var", "GIT_COMMITTER_IDENT"]).is_ok();
        let apart = |arguments: &[&str], input: &[u8]| {
            let mut command = checkout.command();
            if !has_author {
                command.args([
                    "-c",
                    &format!("user.name={fallback_author}"),
                    "-c",
                    &format!("user.email={fallback_author}"),
                ]);
            }
            checkout.run(command.env("GIT_INDEX_FILE", scratch.path().join("index")).args(arguments), input)
        };
        apart(&["read-tree", &self.base], b"")?;
        // A file stays executable if it is edited, or moved unchanged.
        let listing = apart(&["ls-tree", "-r", "-z", &self.base], b"")?;
        let executables = listing.split('\0').filter_map(|entry| entry.strip_prefix("100755 blob ")?.split_once('\t'));
        let executables: Vec<_> =
            executables.filter(|(_, old)| self.files.iter().any(|(path, _)| path == Path::new(old))).collect();
        let mut entries = String::new();
        for (path, content) in &self.files {
            let path = path.to_string_lossy();
            let blob = content
                .as_ref()
                .map(|content| apart(&["hash-object", "-w", "--stdin", &format!("--path={path}")], content));
            entries += &match blob.transpose()? {
                Some(blob) if executables.iter().any(|(old_blob, old)| *old == path || *old_blob == blob) => {
                    format!("100755 {blob}\t{path}\0")
                }
                Some(blob) => format!("100644 {blob}\t{path}\0"),
                None => format!("0 {}\t{path}\0", "0".repeat(self.base.len())),
            };
        }
        apart(&["update-index", "-z", "--index-info"], entries.as_bytes())?;
        let signs = checkout.git(&["config", "--type=bool", "commit.gpgSign"]).is_ok_and(|setting| setting == "true");
        let signing = if signs { "--gpg-sign" } else { "--no-gpg-sign" };
        apart(&["commit-tree", signing, "-p", &self.base, &apart(&["write-tree"], b"")?], self.message.as_bytes())
    }
}
