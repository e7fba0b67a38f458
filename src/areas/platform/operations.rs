//! The Operations view: this user's journal, and the unfinished operations that colleagues keep in the cluster.

use itertools::Itertools;

use super::approval::{RequestState, requests};
use crate::cells;
use crate::engine::approval::ApprovalRequest;
use crate::engine::{
    AnnotatedOperation, Cell, Gap, OperationList, OperationRecord, Phase, Query, Registry, Result, Row, StoreView,
    Table, Tone,
};
use crate::sources::{Projection, State};

pub static TABLE: Table = Table {
    name: "operations",
    aliases: &["ops", "operation"],
    title: "Operations",
    about: "Operations that can be resumed or undone, and plans that wait for approval",
    columns: &["NAME", "STATE", "STAGE", "OPERATION", "USER", "STARTED", "DETAIL"],
    spare: &["DETAIL", "USER", "STARTED"],
    reads: Registry::operation_kinds,
    rows,
    empty: "No operation has been run from here, and no cluster holds an unfinished one.",
    ..Table::DEFAULT
};

fn rows(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    let OperationList { records, annotated, gaps } = OperationList::of(store);
    let requests = requests(store).collect_vec();
    let (open, ended) = records.split_at(records.partition_point(|record| record.phase.can_resume()));
    let own_row = |record: &OperationRecord| row(record, requests.iter().find(|it| *it.request.id() == record.id));
    let colleagues = requests.iter().filter(|it| open.iter().all(|record| record.id != *it.request.id()));
    let rows = open.iter().map(own_row).chain(colleagues.map(request_row)).chain(annotated.iter().map(annotated_row));
    let unseen = store.sources.iter().filter_map(|source| {
        let state = &source.collection(ApprovalRequest::KIND).state;
        let gap = Gap::new(source, ApprovalRequest::KIND, &state.gap_reason()?);
        source.connection.gap_reason().is_none().then_some(Gap { loading: *state == State::Loading, ..gap })
    });
    Ok(rows.chain(ended.iter().map(own_row)).chain(gaps.into_iter().chain(unseen).map(Row::unseen)).collect())
}

fn request_row(it: &RequestState) -> Row {
    let (request, spec) = (it.request, &it.request.spec);
    let asked = request.metadata.creation_timestamp;
    let cells = cells![request.short_id(), it.cell(), "", &*spec.title, &spec.requester, asked, it.detail()];
    let mut row = Row::of(it.source, request).cells(cells);
    row.notes.line(Tone::Muted, &spec.command);
    if it.ruling.is_none() && !it.is_own() {
        row.notes.line(Tone::Heading, "Press m to see its plan, and to approve or reject it.");
    }
    row
}

fn row(record: &OperationRecord, request: Option<&RequestState>) -> Row {
    let request = request.filter(|_| record.phase.can_resume());
    let state = match record.phase {
        _ if let Some(request) = request => request.cell(),
        Phase::Requested => Cell::status(Tone::Muted, "not approved"),
        Phase::Unfinished => Cell::status(Tone::Warn, "unfinished"),
        Phase::Waiting => Cell::status(Tone::Busy, "waiting"),
        Phase::Failed => Cell::status(Tone::Bad, "failed"),
        Phase::Done => Cell::status(Tone::Good, "done"),
        Phase::Undone => Cell::status(Tone::Muted, "undone"),
        Phase::EndedElsewhere => Cell::status(Tone::Muted, "ended"),
        Phase::Abandoned => Cell::status(Tone::Muted, "abandoned"),
    };
    let (id, stage) = (record.short_id(), format!("{}/{}", record.stages.min(record.stage + 1), record.stages));
    let detail = match request {
        Some(request) if request.ruling.is_some() => request.detail(),
        None if record.phase == Phase::Requested => "its request has expired; resuming asks again".into(),
        _ => record.detail.clone(),
    };
    let cells = cells![id, state, stage, &*record.title, record.author(), record.started, detail];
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
