//! The one path for every change: plan, judge, confirm, record intent, run, verify, record outcome.
//!
//! A [`Run`] makes a [`Judged`] plan, only that makes a [`Confirmed`] one, and only that reaches the executor.

mod abandon;
mod consent;
mod executor;
mod follow_up;
mod judge;
mod operation;
mod planning;
mod review;
mod run;
mod stage;
mod verdict;

pub use consent::{Confirmed, Consent, Judged, LaterStage, RunOptions, says_something};
pub(super) use executor::{Executor, new_record};
pub use executor::{Progress, RunObserver};
pub use follow_up::FollowUp;
pub use judge::decisions;
pub(super) use judge::{Cascades, judge_by_rules};
pub(super) use operation::AnyJob;
pub use operation::{Job, JobOutline, Operation};
pub use review::{checklist, review, review_json};
pub use run::{Run, StageOutcome};
pub use verdict::{Check, Verdict, VerdictKind};
