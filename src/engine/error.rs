//! The ways in which work ends short.

use crate::sources::{ApiError, BadInput};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or input.
    #[error("{0}")]
    Usage(String),
    /// Refused or not confirmed, with nothing changed.
    #[error("{0}")]
    Refused(String),
    /// Could not see, or could not finish.
    #[error("{0}")]
    Failed(String),
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        if error.is_forbidden() { Self::Refused(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

impl From<BadInput> for Error {
    fn from(error: BadInput) -> Self {
        Self::Usage(error.to_string())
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
