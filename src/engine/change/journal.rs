//! The journal: one file per operation, so that a killed one can be resumed or undone.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Claims;
use crate::sources::{BadInput, Meta, OPERATION_MARK, ObjectRef};
use crate::text::{Str, sanitize_json, without_url_credentials};

pub(super) const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Under way, between stages, or killed.
    Unfinished,
    Waiting,
    Failed,
    Done,
    /// Rolled back, or handed to the operation that undoes it.
    Undone,
}

impl Phase {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Done | Self::Undone)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperationRecord {
    pub format: u32,
    pub id: Str,
    pub operation: Str,
    pub command: String,
    pub title: String,
    pub target: ObjectRef,
    pub source: Str,
    pub server: Str,
    pub cluster: String,
    pub user: String,
    pub started: Timestamp,
    pub phase: Phase,
    /// How many stages are finished, of how many.
    pub stage: usize,
    pub stages: usize,
    /// The steps of the current stage that were read back.
    pub steps_done: Vec<String>,
    pub detail: String,
    /// The operation that this one undoes.
    pub undoes: Option<Str>,
    /// Its target carries a copy of this entry.
    pub marked: bool,
    /// A second object that carries a copy, because the target may not last to the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heir: Option<ObjectRef>,
    #[serde(default, skip_serializing_if = "Claims::is_empty")]
    pub claims: Claims,
    pub job: Value,
}

impl OperationRecord {
    pub fn short_id(&self) -> &str {
        self.id.get(..8).unwrap_or(&self.id)
    }

    /// The objects on which its mark is at home.
    pub fn carriers(&self) -> impl Iterator<Item = &ObjectRef> {
        std::iter::once(&self.target).chain(&self.heir)
    }

    /// Whether the other is this same operation, or the one that this undoes.
    pub(super) fn follows(&self, other: &Self) -> bool {
        self.id == other.id || self.undoes.as_ref() == Some(&other.id)
    }

    /// The unfinished operation that is marked on an object.
    pub fn marked_on(meta: &Meta) -> Option<Self> {
        serde_json::from_str(meta.annotations.get(OPERATION_MARK)?).ok().filter(|entry: &Self| is_id(&entry.id))
    }
}

/// Ids become file names, and may come from a mark that anyone wrote.
fn is_id(id: &str) -> bool {
    !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

/// Replaces a file's content in one step, durably. The file is private to its owner.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

pub struct Journal {
    pub folder: PathBuf,
}

impl Journal {
    pub fn in_folder(state: &Path) -> Self {
        Self { folder: state.join("journal") }
    }

    pub(super) fn save(&self, entry: &OperationRecord) -> io::Result<()> {
        let entry = OperationRecord { detail: without_url_credentials(&entry.detail).into_owned(), ..entry.clone() };
        let json = serde_json::to_string_pretty(&entry)?;
        replace_file(&self.folder.join(format!("{}.json", entry.id)), sanitize_json(&json).as_bytes())
    }

    /// Held for as long as a process works on the operation. The system releases it if the process dies.
    pub(super) fn claim(&self, id: &str) -> io::Result<Option<File>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let file = File::create(self.folder.join(format!("{id}.lock")))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(std::fs::TryLockError::WouldBlock) => Ok(None),
            Err(std::fs::TryLockError::Error(error)) => Err(error),
        }
    }

    /// Newest first.
    pub fn entries(&self) -> Result<Vec<OperationRecord>, BadInput> {
        let files = match std::fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files.map_err(|error| BadInput::new(self.folder.display(), error))?,
        };
        let mut entries: Vec<OperationRecord> = Vec::new();
        for path in
            files.flatten().map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "json"))
        {
            let text = crate::sources::read_text(&path)?;
            entries.push(serde_json::from_str(&text).map_err(|error| BadInput::new(path.display(), error))?);
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.started));
        Ok(entries)
    }
}
