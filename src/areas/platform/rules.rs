//! The Rules view.

use itertools::Itertools;

use super::enforce;
use crate::cells;
use crate::engine::{Cell, Link, POLICY_KINDS, Query, Result, Row, Rule, StoreView, Table};
use crate::sources::Source;

pub static RULES: Table = Table {
    name: "rules",
    aliases: &["rule"],
    title: "Rules",
    about: "Each rule, its findings, and whether the API server enforces it",
    columns: &["NAME", "AREA", "SEVERITY", "FINDINGS", "ENFORCEMENT", "BREAK GLASS", "HOLDS THAT"],
    spare: &["HOLDS THAT", "AREA", "BREAK GLASS", "SEVERITY"],
    reads: |registry| {
        let needed = registry.rules().flat_map(|rule| &rule.policies).map(|policy| policy.needs);
        registry.judged_kinds().into_iter().chain(POLICY_KINDS.iter().copied()).chain(needed).unique().collect()
    },
    rows: rules,
    ..Table::DEFAULT
};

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
    rule.can_refuse().then_some(if rule.waivable { "allowed" } else { "never" })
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
