//! The team's one history: a cluster's append-only copies of everyone's audit records.

use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Head, Record};
use crate::engine::{Error, LiveReader, OWN_GROUP, Result, managed_scope, own_crd, own_object, short_digest};
use crate::sources::{Meta, Object, ObjectRef, Projection, Scope, Source};
use crate::text::Str;
use crate::{kind, shapes};

/// How many records the store holds at first. Names count down with time, so those are the newest.
pub const NEWEST: usize = 1000;
const PAGE: usize = 2000;
const PART: &str = "history";
/// When the record was sent, in seconds. The server holds that to its own clock, give or take [`SKEW`].
const SENT: &str = "tenure.dev/sent";
const SKEW: SignedDuration = SignedDuration::from_hours(24);
const BREAK_GLASS: &str = "tenure.dev/break-glass";
const LOG: &str = "tenure.dev/log";
const LAST_SECOND: i64 = 9_999_999_999;
/// A copy keeps so many of a record's steps, deletions and verdicts, since etcd limits an object's size.
const LONGEST_LIST: usize = 500;

shapes! {
    struct AuditRecord { metadata: Meta, spec: RecordCopy }
    struct RecordCopy {
        /// The only field that the server vouches for.
        author: Str,
        seq: u64,
        hash: String,
        record: Value,
    }
}

kind!(AuditRecord, OWN_GROUP, "auditrecords", global, first(NEWEST));

pub fn history_crd() -> Value {
    let columns = [("Author", "author"), ("Outcome", "record.outcome"), ("Target", "record.target")];
    let fields = json!({
        "author": {"type": "string"},
        "seq": {"type": "integer", "format": "int64", "minimum": 0},
        "hash": {"type": "string"},
    });
    own_crd(AuditRecord::KIND, "A copy of one record of someone's tenure audit log.", &columns, fields)
}

impl RecordCopy {
    pub(super) fn of(record: &Record, head: &Head, author: &str) -> Self {
        let mut record = record.without_credentials();
        for list in [&mut record.steps, &mut record.lost].into_iter().filter(|list| list.len() > LONGEST_LIST) {
            let left_out = list.drain(LONGEST_LIST..).count();
            list.push(format!("and {left_out} more, in the author's own log"));
        }
        record.verdicts.truncate(LONGEST_LIST);
        Self { author: author.into(), seq: head.seq, hash: head.hash.clone(), record: json!(record) }
    }
}

impl AuditRecord {
    pub fn manifest(copy: &RecordCopy, sent: Timestamp) -> Value {
        let name = format!("{}-{}", LAST_SECOND - sent.as_second(), short_digest(&copy.hash));
        let mut object = own_object(Self::KIND, &name, PART, copy);
        let labels = json!({
            SENT: sent.as_second().to_string(),
            LOG: short_digest(copy.record["log"].as_str().unwrap_or_default()),
            BREAK_GLASS: copy.record["breakGlass"].is_string().then_some("true"),
        });
        json_patch::merge(&mut object["metadata"]["labels"], &labels);
        object
    }

    /// The server's own word on when it came.
    pub fn received(&self) -> Timestamp {
        self.metadata.creation_timestamp.unwrap_or_default()
    }

    /// When it was sent, which is the order that records are listed in.
    pub fn sent(&self) -> Timestamp {
        let second = self.metadata.labels.get(SENT).and_then(|it| Timestamp::from_second(it.parse().ok()?).ok());
        second.unwrap_or(self.received())
    }

    /// Nobody can remove one that makes no sense, so it is shown as that.
    pub fn record(&self) -> Record {
        Record::deserialize(&self.spec.record).unwrap_or_else(|cause| Record {
            time: self.received(),
            id: self.metadata.name.clone(),
            user: self.spec.author.clone(),
            target: self.reference().to_string(),
            detail: format!("it cannot be read: {cause}"),
            ..Record::default()
        })
    }

    pub fn break_glass_scope() -> Scope {
        Scope::default().labelled(BREAK_GLASS, "true")
    }

    pub(super) fn scope_of_log(location: &str) -> Scope {
        Scope::default().labelled(LOG, &short_digest(location))
    }
}

/// Hands over a cluster's records, newest first, until all that came after `since` have been.
pub fn read_history(
    live: &LiveReader,
    scope: &Scope,
    since: Timestamp,
    mut take: impl FnMut(&AuditRecord),
) -> Result<()> {
    let Some(resource) = live.resource(OWN_GROUP, AuditRecord::KIND.name)? else { return Ok(()) };
    let (cluster, mut token) = (live.cluster(), String::new());
    loop {
        let (page, list) =
            cluster.wait(cluster.list(&resource, AuditRecord::KIND, &scope.clone().page(PAGE, &token)))?;
        let malformed =
            |it: crate::sources::Malformed| Error::Incomplete(format!("{} cannot be read: {}", it.key, it.cause));
        let page: Vec<Arc<dyn Object>> = page.into_iter().collect::<Result<_, _>>().map_err(malformed)?;
        page.iter().filter_map(|it| it.downcast()).for_each(&mut take);
        let oldest = page.last().and_then(|it| it.downcast()).map(AuditRecord::sent);
        if list.r#continue.is_empty() || oldest.is_some_and(|oldest| since.duration_since(oldest) > SKEW) {
            return Ok(());
        }
        token = list.r#continue;
    }
}

/// The records that have been kept for longer than the settings say.
pub fn overdue_records(live: &LiveReader) -> Result<Vec<ObjectRef>> {
    let horizon = Timestamp::now() - live.settings().audit.retention.0;
    let scope = managed_scope(PART).labelled_below(SENT, (horizon + SKEW).as_second().max(0)).cached();
    let listed = live.list_metadata(OWN_GROUP, AuditRecord::KIND.name, &scope)?;
    let overdue = listed.iter().filter(|it| it.creation_timestamp.is_some_and(|received| received < horizon));
    Ok(overdue.map(|it| AuditRecord::KIND.named(it.key())).collect())
}

/// A line for each of the last few changes in a cluster's history whose target is meant.
pub fn recent_changes(source: &Source, is_meant: impl Fn(&str) -> bool) -> Vec<(Timestamp, String)> {
    let is_wanted = |it: &&AuditRecord| {
        it.spec.record["outcome"] == "done" && it.spec.record["target"].as_str().is_some_and(&is_meant)
    };
    let changes = source.all().filter(is_wanted).unique_by(|it| &it.spec.record["id"]).take(5);
    changes.map(|it| (it.received(), format!("{} ran {}", it.spec.author, it.record().command))).collect()
}
