//! Running one confirmed stage, and keeping the journal and the cluster's Operation in step with it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::json;

use super::{Executor, Progress, RunObserver};
use crate::engine::approval::withdrawal;
use crate::engine::audit::{Head, Outcome, Record};
use crate::engine::{
    ClusterWrite, Error, LiveReader, OperationRecord, Phase, Recovery, Result, SharedCopy, Sharing, Verdict, event,
    if_allowed, is_own_crd, lock_verdicts,
};
use crate::refuse;
use crate::sources::{Action, OPERATION_ANNOTATION, Write, without_volatile_fields};
use crate::text::{acting_as, without_url_credentials};

pub struct StageRun<'a> {
    pub live: &'a LiveReader,
    pub record: &'a mut OperationRecord,
    pub executor: Executor<'a>,
    pub sharing: &'a Sharing,
    pub observer: &'a RunObserver<'a>,
    /// An earlier process began the operation, and this is the first stage that this one runs.
    pub is_resumed: bool,
    /// The indexes of the steps that were read back.
    pub done: Vec<usize>,
    /// Whether anything was sent.
    pub has_sent: bool,
}

impl StageRun<'_> {
    /// Gives what is still awaited, if a wait was left.
    pub fn run(&mut self) -> Result<Option<String>> {
        let plan = self.executor.plan;
        let mut result = self.run_steps();
        let is_last = self.record.stage + 1 == self.record.stages;
        let (mut outcome, mut phase) = match &result {
            Ok(None) => (Outcome::Done, if is_last { Phase::Done } else { Phase::Unfinished }),
            Ok(Some(_)) => (Outcome::Waiting, Phase::Waiting),
            Err(_) => (Outcome::Failed, Phase::Failed),
        };
        let is_over = outcome == Outcome::Done;
        if plan.recovery == Recovery::RollBack && !is_over {
            let cause = detail_of(&result);
            result = Err(Error::Incomplete(match self.roll_back() {
                // What the interrupted run did is not in this plan, and so is still there.
                Ok(()) if self.is_resumed => {
                    format!("{cause}; only what was changed since it was resumed was rolled back")
                }
                Ok(()) => {
                    (outcome, phase) = (Outcome::RolledBack, Phase::Undone);
                    format!("{cause}; everything was rolled back")
                }
                Err(error) => format!("{cause}; rolling back failed too: {error}"),
            }));
        }
        if let Some(failure) = plan.failure.clone().filter(|_| is_over) {
            (outcome, result) = (Outcome::Failed, Err(Error::Incomplete(failure)));
        }
        (self.record.phase, self.record.detail) = (phase, without_url_credentials(&detail_of(&result)).into_owned());
        if is_over {
            self.record.stage += 1;
            (self.record.steps_done, self.record.written) = Default::default();
        }
        self.conclude(outcome).and(result)
    }

    fn run_steps(&mut self) -> Result<Option<String>> {
        let (plan, setup) = (self.executor.plan, self.sharing.setup.steps.len());
        // `--wait 0` must not stop it before colleagues can see it, which takes only a moment.
        if let Some(pending) = self.run_range(0..setup, &RunObserver { timeout: None, ..*self.observer })? {
            return Ok(Some(pending));
        }
        self.share()?;
        self.remove_annotations();
        self.run_range(setup..plan.steps.len(), self.observer)
    }

    fn run_range(&mut self, steps: std::ops::Range<usize>, observer: &RunObserver) -> Result<Option<String>> {
        let (plan, mut saved) = (self.executor.plan, Instant::now());
        for index in steps {
            let step = &plan.steps[index];
            (self.observer.report)(Progress::Started(index));
            // Resuming plans from live state, so progress need not be saved step by step.
            if step.is_wait() || saved.elapsed() > Duration::from_secs(1) {
                self.live.engine().journal.save(self.record)?;
                saved = Instant::now();
            }
            self.has_sent |= !step.is_wait();
            if let Some(pending) = self.executor.run(index, observer)? {
                return Ok(Some(pending));
            }
            self.done.push(index);
            self.record.steps_done.push(step.summary(self.live.name()));
            let written = step.change::<ClusterWrite>().filter(|_| plan.recovery == Recovery::ResumeWithoutRepeats);
            self.record.written.extend(written.map(|it| it.write.object.meta.key()));
            (self.observer.report)(Progress::Finished(index));
        }
        Ok(None)
    }

    /// Puts the operation into the cluster before its first change, and takes out the one that it replaces.
    fn share(&mut self) -> Result<()> {
        if self.sharing.is_wanted && !self.record.shared {
            self.update_shared_copy()?;
            // Two operators may have been judged at the same moment. Whoever now sees the other backs off.
            if let Some(clash) =
                lock_verdicts(&self.live.uncached(), self.record, &[])?.into_iter().find(Verdict::blocks)
            {
                self.remove_shared_copy(&self.record.id.clone())?;
                refuse!("{}", clash.message);
            }
            self.record.shared = true;
            self.live.engine().journal.save(self.record)?;
        }
        self.record.undoes.clone().map_or(Ok(()), |replaced| self.remove_shared_copy(&replaced))
    }

    fn update_shared_copy(&mut self) -> Result<()> {
        let live = self.live.uncached();
        let copy = SharedCopy::read(&live, &self.record.id)?;
        match copy.record()? {
            Some(shared) if shared.stage > self.record.stage => {
                refuse!("someone else has taken this operation further")
            }
            None if self.record.shared => refuse!("someone else has finished or undone this operation"),
            _ => {}
        }
        copy.update(&live, self.record)?.map_or(Ok(()), |write| self.keep_books(write))
    }

    fn remove_shared_copy(&mut self, id: &str) -> Result<()> {
        let copy = if_allowed(SharedCopy::read(&self.live.uncached(), id))?;
        copy.and_then(SharedCopy::removal).map_or(Ok(()), |write| self.keep_books(write))
    }

    /// An approval is good for one operation.
    fn use_up_approval(&mut self) -> Result<()> {
        for (cluster, id) in self.record.approved_in.clone() {
            let Some(live) = self.live.cluster_with_id(&cluster)? else { continue };
            withdrawal(&live.uncached(), &id)?.into_iter().try_for_each(|write| self.keep_books(write))?;
        }
        Ok(())
    }

    /// Release 0.1 left these. They decide nothing now, so one that cannot be removed is only worth a warning.
    fn remove_annotations(&mut self) {
        for object in self.record.annotated.clone() {
            let removed = self.live.uncached().find(&object).and_then(|found| {
                let patch = json!({"metadata": {"annotations": {OPERATION_ANNOTATION: null}}});
                let annotated = found.filter(|it| it.meta.annotations.get(OPERATION_ANNOTATION).is_some());
                annotated.map_or(Ok(()), |it| self.keep_books(Write::patch(it, patch)))
            });
            match removed {
                Ok(()) => self.record.annotated.retain(|it| *it != object),
                Err(error) => self.warn(&format!("{object} keeps its annotation {OPERATION_ANNOTATION}"), &error),
            }
        }
    }

    fn keep_books(&mut self, write: Write) -> Result<()> {
        self.has_sent = true;
        self.executor.keep_books(write)
    }

    fn warn(&self, what: &str, error: &Error) {
        (self.observer.report)(Progress::Warning(format!("{what}: {error}")));
    }

    fn roll_back(&self) -> Result<()> {
        // The step that failed may have taken effect too.
        let attempted = self.executor.plan.steps.iter().take(self.done.len() + 1);
        let writes = attempted.filter_map(|step| step.change::<ClusterWrite>()).map(|it| &it.write);
        // Colleagues may have stored operations and records meanwhile, and those would go with their CRD.
        for write in writes.rev().filter(|write| !is_own_crd(&write.object.json)) {
            let live = self.live.in_source(&write.object.resource.cluster)?.uncached();
            let inverse = match (write.before().map(without_volatile_fields), live.find(&write.target())?) {
                (None, None) => continue,
                (None, Some(made)) => Write::new(made, Action::Delete),
                (Some(before), Some(now)) if before == without_volatile_fields(&now.json) => continue,
                (Some(before), Some(now)) => Write::new(now, Action::Replace(before)),
                (Some(mut before), None) => {
                    json_patch::merge(&mut before, &json!({"metadata": {"uid": null}}));
                    live.creation(before)?
                }
            };
            self.executor.apply(&ClusterWrite { write: inverse, deferred: false })?;
        }
        Ok(())
    }

    /// Tells the cluster, the audit log and the journal how the stage ended.
    fn conclude(&mut self, outcome: Outcome) -> Result<()> {
        let updated = match (self.record.shared, self.record.phase.is_open()) {
            (false, _) => Ok(()),
            (true, true) => self.update_shared_copy(),
            (true, false) => {
                let (phase, stage) = (Phase::Unfinished, self.record.stages - 1);
                self.live.engine().journal.save(&OperationRecord {
                    phase,
                    stage,
                    ending: true,
                    ..self.record.clone()
                })?;
                self.remove_shared_copy(&self.record.id.clone())
            }
        };
        updated.unwrap_or_else(|error| self.warn("the Operation in the cluster is out of date", &error));
        if !self.record.phase.is_open() {
            self.use_up_approval().unwrap_or_else(|error| self.warn("its approval stays until it expires", &error));
        }
        let warn = |error| self.warn("the outcome will be sent with your next change", &error);
        let recorded = self.executor.finish(outcome, &self.done, self.record.detail.clone(), &warn);
        self.live.engine().journal.save(self.record)?;
        let (record, head) =
            recorded.map_err(|cause| Error::Incomplete(format!("the stage is {}, but {cause}", outcome.word())))?;
        if self.live.is_cluster() {
            self.publish(&record, &head)
                .unwrap_or_else(|error| self.warn("no Event carries the audit chain's head", &error));
        }
        Ok(())
    }

    /// Puts the chain's head where whoever can edit the log cannot: in an Event on the target. Under break-glass,
    /// every object that was written gets one.
    fn publish(&self, record: &Record, head: &Head) -> Result<()> {
        let waiver = record.break_glass.as_ref().map(|rule| format!(" with break-glass {rule}")).unwrap_or_default();
        let (outcome, author) = (record.outcome.word(), acting_as(record.caller.as_deref(), &record.user));
        let message = format!("{}: {outcome} by {author}{waiver}; audit head {}:{}", record.stage, head.seq, head.hash);
        let reason = if record.break_glass.is_some() { "TenureBreakGlass" } else { "TenureOperation" };
        let warning = record.outcome != Outcome::Done || record.break_glass.is_some();
        let waived = self.executor.plan.writes().filter(|_| record.break_glass.is_some());
        let written = waived.map(|write| (&write.object.resource.cluster, write.target()));
        let targets = std::iter::once((self.live.name(), self.record.target.clone())).chain(written).unique();
        let existing = self.executor.plan.writes().filter(|it| !it.object.meta.uid.is_empty());
        let uids: HashMap<_, _> =
            existing.map(|it| ((&it.object.resource.cluster, it.target()), &it.object.meta.uid)).collect();
        for (number, (source, target)) in targets.enumerate() {
            // Colleagues' logs repeat each other's sequence numbers, but not their hashes.
            let id = format!("{}.{}.{number}", record.id, &head.hash[..12]);
            let live = self.live.in_source(source)?;
            // What the stage deleted can no longer be looked up, and what it created had no UID in the plan.
            let planned = uids.get(&(source, target.clone())).map(|uid| (*uid).clone());
            let uid = planned.or_else(|| Some(live.uncached().find(&target).ok()??.meta.uid)).unwrap_or_default();
            self.executor.keep_books(event(&live, &target, &uid, &id, reason, warning, &message)?)?;
        }
        Ok(())
    }
}

fn detail_of(result: &Result<Option<String>>) -> String {
    result.clone().map_or_else(|error| error.to_string(), Option::unwrap_or_default)
}
