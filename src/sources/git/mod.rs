//! A Git checkout.

mod commit;
mod remote;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use commit::Commit;
pub use remote::Upstream;

use super::BadInput;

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
        // The console has the terminal, so a login that would ask for something fails instead.
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("SSH_ASKPASS_REQUIRE", "force")]);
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
        self.git(&["rev-parse", "@{upstream}"])
            .is_ok_and(|upstream| !self.has_changes(&upstream, "HEAD").unwrap_or(true))
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        self.git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_ok()
    }

    /// Whether `revision` has all that led up to `commit`: merged, squashed or rebased, and whatever came after.
    pub fn has_changes(&self, revision: &str, commit: &str) -> Result<bool, BadInput> {
        let base = self.git(&["merge-base", revision, commit])?;
        let files = self.git(&["diff", "--name-only", "--no-renames", "-z", &base, commit])?;
        let files: Vec<_> = files.split_terminator('\0').collect();
        let since = format!("--since=@{}", self.git(&["log", "-1", "--format=%ct", commit])?);
        // A later commit may have changed the same lines again, so those in between count too.
        let range = format!("{base}..{revision}");
        let between =
            self.git(&[&["--literal-pathspecs", "rev-list", "-50", &since, &range, "--"], &files[..]].concat())?;
        let mut candidates = std::iter::once(revision).chain(between.lines());
        Ok(candidates.any(|candidate| files.iter().all(|file| self.has_change_to(file, [candidate, &base, commit]))))
    }

    /// Whether merging the change from the second commit to the third leaves the first one's file as it is.
    fn has_change_to(&self, file: &str, commits: [&str; 3]) -> bool {
        let [ours, base, theirs] = commits.map(|commit| self.file_at(commit, file).ok());
        let merged = || {
            let scratch = tempfile::tempdir().ok()?;
            for (name, content) in [("ours", &ours), ("base", &base), ("theirs", &theirs)] {
                std::fs::write(scratch.path().join(name), content.as_ref()?).ok()?;
            }
            let scratch = Self { root: scratch.path().into() };
            self.output(scratch.command().args(["merge-file", "--stdout", "ours", "base", "theirs"]), b"").ok()
        };
        ours == theirs || (ours.is_some() && merged() == ours)
    }
}
