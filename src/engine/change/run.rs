//! An operation from its start to its end, one judged and confirmed stage at a time.

use std::fs::File;
use std::sync::Arc;

use jiff::Timestamp;

use super::journal::FORMAT;
use super::judge::judge;
use super::operation::AnyJob;
use super::{Confirmed, Consent, JobOutline, Judged, LiveReader, OperationRecord, Phase, RunOptions, Step, Venue};
use crate::engine::audit::{Head, Outcome, Record};
use crate::engine::{CommandDef, Engine, Error, Form, Registry, Result};
use crate::sources::WriteKey;
use crate::{misuse, refuse};

pub struct Run {
    pub options: RunOptions,
    pub(super) live: LiveReader,
    pub(super) entry: OperationRecord,
    pub(super) job: Box<dyn AnyJob>,
    pub(super) claim: Option<File>,
    /// The operation that this one takes over from, until its first stage starts.
    pub(super) undone: Option<OperationRecord>,
    /// Whether this process has sent any change.
    pub(super) has_changed: bool,
    pub(super) has_recorded: bool,
    /// Whether someone has consented to a stage in this process. One that only waits asks nobody.
    pub(super) has_consent: bool,
}

impl Run {
    pub fn begin(
        engine: &Arc<Engine>,
        source: &str,
        operation: &CommandDef,
        form: &Form,
        options: RunOptions,
    ) -> Result<Self> {
        let live = LiveReader::at(engine, source, operation.venue)?;
        let command = operation.command_line(form);
        let start = || {
            if !options.dry_run {
                write_key(&live)?;
            }
            Self::new(&live, operation.name, command.clone(), operation.begin(form, &live)?, options.clone())
        };
        start().map_err(|error| {
            let record = Record { command: command.clone(), ..blank_record(&live, &options) };
            record_refusal(&live, &options, record, error)
        })
    }

    fn new(
        live: &LiveReader,
        operation: &str,
        command: String,
        job: Box<dyn AnyJob>,
        options: RunOptions,
    ) -> Result<Self> {
        let JobOutline { title, target, stages, .. } = job.outline();
        let entry = OperationRecord {
            format: FORMAT,
            id: uuid::Uuid::new_v4().to_string().into(),
            operation: operation.into(),
            command,
            title,
            target,
            source: live.name().clone(),
            server: live.address().clone(),
            cluster: live.cluster_id()?,
            user: live.identity()?.username.clone(),
            started: Timestamp::now(),
            phase: Phase::Unfinished,
            stage: 0,
            stages: stages.len(),
            steps_done: Vec::new(),
            detail: String::new(),
            undoes: None,
            marked: false,
            heir: None,
            claims: job.claims(),
            job: job.to_json(),
        };
        Ok(Self::of(live.clone(), entry, job, options))
    }

    fn of(live: LiveReader, entry: OperationRecord, job: Box<dyn AnyJob>, options: RunOptions) -> Self {
        let (claim, undone, has_changed, has_recorded, has_consent) = Default::default();
        Self { options, live, entry, job, claim, undone, has_changed, has_recorded, has_consent }
    }

    /// Takes up an unfinished operation where it stopped.
    pub fn resume(engine: &Arc<Engine>, entry: OperationRecord, options: RunOptions) -> Result<Self> {
        let run = Self::restore(engine, entry, options)?;
        if !run.entry.phase.is_open() {
            misuse!("{} is already finished", run.entry.title);
        }
        Ok(run)
    }

    /// Starts the operation that leads back to where another began.
    pub fn undo(engine: &Arc<Engine>, entry: OperationRecord, options: RunOptions) -> Result<Self> {
        let old = Self::restore(engine, entry, options)?;
        if old.entry.phase == Phase::Undone {
            misuse!("{} is already undone", old.entry.title);
        }
        let job = old.job.undo().map_err(|error| old.refused(None, error))?;
        let command = format!("tenure ops undo {}", old.entry.id);
        let mut run = Self::new(&old.live, &old.entry.operation, command, job, old.options)?;
        (run.entry.undoes, run.undone) = (Some(old.entry.id.clone()), Some(old.entry));
        Ok(run)
    }

