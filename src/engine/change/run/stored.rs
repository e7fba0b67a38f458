//! Taking up an operation from its record: to resume, undo or abandon it.

use std::sync::Arc;

use super::{Run, job_of};
use crate::engine::change::abandon::Abandonment;
use crate::engine::change::{AnyJob, RunOptions};
use crate::engine::{
    CommandDef, Engine, Error, Form, LiveReader, OperationObject, OperationRecord, Phase, Registry, Result, SharedCopy,
    if_allowed,
};
use crate::sources::{Access, Projection};
use crate::{misuse, refuse};

impl Run {
    /// Takes up an unfinished operation where it stopped, for the reason that it was begun with unless another is given.
    pub fn resume(engine: &Arc<Engine>, record: OperationRecord, mut options: RunOptions) -> Result<Self> {
        if options.reason.trim().is_empty() {
            options.reason = record.reason.clone();
        }
        options.waiver = options.waiver.or(record.waiver.clone());
        let job = job_of(&engine.registry, &record)?;
        let mut run = Self::restore(engine, record, job, options)?;
        if run.record.phase != Phase::Requested {
            run.require_open()?;
        }
        (run.is_resumed, run.record.locks) = (run.record.phase.is_open(), run.job.locks());
        Ok(run)
    }

    /// Starts the operation that leads back to where another began.
    pub fn undo(engine: &Arc<Engine>, record: OperationRecord, options: RunOptions) -> Result<Self> {
        let job = job_of(&engine.registry, &record)?;
        let old = Self::restore(engine, record, job, options)?;
        match old.record.phase {
            Phase::Undone => misuse!("{} is already undone", old.record.title),
            Phase::Abandoned => misuse!("{} was abandoned", old.record.title),
            Phase::Requested => old.require_open()?,
            _ => {}
        }
        let (job, operation) =
            (old.job.undo().map_err(|error| old.refused(None, error))?, old.record.operation.clone());
        old.replaced_by("undo", &operation, job, Phase::Undone)
    }

    /// Starts the operation that gives another up where it stands.
    pub fn abandon(engine: &Arc<Engine>, record: OperationRecord, options: RunOptions) -> Result<Self> {
        let job = || Box::new(Abandonment::of(&record));
        let old = Self::restore(engine, record.clone(), job(), options)?;
        old.require_open()?;
        old.replaced_by("abandon", Abandonment::OPERATION, job(), Phase::Abandoned)
    }

    fn require_open(&self) -> Result<()> {
        let (title, id) = (&self.record.title, self.record.short_id());
        match self.record.phase {
            phase if phase.is_open() => Ok(()),
            Phase::Requested => {
                misuse!("{title} has changed nothing yet; `tenure ops reject {id}` withdraws the request")
            }
            Phase::EndedElsewhere => misuse!(
                "{title} was finished or undone elsewhere: the cluster no longer has its Operation. \
                 If nobody did, `tenure ops undo {id}` leads back to its start"
            ),
            _ => misuse!("{title} is already finished"),
        }
    }

    fn replaced_by(self, verb: &str, operation: &str, job: Box<dyn AnyJob>, phase: Phase) -> Result<Self> {
        let command = format!("tenure ops {verb} {}", self.record.id);
        // The journal must not close what the cluster goes on holding.
        let removal = Access::to("delete", OperationObject::KIND.group, OperationObject::KIND.plural);
        if self.record.shared && self.record.phase.is_open() && !self.live.allows(None, &removal)? {
            return Err(self.refused(None, Error::Refused(format!("you may not {removal}, which that takes"))));
        }
        let mut run = Self::new(&self.live, operation, command, job, self.options)?;
        (run.record.undoes, run.record.annotated) = (Some(self.record.id.clone()), self.record.annotated.clone());
        run.replaces = Some(OperationRecord { phase, ..self.record });
        Ok(run)
    }

    /// Why an operation has no way back, as far as that is known without asking its cluster.
    pub fn why_no_undo(registry: &Registry, record: &OperationRecord) -> Option<Error> {
        job_of(registry, record).and_then(|job| job.undo()).err()
    }

    pub fn way_back(registry: &Registry, record: &OperationRecord) -> Option<(CommandDef, Form)> {
        let (command, form) = job_of(registry, record).ok()?.way_back()?;
        Some((*registry.command(command)?, form))
    }

    fn restore(
        engine: &Arc<Engine>,
        mut record: OperationRecord,
        job: Box<dyn AnyJob>,
        options: RunOptions,
    ) -> Result<Self> {
        // A name does not identify a cluster, and a colleague's context is named differently.
        let kind = engine.registry.command(&record.operation).map(|command| command.backend).unwrap_or_default();
        let names = engine.sources_of(kind);
        let first = names.iter().find(|name| **name == record.source).or(names.first());
        let reader = first.and_then(|name| LiveReader::of_kind(engine, name, kind).ok());
        let Some(live) = reader.map(|live| live.with_id(&record.cluster)).transpose()?.flatten() else {
            let OperationRecord { title, source, server, .. } = &record;
            let rights = if kind == Default::default() {
                "--context, with the same right to read kube-system"
            } else {
                kind.flags
            };
            refuse!("{title} ran on {} that is not connected, {source} ({server}); give its {rights}", kind.noun)
        };
        (record.source, record.server) = (live.name().clone(), live.address().clone());
        let mut run = Self::of(live, record, job, options);
        if !run.options.dry_run {
            engine.write_key(run.live.name()).map_err(|error| run.refused(None, error))?;
            run.lock_journal()?;
        }
        run.catch_up()?;
        Ok(run)
    }

    /// A colleague may have taken the operation further than this journal knows, or to its end.
    fn catch_up(&mut self) -> Result<()> {
        if !self.record.phase.is_open() {
            return Ok(());
        }
        let copy = SharedCopy::read(&self.live, &self.record.id);
        let copy = if self.record.shared { Some(copy?) } else { if_allowed(copy)? };
        match copy.map(|copy| copy.record()).transpose()?.flatten() {
            Some(shared) => {
                self.record.catch_up(&shared);
                self.record.shared = true;
            }
            // The Operation went with its CRD, or with this very operation's last write.
            None if !self.live.serves(OperationObject::KIND)? => self.record.shared = false,
            None if !self.record.shared || self.record.ending => {}
            None => {
                self.record = self.record.clone().ended_elsewhere();
                if !self.options.dry_run {
                    self.live.engine().journal.save(&self.record)?;
                }
            }
        }
        Ok(())
    }
}
