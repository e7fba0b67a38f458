//! Credentials. A failed login is not repeated until the user asks, so prompts and browser tabs never pile up.

mod connection;
mod credential;
mod oidc;
mod plugin;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::{SignedDuration, Timestamp};
use kube::Client;
use tokio::sync::Mutex;

pub use connection::Connection;
pub use plugin::LendTerminal;

use super::ApiError;
use crate::sources::BadInput;

const RENEW_EARLY: SignedDuration = SignedDuration::from_secs(10);

pub struct Session {
    pub client: Client,
    renew_at: Option<Timestamp>,
    accepted: AtomicBool,
}

impl Session {
    pub fn mark_accepted(&self) {
        self.accepted.store(true, Ordering::Relaxed);
    }
}

type Attempt = Result<Arc<Session>, ApiError>;

pub struct Login {
    connection: Option<Connection>,
    attempt: Mutex<Option<Attempt>>,
}

impl Login {
    pub fn done(client: Client) -> Self {
        let session = Session { client, renew_at: None, accepted: false.into() };
        Self { connection: None, attempt: Some(Ok(session.into())).into() }
    }

    pub fn pending(connection: Connection) -> Self {
        Self { connection: Some(connection), attempt: Mutex::default() }
    }

    pub fn broken(error: &BadInput) -> Self {
        Self { connection: None, attempt: Some(Err(ApiError::Unreachable(error.to_string()))).into() }
    }

    pub async fn client(&self) -> Result<Client, ApiError> {
        Ok(self.session().await?.client.clone())
    }

    pub async fn session(&self) -> Attempt {
        let mut attempt = self.attempt.lock().await;
        match &*attempt {
            Some(Ok(session)) if session.renew_at.is_none_or(|at| Timestamp::now() < at) => Ok(session.clone()),
            // A token file may come back, and reading it again disturbs nobody.
            Some(Err(error)) if !self.connection.as_ref().is_some_and(Connection::has_token_file) => Err(error.clone()),
            _ => attempt.insert(self.start(false).await).clone(),
        }
    }

    /// After a 401: credentials that once worked are renewed, and those that never did are given up.
    pub async fn reject(&self, rejected: &Arc<Session>) -> Result<(), ApiError> {
        let mut attempt = self.attempt.lock().await;
        if matches!(&*attempt, Some(Ok(current)) if Arc::ptr_eq(current, rejected)) {
            let error = ApiError::LoginNeeded("the server rejected the credentials".into());
            if !rejected.accepted.load(Ordering::Relaxed) {
                // Trying a plain token again disturbs nobody, and a server that is starting may reject a good one.
                if self.connection.as_ref().is_some_and(Connection::has_plugin) {
                    *attempt = Some(Err(error.clone()));
                }
                return Err(error);
            }
            *attempt = None;
        }
        Ok(())
    }

    pub async fn interactively(&self) -> Result<(), ApiError> {
        if self.connection.is_none() {
            return self.session().await.map(drop);
        }
        let mut attempt = self.attempt.lock().await;
        attempt.insert(self.start(true).await).clone().map(drop)
    }

    async fn start(&self, has_terminal: bool) -> Attempt {
        let connection = self.connection.as_ref().ok_or(ApiError::LoginNeeded("no credentials to renew".into()))?;
        let (client, expires_at) = connection.log_in(has_terminal).await?;
        // A credential that is born expired is used until the server objects, rather than fetched per request.
        let renew_at = expires_at.and_then(|at| at.checked_sub(RENEW_EARLY).ok()).filter(|at| *at > Timestamp::now());
        Ok(Session { client, renew_at, accepted: false.into() }.into())
    }
}
