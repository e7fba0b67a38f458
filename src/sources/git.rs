//! A Git checkout that edits are committed to. Nothing is ever pushed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{BadInput, WriteKey};

/// Files to write, or with `None` to remove, as one commit on top of `base`.
#[derive(Clone, Debug)]
pub struct Commit {
    pub checkout: Checkout,
    pub base: String,
    pub message: String,
    pub files: Vec<(PathBuf, Option<Vec<u8>>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    /// The checkout that a folder is in.
    pub fn open(folder: &Path) -> Result<Self, BadInput> {
        Ok(Self { root: Self { root: folder.into() }.git(&["rev-parse", "--show-toplevel"])?.into() })
    }

    pub fn git(&self, arguments: &[&str]) -> Result<String, BadInput> {
        self.run(self.command().args(arguments), b"")
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command
            .arg("-C")
            .arg(&self.root)
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE");
        // Looking must not take the index's lock from under its owner.
        command.env("GIT_OPTIONAL_LOCKS", "0");
        command
    }

    /// A file's bytes as a commit would check them out.
    pub fn file_at(&self, commit: &str, path: &str) -> Result<Vec<u8>, BadInput> {
        self.output(self.command().args(["cat-file", "--filters", &format!("{commit}:{path}")]), b"")
    }

    fn run(&self, command: &mut Command, input: &[u8]) -> Result<String, BadInput> {
        Ok(String::from_utf8_lossy(&self.output(command, input)?).trim_end().to_owned())
    }

    fn output(&self, command: &mut Command, input: &[u8]) -> Result<Vec<u8>, BadInput> {
        let bad = |cause: String| BadInput::new(self.root.display(), format!("git: {cause}"));
        let output =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().and_then(|mut git| {
                git.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input))?;
                git.wait_with_output()
            });
        match output.map_err(|error| bad(error.to_string()))? {
            output if output.status.success() => Ok(output.stdout),
            output => Err(bad(String::from_utf8_lossy(&output.stderr).into_owned())),
        }
    }

    pub fn head(&self) -> Result<String, BadInput> {
        self.git(&["rev-parse", "HEAD"])
    }

    /// Files that are changed, staged or untracked.
    pub fn uncommitted(&self) -> Result<Vec<String>, BadInput> {
        let status = self.git(&["status", "--porcelain", "--untracked-files=normal"])?;
        Ok(status.lines().filter_map(|line| line.get(3..)).map(String::from).collect())
    }

    /// The files that are tracked. A submodule is one entry.
    pub fn tracked(&self) -> Result<Vec<PathBuf>, BadInput> {
        self.list(&["--cached"])
    }

    /// The files that `git add` would add.
    pub fn untracked(&self) -> Result<Vec<PathBuf>, BadInput> {
        self.list(&["--others", "--exclude-standard"])
    }

    fn list(&self, choice: &[&str]) -> Result<Vec<PathBuf>, BadInput> {
        Ok(self.git(&[&["ls-files", "-z"], choice].concat())?.split_terminator('\0').map(PathBuf::from).collect())
    }

    pub fn remote_urls(&self) -> Vec<String> {
        let remotes = self.git(&["remote", "--verbose"]).unwrap_or_default();
        remotes.lines().filter_map(|line| line.split_whitespace().nth(1)).map(String::from).collect()
    }

    /// Whether it has content that the branch it tracks lacks.
    pub fn is_ahead(&self) -> bool {
        self.git(&["diff", "--name-only", "@{upstream}...HEAD"]).is_ok_and(|files| !files.is_empty())
    }

    /// Whether it is ahead, or has a remote but no upstream to compare with.
    pub fn may_be_unpushed(&self) -> bool {
        let has_upstream = self.git(&["rev-parse", "--verify", "@{upstream}"]).is_ok();
        if has_upstream { self.is_ahead() } else { !self.remote_urls().is_empty() }
    }
}

impl Commit {
    /// The commit is built apart from the work tree and then fast-forwarded to. A kill therefore leaves all of it or
    /// none, and Git itself refuses to overwrite anyone's changes. Commit hooks do not run.
    pub fn make(&self, _: &WriteKey, fallback_author: &str) -> Result<(), BadInput> {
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
        let commit =
            apart(&["commit-tree", signing, "-p", &self.base, &apart(&["write-tree"], b"")?], self.message.as_bytes())?;
        checkout.git(&["merge", "--ff-only", "--no-autostash", "--quiet", &commit]).map(drop)
    }
}
