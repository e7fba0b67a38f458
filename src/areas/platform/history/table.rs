//! The Audit view: the connected clusters' history with this user's log, one row for each action.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Timestamp;

use super::actions::{HistoryEntry, actions};
use crate::areas::platform::time::moment_before;
use crate::cells;
use crate::engine::audit::{AuditLog, AuditRecord, NEWEST, Outcome, Record, read_history, read_records};
use crate::engine::{Cell, Gap, Link, LiveReader, Query, Result, Row, StoreView, Table, Term, Tone};
use crate::sources::{BadInput, Projection, Scope, Source, State};
use crate::text::{acting_as, truncated_list};

pub static TABLE: Table = Table {
    name: "audit",
    title: "Audit",
    about: "Who did what, where and why, newest first",
    key: Some('9'),
    columns: &["TIME", "OUTCOME", "USER", "TARGET", "BREAK GLASS", "REASON", "COMMAND", "DETAIL", "ID"],
    spare: &["ID", "DETAIL", "COMMAND", "BREAK GLASS", "REASON"],
    terms: &[
        Term { name: "break-glass", help: "Only break-glass records: of this rule, or of any" },
        Term { name: "user", help: "Only this person's" },
        Term { name: "target", help: "Only where the target, the command, a step or a deleted object holds this text" },
        Term { name: "since", help: "From this time: 2h, 7d, 2027-01-31 or an RFC 3339 time" },
        Term { name: "until", help: "Up to this time" },
        Term { name: "merge", help: "Colleagues' log files to merge in, separated by commas" },
    ],
    reads: |_| vec![AuditRecord::KIND],
    rows,
    empty: "No record matches. Every change and refusal is recorded here.",
    poll: Some(std::time::Duration::from_secs(600)),
    ..Table::DEFAULT
};

/// The records that a query may want, from all places.
struct Gathering<'a> {
    query: &'a Query,
    since: Timestamp,
    /// A screen that was asked nothing in particular opens on the newest records.
    is_brief: bool,
    entries: Vec<HistoryEntry>,
    /// Before this time, some place has more than was read.
    horizon: Option<Timestamp>,
    warnings: Vec<Row>,
}

impl Gathering<'_> {
    fn wants(&self, entry: &HistoryEntry) -> bool {
        let waives =
            |rule: &str| entry.record.break_glass.as_ref().is_some_and(|waived| rule == Term::ANY || waived == rule);
        entry.times().any(|time| time >= self.since)
            && entry.people().any(|user| self.query.admits("user", user))
            && self.query.term("break-glass").is_none_or(waives)
    }

    fn add_log(&mut self, path: &Path, is_own: bool) -> Result<()> {
        let chain = AuditLog { path: path.into() }.verify().map_err(|error| BadInput::new(path.display(), error))?;
        self.warnings.extend(chain.err().map(|fault| {
            // A colleague's log is often copied without its head.
            let fails = !fault.lacks_head || is_own;
            let (tone, word) = if fails { (Tone::Bad, "chain broken") } else { (Tone::Unknown, "end unproved") };
            Row { fails, ..damaged(path, Cell::status(tone, word), &fault.to_string()) }
        }));
        if is_own && !path.exists() {
            return Ok(());
        }
        let (mut kept, mut horizon) = (VecDeque::new(), None);
        let unreadable = read_records(path, |record| {
            kept.extend(Some(HistoryEntry::logged(record)).filter(|entry| self.wants(entry)));
            if self.is_brief && kept.len() > NEWEST {
                horizon = kept.pop_front().map(|dropped| dropped.record.time);
            }
        })?;
        self.entries.extend(kept);
        self.horizon = self.horizon.max(horizon);
        let lines = unreadable.first().map(|_| format!("line {}", truncated_list(&unreadable)));
        self.warnings.extend(lines.map(|lines| damaged(path, Cell::status(Tone::Bad, "unreadable"), &lines)));
        Ok(())
    }

    fn add_cluster(&mut self, store: &StoreView, source: &Source) {
        let held = source.collection(AuditRecord::KIND);
        let has_more = held.objects.len() + held.malformed.len() >= NEWEST;
        let mut found = Vec::new();
        let mut take = |copy: &AuditRecord| {
            found.extend(Some(HistoryEntry::copied(copy, &source.name)).filter(|it| self.wants(it)))
        };
        if has_more && !self.is_brief && held.state == State::Live {
            let scope =
                self.query.term("break-glass").map_or_else(Scope::default, |_| AuditRecord::break_glass_scope());
            let read = LiveReader::new(&store.engine, &source.name)
                .and_then(|live| read_history(&live, &scope, self.since, take));
            self.warnings
                .extend(read.err().map(|error| Row::unseen(Gap::new(source, AuditRecord::KIND, &error.to_string()))));
        } else {
            source.all().for_each(&mut take);
            self.horizon = self.horizon.max(source.all().map(AuditRecord::sent).min().filter(|_| has_more));
        }
        self.entries.extend(found);
    }
}

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let time = |term| query.term(term).map(moment_before).transpose();
    let (since, until) = (time("since")?.unwrap_or(Timestamp::MIN), time("until")?.unwrap_or(Timestamp::MAX));
    let is_brief =
        query.is_for_a_screen && query.terms.keys().all(|term| [Link::SOURCE.name, "merge"].contains(&&**term));
    let mut gathering = Gathering { query, since, is_brief, entries: Vec::new(), horizon: None, warnings: Vec::new() };
    gathering.add_log(&store.engine.audit.path, true)?;
    for path in query.term("merge").into_iter().flat_map(|paths| paths.split(',')).map(PathBuf::from) {
        gathering.add_log(&path, false)?;
    }
    for source in store.sources.iter().filter(|it| store.engine.sources.cluster(&it.name).is_some()) {
        gathering.add_cluster(store, source);
    }

    let Gathering { entries, horizon, mut warnings, .. } = gathering;
    warnings.extend(horizon.map(|horizon| {
        let reason = format!("none before {horizon:.0} is loaded; `:audit since=90d` looks further back");
        Row::unseen(Gap::new(&Source::new("history", ""), AuditRecord::KIND, &reason))
    }));
    let mentions = |record: &Record, text: &str| {
        [&record.target, &record.command]
            .into_iter()
            .chain(&record.steps)
            .chain(&record.lost)
            .any(|it| it.contains(text))
    };
    let is_wanted = |action: &Vec<HistoryEntry>| {
        let times = || action.iter().flat_map(HistoryEntry::times);
        times().any(|time| time <= until)
            && times().any(|time| horizon.is_none_or(|horizon| time > horizon))
            && query.term("target").is_none_or(|text| action.iter().any(|it| mentions(&it.record, text)))
    };
    Ok(warnings
        .into_iter()
        .chain(actions(entries).into_iter().filter(is_wanted).filter_map(|it| row(&it, query)))
        .collect())
}

