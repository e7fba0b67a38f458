//! Sending records to the clusters that keep a history. A copy waits on disk until its cluster has taken it.

use std::path::PathBuf;

use jiff::Timestamp;

use super::{AuditLog, AuditRecord, Head, Record, RecordCopy};
use crate::engine::{Check, Error, LiveReader, OWN_GROUP, Result, Verdict, VerdictKind, replace_file, short_digest};
use crate::sources::{Access, Projection};
use crate::text::Str;

/// The clusters that get the records of one stage.
pub struct Keepers {
    home: LiveReader,
    clusters: Vec<Keeper>,
}

struct Keeper {
    live: LiveReader,
    id: Str,
    author: Str,
}

fn right_to_record() -> Access {
    Access::to("create", OWN_GROUP, AuditRecord::KIND.plural)
}

/// `None` where no history is kept.
fn may_record(live: &LiveReader) -> Result<Option<bool>> {
    if !live.serves(AuditRecord::KIND)? {
        return Ok(None);
    }
    let review = || Ok(live.cluster().wait(live.cluster().allows_caller(&right_to_record()))?);
    Ok(Some(*live.remembered("may record".into(), review)?))
}

/// A tenant's member needs no such right. Glass is never broken out of the team's sight.
pub fn history_verdict(live: &LiveReader, breaks_glass: bool) -> Result<Option<Verdict>> {
    let lack = format!("you may not {}", right_to_record());
    Ok((may_record(live)? == Some(false)).then(|| match breaks_glass {
        true => Verdict::new(Check::HISTORY, VerdictKind::Refused, format!("{lack}, which break-glass takes here")),
        false => {
            Verdict::new(Check::HISTORY, VerdictKind::Warned, format!("{lack}, so only your own log will have this"))
        }
    }))
}

impl AuditLog {
    fn outbox(&self, cluster: &str) -> PathBuf {
        self.path.with_extension("unsent").join(short_digest(cluster))
    }

    /// The copies that a cluster has yet to take.
    pub(super) fn unsent(&self, cluster: &str) -> Vec<(PathBuf, RecordCopy)> {
        let files = std::fs::read_dir(self.outbox(cluster)).into_iter().flatten().flatten().map(|file| file.path());
        let read = |path: PathBuf| Some((path.clone(), serde_json::from_slice(&std::fs::read(path).ok()?).ok()?));
        files.filter(|path| path.extension().is_some_and(|it| it == "json")).filter_map(read).collect()
    }
}

impl Keepers {
    /// The clusters among these sources. A change to another backend goes to each connected cluster that answers.
    pub fn of(home: &LiveReader, sources: &[Str]) -> Result<Self> {
        let mut clusters: Vec<Keeper> = Vec::new();
        for (live, is_changed) in home.clusters_concerned(sources)? {
            let keeper = || -> Result<_> {
                if live.engine().is_readonly(live.name()) || may_record(&live)? != Some(true) {
                    return Ok(None);
                }
                let actor = live.actor()?;
                let author = actor.caller.as_ref().unwrap_or(&actor.user).username.as_str().into();
                Ok(Some(Keeper { id: live.id()?, author, live: live.clone() }))
            };
            let keeper = if is_changed { keeper()? } else { keeper().unwrap_or_default() };
            clusters.extend(keeper.filter(|new| clusters.iter().all(|known| known.id != new.id)));
        }
        Ok(Self { home: home.clone(), clusters })
    }

    /// For a record that must be written though no cluster can be asked.
    pub fn at_best(home: &LiveReader) -> Self {
        Self::of(home, std::slice::from_ref(home.name())).unwrap_or(Self { home: home.clone(), clusters: Vec::new() })
    }

    /// Fails if the log cannot be written. Otherwise gives the chain's head, and whether every cluster took its copy.
    pub fn append(&self, record: &Record) -> Result<(Head, Result<()>)> {
        let audit = &self.home.engine().audit;
        let copies: Vec<_> = self.clusters.iter().map(|keeper| keeper.id.clone()).collect();
        let record =
            Record { log: copies.first().map(|_| audit.location()).unwrap_or_default(), copies, ..record.clone() };
        let unwritable = Error::io(format!("the audit log {} cannot be written", audit.path.display()));
        let head = audit.append(&record).map_err(unwritable)?;
        let sent = self.clusters.iter().map(|keeper| keeper.send(&RecordCopy::of(&record, &head, &keeper.author)));
        let sent = sent.fold(Ok(()), Result::and);
        Ok((head, sent))
    }
}

impl Keeper {
    fn send(&self, copy: &RecordCopy) -> Result<()> {
        let (engine, cluster) = (self.live.engine(), self.live.cluster());
        let (earlier, path) =
            (engine.audit.unsent(&self.id), engine.audit.outbox(&self.id).join(format!("{}.json", copy.hash)));
        replace_file(&path, serde_json::json!(copy).to_string().as_bytes()).map_err(Error::io(path.display()))?;
        let deliver = |path: &PathBuf, copy: &RecordCopy| -> Result<()> {
            let write = self.live.creation(AuditRecord::manifest(copy, Timestamp::now()))?;
            let key = engine.write_key(self.live.name())?;
            cluster.wait(cluster.create_as_caller(key, &write.object.resource, &write.object.json))?;
            // Another process may have delivered it too.
            let _ = std::fs::remove_file(path);
            Ok(())
        };
        let refused = |cause| Error::Incomplete(format!("{} did not take the audit record: {cause}", self.live.name()));
        deliver(&path, copy).map_err(refused)?;
        // One that fails again stays for the next time, and `audit verify` counts it.
        let _ = earlier.iter().filter(|(_, it)| it.author == self.author).try_for_each(|(path, it)| deliver(path, it));
        Ok(())
    }
}
