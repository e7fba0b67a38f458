//! Carrying out a confirmed stage: record the intent, run, read back, record the outcome.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use super::run::{append, write_key};
use super::{Confirmed, Judged, Phase, Run, Step, Venue, Wait, replace_file};
use crate::engine::audit::{Head, Outcome, Record};
use crate::engine::{Error, Result};
use crate::refuse;
use crate::sources::apic::ApicEdit;
use crate::sources::{Action, Attribution, Write, without_volatile_fields};

const PLAN_LIFE: Duration = Duration::from_secs(15 * 60);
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
    /// Replaces each wait's own patience.
    pub timeout: Option<Duration>,
    /// Set to stop waiting and leave the operation to be resumed.
    pub detach: &'a AtomicBool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StageOutcome {
    NextStage,
    End,
    /// Not finished: this is what it waits for.
    Waiting(String),
}

impl Run {
    pub fn execute(&mut self, Confirmed(shown): Confirmed, observer: &RunObserver) -> Result<StageOutcome> {
        let judged = self.revalidate(shown).map_err(|error| self.refused(None, error))?;
        self.has_consent |= judged.needs_consent();
        // A resumed run records even an empty stage, because the killed one left only its intent.
        let is_resumed = self.claim.is_some() && !self.has_recorded;
        if (judged.plan.is_blank() || (judged.plan.steps.is_empty() && self.entry.stages == 1))
            && !is_resumed
            && self.undone.is_none()
        {
            return self.skip_stage();
        }
        self.record_intent(&judged).map_err(|error| self.refused(Some(&judged), error))?;

        let attribution =
            Attribution { acting_as: judged.acting_as(&self.options.reason), audit_id: self.entry.id.to_string() };
        // A run that was killed at its very end may have taken its marks off already.
        let was_ending = is_resumed && self.entry.marked && self.entry.stage + 1 == self.entry.stages;
        let marked = if was_ending { Ok(()) } else { self.mark(false) };
        let mut result = marked.and_then(|()| self.run_steps(&judged, &attribution, observer));
        let (mut outcome, mut phase) = match &result {
            Ok(None) => {
                (Outcome::Done, if self.entry.stage + 1 == self.entry.stages { Phase::Done } else { Phase::Unfinished })
            }
            Ok(Some(_)) => (Outcome::Waiting, Phase::Waiting),
            Err(_) => (Outcome::Failed, Phase::Failed),
        };
        if judged.plan.all_or_nothing && outcome != Outcome::Done {
            let cause = result.map_or_else(|error| error.to_string(), Option::unwrap_or_default);
            result = Err(Error::Failed(match self.roll_back(&judged, &attribution) {
                // What the interrupted run did is not in this plan, and so is still there.
                Ok(()) if is_resumed => format!("{cause}; only what was changed since it was resumed was rolled back"),
                Ok(()) => {
                    (outcome, phase) = (Outcome::RolledBack, Phase::Undone);
                    format!("{cause}; everything was rolled back")
                }
                Err(error) => format!("{cause}; rolling back failed too: {error}"),
            }));
        }

        let is_over = outcome == Outcome::Done;
        if let Some(failure) = judged.plan.failure.clone().filter(|_| is_over) {
            (outcome, result) = (Outcome::Failed, Err(Error::Failed(failure)));
        }

        let detail = result.clone().map_or_else(|error| error.to_string(), Option::unwrap_or_default);
        let steps = self.entry.steps_done.clone();
        let record =
            Record { outcome, steps, detail: detail.clone(), verdicts: Vec::new(), ..self.record(Some(&judged)) };
        (self.entry.phase, self.entry.detail) = (phase, detail);
        if is_over {
            self.entry.stage += 1;
            self.entry.steps_done.clear();
        }
        let warn = |what: &str, error: Error| (observer.report)(Progress::Warning(format!("{what}: {error}")));
        self.mark(!phase.is_open()).unwrap_or_else(|error| warn("the mark on the target is out of date", error));
        let head = append(&self.live, &record)
            .map_err(|cause| Error::Failed(format!("the stage is {}, but {cause}", outcome.word())));
        self.save()?;
        let head = head?;
        match self.live.venue() {
            Venue::Cluster => self
                .publish(&record, &head)
                .unwrap_or_else(|error| warn("no Event carries the audit chain's head", error)),
            Venue::Apic => self.live.engine().sources.refresh_apic(),
        }

        match result {
            Ok(None) if phase == Phase::Done => Ok(StageOutcome::End),
            Ok(None) => Ok(StageOutcome::NextStage),
            Ok(Some(pending)) => Ok(StageOutcome::Waiting(pending)),
            Err(error) if !phase.is_open() => Err(error),
            Err(error) => Err(Error::Failed(format!("{error}. {}", self.resume_hint()))),
        }
    }

