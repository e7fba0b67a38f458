//! An operation from its start to its end, one judged and confirmed stage at a time.

mod stored;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::abandon::Abandonment;
use super::planning::Planner;
use super::stage::StageRun;
use super::{AnyJob, Confirmed, Consent, Executor, JobOutline, Judged, RunObserver, RunOptions, new_record};
use crate::engine::approval::Gate;
use crate::engine::audit::{Keepers, Outcome, Record};
use crate::engine::operations::JournalLock;
use crate::engine::{
    CommandDef, Engine, Error, ErrorClass, Form, GivenConsent, LiveReader, OperationRecord, Phase, Registry, Result,
    StageDocument,
};
use crate::refuse;
use crate::text::without_url_credentials;

const PLAN_LIFE: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, PartialEq)]
pub enum StageOutcome {
    NextStage,
    End,
    /// Not finished: this is what it waits for.
    Waiting(String),
}

pub struct Run {
    pub options: RunOptions,
    live: LiveReader,
    record: OperationRecord,
    job: Box<dyn AnyJob>,
    journal_lock: Option<JournalLock>,
    /// The operation that this one undoes or abandons, as it is to be saved when the first stage starts.
    replaces: Option<OperationRecord>,
    /// An earlier process began it.
    is_resumed: bool,
    /// Whether this process has recorded an intent, and whether it has sent anything.
    has_recorded: bool,
    has_sent: bool,
}

impl Run {
    pub fn begin(
        engine: &Arc<Engine>,
        source: &str,
        operation: &CommandDef,
        form: &Form,
        options: RunOptions,
    ) -> Result<Self> {
        let live = LiveReader::of_kind(engine, source, operation.backend)?;
        let command = operation.command_line(form);
        let start = || {
            if !options.dry_run {
                engine.write_key(source)?;
            }
            let mut job = operation.begin(form, &live)?;
            job.take_reason(&without_url_credentials(options.stated_reason()))?;
            match Self::requested_before(&live, &command, &options) {
                Some(earlier) => Ok(earlier),
                None => Self::new(&live, operation.name, command.clone(), job, options.clone()),
            }
        };
        start().map_err(|error| {
            let record = Record { command: command.clone(), ..new_record(&live, &options) };
            record_refusal(&live, &options, record, error)
        })
    }

    /// The same command goes on with the plan that it asked approval for, as long as that plan still stands. Begun
    /// afresh it could differ, by the name of a branch or of a snapshot.
    fn requested_before(live: &LiveReader, command: &str, options: &RunOptions) -> Option<Self> {
        let is_it =
            |it: &OperationRecord| it.phase == Phase::Requested && it.command == command && it.source == live.name();
        let record = live.engine().journal.read().records.into_iter().find(is_it)?;
        let trial = RunOptions { waiver: record.waiver.clone(), dry_run: true, ..options.clone() };
        let run = Self::of(live.clone(), record.clone(), job_of(live.registry(), &record).ok()?, trial);
        let gate = Gate::of(live, &run.judge().ok()?).ok()?;
        (gate.request_id() == Some(&record.id)).then(|| Self { options: options.clone(), ..run })
    }

    fn new(
        live: &LiveReader,
        operation: &str,
        command: String,
        job: Box<dyn AnyJob>,
        options: RunOptions,
    ) -> Result<Self> {
        let (JobOutline { title, target, stages, .. }, actor) = (job.outline(), live.actor()?);
        let record = OperationRecord {
            format: OperationRecord::FORMAT,
            id: uuid::Uuid::new_v4().to_string().into(),
            operation: operation.into(),
            command,
            title,
            target,
            source: live.name().clone(),
            server: live.address().clone(),
            cluster: live.id()?,
            user: actor.user.username.clone(),
            caller: actor.caller.as_ref().map(|it| it.username.clone()),
            started: Timestamp::now(),
            stages: stages.len(),
            locks: job.locks(),
            job: job.to_json(),
            ..OperationRecord::default()
        };
        Ok(Self::of(live.clone(), record, job, options))
    }

