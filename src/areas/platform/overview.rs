//! The first screen. What needs someone comes first: stale sources, what is down, what waits, and what is new.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::approval::{RequestState, requests};
use super::findings::{contents_of, tenants_of};
use crate::cells;
use crate::engine::{
    Area, Cell, Finding, Link, OperationList, Query, Registry, Report, Result, Row, Severity, StoreView, Table, Tone,
    connection_cell,
};
use crate::sources::{Source, State};
use crate::text::{count, truncated_list};

pub static TABLE: Table = Table {
    name: "overview",
    aliases: &["pulses"],
    title: "Overview",
    about: "What is down, what waits for you, what is new, and the state of each source",
    key: Some('1'),
    columns: &["SECTION", "NAME", "STATE", "DETAIL"],
    reads: Registry::surveyed_kinds,
    rows,
    ..Table::DEFAULT
};

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    let mut report = store.report();
    report.findings.retain(|finding| query.admits(Link::SOURCE.name, &finding.source));
    let areas = &store.registry().areas;
    let sources = store.sources.iter().map(|source| source_row(store, source)).collect_vec();
    // Nothing below can be trusted while a source is not live.
    let (mut rows, sources) =
        if sources.iter().any(|it| it.tone() < Tone::Busy) { (sources, Vec::new()) } else { (Vec::new(), sources) };
    rows.extend(failing_rows(store, &report));
    rows.extend(requests(store).filter_map(approval_row));
    rows.extend(unfinished_rows(store));
    rows.extend(new_findings_row(store, &report));
    rows.extend(areas.iter().filter_map(|area| findings_row(store, area, &report)));
    rows.extend(sources);
    for gauge in areas.iter().flat_map(|area| (area.gauges)(store)).filter(|gauge| gauge.share.total() > 0) {
        let share = gauge.share;
        let parts = [(share.good, "fine"), (share.bad, "not"), (share.unknown, "unknown")];
        let detail = parts.iter().filter(|(n, _)| *n > 0).map(|(n, word)| format!("{n} {word}")).join(", ");
        rows.push(
            Row::named("", gauge.label).cells(cells!["Compliance", gauge.label, share, detail]).leading_to(gauge.link),
        );
    }
    for table in areas.iter().filter_map(|area| area.overview_link) {
        let cells = cells![table.title, format!(":{}", table.name), "", table.about];
        rows.push(Row::named("", table.name).cells(cells).leading_to(Link::to(table.name)));
    }
    Ok(rows)
}

fn failing_rows(store: &StoreView, report: &Report) -> Vec<Row> {
    const LISTED: usize = 5;
    let is_about_health = |it: &&Arc<Finding>| store.registry().rule(it.rule).is_ok_and(|rule| rule.is_about_health);
    let by_object = report.findings.iter().filter(is_about_health).into_group_map_by(|it| (&it.source, &it.object));
    // What runs workloads leads to them, so it comes before what merely feeds it.
    let failing = by_object
        .into_values()
        .sorted_by_cached_key(|it| (contents_of(store, it[0]).is_none(), &it[0].source, &it[0].object));
    let (total, all) = (failing.len(), Link::to("findings").with("severity", "warning"));
    let row = |findings: Vec<&Arc<Finding>>| {
        let first = findings[0];
        let owner = tenants_of(store, first).first().map_or(first.source.clone(), |it| format!("tenant {it}").into());
        let cells = cells!["Failing", first.object.to_string(), Cell::status(Tone::Bad, owner), &*first.message];
        let link = contents_of(store, first).unwrap_or_else(|| Link::to("findings").with("rule", first.rule));
        let row = Row {
            source: first.source.clone(),
            object: first.object.clone(),
            uid: first.uid.clone(),
            ..Row::default()
        };
        Row { findings: findings.into_iter().cloned().collect(), ..row.cells(cells).leading_to(link) }
    };
    let more = (total > LISTED).then(|| {
        let cells = cells!["Failing", format!("and {} more", total - LISTED), "", ""];
        Row::named("", "more").cells(cells).leading_to(all)
    });
    failing.take(LISTED).map(row).chain(more).collect()
}

/// A colleague's request that has no answer, or one of the user's own.
fn approval_row(it: RequestState) -> Option<Row> {
    let (id, spec) = (it.request.short_id(), &it.request.spec);
    let cells = cells!["Approvals", id, it.cell(), format!("{}, by {}", spec.title, spec.requester)];
    (it.is_own() || it.ruling.is_none()).then(|| Row::named("", id).cells(cells).leading_to(Link::to("operations")))
}

