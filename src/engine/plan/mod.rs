//! Plans. A [`Plan`] is what one stage of an operation will do, and a [`PlanDocument`] is the stored, secret-free
//! form of all its stages.

mod cascade;
mod cluster;
mod document;
mod forecast;
mod step;

use std::sync::Arc;

use itertools::Itertools;

pub use cascade::{Cascade, Loss, loss_tree, unknown_losses};
pub use cluster::{ClusterWrite, KindServed, event, merge_patch_between};
pub use document::{
    BackendRef, Content, LossDocument, PlanDocument, Preconditions, StageDocument, StepDocument, short_digest,
};
pub use forecast::Forecast;
pub use step::{Change, Step, Wait, WaitCondition, WriteAccess};

use super::{LiveReader, Tone};
use crate::sources::{Action, Write};
use crate::text::Str;

#[derive(Clone, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Writes that another controller will make because of the steps. They are shown and judged, and not sent.
    pub predicted: Vec<Write>,
    /// The bookkeeping that other controllers will have done once the waits are over, such as a new status. It
    /// serves only to plan the later stages ahead.
    pub assumed: Vec<Write>,
    /// Changes that an earlier run has set in motion, and that the waits are for. They too serve only to plan ahead.
    pub under_way: Vec<Step>,
    /// The operation's own reasons to refuse. They are shown with the rules' verdicts.
    pub objections: Vec<String>,
    /// The stage ends, but as a failure.
    pub failure: Option<String>,
    /// What it means, beyond the diffs.
    pub sections: Vec<Section>,
    /// Everything that goes with the deleted objects, those included. Judging fills it in.
    pub losses: Vec<Loss>,
    /// The resources that could not be looked at for more losses. Judging fills it in too.
    pub unseen: Vec<String>,
    pub risk: Risk,
    /// It switches approval off, which must work when nobody can be reached.
    pub needs_no_approval: bool,
    pub recovery: Recovery,
}

/// Whether the target's name must be typed to confirm a plan.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Risk {
    /// Only if it deletes something.
    #[default]
    ByDeletions,
    /// Never: it deletes only what tenure itself keeps in place, as the controller would.
    Routine,
    /// Always.
    High,
}

/// What happens to a stage that does not run to its end.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Recovery {
    /// It is planned again when the operation is resumed.
    #[default]
    Resume,
    /// The same, but an object that it wrote once is not written again, though someone has reversed the write.
    ResumeWithoutRepeats,
    /// The steps that were done are taken back.
    RollBack,
}

#[derive(Clone, PartialEq)]
pub struct Section {
    pub tone: Tone,
    pub heading: String,
    pub lines: Vec<String>,
}

impl Section {
    pub fn new(tone: Tone, heading: impl Into<String>, lines: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { tone, heading: heading.into(), lines: lines.into_iter().map(|line| line.to_string()).collect() }
    }

    /// Says which source it is about, for a plan that spans several.
    pub fn in_source(self, source: &str) -> Self {
        Self { heading: format!("{source}: {}", self.heading), ..self }
    }
}

impl Plan {
    pub fn change(&mut self, change: impl Change) {
        self.steps.push(Step::Change(Arc::new(change)));
    }

    pub fn assume_change(&mut self, change: impl Change) {
        self.under_way.push(Step::Change(Arc::new(change)));
    }

    pub fn write(&mut self, write: Write) {
        self.change(ClusterWrite { write, deferred: false });
    }

    pub fn deferred_write(&mut self, write: Write) {
        self.change(ClusterWrite { write, deferred: true });
    }

    /// Waits until the condition holds in the reader's source.
    pub fn wait(&mut self, live: &LiveReader, condition: impl WaitCondition) {
        self.steps.push(Step::Wait(Wait { source: live.name().clone(), condition: Arc::new(condition) }));
    }

    pub fn note(&mut self, tone: Tone, heading: impl Into<String>, lines: impl IntoIterator<Item = impl ToString>) {
        self.sections.push(Section::new(tone, heading, lines));
    }

    /// Adds the steps and notes of a plan for another source.
    pub fn append(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.predicted.extend(other.predicted);
        self.assumed.extend(other.assumed);
        self.under_way.extend(other.under_way);
        self.objections.extend(other.objections);
        self.sections.extend(other.sections);
        self.failure =
            self.failure.take().into_iter().chain(other.failure).reduce(|one, other| format!("{one}; {other}"));
    }

    /// Its changes of one type.
    pub fn changes<C: Change>(&self) -> impl Iterator<Item = &C> {
        self.steps.iter().filter_map(Step::change)
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.changes().map(|it: &ClusterWrite| &it.write)
    }

    /// What the rules judge: its own writes, and those that it sets in motion.
    pub fn effects(&self) -> impl Iterator<Item = &Write> {
        self.writes().chain(&self.predicted)
    }

    /// The names of the sources that it changes, the operation's own first.
    pub fn sources(&self, home: &Str) -> Vec<Str> {
        let predicted = self.predicted.iter().map(|write| &write.object.resource.cluster);
        let changed = self.steps.iter().filter(|step| !step.is_wait()).filter_map(Step::source);
        std::iter::once(home).chain(changed).chain(predicted).unique().cloned().collect()
    }

    /// Its steps in one source, for that source's rules to judge.
    pub(super) fn within(&self, source: &str, home: &Str) -> Self {
        let steps = self.steps.iter().filter(|step| step.source().unwrap_or(home) == source);
        let predicted = self.predicted.iter().filter(|write| write.object.resource.cluster == source);
        Self { steps: steps.cloned().collect(), predicted: predicted.cloned().collect(), ..Self::default() }
    }

    pub fn is_blank(&self) -> bool {
        self.steps.is_empty() && self.failure.is_none() && self.sections.iter().all(|section| section.lines.is_empty())
    }

    pub fn changes_anything(&self) -> bool {
        !self.steps.iter().all(Step::is_wait)
    }

    pub fn is_destructive(&self) -> bool {
        match self.risk {
            Risk::ByDeletions => {
                self.effects().any(|write| write.action == Action::Delete)
                    || unknown_losses(&self.losses).next().is_some()
            }
            Risk::Routine => false,
            Risk::High => true,
        }
    }
}