fn damaged(log: &Path, state: Cell, place: &str) -> Row {
    let target = format!("{}, {place}", log.display());
    let cells = cells!["", state, "", &*target, "", "", "", "run `tenure audit verify`", ""];
    Row::named("", &target).cells(cells)
}

fn row(action: &[HistoryEntry], query: &Query) -> Option<Row> {
    let (first, last) = (&action.first()?.record, &action.last()?.record);
    let tone = match last.outcome {
        Outcome::Done => Tone::Good,
        Outcome::Intent => Tone::Unknown,
        Outcome::Waiting | Outcome::Requested => Tone::Busy,
        Outcome::Refused | Outcome::NotConfirmed | Outcome::RolledBack => Tone::Warn,
        Outcome::Failed => Tone::Bad,
    };
    let author = acting_as(first.caller.as_deref(), &first.user);
    let waiver = first.break_glass.as_ref().map(|rule| Cell::from(rule).toned(Tone::Bad));
    let mut row = Row::named(&first.source, &first.target).cells(cells![
        // An age leaves a screen room for the reason, and the pane has the time.
        if query.is_for_a_screen { Cell::from(first.time) } else { format!("{:.0}", first.time).into() },
        Cell::status(tone, last.outcome.word()),
        &*author,
        &*first.target,
        waiver,
        &*first.reason,
        &*first.command,
        &*last.detail,
        &first.id,
    ]);
    row.uid = format!("{} {}", first.id, first.time).into();
    row.notes.line(Tone::Plain, format!("At {:.0}, {author} ran {}", first.time, first.command));
    for approver in action.iter().flat_map(|it| &it.record.approved_by).unique() {
        row.notes.line(Tone::Good, format!("Approved by {approver}"));
    }
    if let Some(received) = action[0].received.filter(|it| it.duration_since(first.time).abs().as_mins() > 10) {
        row.notes.line(Tone::Warn, format!("The cluster received it only at {received:.0}"));
    }
    // An outcome says all that its intent does.
    let ended =
        action.iter().map(|it| &it.record).filter(|it| it.outcome != Outcome::Intent || std::ptr::eq(*it, last));
    for record in ended {
        let stage = format!("{} on {} ({}): {}", record.stage, record.source, record.server, record.outcome.word());
        row.notes.line(Tone::Plain, stage.trim_start());
        record.steps.iter().take(20).for_each(|step| _ = row.notes.line(Tone::Muted, format!("  {step}")));
        if !record.lost.is_empty() {
            let verb = if record.outcome == Outcome::Intent { "To be deleted" } else { "Deleted" };
            row.notes.line(Tone::Warn, format!("  {verb}: {}", truncated_list(&record.lost)));
        }
    }
    if let Some(digest) = &first.plan_digest {
        row.notes.line(Tone::Muted, format!("plan {digest}"));
    }
    Some(row)
}
