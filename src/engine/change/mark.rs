//! An unfinished operation of several stages is marked on its target, and on its heir if it has one: for a colleague
//! to see and resume, and so that a second operation on the same target is refused.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{LiveReader, Mark, OperationRecord, Phase, Run};
use crate::engine::{Error, Result};
use crate::sources::{Action, Attribution, OPERATION_MARK, ObjectRef, RawObject, Write};
use crate::text::sanitize_json;
use crate::{misuse, refuse};

/// Half of what an object's annotations may hold. A larger job stays in its journal only.
const LARGEST_MARK: usize = 128 << 10;

/// A plan that needs to read the object fails on that by itself.
fn find_if_allowed(live: &LiveReader, object: &ObjectRef) -> Result<Option<RawObject>> {
    match live.find(object) {
        Err(Error::Refused(_)) => Ok(None),
        found => found,
    }
}

impl Run {
    /// Whatever is marked on its target and its heir.
    fn current_marks(&self, live: &LiveReader) -> Result<Vec<Mark>> {
        let mut marks = Vec::new();
        for carrier in std::iter::once(self.entry.target.clone()).chain(self.job.heir()) {
            let entry = find_if_allowed(live, &carrier)?.and_then(|found| OperationRecord::marked_on(&found.meta));
            marks.extend(entry.map(|entry| Mark { carrier, entry }));
        }
        Ok(marks)
    }

    pub(super) fn check_mark(&self, live: &LiveReader) -> Result<()> {
        for mark in self.current_marks(live)? {
            if !self.entry.follows(&mark.entry) {
                refuse!("{}", mark.obstacle(&mark.carrier));
            }
            if mark.entry.id == self.entry.id && mark.entry.stage > self.entry.stage {
                refuse!("someone else has taken this operation further; resume it again");
            }
        }
        Ok(())
    }

    /// A colleague may have taken the operation further than this journal knows, or to its end.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        let own = self.current_marks(&self.live)?.into_iter().filter(|mark| mark.entry.id == self.entry.id);
        match own.map(|mark| mark.entry.stage).max() {
            Some(stage) => {
                self.entry.stage = self.entry.stage.max(stage).min(self.entry.stages - 1);
                self.entry.marked = true;
            }
            None if self.entry.marked && self.entry.phase.is_open() && self.a_carrier_has_lasted()? => {
                // The last stage takes the mark off before it saves the journal, and may be killed in between.
                if self.entry.stage + 1 == self.entry.stages && self.entry.phase == Phase::Unfinished {
                    return Ok(());
                }
                (self.entry.phase, self.entry.detail) = (Phase::Done, "finished or undone elsewhere".into());
                self.live.engine().journal.save(&self.entry).map_err(|error| Error::Failed(error.to_string()))?;
                let title = &self.entry.title;
                misuse!("{title} was finished or undone elsewhere: its target no longer carries its mark");
            }
            None => {}
        }
        Ok(())
    }

    /// One that is gone, or was made anew, has lost its mark without anyone taking it off.
    fn a_carrier_has_lasted(&self) -> Result<bool> {
        let carriers = self.live.find_all(self.entry.carriers())?;
        Ok(carriers.iter().any(|it| it.meta.creation_timestamp.is_none_or(|created| created <= self.entry.started)))
    }

    pub(super) fn mark(&mut self, finished: bool) -> Result<()> {
        if self.entry.stages == 1 {
            return Ok(());
        }
        let live = self.live.uncached();
        let (target, heir) = (live.find(&self.entry.target)?, self.markable_heir(&live)?);
        if target.is_none() && heir.is_none() {
            return Ok(());
        }
        self.check_mark(&live)?;
        let named_heir = heir.as_ref().map(RawObject::reference);
        let mark = (!finished).then(|| self.shared_entry(named_heir.clone()));
        let is_outdated = |carrier: &RawObject| carrier.meta.annotations.get(OPERATION_MARK) != mark.as_deref();
        for carrier in target.into_iter().chain(heir).filter(is_outdated).collect_vec() {
            self.has_changed = true;
            self.send(&marking(carrier, mark.as_deref()), &self.attribution())?;
        }
        (self.entry.marked, self.entry.heir) = (!finished, named_heir);
        Ok(())
    }

    /// A replacement is planned without the mark, and would take it off. That would read as "finished elsewhere".
    pub(super) fn keeping_mark(&self, write: &Write) -> Write {
        let mut write = write.clone();
        let is_marked = self.entry.marked && self.entry.carriers().contains(&write.target());
        if is_marked && let Action::Replace(desired) = &mut write.action {
            desired["metadata"]["annotations"][OPERATION_MARK] = self.shared_entry(self.entry.heir.clone()).into();
        }
        write
    }

    /// The heir's copy is a courtesy, so the lack of a right to write it stops nothing.
    fn markable_heir(&self, live: &LiveReader) -> Result<Option<RawObject>> {
        let Some(heir) = self.job.heir().map(|it| find_if_allowed(live, &it)).transpose()?.flatten() else {
            return Ok(None);
        };
        Ok(live.allows(None, &marking(heir.clone(), None).access())?.then_some(heir))
    }

    /// Paths and errors from this machine are of no use to a colleague.
    fn shared_entry(&self, heir: Option<ObjectRef>) -> String {
        let mut shared =
            OperationRecord { steps_done: Vec::new(), detail: String::new(), marked: true, heir, ..self.entry.clone() };
        if shared.job.to_string().len() > LARGEST_MARK {
            shared.job = Value::Null;
        }
        if json!(shared.claims).to_string().len() > LARGEST_MARK / 2 {
            shared.claims = Default::default();
        }
        sanitize_json(&json!(shared).to_string()).into_owned()
    }

    fn attribution(&self) -> Attribution {
        Attribution { acting_as: None, audit_id: self.entry.id.to_string() }
    }
}

fn marking(carrier: RawObject, mark: Option<&str>) -> Write {
    Write::patch(carrier, json!({"metadata": {"annotations": {OPERATION_MARK: mark}}}))
}
