//! The Operations view: this user's journal, and what colleagues have left marked on their targets.

use itertools::Itertools;

use crate::engine::{Cell, OperationRecord, Phase, Query, Registry, Result, Row, StoreView, Table, Tone};
use crate::{cells, misuse};

pub static TABLE: Table = Table {
    name: "operations",
    aliases: &["ops", "operation"],
    title: "Operations",
    about: "Operations that can be resumed or undone",
    key: None,
    columns: &["NAME", "STATE", "STAGE", "OPERATION", "USER", "STARTED", "DETAIL"],
    spare: &["DETAIL", "USER", "STARTED"],
    terms: &[],
    shows: &[],
    reads: Registry::marked_kinds,
    rows,
    empty: "No operation has been run from here, and none is marked in a cluster.",
};

/// The operation whose id starts so, or else the only unfinished one.
pub fn find_operation(store: &StoreView, id: Option<&str>) -> Result<OperationRecord> {
    let is_meant = |entry: &OperationRecord| id.map_or(entry.phase.is_open(), |id| entry.id.starts_with(id));
    match (store.operations()?.into_iter().filter(is_meant).at_most_one(), id) {
        (Ok(Some(entry)), _) => Ok(entry),
        (Ok(None), Some(id)) => misuse!("no operation has the id {id}; `tenure ops list` shows them"),
        (Ok(None), None) => misuse!("no operation is unfinished; `tenure ops list` shows the finished ones"),
        (Err(several), _) => {
            misuse!("say which: {}", several.map(|it| format!("{} ({})", it.short_id(), it.title)).join(", "))
        }
    }
}

fn rows(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    let row = |entry: OperationRecord| {
        let state = match entry.phase {
            Phase::Unfinished => Cell::status(Tone::Warn, "unfinished"),
            Phase::Waiting => Cell::status(Tone::Busy, "waiting"),
            Phase::Failed => Cell::status(Tone::Bad, "failed"),
            Phase::Done => Cell::status(Tone::Good, "done"),
            Phase::Undone => Cell::status(Tone::Muted, "undone"),
        };
        let stage = format!("{}/{}", entry.stages.min(entry.stage + 1), entry.stages);
        let cells = cells![entry.short_id(), state, stage, &*entry.title, &*entry.user, entry.started, &*entry.detail];
        let mut row = Row { uid: entry.id.clone(), ..Row::named(&entry.source, entry.short_id()) }.cells(cells);
        row.notes.line(Tone::Muted, &entry.command);
        for step in entry.steps_done.iter().take(20) {
            row.notes.line(Tone::Good, format!("{}{step}", Tone::Good.sign()));
        }
        row
    };
    Ok(store.operations()?.into_iter().map(row).collect())
}
