//! `/metrics`, in Prometheus' text format. Every rule has its series even at zero, so that an alert can tell "none"
//! from "not scraped". Rule ids and kinds need no escaping.

use itertools::Itertools;

use crate::engine::approval::{ApprovalLedger, ApprovalRequest};
use crate::engine::{Finding, OperationObject, Phase, Severity, StoreView};
use crate::sources::Projection;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (String, usize)>) -> String {
    let samples = samples.into_iter().map(|(labels, value)| format!("tenure_{name}{labels} {value}\n")).join("");
    format!("# HELP tenure_{name} {help}\n# TYPE tenure_{name} gauge\n{samples}")
}

pub fn render(store: &StoreView) -> String {
    let (report, registry) = (store.report(), store.registry());
    let by_rule = |findings: Vec<&Finding>| {
        let counts = findings.into_iter().counts_by(|it| (it.rule, it.severity.word()));
        let rules = registry.rules().filter(|rule| !rule.reads(registry).is_empty());
        let series =
            rules.cartesian_product([Severity::Error, Severity::Warning]).map(|(rule, it)| (rule.id, it.word()));
        let sample = |key @ (rule, severity)| {
            (format!(r#"{{rule="{rule}",severity="{severity}"}}"#), *counts.get(&key).unwrap_or(&0))
        };
        series.map(sample).collect_vec()
    };
    let source = &store.sources[0];
    let operations = OperationObject::all_in(source);
    let phases = [("unfinished", Phase::Unfinished), ("waiting", Phase::Waiting), ("failed", Phase::Failed)];
    let by_phase = phases
        .map(|(name, it)| (format!(r#"{{phase="{name}"}}"#), operations.iter().filter(|op| op.phase == it).count()));
    let is_answered =
        |it: &ApprovalRequest| ApprovalLedger::in_source(source).is_some_and(|all| all.rulings.contains_key(it.id()));
    let unanswered = source.all::<ApprovalRequest>().filter(|it| !is_answered(it) && !it.has_lapsed()).count();
    // These only add to what `check` says, but here their counts would pass for zero.
    let unseen = [OperationObject::KIND, ApprovalRequest::KIND].map(|kind| source.collection(kind).state.gap_reason());
    let gaps = report.gaps.len() + unseen.iter().flatten().count();
    [
        gauge("findings", "Findings that are not accepted.", by_rule(report.findings.iter().map(|it| &**it).collect())),
        gauge(
            "accepted_findings",
            "Findings that are set aside.",
            by_rule(report.accepted.iter().map(|it| &*it.finding).collect()),
        ),
        gauge(
            "gaps",
            "What could not be read or judged. Above zero, the other counts may be too low.",
            [(String::new(), gaps)],
        ),
        gauge("unfinished_operations", "Operations that were begun and have not ended.", by_phase),
        gauge("approval_requests", "Plans that wait for a second person.", [(String::new(), unanswered)]),
    ]
    .concat()
}
