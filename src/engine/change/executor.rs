//! The only code that sends changes, for people and for the controller alike. It starts by recording the intent, and
//! ends by recording the outcome.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Confirmed, RunOptions};
use crate::engine::audit::{Head, Keepers, Outcome, Record};
use crate::engine::{
    Change, ClusterWrite, Error, ErrorClass, LiveReader, Loss, Plan, Result, Step, Wait, WriteAccess, waiving,
};
use crate::sources::{Attribution, Write};

const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);

pub enum Progress {
    Started(usize),
    /// What a wait is still waiting for.
    Pending(usize, String),
    Finished(usize),
    Warning(String),
}

/// How the front end follows a stage.
pub struct RunObserver<'a> {
    pub report: &'a dyn Fn(Progress),
    /// Replaces each wait's own timeout.
    pub timeout: Option<Duration>,
    /// Set to stop waiting and leave the operation to be resumed.
    pub detach: &'a AtomicBool,
}

pub struct Executor<'a> {
    live: LiveReader,
    pub plan: &'a Plan,
    intent: Record,
    keepers: Keepers,
}

/// A record of who is acting and where, with a new id.
pub fn new_record(live: &LiveReader, options: &RunOptions) -> Record {
    // A refusal is recorded even if the server cannot say who asked.
    let actor = live.actor().unwrap_or_default();
    Record {
        time: Timestamp::now(),
        id: uuid::Uuid::new_v4().to_string().into(),
        outcome: Outcome::Refused,
        user: actor.user.username.as_str().into(),
        groups: actor.user.groups.clone(),
        caller: actor.caller.as_ref().map(|it| it.username.as_str().into()),
        caller_groups: actor.caller.iter().flat_map(|it| it.groups.clone()).collect(),
        source: live.name().clone(),
        server: live.address().clone(),
        reason: options.reason.clone(),
        ..Record::default()
    }
}

impl<'a> Executor<'a> {
    /// Returns once the intent is on disk, and in the history of each cluster that keeps one.
    pub fn start(live: &LiveReader, confirmed: &'a Confirmed, record: Record) -> Result<Self> {
        let judged = &confirmed.judged;
        judged.plan.sources(live.name()).iter().try_for_each(|source| live.engine().write_key(source).map(drop))?;
        let intent = Record {
            outcome: Outcome::Intent,
            break_glass: judged.waived_now().cloned(),
            steps: judged.plan.steps.iter().map(|step| step.summary(live.name())).collect(),
            verdicts: judged.verdicts.clone(),
            lost: judged.plan.losses.iter().map(|loss| loss.summary(live.name())).collect(),
            ..record
        };
        let keepers = Keepers::of(live, &judged.plan.sources(live.name()));
        let recorded = keepers.and_then(|keepers| keepers.append(&intent)?.1.map(|()| keepers));
        let keepers = recorded.map_err(|error| Error::NotRecorded(error.into()))?;
        Ok(Self { live: live.clone(), plan: &judged.plan, intent, keepers })
    }

    /// Asks for a second person. That is recorded first, as a change is.
    pub fn file_request(live: &LiveReader, record: &Record, writes: Vec<Write>) -> Result<()> {
        let clusters: Vec<_> = writes.iter().map(|write| write.object.resource.cluster.clone()).collect();
        let keepers = Keepers::of(live, &clusters)?;
        keepers.append(record).and_then(|(_, sent)| sent).map_err(|error| Error::NotRecorded(error.into()))?;
        let executor = Executor { live: live.clone(), plan: &Plan::default(), intent: record.clone(), keepers };
        writes.into_iter().try_for_each(|write| executor.keep_books(write))
    }

    /// Runs one step. Gives what is still awaited, if it is a wait that was left.
    pub fn run(&self, index: usize, observer: &RunObserver) -> Result<Option<String>> {
        let step = &self.plan.steps[index];
        let summary = step.summary(self.live.name());
        tracing::info!(operation = %self.intent.id, "{summary}");
        let outcome = match step {
            Step::Change(change) => self.apply(&**change).map(|()| None),
            Step::Wait(wait) => self.wait(index, wait, observer),
        };
        outcome.map_err(|cause| Error::StepFailed { step: summary, cause: cause.into() })
    }

    /// Sends a change under the plan's waiver, if it has one.
    pub fn apply(&self, change: &dyn Change) -> Result<()> {
        self.send(change, self.intent.break_glass.as_deref())
    }

    /// Sends tenure's own bookkeeping, such as an Event, which needs no waiver.
    pub fn keep_books(&self, write: Write) -> Result<()> {
        self.send(&ClusterWrite { write, deferred: false }, None)
    }

    fn send(&self, change: &dyn Change, waiver: Option<&str>) -> Result<()> {
        let live = self.live.in_source(change.source().unwrap_or(self.live.name()))?;
        let waiver = waiver.map(|rule| waiving(&live, rule, &self.intent.reason)).transpose()?;
        let attribution = Attribution { audit_id: self.intent.id.to_string(), ..waiver.unwrap_or_default() };
        change.apply(&live, &WriteAccess { key: live.engine().write_key(live.name())?, attribution })
    }

    fn wait(&self, index: usize, wait: &Wait, observer: &RunObserver) -> Result<Option<String>> {
        let (start, mut pause) = (Instant::now(), FIRST_POLL);
        let (live, timeout) =
            (self.live.in_source(&wait.source)?, observer.timeout.unwrap_or(wait.condition.timeout()));
        loop {
            let pending = match wait.condition.pending(&live.uncached()) {
                Ok(None) => return Ok(None),
                Ok(Some(pending)) => pending,
                // A long wait outlasts a lost connection.
                Err(error) if error.class() == ErrorClass::Incomplete => format!("cannot see: {error}"),
                Err(error) => return Err(error),
            };
            (observer.report)(Progress::Pending(index, pending.clone()));
            if observer.detach.load(Ordering::Relaxed) || start.elapsed() >= timeout {
                return Ok(Some(format!("waiting until {}: {pending}", wait.condition.until())));
            }
            std::thread::sleep(pause);
            pause = LONGEST_POLL.min(pause * 3 / 2);
        }
    }

    /// Records the outcome, with the steps that were read back and what they took.
    pub fn finish(
        &self,
        outcome: Outcome,
        done: &[usize],
        detail: String,
        warn: &dyn Fn(Error),
    ) -> Result<(Record, Head)> {
        let home = self.live.name();
        let steps = done.iter().map(|index| &self.plan.steps[*index]);
        let removed: Vec<Loss> = steps.clone().flat_map(Step::losses).collect();
        // What another controller was to delete is known to be gone only once the stage is done.
        let is_lost = |loss: &&Loss| {
            let root = std::iter::successors(Some(*loss), |it| self.plan.losses.get(it.cause?)).last();
            outcome == Outcome::Done || removed.iter().any(|it| Some(&it.object) == root.map(|root| &root.object))
        };
        let record = Record {
            time: Timestamp::now(),
            outcome,
            steps: steps.map(|step| step.summary(home)).collect(),
            lost: self.plan.losses.iter().filter(is_lost).map(|loss| loss.summary(home)).collect(),
            verdicts: Vec::new(),
            detail,
            ..self.intent.clone()
        };
        tracing::info!(operation = %record.id, "{}: {}", record.outcome.word(), record.detail);
        let (head, sent) = self.keepers.append(&record)?;
        sent.unwrap_or_else(warn);
        self.plan.sources(home).iter().for_each(|source| self.live.engine().sources.refresh(source));
        Ok((record, head))
    }
}
