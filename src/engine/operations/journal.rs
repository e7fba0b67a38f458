//! The journal: one file per operation, so that a killed one can be resumed or undone.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::OperationRecord;
use super::record::UnreadableRecord;
use crate::engine::{Error, Result};
use crate::sources::{BadInput, read_text};
use crate::text::sanitize_json;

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

#[derive(Default)]
pub struct JournalContents {
    /// Newest first.
    pub records: Vec<OperationRecord>,
    /// The files that cannot be read. Each may be an unfinished operation.
    pub damaged: Vec<BadInput>,
}

pub struct JournalLock(File);

impl Drop for JournalLock {
    /// Closing the file is not enough: a child process that is just starting shares it until it execs.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Journal {
    pub fn in_folder(state: &Path) -> Self {
        Self { folder: state.join("journal") }
    }

    fn unwritable(&self) -> impl FnOnce(io::Error) -> Error {
        Error::io(format!("the journal in {} cannot be written", self.folder.display()))
    }

    pub(in crate::engine) fn save(&self, record: &OperationRecord) -> Result<()> {
        let json = format!("{:#}", serde_json::json!(record));
        let path = self.folder.join(format!("{}.json", record.id));
        replace_file(&path, sanitize_json(&json).as_bytes()).map_err(self.unwritable())
    }

    /// Held for as long as a process works on the operation, and released by the system if it dies. `None` if another
    /// process holds it.
    pub(in crate::engine) fn lock(&self, id: &str) -> Result<Option<JournalLock>> {
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let file = File::create(self.folder.join(format!("{id}.lock")))?;
            match file.try_lock() {
                Ok(()) => Ok(Some(JournalLock(file))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        lock().map_err(self.unwritable())
    }

    fn files(&self) -> io::Result<impl Iterator<Item = PathBuf>> {
        let paths = std::fs::read_dir(&self.folder)?.flatten().map(|file| file.path());
        Ok(paths.filter(|path| path.extension().is_some_and(|it| it == "json")))
    }

    pub fn read(&self) -> JournalContents {
        let read = |path: PathBuf| {
            let bad = |cause: UnreadableRecord| BadInput::new(path.display(), cause);
            let stored = serde_json::from_str(&read_text(&path)?).map_err(|error| bad(error.into()))?;
            OperationRecord::decode(stored).map_err(bad)
        };
        let (mut records, damaged): (Vec<_>, _) = match self.files() {
            Ok(files) => files.map(read).partition_result(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Default::default(),
            Err(error) => (Vec::new(), vec![BadInput::new(self.folder.display(), error)]),
        };
        records.sort_by_key(|record| std::cmp::Reverse(record.started));
        JournalContents { records, damaged }
    }
}
