//! The store at one moment, as the rules see it.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Cell, Engine, Finding, Gap, Mark, OperationRecord, Registry, Result, Rule, RuleResult, Tone, evaluate_policies,
};
use crate::misuse;
use crate::settings::Settings;
use crate::sources::apic::Fabric;
use crate::sources::{Kind, Object, ObjectRef, Projection, Snapshot, Source, State};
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

    /// Without the other clusters. The APIC is read beside a cluster, and all clusters beside the APIC.
    pub fn narrowed_to(&self, name: &str) -> Result<Self> {
        if self.source(name).is_none() {
            misuse!("no source is named {name}; there is {}", truncated_list(self.sources.iter().map(|it| &it.name)));
        }
        let is_apic = |name: &str| self.engine.sources.apic().is_some_and(|apic| apic.name == name);
        let kept = self.sources.iter().filter(|it| it.name == name || is_apic(&it.name) || is_apic(name));
        Ok(self.engine.store_view(kept.cloned().collect()))
    }

    pub fn object(&self, source: &str, object: &ObjectRef) -> Option<&dyn Object> {
        let (_, held) = self.source(source)?.kinds().find(|(kind, _)| kind.describes(object))?;
        held.objects.get(&object.key).map(|object| &**object)
    }

    fn evaluate(&self, rule: &Rule, source: &Source) -> Arc<RuleResult> {
        // Some findings come with age alone, so a survey lasts a minute at most.
        let reads = rule.reads(self.registry());
        // Rules hold a cluster against the fabric, which is another source.
        let fabrics =
            self.sources.iter().filter(|_| reads.contains(&Fabric::KIND)).flat_map(|it| it.revisions(&[Fabric::KIND]));
        let revisions = source.revisions(&reads).into_iter().chain(fabrics).chain([this_minute()]).collect();
        source.derive(rule.id, revisions, |_| {
            let mut result = RuleResult::new(rule, source);
            evaluate_policies(self, rule, source, &mut result);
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
            !reads.is_empty() && reads.iter().all(|kind| kinds.contains(kind))
        })
    }

    pub fn results(&self, source: &Source, kinds: &[&Kind]) -> RuleResults {
        RuleResults(self.rules_over(kinds).map(|rule| self.evaluate(rule, source)).collect())
    }

    /// What is not fully known of these kinds, and which objects the rules over them could not judge.
    pub fn gaps(&self, kinds: &[&'static Kind]) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for source in &self.sources {
            for kind in kinds {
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

    /// This user's journal, and what is marked on objects in the store. Unfinished ones come first.
    pub fn operations(&self) -> Result<Vec<OperationRecord>> {
        let mut entries = self.engine.journal.entries()?;
        for source in &self.sources {
            let here = |mark: Mark| OperationRecord {
                source: source.name.clone(),
                server: source.address.clone(),
                ..mark.entry
            };
            entries.extend(Mark::all_in(source, &self.registry().marked_kinds()).into_iter().map(here));
        }
        Ok(entries
            .into_iter()
            .unique_by(|entry| entry.id.clone())
            .sorted_by_key(|entry| !entry.phase.is_open())
            .collect())
    }

    /// The unfinished operations that concern the sources at hand.
    pub fn unfinished(&self) -> Vec<OperationRecord> {
        let is_here =
            |entry: &OperationRecord| self.source(&entry.source).is_some_and(|source| source.address == entry.server);
        self.operations()
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| entry.phase.is_open() && is_here(entry))
            .collect()
    }

    pub fn report(&self) -> Report {
        let kinds = self.registry().judged_kinds();
        let of_source = |source| self.results(source, &kinds).findings().cloned().collect_vec();
        let mut findings = self.sources.iter().flat_map(of_source).collect_vec();
        findings.sort_by_key(|finding| (finding.severity, finding.rule));
        Report { findings, gaps: self.gaps(&kinds) }
    }
}

pub fn this_minute() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs() / 60
}

/// A source's state in a word or two. It is live only if all that was asked of it is.
pub fn connection_cell(source: &Source, now: jiff::Timestamp) -> Cell {
    let lacking = source.kinds().map(|(_, held)| &held.state).filter(|state| state.gap_reason().is_some());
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