    fn of(live: LiveReader, record: OperationRecord, job: Box<dyn AnyJob>, options: RunOptions) -> Self {
        let (journal_lock, replaces, is_resumed, has_recorded, has_sent) = Default::default();
        Self { options, live, record, job, journal_lock, replaces, is_resumed, has_recorded, has_sent }
    }

    fn lock_journal(&mut self) -> Result<()> {
        if self.journal_lock.is_none() {
            let lock =
                self.live.engine().journal.lock(&self.record.id).map_err(|error| Error::NotRecorded(error.into()))?;
            let Some(lock) = lock else { refuse!("another process is working on {}", self.record.title) };
            self.journal_lock = Some(lock);
        }
        Ok(())
    }

    pub fn outline(&self) -> JobOutline {
        self.job.outline()
    }

    pub fn record(&self) -> &OperationRecord {
        &self.record
    }

    pub fn registry(&self) -> &Registry {
        self.live.registry()
    }

    fn planner(&self) -> Planner<'_> {
        Planner { live: self.live.uncached(), record: &self.record, job: &*self.job, options: &self.options }
    }

    /// Plans and judges from fresh reads. A refusal is recorded.
    pub fn judge(&self) -> Result<Judged> {
        let has_begun = self.is_resumed || self.has_recorded || self.record.undoes.is_some();
        let judged = self.planner().judge(has_begun).map_err(|error| self.refused(None, error))?;
        if judged.is_refused() {
            self.refused(Some(&judged), Error::Refused(judged.objections()));
        }
        Ok(judged)
    }

    /// Turns a judged plan into one that can be executed, if the consent is enough. If not, that is recorded.
    pub fn confirm(&self, judged: Judged, consent: Option<Consent>) -> Result<Confirmed> {
        match judged.lacks(consent.as_ref(), &self.options.reason) {
            None => Ok(Confirmed { is_new: consent.is_some() && !judged.covered, judged }),
            Some(objections) if judged.is_refused() => {
                Err(self.after_changes(Error::Refused(format!("refused by {objections}"))))
            }
            Some(lack) => Err(self.refused(Some(&judged), Error::NotConfirmed(lack))),
        }
    }

    pub fn execute(&mut self, confirmed: Confirmed, observer: &RunObserver) -> Result<StageOutcome> {
        let confirmed = self.revalidate(confirmed).map_err(|error| self.refused(None, error))?;
        let judged = &confirmed.judged;
        let gate = self.gate(judged).map_err(|error| self.refused(Some(judged), error))?;
        if !gate.is_open() {
            return self.ask_for_approval(&gate, judged).map_err(|error| self.refused(Some(judged), error));
        }
        let approvals = gate.approvals()?;
        let approved_by = approvals.first().map(|(.., ruling)| ruling.by.clone());
        self.record.approved_in.extend(approvals.into_iter().map(|(cluster, id, _)| (cluster, id)));
        if confirmed.is_new {
            self.record.approval =
                Some(GivenConsent { user: judged.actor.user.username.clone(), plan: judged.document.clone() });
        }
        // A resumed run records even an empty stage, because the killed one left only its intent.
        let is_resumed = self.is_resumed && !self.has_recorded;
        let is_last = self.record.stage + 1 == self.record.stages;
        let is_empty = judged.plan.is_blank() || (judged.plan.steps.is_empty() && self.record.stages == 1);
        if is_empty && !is_resumed && self.replaces.is_none() && !(is_last && self.record.shared) {
            return self.skip_stage();
        }
        let executor =
            Executor::start(&self.live, &confirmed, Record { approved_by, ..self.audit_record(Some(judged)) })
                .and_then(|executor| self.start_stage().map(|()| executor))
                .map_err(|error| self.refused(Some(judged), error))?;
        let (live, record, sharing, done) = (&self.live, &mut self.record, &judged.sharing, Vec::new());
        let mut stage = StageRun { live, record, executor, sharing, observer, is_resumed, done, has_sent: false };
        let result = stage.run();
        self.has_sent |= stage.has_sent;
        match result {
            Ok(None) if self.record.phase == Phase::Done => Ok(StageOutcome::End),
            Ok(None) => Ok(StageOutcome::NextStage),
            Ok(Some(pending)) => Ok(StageOutcome::Waiting(pending)),
            Err(error) if self.record.phase.is_open() => Err(self.unfinished(error)),
            Err(error) => Err(error),
        }
    }

    /// Asked afresh, as an approval may have expired while the plan was on screen.
    fn gate(&mut self, judged: &Judged) -> Result<Gate> {
        let gate = Gate::of(&self.live.uncached(), judged)?;
        if let Some(objection) = gate.verdicts.iter().find(|it| it.blocks()) {
            refuse!("refused by {}: {}", objection.check, objection.message);
        }
        // The same command, given again, goes on with its request. An id names a file, so it must be one of tenure's.
        let is_new = !self.is_resumed && !self.has_recorded;
        if let Some(id) =
            gate.request_id().filter(|id| is_new && **id != self.record.id && uuid::Uuid::try_parse(id).is_ok())
        {
            (self.record.id, self.journal_lock) = (id.clone(), None);
        }
        Ok(gate)
    }

    fn ask_for_approval(&mut self, gate: &Gate, judged: &Judged) -> Result<StageOutcome> {
        let writes = gate.filing(&self.record, judged, &self.options.reason)?;
        let id = gate.request_id().unwrap_or(&self.record.id);
        let waiting = format!("it waits for a colleague to run `tenure ops approve {}`", id.get(..8).unwrap_or(id));
        if !writes.is_empty() {
            let request = Record { outcome: Outcome::Requested, ..self.audit_record(Some(judged)) };
            Executor::file_request(&self.live, &request, writes)?;
        }
        // An undo marks what it replaces only when it starts, so it is begun again rather than resumed.
        if self.replaces.is_some() {
            return Err(Error::Incomplete(format!("{waiting}. Then give this command again")));
        }
        if !self.is_resumed && !self.has_recorded {
            self.record.phase = Phase::Requested;
        }
        self.lock_journal()?;
        self.record.reason = without_url_credentials(&self.options.reason).into_owned();
        (self.record.waiver, self.record.detail) = (judged.waived().map(Into::into), waiting.clone());
        self.live.engine().journal.save(&self.record)?;
        Ok(StageOutcome::Waiting(waiting))
    }

    /// Plans the stage again, and goes on only if it is still the one that was shown.
    fn revalidate(&self, Confirmed { judged: shown, is_new }: Confirmed) -> Result<Confirmed> {
        self.live.engine().write_key(self.live.name())?;
        let is_next =
            shown.document.stages[0].number == self.record.stage + 1 && shown.document.target == self.record.target;
        if self.options.dry_run || !is_next {
            refuse!("this plan is not this operation's next stage");
        }
        if shown.plans().any(|plan| plan.changes_anything()) && shown.shown.elapsed().unwrap_or_default() > PLAN_LIFE {
            refuse!("the plan is more than 15 minutes old; plan it again");
        }
        // Nobody has looked at a covered stage, so it was planned just now.
        let was_just_planned = shown.covered && shown.shown.elapsed().unwrap_or_default() < Duration::from_secs(1);
        if !shown.plan.changes_anything() || was_just_planned {
            return Ok(Confirmed { judged: shown, is_new });
        }
        let fresh = self.planner().judge_next_stage()?;
        if fresh.is_refused() {
            refuse!("since the plan was shown, it has come to be refused by {}", fresh.objections());
        }
        if shown.covered && fresh.covered {
            return Ok(Confirmed { judged: fresh, is_new });
        }
        // A colleague who adds the Operation CRD meanwhile only saves this operation the trouble.
        let own_part = |it: &Judged| {
            let stage = it.document.stages[0].clone();
            (StageDocument { steps: stage.steps[it.sharing.setup.steps.len()..].into(), ..stage }, it.actor.clone())
        };
        if own_part(&fresh) != own_part(&shown) || fresh.sharing.setup.steps.len() > shown.sharing.setup.steps.len() {
            refuse!("what the plan rests on has changed since it was shown; plan it again");
        }
        Ok(Confirmed { judged: Judged { plan: fresh.plan, sharing: fresh.sharing, ..shown }, is_new })
    }

    fn skip_stage(&mut self) -> Result<StageOutcome> {
        self.record.stage += 1;
        let is_finished = self.record.stage == self.record.stages;
        self.record.phase = if is_finished { Phase::Done } else { Phase::Unfinished };
        if self.has_recorded {
            self.live.engine().journal.save(&self.record)?;
        }
        Ok(if is_finished { StageOutcome::End } else { StageOutcome::NextStage })
    }

    /// Saves the journal before the stage's first write.
    fn start_stage(&mut self) -> Result<()> {
        self.has_recorded = true;
        self.lock_journal()?;
        (self.record.phase, self.record.steps_done) = (Phase::Unfinished, Vec::new());
        self.record.reason = without_url_credentials(&self.options.reason).into_owned();
        let (journal, replaced) = (&self.live.engine().journal, self.replaces.take());
        let saved = [&self.record].into_iter().chain(&replaced).try_for_each(|record| journal.save(record));
        saved.map_err(|error| Error::NotRecorded(error.into()))
    }

    /// Records a refusal, and passes it on.
    fn refused(&self, judged: Option<&Judged>, error: Error) -> Error {
        self.after_changes(record_refusal(&self.live, &self.options, self.audit_record(judged), error))
    }

    /// A refusal promises that nothing was changed, so after a change it counts as being unfinished.
    fn after_changes(&self, error: Error) -> Error {
        if self.has_sent { self.unfinished(error) } else { error }
    }

    pub fn unfinished(&self, cause: Error) -> Error {
        Error::Unfinished { operation: self.record.short_id().into(), cause: cause.into() }
    }

    fn audit_record(&self, judged: Option<&Judged>) -> Record {
        let outline = self.outline();
        let approved = self.record.approval.as_ref().map(|approval| &approval.plan);
        let plan = judged.and_then(|it| if it.covered { approved } else { Some(&it.document) });
        Record {
            id: self.record.id.clone(),
            cluster: self.record.cluster.clone(),
            command: self.record.command.clone(),
            target: outline.target.to_string(),
            stage: outline.stages.get(self.record.stage).cloned().unwrap_or_default(),
            plan_digest: plan.map(|plan| plan.digest()),
            break_glass: judged.and_then(Judged::waived).map(Into::into),
            steps: judged.iter().flat_map(|it| &it.plan.steps).map(|step| step.summary(self.live.name())).collect(),
            verdicts: judged.map(|judged| judged.verdicts.clone()).unwrap_or_default(),
            ..new_record(&self.live, &self.options)
        }
    }
}

