//! The Operations view: this user's journal, and the unfinished operations that colleagues keep in the cluster.

use crate::cells;
use crate::engine::{
    AnnotatedOperation, Cell, OperationList, OperationRecord, Phase, Query, Registry, Result, Row, StoreView, Table,
    Tone,
};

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
    reads: Registry::operation_kinds,
    rows,
    empty: "No operation has been run from here, and no cluster holds an unfinished one.",
};

fn rows(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    let OperationList { records, annotated, gaps } = OperationList::of(store);
    let (open, ended) = records.split_at(records.partition_point(|record| record.phase.is_open()));
    let rows = open.iter().map(row).chain(annotated.iter().map(annotated_row)).chain(ended.iter().map(row));
    Ok(rows.chain(gaps.into_iter().map(Row::unseen)).collect())
}

fn row(record: &OperationRecord) -> Row {
    let state = match record.phase {
        Phase::Unfinished => Cell::status(Tone::Warn, "unfinished"),
        Phase::Waiting => Cell::status(Tone::Busy, "waiting"),
        Phase::Failed => Cell::status(Tone::Bad, "failed"),
        Phase::Done => Cell::status(Tone::Good, "done"),
        Phase::Undone => Cell::status(Tone::Muted, "undone"),
        Phase::EndedElsewhere => Cell::status(Tone::Muted, "ended"),
        Phase::Abandoned => Cell::status(Tone::Muted, "abandoned"),
    };
    let (id, stage) = (record.short_id(), format!("{}/{}", record.stages.min(record.stage + 1), record.stages));
    let cells = cells![id, state, stage, &*record.title, record.author(), record.started, &*record.detail];
    let mut row = Row { uid: record.id.clone(), ..Row::named(&record.source, id) }.cells(cells);
    row.notes.line(Tone::Muted, &record.command);
    for step in record.steps_done.iter().take(20) {
        row.notes.line(Tone::Good, format!("{}{step}", Tone::Good.sign()));
    }
    row
}

fn annotated_row(it: &AnnotatedOperation) -> Row {
    let (id, state) = (it.short_id(), Cell::status(Tone::Unknown, "untrusted"));
    let cells = cells![&*id, state, "", &*it.title, &*it.user, it.started, it.explanation()];
    let mut row = Row { uid: format!("{} {}", it.source, it.object).into(), ..Row::named(&it.source, &id) };
    row.notes.line(Tone::Warn, format!("It is never run: {}.", it.explanation()));
    row.cells(cells)
}
