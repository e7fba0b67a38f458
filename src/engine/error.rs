//! The ways in which work ends short.

use std::io;
use std::sync::Arc;

use crate::sources::{ApiError, BadInput, DecodeError, ObjectRef};
use crate::text::Str;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense as it was given.
    #[error("{0}")]
    Usage(String),
    /// This source lacks what the request names. Another may have it.
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    BadInput(#[from] BadInput),
    /// A rule or a precondition forbids the change.
    #[error("{0}")]
    Refused(String),
    #[error("not confirmed: {0}")]
    NotConfirmed(String),
    #[error("{0} is read-only")]
    ReadOnly(Str),
    /// A listed object is malformed, so nothing can be planned on that list.
    #[error("{object} cannot be read: {cause}")]
    Malformed { object: Box<ObjectRef>, cause: String },
    /// The audit log or the journal failed before the first write.
    #[error("{0}, so nothing was sent")]
    NotRecorded(Box<Error>),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("{action}: {cause}")]
    Io {
        action: String,
        #[source]
        cause: Arc<io::Error>,
    },
    /// Something could not be seen, or did not come to pass.
    #[error("{0}")]
    Incomplete(String),
    #[error("{step}: {cause}")]
    StepFailed {
        step: String,
        #[source]
        cause: Box<Error>,
    },
    /// The operation has changed something already, and can be resumed.
    #[error("{cause}. Go on with `tenure ops resume {operation}`")]
    Unfinished {
        operation: Str,
        #[source]
        cause: Box<Error>,
    },
    #[error("{name}: {cause}")]
    InSource {
        name: Str,
        #[source]
        cause: Box<Error>,
    },
}

/// What an error means to the user. Each has its own exit status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorClass {
    Usage,
    /// Nothing was changed.
    Refused,
    Incomplete,
}

impl Error {
    /// For `map_err`. The action reads like "the journal cannot be written".
    pub fn io(action: impl ToString) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.to_string(), cause: cause.into() }
    }

    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Usage(_) | Self::NotFound(_) | Self::BadInput(_) => ErrorClass::Usage,
            Self::Refused(_) | Self::NotConfirmed(_) | Self::ReadOnly(_) => ErrorClass::Refused,
            Self::Malformed { .. } | Self::NotRecorded(_) => ErrorClass::Refused,
            Self::Api(error) if error.is_forbidden() => ErrorClass::Refused,
            Self::Api(_) | Self::Decode(_) | Self::Io { .. } | Self::Incomplete(_) => ErrorClass::Incomplete,
            Self::StepFailed { .. } | Self::Unfinished { .. } => ErrorClass::Incomplete,
            Self::InSource { cause, .. } => cause.class(),
        }
    }

    pub fn is_usage(&self) -> bool {
        self.class() == ErrorClass::Usage
    }

    /// Whether the server answered 403.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_forbidden())
    }

    pub fn in_source(self, name: &str) -> Self {
        Self::InSource { name: name.into(), cause: self.into() }
    }
}

/// Turns a 403 into `None`, for a read that the caller can do without.
pub fn if_allowed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

/// Returns early with [`Error::Refused`].
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::engine::Error::Refused(format!($($message)*))) };
}

/// Returns early with [`Error::Usage`].
#[macro_export]
macro_rules! misuse {
    ($($message:tt)*) => { return Err($crate::engine::Error::Usage(format!($($message)*))) };
}

/// Returns early with [`Error::NotFound`].
#[macro_export]
macro_rules! not_found {
    ($($message:tt)*) => { return Err($crate::engine::Error::NotFound(format!($($message)*))) };
}
