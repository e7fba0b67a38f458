//! What can be done with an operation that was begun earlier.

use std::sync::Arc;

use super::{Run, RunOptions};
use crate::engine::{Engine, OperationRecord, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FollowUp {
    Resume,
    Undo,
    Abandon,
}

impl FollowUp {
    pub const ALL: [Self; 3] = [Self::Resume, Self::Undo, Self::Abandon];

    /// Its subcommand under `ops`.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Resume => "resume",
            Self::Undo => "undo",
            Self::Abandon => "abandon",
        }
    }

    pub fn about(self) -> &'static str {
        match self {
            Self::Resume => "Go on with an unfinished operation",
            Self::Undo => "Lead an operation back to where it began",
            Self::Abandon => "Give up an unfinished operation, and leave what it has changed",
        }
    }

    pub fn start(self, engine: &Arc<Engine>, record: OperationRecord, options: RunOptions) -> Result<Run> {
        match self {
            Self::Resume => Run::resume(engine, record, options),
            Self::Undo => Run::undo(engine, record, options),
            Self::Abandon => Run::abandon(engine, record, options),
        }
    }
}
