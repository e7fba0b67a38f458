//! Where operations are remembered, so that they can be resumed and undone: in this user's journal, and in the
//! cluster for colleagues. Both are out of tenants' reach, and nothing else is ever run.

mod annotation;
mod journal;
mod listing;
mod locks;
mod record;
mod shared;

pub use annotation::AnnotatedOperation;
pub(super) use journal::JournalLock;
pub use journal::{Journal, JournalContents, replace_file};
pub use listing::OperationList;
pub use locks::Locks;
pub(super) use locks::lock_verdicts;
pub use record::{GivenConsent, OperationRecord, Phase};
pub use shared::{OperationObject, operation_crd};
pub(super) use shared::{SharedCopy, Sharing};