/// The record's job, if it is the one that the record describes.
fn job_of(registry: &Registry, record: &OperationRecord) -> Result<Box<dyn AnyJob>> {
    let job: Option<Box<dyn AnyJob>> = match record.operation.as_str() {
        Abandonment::OPERATION => {
            serde_json::from_value::<Abandonment>(record.job.clone()).ok().map(|it| Box::new(it) as _)
        }
        name => registry.command(name).and_then(|command| command.restore(record.job.clone())),
    };
    let is_described = |it: JobOutline| it.target == record.target && it.stages.len() == record.stages;
    match job.filter(|job| is_described(job.outline())) {
        Some(job) => Ok(job),
        None => refuse!(
            "the record of {} is not one that this release can run; `tenure ops abandon` closes it",
            record.title
        ),
    }
}

/// Passes the error on. Only refusals are recorded: bad input and dry runs attempt nothing.
fn record_refusal(live: &LiveReader, options: &RunOptions, record: Record, error: Error) -> Error {
    if error.class() != ErrorClass::Refused || options.dry_run {
        return error;
    }
    let outcome = if matches!(error, Error::NotConfirmed(_)) { Outcome::NotConfirmed } else { Outcome::Refused };
    let break_glass = record.break_glass.clone().or(options.waiver.as_deref().map(Into::into));
    match Keepers::at_best(live).append(&Record { outcome, detail: error.to_string(), break_glass, ..record }) {
        Err(unrecorded) if !matches!(error, Error::NotRecorded(_)) => {
            Error::Refused(format!("{error} (and {unrecorded})"))
        }
        _ => error,
    }
}
