//! The Findings view. Accepted findings come last.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use crate::areas::platform::time::moment_before;
use crate::areas::tenancy::{Namespace, Owners};
use crate::engine::triage::{Accepted, FindingLog};
use crate::engine::{Cell, Finding, Gap, Link, Query, Registry, Result, Row, StoreView, Table, Term, Tone};
use crate::sources::{BackendKind, Projection, Source};
use crate::text::Str;
use crate::{cells, misuse};

const ACCEPTED: &str = "accepted";

pub static TABLE: Table = Table {
    name: "findings",
    aliases: &["finding"],
    title: "Findings",
    about: "All that breaks a rule, with its remedy",
    key: Some('8'),
    columns: &["SEVERITY", "RULE", "KIND", "NAMESPACE", "NAME", "FIRST SEEN", "MESSAGE"],
    spare: &["FIRST SEEN", "MESSAGE", "KIND"],
    terms: &[
        Term { name: "area", help: "Only this area's" },
        Term { name: "rule", help: "Only this rule's" },
        Term { name: "tenant", help: "Only those in this tenant's namespaces" },
        Term { name: "severity", help: "Only error, warning or accepted" },
        Term { name: "since", help: "Only those that the controller first saw after this: 24h, 7d or a date" },
    ],
    reads: Registry::judged_kinds,
    rows,
    empty: "No rule has a finding.",
    ..Table::DEFAULT
};

fn rows(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    query.term("rule").map(|id| store.registry().rule(id)).transpose()?;
    let areas = store.registry().areas.iter().filter(|area| query.admits("area", area.name));
    let rules =
        areas.flat_map(|area| &area.rules).map(|rule| rule.id).filter(|id| query.admits("rule", id)).collect_vec();
    if rules.is_empty() {
        misuse!("no area has that name and such a rule; `get rules` lists both");
    }
    if !["error", "warning", ACCEPTED].iter().any(|word| query.admits("severity", word)) {
        misuse!("a severity is error, warning or {ACCEPTED}");
    }
    let (since, report) = (query.term("since").map(moment_before).transpose()?, store.report());
    // One that the controller has yet to see may be the newest of all.
    let is_wanted = |it: &Finding, severity: &str| {
        rules.contains(&it.rule)
            && query.term("tenant").is_none_or(|tenant| tenants_of(store, it).iter().any(|it| it == tenant))
            && query.admits("severity", severity)
            && since.is_none_or(|since| store.first_seen(it).is_none_or(|seen| seen >= since))
    };
    let open = report.findings.iter().filter(|it| is_wanted(it, it.severity.word())).map(|it| open_row(store, it));
    let accepted =
        report.accepted.iter().filter(|it| is_wanted(&it.finding, ACCEPTED)).map(|it| accepted_row(store, it));
    let has_no_log =
        |it: &&Source| since.is_some() && it.backend == BackendKind::CLUSTER && it.all::<FindingLog>().next().is_none();
    let unknown = "no controller says when its findings were first seen, so all are listed";
    let unlogged =
        store.sources.iter().filter(has_no_log).map(|it| Row::unseen(Gap::new(it, FindingLog::KIND, unknown)));
    Ok(open.chain(accepted).chain(unlogged).collect())
}

fn row(store: &StoreView, finding: &Arc<Finding>, severity: Cell) -> Row {
    let (object, seen) = (&finding.object, store.first_seen(finding));
    let cells =
        cells![severity, finding.rule, &object.kind, &object.key.namespace, &object.key.name, seen, &*finding.message];
    let row =
        Row { source: finding.source.clone(), object: object.clone(), uid: finding.uid.clone(), ..Row::default() };
    let link = contents_of(store, finding).map(Into::into);
    Row { link, terminating: finding.terminating, findings: vec![finding.clone()], ..row.cells(cells) }
}

pub fn tenants_of(store: &StoreView, finding: &Finding) -> Vec<Str> {
    let key = &finding.object.key;
    let namespace = if Namespace::KIND.describes(&finding.object) { &key.name } else { &key.namespace };
    store.source(&finding.source).map(|it| Owners::of(store, it).of_namespace(namespace).into()).unwrap_or_default()
}

/// The view that shows what the finding's object runs.
pub fn contents_of(store: &StoreView, finding: &Finding) -> Option<Link> {
    let source = store.source(&finding.source)?;
    store.registry().areas.iter().find_map(|area| (area.contents)(source, &finding.object))
}

fn open_row(store: &StoreView, finding: &Arc<Finding>) -> Row {
    let mut row = row(store, finding, Cell::status(finding.severity.tone(), finding.severity.word()));
    if let Some(earlier) = store.acceptance(finding) {
        let why = if earlier.until > Timestamp::now() { "but it has changed since" } else { "and that has passed" };
        row.notes.line(Tone::Warn, format!("{} accepted it until {:.0}, {why}.", earlier.by, earlier.until));
    }
    row
}

fn accepted_row(store: &StoreView, it: &Accepted) -> Row {
    let mut row = row(store, &it.finding, Cell::status(Tone::Muted, ACCEPTED));
    row.notes.line(Tone::Plain, format!("{} accepted it until {:.0}: {}", it.accepted_by, it.until, it.reason));
    row
}

pub fn is_accepted(row: &Row) -> bool {
    row.cells.first() == Some(&Cell::status(Tone::Muted, ACCEPTED))
}
