//! Why a request did not give what was asked.

use std::error::Error;

use itertools::Itertools;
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
        let plain = || format!("HTTP {code}: {}", start_of(body));
        let message = serde_json::from_slice(body).map_or_else(|_| plain(), |status: StatusBody| status.message);
        Self::Status { code, message }
    }

    /// For a reply from a proxy, a login page or anything else that is not the API server.
    pub(super) fn not_kubernetes(head: &http::response::Parts, body: &[u8]) -> Self {
        let moved = head.headers.get("location").and_then(|to| to.to_str().ok()?.split('?').next());
        let said = moved.map_or_else(|| start_of(body), |to| format!("it leads to {to}"));
        Self::Unreachable(format!("{NOT_KUBERNETES} (HTTP {}): {said}", head.status.as_u16()))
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

pub(super) const NOT_KUBERNETES: &str = "the reply is not a Kubernetes API server's";

fn start_of(body: &[u8]) -> String {
    String::from_utf8_lossy(&body[..body.len().min(200)]).split_whitespace().join(" ")
}

pub(super) fn is_status(body: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(body).is_ok_and(|it| it["kind"] == "Status")
}

/// Turns "not found" into `None`.
pub(super) fn found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// The outer layers of an error only name libraries. The innermost says what happened.
pub fn error_cause(error: &(dyn Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    // OpenSSL's own text is mostly codes and file names.
    let reason = cause.downcast_ref::<openssl::error::ErrorStack>().and_then(|stack| stack.errors().first()?.reason());
    reason.map_or_else(|| cause.to_string(), Into::into)
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let cause = error_cause(&error);
        match error {
            kube::Error::Api(status) => Self::Status { code: status.code, message: status.message },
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
