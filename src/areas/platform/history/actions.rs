//! Records from logs and clusters, gathered into actions: each intent with its outcome, and each record once.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::engine::audit::{AuditRecord, Outcome, Record};
use crate::text::Str;

pub struct HistoryEntry {
    pub record: Record,
    /// When a cluster took its copy. Unlike the record's own time, that is not its author's word.
    pub received: Option<Timestamp>,
    /// Who sent the copy, if that is not who the record names.
    sender: Option<Str>,
}

impl HistoryEntry {
    pub fn logged(record: Record) -> Self {
        Self { record, received: None, sender: None }
    }

    pub fn copied(copy: &AuditRecord, cluster: &Str) -> Self {
        let mut record = copy.record();
        // A colleague has another name for the same cluster.
        if record.copies.is_empty() || record.copies.contains(&record.cluster) {
            record.source = cluster.clone();
        }
        let sender = Some(copy.spec.author.clone()).filter(|sender| sender != record.author());
        Self { record, received: Some(copy.received()), sender }
    }

    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        [self.record.time].into_iter().chain(self.received)
    }

    /// Everyone whom it names.
    pub fn people(&self) -> impl Iterator<Item = &Str> {
        [&self.record.user].into_iter().chain(&self.record.caller).chain(&self.sender)
    }
}

/// Each action's entries, oldest first. The newest action comes first.
pub fn actions(mut entries: Vec<HistoryEntry>) -> Vec<Vec<HistoryEntry>> {
    // Of a record's several copies the log's is kept, and never one that someone else has sent in its place.
    entries.sort_by_key(|it| (it.record.time, it.sender.is_some(), it.received.is_some()));
    let (mut seen, mut places, mut actions) = (HashSet::new(), HashMap::new(), Vec::<Vec<HistoryEntry>>::new());
    for mut entry in entries {
        let Record { id, time, outcome, user, command, target, break_glass, .. } = &entry.record;
        let gist = crate::engine::short_digest(&format!("{id} {user} {command:?} {target:?} {break_glass:?}"));
        if !seen.insert((gist.clone(), *time, outcome.word())) {
            continue;
        }
        let stands_alone = matches!(outcome, Outcome::Refused | Outcome::NotConfirmed | Outcome::Requested);
        entry.record.caller = entry.sender.take().or(entry.record.caller);
        let place = match stands_alone {
            true => actions.len(),
            false => *places.entry((gist, entry.record.caller.clone())).or_insert(actions.len()),
        };
        match actions.get_mut(place) {
            Some(action) => action.push(entry),
            None => actions.push(vec![entry]),
        }
    }
    actions.reverse();
    actions
}
