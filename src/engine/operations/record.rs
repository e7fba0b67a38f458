//! An operation's request and progress. `docs/formats.md` has the format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Locks;
use crate::engine::PlanDocument;
use crate::sources::{Key, ObjectRef};
use crate::text::Str;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Under way, between stages, or killed.
    #[default]
    Unfinished,
    Waiting,
    /// Nothing is changed yet: it waits for a second person.
    Requested,
    Failed,
    Done,
    /// Rolled back, or handed to the operation that undoes it.
    Undone,
    /// Given up where it stood.
    Abandoned,
    /// A colleague has finished, undone or abandoned it. Their audit log says which.
    EndedElsewhere,
}

impl Phase {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Unfinished | Self::Waiting | Self::Failed)
    }

    pub fn can_resume(self) -> bool {
        self.is_open() || self == Self::Requested
    }
}

/// One person's consent to a plan. Only that person's own journal is trusted to hold it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GivenConsent {
    pub user: String,
    pub plan: PlanDocument,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperationRecord {
    pub format: u32,
    pub id: Str,
    /// The subcommand.
    pub operation: Str,
    pub command: String,
    pub title: String,
    pub target: ObjectRef,
    pub source: Str,
    pub server: Str,
    /// The id of the backend that it was started on.
    pub cluster: Str,
    pub user: String,
    /// Whose credentials were used, if `user` was impersonated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    #[serde(default)]
    pub reason: String,
    pub started: Timestamp,
    pub phase: Phase,
    /// How many stages are finished, of how many.
    pub stage: usize,
    pub stages: usize,
    /// The summaries of the current stage's steps that were read back.
    pub steps_done: Vec<String>,
    /// The objects that the current stage has written and must not write again.
    #[serde(default)]
    pub written: Vec<Key>,
    pub detail: String,
    /// The operation that this one undoes or abandons.
    pub undoes: Option<Str>,
    /// The cluster has an Operation for it.
    #[serde(default)]
    pub shared: bool,
    /// Its last stage is over, and its Operation is about to be removed. Only then does a missing Operation not mean
    /// that a colleague has ended it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ending: bool,
    #[serde(default)]
    pub locks: Locks,
    /// The objects on which release 0.1 left its annotation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotated: Vec<ObjectRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<GivenConsent>,
    /// The rule that it was to waive when a second person was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiver: Option<String>,
    /// The second person's approvals that it runs on: each cluster's id, and the request's there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_in: Vec<(Str, Str)>,
    pub job: Value,
}

impl OperationRecord {
    pub const FORMAT: u32 = 2;

    pub fn short_id(&self) -> &str {
        self.id.get(..8).unwrap_or(&self.id)
    }

    /// Who began it.
    pub fn author(&self) -> String {
        crate::text::acting_as(self.caller.as_deref(), &self.user)
    }

    /// What a finding adds when this operation may be its cause. The finding stands: the operation may never end.
    pub fn in_progress_hint(&self) -> String {
        let (author, title, id) = (self.author(), &self.title, self.short_id());
        format!(
            "; in progress, by {author}: {title}. Do not mend it by hand: \
             go on with `tenure ops resume {id}`, or back with `tenure ops undo {id}`"
        )
    }

    /// Whether the other is this same operation, or the one that this replaces.
    pub fn follows(&self, other: &Self) -> bool {
        self.id == other.id || self.undoes.as_ref() == Some(&other.id)
    }

    pub fn ended_elsewhere(self) -> Self {
        Self { phase: Phase::EndedElsewhere, shared: false, detail: "finished or undone elsewhere".into(), ..self }
    }

    /// Takes over a colleague's progress. The job stays this record's own.
    pub fn catch_up(&mut self, shared: &Self) {
        if shared.stage > self.stage {
            (self.stage, self.phase) = (shared.stage.min(self.stages - 1), shared.phase);
            (self.steps_done, self.written, self.detail) = (Vec::new(), shared.written.clone(), shared.detail.clone());
        }
    }

    /// Reads a stored record of any format so far.
    pub(super) fn decode(stored: Value) -> Result<Self, UnreadableRecord> {
        let format = stored["format"].as_u64();
        let record = match format {
            Some(1) => Self::from_format_1(stored)?,
            Some(2) => serde_json::from_value(stored)?,
            Some(newer @ 3..) => return Err(UnreadableRecord::Newer(newer)),
            _ => return Err(UnreadableRecord::NoFormat),
        };
        // Ids become file names.
        let has_id = !record.id.is_empty() && record.id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        let has_stage = record.stages > 0 && record.stage + usize::from(record.phase.can_resume()) <= record.stages;
        if has_id && has_stage { Ok(record) } else { Err(UnreadableRecord::Inconsistent) }
    }

    fn from_format_1(stored: Value) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Format1 {
            #[serde(flatten)]
            record: OperationRecord,
            marked: bool,
            heir: Option<ObjectRef>,
            #[serde(default)]
            claims: Locks,
        }
        let Format1 { record, marked, heir, claims: mut locks } = serde_json::from_value(stored)?;
        let annotated: Vec<_> = [record.target.clone()].into_iter().chain(heir).filter(|_| marked).collect();
        locks.holds.extend(annotated.iter().cloned());
        // That format has only the steps' summaries, each of which ends with its object's key.
        let written = record.steps_done.iter().filter_map(|step| Some(Key::parse(step.rsplit(' ').next()?, "")));
        Ok(Self { format: Self::FORMAT, written: written.collect(), locks, annotated, ..record })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum UnreadableRecord {
    #[error("it is not an operation's record: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it names no format")]
    NoFormat,
    #[error("its format {0} needs a newer tenure")]
    Newer(u64),
    #[error("its id or its stage is impossible")]
    Inconsistent,
}
