//! The ways in which work ends short.

use crate::sources::{ApiError, BadInput};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or input.
    #[error("{0}")]
    Usage(String),
    /// Bad usage here, since the source lacks what was named. Another may have it.
    #[error("{0}")]
    Absent(String),
    /// Refused or not confirmed, with nothing changed.
    #[error("{0}")]
    Refused(String),
    /// Could not see, or could not finish.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Usage(_) | Self::Absent(_))
    }

    pub fn in_source(mut self, source: &str) -> Self {
        let (Self::Usage(cause) | Self::Absent(cause) | Self::Refused(cause) | Self::Failed(cause)) = &mut self;
        *cause = format!("{source}: {cause}");
        self
    }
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

/// Returns early with [`Error::Absent`].
#[macro_export]
macro_rules! absent {
    ($($message:tt)*) => { return Err($crate::engine::Error::Absent(format!($($message)*))) };
}
