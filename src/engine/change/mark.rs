//! An unfinished operation of several stages is marked on its target: for a colleague to see and resume,
//! and so that a second operation on the same target is refused.

use serde_json::{Value, json};

use super::{Entry, Live, Phase, Run};
use crate::engine::{Error, Result};
use crate::sources::{OPERATION_MARK, Sender, Write};
use crate::{misuse, refuse};

/// Half of what an object's annotations may hold. A larger job stays in its journal only.
const LARGEST_MARK: usize = 128 << 10;

impl Entry {
    /// Why its target is not to be touched, and the way on.
    pub fn obstacle(&self) -> String {
        let Self { target, user, title, .. } = self;
        format!(
            "{target} has an unfinished operation by {user}: {title}. Resume or undo it first: `tenure ops resume {}`",
            self.short_id()
        )
    }
}

impl Run {
    fn current_mark(&self, live: &Live) -> Result<Option<Entry>> {
        match live.find(&self.entry.target) {
            Ok(target) => Ok(target.and_then(|target| Entry::marked_on(&target.meta))),
            // A plan that needs to read its target fails on that by itself.
            Err(Error::Refused(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn check_mark(&self, live: &Live) -> Result<()> {
        match self.current_mark(live)? {
            Some(other) if other.id != self.entry.id && self.entry.undoes.as_ref() != Some(&other.id) => {
                refuse!("{}", other.obstacle())
            }
            Some(mark) if mark.id == self.entry.id && mark.stage > self.entry.stage => {
                refuse!("someone else has taken this operation further; resume it again")
            }
            _ => Ok(()),
        }
    }

    /// A colleague may have taken the operation further than this journal knows, or to its end.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        match self.current_mark(&self.live)?.filter(|mark| mark.id == self.entry.id) {
            Some(mark) => self.entry.stage = self.entry.stage.max(mark.stage).min(self.entry.stages - 1),
            None if self.entry.marked && self.entry.phase.is_open() && self.target_has_lasted()? => {
                // The last stage takes the mark off before it saves the journal, and may be killed in between.
                let was_ending = self.entry.stage + 1 == self.entry.stages && self.entry.phase == Phase::Unfinished;
                self.entry.phase = Phase::Done;
                self.entry.detail = if was_ending { "" } else { "finished or undone elsewhere" }.into();
                self.live.engine().journal.save(&self.entry).map_err(|error| Error::Failed(error.to_string()))?;
                if !was_ending {
                    misuse!(
                        "{} was finished or undone elsewhere: its target no longer carries its mark",
                        self.entry.title
                    );
                }
            }
            None => {}
        }
        Ok(())
    }

    /// A target that is gone, or was made anew, has lost its mark without anyone taking it off.
    fn target_has_lasted(&self) -> Result<bool> {
        let target = self.live.find(&self.entry.target)?;
        Ok(target.is_some_and(|it| it.meta.creation_timestamp.is_none_or(|created| created <= self.entry.started)))
    }

    pub(super) fn mark(&mut self, finished: bool) -> Result<()> {
        let live = self.live.afresh();
        if self.entry.stages == 1 {
            return Ok(());
        }
        let Some(target) = live.find(&self.entry.target)? else { return Ok(()) };
        self.check_mark(&live)?;
        // Paths and errors from this machine are of no use to a colleague.
        let mut shared = Entry { steps_done: Vec::new(), detail: String::new(), marked: true, ..self.entry.clone() };
        if shared.job.to_string().len() > LARGEST_MARK {
            shared.job = Value::Null;
        }
        let mark = (!finished).then(|| json!(shared).to_string());
        if target.meta.annotations.get(OPERATION_MARK) != mark.as_deref() {
            self.has_changed = true;
            let patch = Write::patch(target, json!({"metadata": {"annotations": {OPERATION_MARK: mark}}}));
            self.send(&patch, &Sender { acting_as: None, audit_id: self.entry.id.to_string() })?;
        }
        self.entry.marked = !finished;
        Ok(())
    }
}
