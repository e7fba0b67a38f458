//! Why a request did not give what was asked.

use std::error::Error;

use serde::Deserialize;

use crate::sources::DecodeError;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    /// The server answered, and said no.
    #[error("{message}")]
    Status { code: u16, message: String },
    /// No answer came, so a write may or may not have happened.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    LoginNeeded(String),
    #[error("{0}")]
    Garbled(String),
}

impl ApiError {
    pub(super) fn from_reply(code: u16, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct StatusBody {
            message: String,
        }
        let plain = || format!("HTTP {code}: {}", String::from_utf8_lossy(&body[..body.len().min(200)]).trim());
        let message = serde_json::from_slice(body).map_or_else(|_| plain(), |status: StatusBody| status.message);
        Self::Status { code, message }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the server certainly did not act on the request.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Status { code: ..500, .. } | Self::LoginNeeded(_))
    }
}

/// Turns "not found" into `None`.
pub(super) fn found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// The outer layers of an error only name libraries. The innermost says what happened.
pub fn error_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().map(ToString::to_string).unwrap_or_default()
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let cause = error_cause(&error);
        match error {
            kube::Error::Api(status) => Self::Status { code: status.code, message: status.message },
            kube::Error::Auth(_) => Self::LoginNeeded(cause),
            _ => Self::Unreachable(cause),
        }
    }
}

impl From<tokio::time::error::Elapsed> for ApiError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Unreachable("the server did not answer in time".into())
    }
}

impl From<DecodeError> for ApiError {
    fn from(error: DecodeError) -> Self {
        Self::Garbled(format!("the server's reply cannot be read: {error}"))
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Garbled(format!("the server's reply cannot be read: {error}"))
    }
}
