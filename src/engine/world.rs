//! The store at one moment, as the rules see it.

use std::sync::Arc;

use itertools::Itertools;

use super::{Cell, Engine, Entry, Finding, Gap, Mark, Registry, Result, Rule, Survey, Tone, survey_by_policies};
use crate::misuse;
use crate::settings::Settings;
use crate::sources::apic::Fabric;
use crate::sources::{Kind, Lean, Object, ObjectRef, Snapshot, Source, State};
use crate::text::{age, count, some_of};

#[derive(Clone)]
pub struct World {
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
pub struct Surveys(Vec<Arc<Survey>>);

impl Surveys {
    pub fn about(&self, object: &ObjectRef) -> Vec<Arc<Finding>> {
        self.0.iter().flat_map(|survey| survey.about(object)).cloned().collect()
    }

    /// Why the object could not be judged.
    pub fn doubt(&self, object: &ObjectRef) -> Option<&str> {
        self.0.iter().find_map(|survey| survey.doubts.get(object)).map(|doubt| doubt.reason.as_str())
    }

    pub fn findings(&self) -> impl Iterator<Item = &Arc<Finding>> {
        self.0.iter().flat_map(|survey| &survey.findings)
    }
}

impl World {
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
            misuse!("no source is named {name}; there is {}", some_of(self.sources.iter().map(|it| &it.name)));
        }
        let is_apic = |name: &str| self.engine.sources.apic().is_some_and(|apic| apic.name == name);
        let kept = self.sources.iter().filter(|it| it.name == name || is_apic(&it.name) || is_apic(name));
        Ok(self.engine.world(kept.cloned().collect()))
    }

    pub fn object(&self, source: &str, object: &ObjectRef) -> Option<&dyn Object> {
        let (_, held) = self.source(source)?.kinds().find(|(kind, _)| kind.describes(object))?;
        held.objects.get(&object.key).map(|object| &**object)
    }

    fn survey(&self, rule: &Rule, source: &Source) -> Arc<Survey> {
        // Some findings come with age alone, so a survey lasts a minute at most.
        let reads = rule.reads(self.registry());
        // Rules hold a cluster against the fabric, which is another source.
        let fabrics =
            self.sources.iter().filter(|_| reads.contains(&Fabric::KIND)).flat_map(|it| it.revisions(&[Fabric::KIND]));
        let revisions = source.revisions(&reads).into_iter().chain(fabrics).chain([this_minute()]).collect();
        source.derive(rule.id, revisions, |_| {
            let mut survey = Survey::new(rule, source);
            survey_by_policies(self, rule, source, &mut survey);
            if let Some(own) = rule.survey {
                (own.answer)(self, source, &mut survey);
            }
            survey
        })
    }

    /// The rules whose findings can be had from these kinds alone.
    fn rules_over<'a>(&'a self, kinds: &'a [&Kind]) -> impl Iterator<Item = &'a Rule> {
        self.registry().rules().filter(|rule| {
            let reads = rule.reads(self.registry());
            !reads.is_empty() && reads.iter().all(|kind| kinds.contains(kind))
        })
    }

    pub fn surveys(&self, source: &Source, kinds: &[&Kind]) -> Surveys {
        Surveys(self.rules_over(kinds).map(|rule| self.survey(rule, source)).collect())
    }

    /// What is not fully known of these kinds, and which objects the rules over them could not judge.
    pub fn gaps(&self, kinds: &[&'static Kind]) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for source in &self.sources {
            for kind in kinds {
                let held = source.collection(kind);
                let loading = held.state == State::Loading;
                gaps.extend(held.state.shortfall().map(|reason| Gap { loading, ..Gap::new(source, kind, &reason) }));
                let malformed = held.malformed.iter().map(|(key, cause)| format!("{key} cannot be read: {cause}"));
                gaps.extend(malformed.map(|reason| Gap::new(source, kind, &reason)));
            }
            let surveys = self.surveys(source, kinds);
            let doubts = surveys.0.iter().flat_map(|survey| &survey.doubts);
            // Where the needed kind is itself a gap, that says it all.
            let unexplained = doubts.filter(|(_, doubt)| source.collection(doubt.needs).state.shortfall().is_none());
            let by_need = unexplained.into_group_map_by(|(_, doubt)| doubt.needs);
            for (kind, doubts) in by_need.into_iter().sorted_by_key(|(kind, _)| kind.name) {
                let (object, doubt) = doubts[0];
                let unjudged = count(doubts.iter().unique_by(|(object, _)| *object).count(), "object");
                gaps.push(Gap::new(
                    source,
                    kind,
                    &format!("{unjudged} cannot be judged, such as {object}: {}", doubt.reason),
                ));
            }
        }
        gaps
    }

    /// This user's journal, and what is marked on objects in the store. Unfinished ones come first.
    pub fn operations(&self) -> Result<Vec<Entry>> {
        let mut entries = self.engine.journal.entries()?;
        for source in &self.sources {
            let here = |mark: Mark| Entry { source: source.name.clone(), server: source.address.clone(), ..mark.entry };
            entries.extend(Mark::all_in(source, &self.registry().marked_kinds()).into_iter().map(here));
        }
        Ok(entries
            .into_iter()
            .unique_by(|entry| entry.id.clone())
            .sorted_by_key(|entry| !entry.phase.is_open())
            .collect())
    }

    /// The unfinished operations that concern the sources at hand.
    pub fn unfinished(&self) -> Vec<Entry> {
        let is_here = |entry: &Entry| self.source(&entry.source).is_some_and(|source| source.address == entry.server);
        self.operations()
            .unwrap_or_default()
            .into_iter()
            .filter(|entry| entry.phase.is_open() && is_here(entry))
            .collect()
    }

    pub fn report(&self) -> Report {
        let kinds = self.registry().judged_kinds();
        let of_source = |source| self.surveys(source, &kinds).findings().cloned().collect_vec();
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
    let lacking = source.kinds().map(|(_, held)| &held.state).filter(|state| state.shortfall().is_some());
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
