//! The Audit view: this user's log, and colleagues' merged in.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};

use crate::engine::audit::{AuditLog, Outcome, Record, read_records};
use crate::engine::{Cell, Query, Result, Row, StoreView, Table, Term, Tone};
use crate::sources::BadInput;
use crate::text::{acting_as, truncated_list};
use crate::{cells, misuse};

pub static TABLE: Table = Table {
    name: "audit",
    aliases: &[],
    title: "Audit",
    about: "Who did what, where and why, newest first",
    key: Some('9'),
    columns: &["TIME", "OUTCOME", "USER", "TARGET", "BREAK GLASS", "REASON", "COMMAND", "DETAIL", "ID"],
    spare: &["ID", "DETAIL", "COMMAND", "REASON", "BREAK GLASS", "USER"],
    terms: &[
        Term { name: "break-glass", help: "Only break-glass records: of this rule, or of any" },
        Term { name: "user", help: "Only this person's" },
        Term { name: "target", help: "Only where the target, the command, a step or a deleted object holds this text" },
        Term { name: "since", help: "From this time: 2h, 7d, 2027-01-31 or an RFC 3339 time" },
        Term { name: "until", help: "Up to this time" },
        Term { name: "merge", help: "Colleagues' log files to merge in, separated by commas" },
    ],
    shows: &[],
    reads: |_| Vec::new(),
    rows,
    empty: "No record matches. Every change and refusal is recorded here.",
};

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let time = |term| query.term(term).map(parse_time).transpose();
    let span = time("since")?.unwrap_or(Timestamp::MIN)..=time("until")?.unwrap_or(Timestamp::MAX);
    let wanted = |record: &Record| {
        let waives = |rule: &str| record.break_glass.as_ref().is_some_and(|waived| rule == "any" || waived == rule);
        span.contains(&record.time)
            && [&record.user].into_iter().chain(&record.caller).any(|user| query.admits("user", user))
            && query.term("break-glass").is_none_or(waives)
            && query.term("target").is_none_or(|text| {
                [&record.target, &record.command]
                    .into_iter()
                    .chain(&record.steps)
                    .chain(&record.lost)
                    .any(|it| it.contains(text))
            })
    };

    let own = &store.engine.audit.path;
    let merged = query.term("merge").into_iter().flat_map(|paths| paths.split(',')).map(PathBuf::from);
    let (mut rows, mut damage) = (Vec::new(), Vec::new());
    for path in std::iter::once(own.clone()).chain(merged) {
        let chain = AuditLog { path: path.clone() }.verify().map_err(|error| BadInput::new(path.display(), error))?;
        damage.extend(chain.err().map(|fault| {
            // A colleague's log is often copied without its head.
            let fails = !fault.lacks_head || path == *own;
            let (tone, word) = if fails { (Tone::Bad, "chain broken") } else { (Tone::Unknown, "end unproved") };
            Row { fails, ..damaged(&path, Cell::status(tone, word), &fault.to_string()) }
        }));
        if path == *own && !path.exists() {
            continue;
        }
        let unreadable =
            read_records(&path, |record| rows.extend(wanted(&record).then(|| (record.time, row(&record)))))?;
        if !unreadable.is_empty() {
            damage.push(damaged(
                &path,
                Cell::status(Tone::Bad, "unreadable"),
                &format!("line {}", truncated_list(unreadable)),
            ));
        }
    }
    rows.sort_by(|(one, a), (other, b)| (other, &a.uid).cmp(&(one, &b.uid)));
    rows.dedup_by(|(_, one), (_, other)| one.uid == other.uid);
    Ok(damage.into_iter().chain(rows.into_iter().map(|(_, row)| row)).collect())
}

fn damaged(log: &Path, state: Cell, place: &str) -> Row {
    let target = format!("{}, {place}", log.display());
    let cells = cells!["", state, "", &*target, "", "", "", "run `tenure audit verify`", ""];
    Row::named("", &target).cells(cells)
}

fn parse_time(text: &str) -> Result<Timestamp> {
    let ago = text.parse::<Span>().and_then(|span| Zoned::now().checked_sub(span.abs()));
    let local = || text.parse::<jiff::civil::DateTime>().and_then(|time| time.to_zoned(TimeZone::system()));
    match text.parse().or_else(|_| ago.or_else(|_| local()).map(|time| time.timestamp())) {
        Ok(time) => Ok(time),
        Err(_) => misuse!("\"{text}\" is not a time; write it like 2h, 7d, 2027-01-31 or 2027-01-31T08:00:00Z"),
    }
}

fn row(record: &Record) -> Row {
    let tone = match record.outcome {
        Outcome::Done => Tone::Good,
        Outcome::Intent => Tone::Muted,
        Outcome::Waiting => Tone::Busy,
        Outcome::Refused | Outcome::NotConfirmed | Outcome::RolledBack => Tone::Warn,
        Outcome::Failed => Tone::Bad,
    };
    let author = acting_as(record.caller.as_deref(), &record.user);
    let mut row = Row::named(&record.source, &record.target).cells(cells![
        format!("{:.0}", record.time),
        Cell::status(tone, record.outcome.word()),
        &*author,
        &*record.target,
        Cell::from(record.break_glass.as_ref()).toned(if record.break_glass.is_some() {
            Tone::Bad
        } else {
            Tone::Plain
        }),
        &*record.reason,
        &*record.command,
        &*record.detail,
        &record.id,
    ]);
    row.uid = format!("{} {} {}", record.id, record.time, record.outcome.word()).into();
    row.notes.line(Tone::Plain, format!("{author} ran {}", record.command));
    row.notes.line(Tone::Plain, format!("{} on {} ({})", record.stage, record.source, record.server).trim_start());
    for step in record.steps.iter().take(20) {
        row.notes.line(Tone::Muted, step);
    }
    if !record.lost.is_empty() {
        let verb = if record.outcome == Outcome::Intent { "To be deleted" } else { "Deleted" };
        row.notes.line(Tone::Warn, format!("{verb}: {}", truncated_list(&record.lost)));
    }
    if let Some(digest) = &record.plan_digest {
        row.notes.line(Tone::Muted, format!("plan {digest}"));
    }
    row
}
