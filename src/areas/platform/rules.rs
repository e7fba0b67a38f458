//! The Findings and Rules views.

use itertools::Itertools;

use super::enforce;
use crate::cells;
use crate::engine::{Cell, Link, POLICY_KINDS, Query, Registry, Result, Row, Rule, StoreView, Table, Term};
use crate::sources::Source;

pub static FINDINGS: Table = Table {
    name: "findings",
    aliases: &["finding"],
    title: "Findings",
    about: "All that breaks a rule, with its remedy",
    key: Some('8'),
    columns: &["SEVERITY", "RULE", "KIND", "NAMESPACE", "NAME", "MESSAGE"],
    spare: &["MESSAGE", "KIND"],
    terms: &[Term { name: "area", help: "Only this area's" }, Term { name: "rule", help: "Only this rule's" }],
    shows: &[],
    reads: Registry::judged_kinds,
    rows: findings,
    empty: "No rule has a finding.",
};

pub static RULES: Table = Table {
    name: "rules",
    aliases: &["rule"],
    title: "Rules",
    about: "Each rule, its findings, and whether the API server enforces it",
    key: None,
    columns: &["NAME", "AREA", "SEVERITY", "FINDINGS", "ENFORCEMENT", "BREAK GLASS", "HOLDS THAT"],
    spare: &["HOLDS THAT", "AREA", "BREAK GLASS", "SEVERITY"],
    terms: &[],
    shows: &[],
    reads: |registry| {
        let needed = registry.rules().flat_map(|rule| &rule.policies).map(|policy| policy.needs);
        registry.judged_kinds().into_iter().chain(POLICY_KINDS.iter().copied()).chain(needed).unique().collect()
    },
    rows: rules,
    empty: "",
};

fn findings(store: &StoreView, query: &Query) -> Result<Vec<Row>> {
    query.term("rule").map(|id| store.registry().rule(id)).transpose()?;
    let areas = store.registry().areas.iter().filter(|area| query.admits("area", area.name));
    let rules =
        areas.flat_map(|area| &area.rules).map(|rule| rule.id).filter(|id| query.admits("rule", id)).collect_vec();
    if rules.is_empty() {
        crate::misuse!("no area has that name and such a rule; `get rules` lists both");
    }
    let findings = store.report().findings.into_iter().filter(|finding| rules.contains(&finding.rule));
    let rows = findings.map(|finding| {
        let (object, severity) = (&finding.object, Cell::status(finding.severity.tone(), finding.severity.word()));
        let cells =
            cells![severity, finding.rule, &object.kind, &object.key.namespace, &object.key.name, &*finding.message];
        let row =
            Row { source: finding.source.clone(), object: object.clone(), uid: finding.uid.clone(), ..Row::default() };
        Row { terminating: finding.terminating, findings: vec![finding], ..row.cells(cells) }
    });
    Ok(rows.collect())
}

fn rules(store: &StoreView, _: &Query) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for area in &store.registry().areas {
        for (rule, source) in area.rules.iter().cartesian_product(&store.sources) {
            let cells = cells![
                rule.id,
                area.name,
                rule.severity.word(),
                finding_count(store, source, rule),
                enforce::rule_state(source, rule),
                break_glass(rule),
                rule.summary,
            ];
            let row = Row { notes: rule.explain(), ..Row::named(&source.name, rule.id) };
            rows.push(row.cells(cells).leading_to(Link::to("findings").with("rule", rule.id)));
        }
    }
    Ok(rows)
}

/// A rule that refuses nothing has nothing to waive.
fn break_glass(rule: &Rule) -> Option<&'static str> {
    let refuses = rule.guard.is_some() || !rule.policies.is_empty();
    refuses.then_some(if rule.waivable { "allowed" } else { "never" })
}

fn finding_count(store: &StoreView, source: &Source, rule: &Rule) -> Cell {
    let kinds = rule.reads(store.registry());
    let found = store.results(source, &kinds).findings().filter(|finding| finding.rule == rule.id).count();
    match found {
        _ if kinds.is_empty() => Cell::default(),
        0 if store.gaps(&kinds).iter().any(|gap| gap.source == source.name) => Cell::unknown(),
        0 => Cell::from(0),
        found => Cell::from(found).toned(rule.severity.tone()),
    }
}
