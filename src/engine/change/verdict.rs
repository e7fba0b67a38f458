//! What one check says about a plan.

use serde::{Deserialize, Serialize};

use crate::text::{Str, sanitize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerdictKind {
    Passed,
    Refused,
    /// Data that the check reads could not be had. That refuses the plan, and no waiver helps.
    Unknown,
    Waived,
    /// Worth knowing, and refuses nothing.
    Warned,
    /// The check cannot be made beforehand. That is said, and refuses nothing.
    Untested,
}

/// The names of the checks that are not rules.
pub struct Check;

impl Check {
    /// Stands for all rules, when none has anything to say.
    pub const RULES: &str = "rules";
    /// The operation's own preconditions.
    pub const READINESS: &str = "readiness";
    pub const LOCKS: &str = "locks";
    pub const HISTORY: &str = "history";
    pub const APPROVAL: &str = "approval";
    pub const ACCESS: &str = "access";
    pub const DRY_RUN: &str = "dry-run";
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Verdict {
    /// A rule's id, or the name of a [`Check`].
    pub check: Str,
    #[serde(rename = "ruling")]
    pub kind: VerdictKind,
    pub message: String,
}

impl Verdict {
    pub fn new(check: &str, kind: VerdictKind, message: impl AsRef<str>) -> Self {
        Self { check: check.into(), kind, message: sanitize(message.as_ref()).into_owned() }
    }

    pub fn blocks(&self) -> bool {
        matches!(self.kind, VerdictKind::Refused | VerdictKind::Unknown)
    }

    /// Says where it applies, if that is not the stage or the source at hand.
    pub(super) fn about(self, place: impl std::fmt::Display) -> Self {
        Self::new(&self.check, self.kind, format!("{place}: {}", self.message))
    }
}