    fn skip_stage(&mut self) -> Result<StageOutcome> {
        self.entry.stage += 1;
        let finished = self.entry.stage == self.entry.stages;
        self.entry.phase = if finished { Phase::Done } else { Phase::Unfinished };
        if self.has_recorded {
            self.mark(finished)?;
            self.save()?;
        }
        Ok(if finished { StageOutcome::End } else { StageOutcome::NextStage })
    }

    /// Plans the stage again, and goes on only if it is still the plan that was approved.
    fn revalidate(&self, shown: Judged) -> Result<Judged> {
        write_key(&self.live)?;
        if self.options.dry_run || shown.stage != self.entry.stage || shown.cluster_id != self.entry.cluster {
            refuse!("this plan is not this operation's next stage");
        }
        if !shown.plan.changes_anything() {
            return Ok(shown);
        }
        if shown.shown.elapsed().unwrap_or_default() > PLAN_LIFE {
            refuse!("the plan is more than 15 minutes old; plan it again");
        }
        let fresh = self.judge_quietly()?;
        if fresh.is_refused() {
            refuse!("since the plan was shown, it has come to be refused by {}", fresh.objections());
        }
        let approved = |it: &Judged| (it.plan.fingerprint(), it.waived().map(str::to_owned), it.user.username.clone());
        if approved(&fresh) != approved(&shown) {
            refuse!("what the plan rests on has changed since it was shown; plan it again");
        }
        Ok(fresh)
    }

    fn record_intent(&mut self, judged: &Judged) -> Result<()> {
        let unsent = |cause: String| Error::Refused(format!("{cause}, so nothing was sent"));
        append(&self.live, &Record { outcome: Outcome::Intent, ..self.record(Some(judged)) }).map_err(unsent)?;
        self.has_recorded = true;
        self.claim()?;
        self.entry.phase = Phase::Unfinished;
        // What must not be repeated is remembered until its stage is over.
        if !judged.plan.unrepeatable {
            self.entry.steps_done.clear();
        }
        self.save().map_err(|error| unsent(error.to_string()))?;
        if let Some(mut undone) = self.undone.take() {
            undone.phase = Phase::Undone;
            self.live.engine().journal.save(&undone).map_err(|error| unsent(error.to_string()))?;
        }
        Ok(())
    }

    fn save(&self) -> Result<()> {
        self.live
            .engine()
            .journal
            .save(&self.entry)
            .map_err(|error| Error::Failed(format!("the journal cannot be written: {error}")))
    }