fn unfinished_rows(store: &StoreView) -> Vec<Row> {
    let operations = OperationList::of(store);
    let row = |name: &str, state: Cell, detail: String| {
        Row::named("", name).cells(cells!["Unfinished", name, state, detail]).leading_to(Link::to("operations"))
    };
    let recorded = operations.unfinished(store).map(|record| {
        let state = Cell::status(Tone::Warn, format!("stage {} of {}", record.stage + 1, record.stages));
        row(record.short_id(), state, format!("{}, by {}", record.title, record.author()))
    });
    let annotated = operations.annotated.iter().map(|it| {
        row(&it.short_id(), Cell::status(Tone::Unknown, "untrusted"), format!("an annotation on {}", it.object))
    });
    // The cluster's part is advisory here: someone who may not list Operations still gets an overview.
    let unseen =
        operations.gaps.iter().filter(|gap| !gap.loading && store.source(&gap.source).is_none_or(is_reachable));
    let unseen = unseen.flat_map(|gap| {
        let in_journal = store.source(&gap.source).is_none().then(|| Row::unseen(gap.clone()));
        in_journal.into_iter().chain([row(&gap.source, Cell::unknown(), gap.reason.clone())])
    });
    recorded.chain(annotated).chain(unseen).collect()
}

fn is_reachable(source: &Source) -> bool {
    source.connection.gap_reason().is_none()
}

fn source_row(store: &StoreView, source: &Source) -> Row {
    let judged = store.registry().judged_kinds();
    let user = source.identity.as_ref().map(|identity| format!(" as {}", identity.username)).unwrap_or_default();
    let access = if store.settings().is_readonly(&source.name) { ", read-only" } else { "" };
    let state = connection_cell(source, Timestamp::now());
    let mut row = Row::named(&source.name, &source.name).cells(cells![
        "Sources",
        &source.name,
        state,
        format!("{}{user}{access}", source.address)
    ]);
    if let Some(gap_reason) = source.connection.gap_reason() {
        match source.connection {
            State::Loading => row.notes.line(Tone::Busy, gap_reason),
            State::LoginNeeded(_) => row.notes.line(Tone::Bad, gap_reason).line(Tone::Plain, "Next: L logs in."),
            _ => row
                .notes
                .line(Tone::Bad, gap_reason)
                .line(Tone::Plain, format!("Next: `:doctor @{}` says what to check.", source.name)),
        };
        return row;
    }
    for (kind, held) in
        source.kinds().sorted_by_key(|(kind, held)| (held.state.gap_reason().is_none(), kind.group, kind.name))
    {
        match held.state.gap_reason() {
            Some(gap_reason) => row.notes.line(Tone::Warn, format!("{}: {gap_reason}", kind.name)),
            None if !held.objects.is_empty() && judged.contains(&kind) => {
                row.notes.line(Tone::Plain, format!("{}: {}", kind.name, held.objects.len()))
            }
            _ => continue,
        };
    }
    row
}

fn new_findings_row(store: &StoreView, report: &Report) -> Option<Row> {
    let is_new = |it: &&Arc<Finding>| {
        store.first_seen(it).is_some_and(|seen| Timestamp::now().duration_since(seen).as_hours() < 24)
    };
    let new = report.findings.iter().filter(is_new).collect_vec();
    let state = Cell::status(new.first()?.severity.tone(), count(new.len(), "finding"));
    let detail = format!("since yesterday: {}", truncated_list(new.iter().map(|it| &it.object)));
    let row = Row::named("", "new").cells(cells!["Findings", "new", state, detail]);
    Some(row.leading_to(Link::to("findings").with("since", "24h")))
}

fn findings_row(store: &StoreView, area: &Area, report: &Report) -> Option<Row> {
    let kinds = area.rules.iter().flat_map(|rule| rule.reads(store.registry())).unique().collect_vec();
    let states = || {
        store.sources.iter().flat_map(|source| {
            area.kinds
                .iter()
                .filter(|it| kinds.contains(it) && it.optional.is_none())
                .map(|kind| &source.collection(kind).state)
        })
    };
    states().next()?;
    let findings =
        report.findings.iter().filter(|finding| area.rules.iter().any(|rule| rule.id == finding.rule)).collect_vec();
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let accepted = report.accepted.iter().filter(|it| area.rules.iter().any(|rule| rule.id == it.finding.rule)).count();
    let gaps = store.gaps(&kinds);
    let blind = gaps.iter().map(|gap| &gap.source).unique().count();

    let tally = [(errors, "error"), (findings.len() - errors, "warning")];
    let tally = tally.iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(*n, noun)).join(", ");
    let state = match () {
        () if errors > 0 => Cell::status(Tone::Bad, tally),
        () if !findings.is_empty() => Cell::status(Tone::Warn, tally),
        () if blind > 0 && gaps.iter().all(|gap| gap.loading) => Cell::status(Tone::Busy, "loading"),
        () if blind > 0 => Cell::unknown(),
        () if states().all(|state| *state == State::NotInstalled) => Cell::status(Tone::Muted, "not installed"),
        () if accepted > 0 => Cell::status(Tone::Good, "none open"),
        () => Cell::status(Tone::Good, "none"),
    };
    let sources = store.sources.len();
    let coverage = (blind > 0).then(|| format!("covers {} of {}", sources - blind, count(sources, "source")));
    let by_rule = findings.iter().map(|finding| finding.rule).dedup_with_count().map(|(n, rule)| format!("{n} {rule}"));
    let detail =
        coverage.into_iter().chain(by_rule).chain((accepted > 0).then(|| format!("{accepted} accepted"))).join(", ");
    let row = Row::named("", area.name).cells(cells!["Findings", area.name, state, detail]);
    Some(row.leading_to(Link::to("findings").with("area", area.name)))
}
