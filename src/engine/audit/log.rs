//! Appending to the log, and reading it.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Record;
use crate::engine::replace_file;
use crate::sources::BadInput;
use crate::text::sanitize_json;

const FORMAT: u32 = 1;
const HASH_FIELD: &str = r#","hash":""#;

/// The last record of a chain. Kept apart from the log, it shows when the log's end was cut off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

/// A line's place in the chain.
#[derive(Deserialize)]
pub(super) struct ChainLink {
    pub seq: u64,
    pub prev: String,
    pub hash: String,
    #[serde(default, rename = "headLost")]
    pub head_lost: bool,
}

impl ChainLink {
    /// Fails unless the line is a record that matches its own hash.
    pub fn of(line: &[u8]) -> Result<Self, &'static str> {
        let link: Self = serde_json::from_slice(line).map_err(|_| "is not an audit record")?;
        let seal = format!("{HASH_FIELD}{}\"}}", link.hash);
        let sealed = line.trim_ascii_end().strip_suffix(seal.as_bytes());
        if sealed.is_some_and(|sealed| digest(sealed) == link.hash) { Ok(link) } else { Err("was edited") }
    }

    pub fn head(self) -> Head {
        Head { seq: self.seq, hash: self.hash }
    }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[derive(Clone)]
pub struct AuditLog {
    pub path: PathBuf,
}

impl AuditLog {
    pub fn in_folder(folder: &Path) -> Self {
        Self { path: folder.join("audit.jsonl") }
    }

    /// What tells this log from the same person's on other machines, even if all of it is rewritten.
    pub(super) fn location(&self) -> String {
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), self.path.display())
    }

    pub(super) fn head_path(&self) -> PathBuf {
        self.path.with_extension("head")
    }

    pub(super) fn stored_head(&self) -> io::Result<Option<Head>> {
        match std::fs::read(self.head_path()) {
            Ok(bytes) => Ok(serde_json::from_slice(&bytes).ok()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A file that can only have been written after a record was: a torn line, or what operations keep in the folders
    /// beside the log, such as the journal.
    pub(super) fn trace_of_earlier_records(&self) -> Option<PathBuf> {
        let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        let mut kept = entries(self.path.parent()?).flat_map(|folder| entries(&folder).collect::<Vec<_>>());
        let torn = Some(self.path.with_extension("torn")).filter(|path| path.exists());
        torn.or_else(|| kept.find(|path| path.extension().is_some_and(|it| it == "json")))
    }

    /// Returns once the record is on disk.
    pub fn append(&self, record: &Record) -> io::Result<Head> {
        #[derive(Serialize)]
        struct Chained<'a> {
            format: u32,
            seq: u64,
            #[serde(flatten)]
            record: &'a Record,
            #[serde(rename = "headLost", skip_serializing_if = "std::ops::Not::not")]
            head_lost: bool,
            prev: &'a str,
        }
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(Path::new(".")))?;
        self.start()?;
        let mut file = OpenOptions::new().create(true).read(true).append(true).mode(0o600).open(&self.path)?;
        file.lock()?;
        let head_lost = self.stored_head()?.is_none();
        let previous = self.mend_end(&mut file)?;

        let seq = previous.seq + 1;
        let record = &record.without_credentials();
        let json = serde_json::to_string(&Chained { format: FORMAT, seq, record, head_lost, prev: &previous.hash })?;
        let sealed = sanitize_json(&json[..json.len() - 1]);
        let head = Head { seq, hash: digest(sealed.as_bytes()) };
        let length = file.metadata()?.len();
        let written = file
            .write_all(format!("{sealed}{HASH_FIELD}{}\"}}\n", head.hash).as_bytes())
            .and_then(|()| file.sync_data())
            .and_then(|()| replace_file(&self.head_path(), &serde_json::to_vec(&head)?));
        if written.is_err() {
            // A full disk must not leave half a record. Should this fail too, the next append mends it.
            let _ = file.set_len(length);
        }
        written.map(|()| head)
    }

    /// A new log gets its head first, so that a log without a head is never the work of a crash.
    fn start(&self) -> io::Result<()> {
        if self.path.exists() || self.trace_of_earlier_records().is_some() {
            return Ok(());
        }
        let mut head = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
        head.write_all(&serde_json::to_vec(&Head::default())?).and_then(|()| head.as_file().sync_data())?;
        match head.persist_noclobber(self.head_path()) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
            _ => Ok(()),
        }
    }

    /// Clears up after a crash, and finds the record to chain to.
    fn mend_end(&self, file: &mut File) -> io::Result<Head> {
        let stored = self.stored_head()?;
        let (start, mut line) = last_line(file)?;
        if !line.is_empty() && !line.ends_with(b"\n") {
            if ChainLink::of(&line).is_ok() {
                file.write_all(b"\n")?;
            } else {
                // The head was never moved to a torn line, so nothing was sent on its strength.
                let mut torn =
                    OpenOptions::new().create(true).append(true).mode(0o600).open(self.path.with_extension("torn"))?;
                torn.write_all(&[&line[..], b"\n"].concat())?;
                file.set_len(start)?;
                line = last_line(file)?.1;
            }
        }
        Ok(match (stored, ChainLink::of(&line)) {
            // The process died between the two writes.
            (Some(head), Ok(last)) if last.seq > head.seq => last.head(),
            // If the log's end was removed or edited, chaining to the head keeps that visible.
            (Some(head), _) => head,
            (None, last) => last.map(ChainLink::head).unwrap_or_default(),
        })
    }
}

/// Where the last line starts, and its bytes.
fn last_line(file: &mut File) -> io::Result<(u64, Vec<u8>)> {
    let length = file.metadata()?.len();
    let mut span = 8192;
    loop {
        let start = file.seek(SeekFrom::Start(length.saturating_sub(span)))?;
        let mut tail = Vec::new();
        (&*file).take(span).read_to_end(&mut tail)?;
        match tail[..tail.len().saturating_sub(1)].iter().rposition(|byte| *byte == b'\n') {
            Some(end) => return Ok((start + end as u64 + 1, tail.split_off(end + 1))),
            None if start == 0 => return Ok((0, tail)),
            None => span *= 8,
        }
    }
}

/// Hands each record of a log to `take`, and returns the numbers of the lines that are none.
pub fn read_records(path: &Path, mut take: impl FnMut(Record)) -> Result<Vec<usize>, BadInput> {
    let bad = |error| BadInput::new(path.display(), error);
    let mut unreadable = Vec::new();
    for (index, line) in BufReader::new(File::open(path).map_err(bad)?).split(b'\n').enumerate() {
        match serde_json::from_slice::<Record>(&line.map_err(bad)?) {
            Ok(record) if !record.id.is_empty() => take(record),
            _ => unreadable.push(index + 1),
        }
    }
    Ok(unreadable)
}
