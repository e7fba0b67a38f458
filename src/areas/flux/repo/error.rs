//! Why a checkout cannot be read, rendered or edited as asked.

use std::path::{Path, PathBuf};

use crate::engine::Error;
use crate::sources::{BadInput, DecodeError};

pub type RepoResult<T> = Result<T, RepoError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RepoError {
    #[error("{}: {cause}", path.display())]
    InFile { path: PathBuf, cause: String },
    /// None of the checkouts that were given is the source's.
    #[error("{}", if *none_given { "no --repo was given" } else { "no --repo holds it" })]
    NoCheckout { none_given: bool },
    /// The edit cannot be made so that it does exactly what it should.
    #[error("{0}")]
    Unsafe(String),
    /// kustomize fails, or gives what is not YAML.
    #[error("{0}")]
    Render(String),
    #[error(transparent)]
    Unreadable(#[from] BadInput),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Cluster(#[from] Error),
}

impl From<RepoError> for Error {
    fn from(error: RepoError) -> Self {
        match error {
            RepoError::Cluster(error) => error,
            RepoError::Unreadable(error) => error.into(),
            other => Self::Refused(other.to_string()),
        }
    }
}

pub(super) fn in_file(path: &Path, cause: impl std::fmt::Display) -> RepoError {
    RepoError::InFile { path: path.into(), cause: cause.to_string() }
}