    /// Returns what is still awaited, if a wait was left.
    fn run_steps(
        &mut self,
        judged: &Judged,
        attribution: &Attribution,
        observer: &RunObserver,
    ) -> Result<Option<String>> {
        let mut saved = Instant::now();
        for (index, step) in judged.plan.steps.iter().enumerate() {
            (observer.report)(Progress::Started(index));
            let failed = |error: Error| Error::Failed(format!("{}: {error}", step.summary()));
            match step {
                Step::Write(write) | Step::DeferredWrite(write) => {
                    self.has_changed = true;
                    self.send(&self.keeping_mark(write), attribution).map_err(failed)?;
                }
                Step::Commit(commit, _) => {
                    self.has_changed = true;
                    commit.make(write_key(&self.live)?, &judged.user.username).map_err(|error| failed(error.into()))?;
                }
                Step::Apic(edit) => {
                    self.has_changed = true;
                    self.edit(edit).map_err(failed)?;
                }
                Step::Save(path, content) => {
                    replace_file(path, content.as_bytes()).map_err(|error| failed(Error::Failed(error.to_string())))?
                }
                Step::Wait(wait) => {
                    self.save()?;
                    if let Some(pending) = self.wait(index, wait, observer).map_err(failed)? {
                        return Ok(Some(pending));
                    }
                }
            }
            self.entry.steps_done.push(step.summary());
            // Resuming plans from live state, so this list only informs, and need not be saved step by step.
            if saved.elapsed() > Duration::from_secs(1) {
                self.save()?;
                saved = Instant::now();
            }
            (observer.report)(Progress::Finished(index));
        }
        Ok(None)
    }

    pub(super) fn send(&self, write: &Write, attribution: &Attribution) -> Result<()> {
        let cluster = self.live.cluster();
        Ok(cluster.wait(cluster.write(write_key(&self.live)?, write, attribution))?)
    }

    fn edit(&self, edit: &ApicEdit) -> Result<()> {
        let Some(apic) = self.live.apic() else { refuse!("{} is not an APIC", self.live.name()) };
        Ok(apic.wait(apic.edit(write_key(&self.live)?, edit))?)
    }

    fn wait(&self, index: usize, wait: &Wait, observer: &RunObserver) -> Result<Option<String>> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            let pending = match (wait.pending)(&self.live.uncached()) {
                Ok(None) => return Ok(None),
                Ok(Some(pending)) => pending,
                // A long wait outlasts a lost connection.
                Err(Error::Failed(cause)) => format!("cannot see: {cause}"),
                Err(error) => return Err(error),
            };
            (observer.report)(Progress::Pending(index, pending.clone()));
            if observer.detach.load(Ordering::Relaxed) || start.elapsed() >= observer.timeout.unwrap_or(wait.timeout) {
                return Ok(Some(format!("waiting until {}: {pending}", wait.until)));
            }
            std::thread::sleep(pause);
            pause = LONGEST_POLL.min(pause * 3 / 2);
        }
    }

    fn roll_back(&self, judged: &Judged, attribution: &Attribution) -> Result<()> {
        // The step that failed may have taken effect too.
        let attempted = judged.plan.steps.iter().take(self.entry.steps_done.len() + 1);
        for write in attempted.filter_map(Step::write).rev() {
            let inverse =
                match (write.before().map(without_volatile_fields), self.live.uncached().find(&write.target())?) {
                    (None, None) => continue,
                    (None, Some(made)) => Write::new(made, Action::Delete),
                    (Some(before), Some(now)) if before == without_volatile_fields(&now.json) => continue,
                    (Some(before), Some(now)) => Write::new(now, Action::Replace(before)),
                    (Some(mut before), None) => {
                        json_patch::merge(&mut before, &json!({"metadata": {"uid": null}}));
                        self.live.creation(before)?
                    }
                };
            self.send(&inverse, attribution)?;
        }
        Ok(())
    }

    /// Puts the chain's head where whoever can edit the log cannot: in the cluster.
    fn publish(&self, record: &Record, head: &Head) -> Result<()> {
        let waiver = record.break_glass.as_ref().map(|rule| format!(" with break-glass {rule}")).unwrap_or_default();
        let message = format!(
            "{}: {} by {}{waiver}; audit head {}:{}",
            record.stage,
            record.outcome.word(),
            record.user,
            head.seq,
            head.hash
        );
        let reason = if waiver.is_empty() { "TenureOperation" } else { "TenureBreakGlass" };
        let warning = record.outcome != Outcome::Done || !waiver.is_empty();
        let event = self.live.event(
            &self.entry.target,
            &format!("{}.{}", self.entry.id, head.seq),
            reason,
            warning,
            &message,
        )?;
        self.send(&event, &Attribution::default())
    }
}
