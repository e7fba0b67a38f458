//! The store at one moment, as the rules see it.

use std::sync::Arc;

use itertools::Itertools;

use super::triage::Accepted;
use super::{
    Cell, Engine, Finding, Gap, Registry, Result, Rule, RuleResult, Tone, evaluate_house_rule, evaluate_policies,
};
use crate::misuse;
use crate::settings::Settings;
use crate::sources::{BackendKind, Kind, Object, ObjectRef, Snapshot, Source, State};
use crate::text::{age, count, truncated_list};

#[derive(Clone)]
pub struct StoreView {
    pub engine: Arc<Engine>,
    pub sources: Snapshot,
}

/// Everything that `check` has to say.
#[derive(serde::Serialize)]
pub struct Report {
    pub findings: Vec<Arc<Finding>>,
    pub accepted: Vec<Accepted>,
    pub gaps: Vec<Gap>,
}

/// The surveys of several rules over one source.
pub struct RuleResults(Vec<Arc<RuleResult>>);

impl RuleResults {
    pub fn about(&self, object: &ObjectRef) -> Vec<Arc<Finding>> {
        self.0.iter().flat_map(|result| result.about(object)).cloned().collect()
    }

    /// Why the object could not be judged.
    pub fn unevaluated(&self, object: &ObjectRef) -> Option<&str> {
        self.0.iter().find_map(|result| result.unevaluated.get(object)).map(|unevaluated| unevaluated.reason.as_str())
    }

    pub fn findings(&self) -> impl Iterator<Item = &Arc<Finding>> {
        self.0.iter().flat_map(|result| &result.findings)
    }
}

impl StoreView {
    pub fn registry(&self) -> &Registry {
        &self.engine.registry
    }

    pub fn settings(&self) -> &Settings {
        &self.registry().settings
    }

    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == name)
    }

    /// Without the other sources of its kind. Those of other kinds stay, since rules join across them.
    pub fn narrowed_to(&self, name: &str) -> Result<Self> {
        let Some(chosen) = self.source(name) else {
            misuse!("no source is named {name}; there is {}", truncated_list(self.sources.iter().map(|it| &it.name)))
        };
        let kept = self.sources.iter().filter(|it| it.name == name || it.backend != chosen.backend);
        Ok(self.engine.store_view(kept.cloned().collect()))
    }

    pub fn object(&self, source: &str, object: &ObjectRef) -> Option<&dyn Object> {
        let (_, held) = self.source(source)?.kinds().find(|(kind, _)| kind.describes(object))?;
        held.objects.get(&object.key).map(|object| &**object)
    }

    fn evaluate(&self, rule: &Rule, source: &Source) -> Arc<RuleResult> {
        // Some findings come with age alone, so a result is kept for a minute at most.
        let reads = rule.reads(self.registry());
        // A rule may hold a cluster against a backend of another kind.
        let foreign = reads.iter().copied().filter(|kind| kind.backend != BackendKind::CLUSTER).collect_vec();
        let foreign = self.sources.iter().flat_map(|it| it.revisions(&foreign));
        let revisions = source.revisions(&reads).into_iter().chain(foreign).chain([this_minute()]).collect();
        source.derive(rule.id, revisions, |_| {
            let mut result = RuleResult::new(rule, source);
            let by_policies = if rule.house.is_some() { evaluate_house_rule } else { evaluate_policies };
            by_policies(self, rule, source, &mut result);
            if let Some(own) = rule.findings {
                (own.answer)(self, source, &mut result);
            }
            result
        })
    }

    /// The rules whose findings can be had from these kinds alone.
    fn rules_over<'a>(&'a self, kinds: &'a [&Kind]) -> impl Iterator<Item = &'a Rule> {
        self.registry().rules().filter(|rule| {
            let reads = rule.reads(self.registry());
            !reads.is_empty() && reads.iter().all(|kind| kind.advisory || kinds.contains(kind))
        })
    }

    pub fn results(&self, source: &Source, kinds: &[&Kind]) -> RuleResults {
        RuleResults(self.rules_over(kinds).map(|rule| self.evaluate(rule, source)).collect())
    }

    /// What is not fully known of these kinds, and which objects the rules over them could not judge.
    pub fn gaps(&self, kinds: &[&'static Kind]) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for source in &self.sources {
            for kind in source.with_matched(kinds).into_iter().filter(|kind| !kind.advisory) {
                let held = source.collection(kind);
                let loading = held.state == State::Loading;
                gaps.extend(held.state.gap_reason().map(|reason| Gap { loading, ..Gap::new(source, kind, &reason) }));
                let malformed = held.malformed.iter().map(|(key, cause)| format!("{key} cannot be read: {cause}"));
                gaps.extend(malformed.map(|reason| Gap::new(source, kind, &reason)));
            }
            let results = self.results(source, kinds);
            let unevaluated = results.0.iter().flat_map(|result| &result.unevaluated);
            // Where the needed kind is itself a gap, that says it all.
            let unexplained = unevaluated
                .filter(|(_, unevaluated)| source.collection(unevaluated.needs).state.gap_reason().is_none());
            let by_need = unexplained.into_group_map_by(|(_, unevaluated)| unevaluated.needs);
            for (kind, objects) in by_need.into_iter().sorted_by_key(|(kind, _)| kind.name) {
                let (object, unevaluated) = objects[0];
                let unjudged = count(objects.iter().unique_by(|(object, _)| *object).count(), "object");
                gaps.push(Gap::new(
                    source,
                    kind,
                    &format!("{unjudged} cannot be judged, such as {object}: {}", unevaluated.reason),
                ));
            }
        }
        gaps
    }

    pub fn report(&self) -> Report {
        let kinds = self.registry().judged_kinds();
        let of_source = |source| self.results(source, &kinds).findings().cloned().collect_vec();
        let mut findings = self.sources.iter().flat_map(of_source).collect_vec();
        findings.sort_by_key(|finding| (finding.severity, finding.rule));
        let is_accepted = |it: Arc<Finding>| self.accepted(&it).ok_or(it);
        let (accepted, findings) = findings.into_iter().map(is_accepted).partition_result();
        Report { findings, accepted, gaps: self.gaps(&kinds) }
    }
}

pub fn this_minute() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs() / 60
}

/// A source's state in a word or two. It is live only if all that was asked of it is.
pub fn connection_cell(source: &Source, now: jiff::Timestamp) -> Cell {
    let needed = source.kinds().filter(|(kind, _)| !kind.advisory);
    let lacking = needed.map(|(_, held)| &held.state).filter(|state| state.gap_reason().is_some());
    let state = std::iter::once(&source.connection).chain(lacking).find(|state| **state != State::Live);
    match state {
        None => Cell::status(Tone::Good, "live"),
        Some(State::Stale { since, .. }) => {
            Cell::status(Tone::Warn, format!("stale {}", age(now.duration_since(*since))))
        }
        Some(State::Loading) => Cell::status(Tone::Busy, "loading"),
        Some(state) if source.connection == *state => Cell::status(Tone::Bad, state.word()),
        Some(state) => Cell::status(Tone::Warn, format!("partly {}", state.word().replace("partial", "visible"))),
    }
}