    /// Why an operation has no way back, as far as that is known without asking its cluster.
    pub fn why_no_undo(registry: &Registry, entry: &OperationRecord) -> Option<Error> {
        job_of(registry, entry)?.undo().err()
    }

    fn restore(engine: &Arc<Engine>, mut entry: OperationRecord, options: RunOptions) -> Result<Self> {
        // A name does not identify a cluster, and a colleague's context is named differently.
        let venue = engine.registry.command(&entry.operation).map(|command| command.venue).unwrap_or_default();
        let all = engine.sources.store().snapshot();
        let sources = all.iter().filter_map(|source| LiveReader::at(engine, &source.name, venue).ok());
        let (named, others): (Vec<_>, Vec<_>) = sources.partition(|live| *live.name() == entry.source);
        let mut unreachable = None;
        let is_its_cluster = |live: &LiveReader| {
            live.cluster_id().map_err(|error| unreachable = Some(error)).is_ok_and(|id| id == entry.cluster)
        };
        let Some(live) = named.into_iter().chain(others).find(is_its_cluster) else {
            let (place, way) = match venue {
                Venue::Apic => ("APIC", "--apic must name it"),
                Venue::Cluster => ("cluster", "choose a --context for it, with the same right to read kube-system"),
            };
            let elsewhere =
                format!("{} ran on another {place}, {} ({}); {way}", entry.title, entry.source, entry.server);
            return Err(unreachable.unwrap_or(Error::Refused(elsewhere)));
        };
        (entry.source, entry.server) = (live.name().clone(), live.address().clone());
        let Some(job) = job_of(&engine.registry, &entry) else {
            refuse!("{} cannot be taken up here; run `tenure ops resume` as {}", entry.title, entry.user)
        };
        let mut run = Self::of(live, entry, job, options);
        if !run.options.dry_run {
            write_key(&run.live).map_err(|error| run.refused(None, error))?;
        }
        run.claim()?;
        run.catch_up()?;
        Ok(run)
    }

    pub(super) fn claim(&mut self) -> Result<()> {
        if self.claim.is_none() {
            let journal = &self.live.engine().journal;
            let unwritable = |error| {
                Error::Refused(format!("the journal in {} cannot be written: {error}", journal.folder.display()))
            };
            let taken = || Error::Refused(format!("another process is working on {}", self.entry.title));
            self.claim = Some(journal.claim(&self.entry.id).map_err(unwritable)?.ok_or_else(taken)?);
        }
        Ok(())
    }

    pub fn outline(&self) -> JobOutline {
        self.job.outline()
    }

    pub fn entry(&self) -> &OperationRecord {
        &self.entry
    }

    /// Plans and judges the next stage from fresh reads. A refusal is recorded.
    pub fn judge(&self) -> Result<Judged> {
        let judged = self.judge_quietly().map_err(|error| self.refused(None, error))?;
        if judged.is_refused() {
            self.refused(Some(&judged), Error::Refused(judged.objections()));
        }
        Ok(judged)
    }

    pub(super) fn judge_quietly(&self) -> Result<Judged> {
        let live = self.live.uncached();
        if live.cluster_id()? != self.entry.cluster {
            refuse!("{} is no longer the cluster that this was planned on", self.entry.source);
        }
        self.check_mark(&live)?;
        self.check_claims(&live)?;
        let mut plan = self.job.plan(self.entry.stage, &live)?;
        let changes = plan.steps.iter().filter(|step| plan.unrepeatable && step.write().is_some()).map(Step::summary);
        let reversed = changes.filter(|change| self.entry.steps_done.contains(change));
        let reversed: Vec<_> = reversed
            .map(|change| format!("{change} was done, and has been reversed since; `tenure ops undo` closes this"))
            .collect();
        plan.objections.extend(reversed);
        let JobOutline { name, approved_once, .. } = self.outline();
        let options = RunOptions {
            waiver: self.options.waiver.clone().or(self.job.waiver().map(Into::into)),
            ..self.options.clone()
        };
        Ok(Judged {
            covered: approved_once && self.has_consent,
            ..judge(&live, plan, &options, self.entry.stage, name)?
        })
    }

