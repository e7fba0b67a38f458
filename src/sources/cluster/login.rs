//! Credentials. A failed login is not repeated until the user asks, so prompts and browser tabs never pile up.
//!
//! Exec plugins are run here because kube would run one three times per client, and with no deadline.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::config::ExecConfig;
use kube::{Client, Config};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::ApiError;
use crate::sources::{BadInput, USER_AGENT};

/// Long enough for a browser round trip.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(90);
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
    config: Option<Config>,
    attempt: Mutex<Option<Attempt>>,
}

impl Login {
    pub fn done(client: Client) -> Self {
        let session = Session { client, renew_at: None, accepted: false.into() };
        Self { config: None, attempt: Some(Ok(session.into())).into() }
    }

    pub fn pending(config: Result<Config, BadInput>) -> Self {
        let broken = config.as_ref().err().map(|error| Err(ApiError::Unreachable(error.to_string())));
        Self { config: config.ok(), attempt: broken.into() }
    }

    pub async fn client(&self) -> Result<Client, ApiError> {
        Ok(self.session().await?.client.clone())
    }

    pub async fn session(&self) -> Attempt {
        let mut attempt = self.attempt.lock().await;
        match &*attempt {
            Some(Ok(session)) if session.renew_at.is_none_or(|at| Timestamp::now() < at) => Ok(session.clone()),
            Some(Err(error)) => Err(error.clone()),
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
                let has_plugin = self.config.as_ref().is_some_and(|config| config.auth_info.exec.is_some());
                if has_plugin {
                    *attempt = Some(Err(error.clone()));
                }
                return Err(error);
            }
            *attempt = None;
        }
        Ok(())
    }

    pub async fn interactively(&self) -> Result<(), ApiError> {
        if self.config.is_none() {
            return self.session().await.map(drop);
        }
        let mut attempt = self.attempt.lock().await;
        attempt.insert(self.start(true).await).clone().map(drop)
    }

    async fn start(&self, interactive: bool) -> Attempt {
        let mut config = self.config.clone().ok_or(ApiError::LoginNeeded("no credentials to renew".into()))?;
        // kube would also retry writes, whose outcome after a 503 or 504 is unknown.
        config.default_retry = false;
        config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(USER_AGENT)));
        let mut renew_at = None;
        if let Some(plugin) = config.auth_info.exec.take() {
            let credential = run_plugin(&plugin, interactive).await.map_err(|cause| {
                ApiError::LoginNeeded(format!("credential plugin {}: {cause}", plugin.command.unwrap_or_default()))
            })?;
            let auth = &mut config.auth_info;
            auth.token = credential.token.map(Into::into);
            if let (Some(certificate), Some(key)) = (credential.client_certificate_data, credential.client_key_data) {
                auth.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
                auth.client_key_data = Some(BASE64_STANDARD.encode(key).into());
            }
            // A credential that is born expired is used until the server objects, rather than fetched per request.
            renew_at = credential.expiration_timestamp.map(|at| at - RENEW_EARLY).filter(|at| *at > Timestamp::now());
        }
        Ok(Session { client: Client::try_from(config)?, renew_at, accepted: false.into() }.into())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// Errors never quote the plugin's output, which may hold a credential.
async fn run_plugin(plugin: &ExecConfig, interactive: bool) -> Result<Credential, String> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Credential,
    }
    let mut spec = json!({"interactive": interactive});
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(plugin.cluster);
    }
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = plugin.env.iter().flatten().filter_map(|pair| pair.get("name").zip(pair.get("value")));

    let mut command = tokio::process::Command::new(plugin.command.as_deref().ok_or("no command is set")?);
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdout(Stdio::piped()).kill_on_drop(true);
    if !interactive {
        // Outside the foreground process group it cannot take the user's keys, even through /dev/tty.
        command.stdin(Stdio::null()).stderr(Stdio::null()).process_group(0);
    }
    let hint = plugin.install_hint.as_deref().unwrap_or_default();
    let child = command.spawn().map_err(|error| format!("{error} {hint}").trim_end().to_owned())?;
    let deadline = if interactive { Duration::MAX } else { PLUGIN_DEADLINE };
    let output =
        tokio::time::timeout(deadline, child.wait_with_output()).await.map_err(|_| "gave no answer in time")?;
    let output = output.map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(format!("failed ({})", output.status));
    }
    let reply: ExecCredential =
        serde_saphyr::from_slice(&output.stdout).map_err(|_| "did not print an ExecCredential")?;
    Ok(reply.status)
}
