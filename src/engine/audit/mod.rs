//! The audit log: hash-chained JSON Lines, safe for several processes. `docs/formats.md` has the format.

mod compare;
mod history;
mod keepers;
mod log;
mod verify;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use compare::Verification;
pub use history::{AuditRecord, NEWEST, RecordCopy, history_crd, overdue_records, read_history, recent_changes};
pub(super) use keepers::{Keepers, history_verdict};
pub use log::{AuditLog, Head, read_records};
pub use verify::{Break, Intact};

use super::Verdict;
use crate::text::{Str, without_url_credentials};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// About to be sent. With no later record, the process died and the change may be partly made.
    #[default]
    Intent,
    Done,
    Waiting,
    /// A second person was asked for approval.
    Requested,
    Failed,
    RolledBack,
    Refused,
    NotConfirmed,
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Intent => "intent",
            Self::Done => "done",
            Self::Waiting => "waiting",
            Self::Requested => "asked approval",
            Self::Failed => "failed",
            Self::RolledBack => "rolled back",
            Self::Refused => "refused",
            Self::NotConfirmed => "not confirmed",
        }
    }
}

/// Who did what, where and why, and how it went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub time: Timestamp,
    /// Shared by all records of one operation, and sent to the API server as its audit id.
    pub id: Str,
    pub outcome: Outcome,
    pub user: Str,
    pub groups: Vec<String>,
    /// Whose credentials were used, if `user` was impersonated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caller_groups: Vec<String>,
    pub source: Str,
    pub server: Str,
    pub cluster: Str,
    pub command: String,
    pub target: String,
    pub stage: String,
    pub reason: String,
    pub break_glass: Option<Str>,
    /// Of the plan that was shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_digest: Option<String>,
    pub steps: Vec<String>,
    /// In an intent, all that the stage is to delete, cascades included. In an outcome, what it has deleted.
    pub lost: Vec<String>,
    pub verdicts: Vec<Verdict>,
    pub detail: String,
    /// The second person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<Str>,
    /// The ids of the clusters that get a copy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Str>,
    /// The log that those are copies from, as `HOST:PATH`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
}

impl Record {
    /// Whose credentials were used.
    pub fn author(&self) -> &Str {
        self.caller.as_ref().unwrap_or(&self.user)
    }

    fn without_credentials(&self) -> Self {
        let [command, reason, detail] =
            [&self.command, &self.reason, &self.detail].map(|text| without_url_credentials(text).into_owned());
        Self { command, reason, detail, ..self.clone() }
    }
}