    /// Turns a judged plan into one that can be executed, if the consent is enough. If not, that is recorded.
    pub fn confirm(&self, judged: Judged, consent: Option<Consent>) -> Result<Confirmed> {
        match judged.lacks(consent.as_ref(), &self.options.reason) {
            None => Ok(Confirmed(judged)),
            Some(objections) if judged.is_refused() => {
                Err(self.after_changes(Error::Refused(format!("refused by {objections}"))))
            }
            Some(lack) => {
                let record = Record { outcome: Outcome::NotConfirmed, ..self.record(Some(&judged)) };
                let error = Error::Refused(format!("not confirmed: {lack}"));
                Err(self.after_changes(record_refusal(&self.live, &self.options, record, error)))
            }
        }
    }

    pub(super) fn refused(&self, judged: Option<&Judged>, error: Error) -> Error {
        self.after_changes(record_refusal(&self.live, &self.options, self.record(judged), error))
    }

    /// "Refused" promises that nothing was changed.
    fn after_changes(&self, error: Error) -> Error {
        if self.has_changed { Error::Failed(format!("{error}. {}", self.resume_hint())) } else { error }
    }

    pub fn resume_hint(&self) -> String {
        format!("Go on with `tenure ops resume {}`", self.entry.short_id())
    }

    pub(super) fn record(&self, judged: Option<&Judged>) -> Record {
        let outline = self.outline();
        Record {
            id: self.entry.id.clone(),
            cluster: self.entry.cluster.as_str().into(),
            command: self.entry.command.clone(),
            target: outline.target.to_string(),
            stage: outline.stages.get(self.entry.stage).cloned().unwrap_or_default(),
            break_glass: judged.and_then(Judged::waived).map(Into::into),
            steps: judged.iter().flat_map(|judged| &judged.plan.steps).map(Step::summary).collect(),
            verdicts: judged.map(|judged| judged.verdicts.clone()).unwrap_or_default(),
            ..blank_record(&self.live, &self.options)
        }
    }
}

/// An entry may come from a mark that anyone wrote, so its job must be the one that it describes.
fn job_of(registry: &Registry, entry: &OperationRecord) -> Option<Box<dyn AnyJob>> {
    let job = registry.command(&entry.operation)?.restore(entry.job.clone())?;
    let JobOutline { target, stages, .. } = job.outline();
    let is_described =
        target == entry.target && entry.stage <= stages.len() && (entry.heir.is_none() || entry.heir == job.heir());
    is_described.then_some(job)
}

pub(in crate::engine) fn write_key(live: &LiveReader) -> Result<&WriteKey> {
    match &live.engine().key {
        Some(key) if !live.engine().is_readonly(live.name()) => Ok(key),
        _ => refuse!("{} is read-only", live.name()),
    }
}

pub(in crate::engine) fn blank_record(live: &LiveReader, options: &RunOptions) -> Record {
    let user = live.identity().unwrap_or_default();
    Record {
        time: Timestamp::now(),
        id: uuid::Uuid::new_v4().to_string().into(),
        outcome: Outcome::Refused,
        user: user.username.as_str().into(),
        groups: user.groups.clone(),
        source: live.name().clone(),
        server: live.address().clone(),
        reason: options.reason.clone(),
        ..Record::default()
    }
}

pub(in crate::engine) fn append(live: &LiveReader, record: &Record) -> Result<Head, String> {
    let log = &live.engine().audit;
    log.append(record).map_err(|error| format!("the audit log {} cannot be written: {error}", log.path.display()))
}

/// Passes the error on. Only refusals are recorded: bad input and dry runs attempt nothing.
fn record_refusal(live: &LiveReader, options: &RunOptions, record: Record, error: Error) -> Error {
    let Error::Refused(detail) = &error else { return error };
    if options.dry_run {
        return error;
    }
    let break_glass = record.break_glass.clone().or(options.waiver.as_deref().map(Into::into));
    match append(live, &Record { detail: detail.clone(), break_glass, ..record }) {
        Ok(_) => error,
        Err(unrecorded) => Error::Refused(format!("{detail} (and {unrecorded})")),
    }
}
