//! One Kubernetes cluster, bound once to a kubeconfig context.

mod discovery;
mod error;
mod kubeconfig;
mod list_stream;
mod login;
mod read;
mod review;
mod write;

use std::time::{Duration, Instant};

use http::{Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

pub use discovery::Discovered;
pub use error::{ApiError, error_cause};
pub use kubeconfig::{ContextSelection, open_contexts};
pub use list_stream::{ListMeta, ListStream};
pub use read::{Printed, Scope, WatchEvent};
pub use review::{Access, Identity};
pub use write::{Action, Attribution, DirectWaiver, Write, contains};

use super::{Actor, Backend, BackendKind, trace_request};
use crate::text::Str;
use error::is_status;
use login::Login;

/// For a small request to be answered.
const DEADLINE: Duration = Duration::from_secs(15);
/// For a list or a write: the API server gives up on those itself after a minute.
const LONG_DEADLINE: Duration = Duration::from_secs(65);
/// As in client-go, for a server that says when to come back.
const RETRIES_WHEN_ASKED: u32 = 10;
const RETRIES_UNASKED: u32 = 3;
const LARGEST_REFUSAL: usize = 1 << 20;
const VERSION_PATH: &str = "/version";
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Cluster {
    pub name: Str,
    pub server: Str,
    pub default_namespace: Str,
    /// Where to look when a cluster-wide list is forbidden.
    pub namespaces: Vec<Str>,
    impersonated: Option<Identity>,
    login: Login,
    /// Set once the server has shown that it is Kubernetes.
    minor_version: OnceCell<u32>,
    discovery: discovery::DiscoveryCache,
    runtime: Handle,
}

#[derive(Clone, Copy)]
enum ActingAs<'a> {
    /// Whoever `--as` or the kubeconfig names, or else the caller.
    Configured,
    Caller,
    Other(&'a Identity),
}

struct Call<'a> {
    method: Method,
    url: String,
    headers: Vec<(&'static str, &'a str)>,
    body: Option<&'a Value>,
    acting_as: ActingAs<'a>,
    deadline: Duration,
}

impl<'a> Call<'a> {
    fn get(url: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            url: url.into(),
            headers: Vec::new(),
            body: None,
            acting_as: ActingAs::Configured,
            deadline: DEADLINE,
        }
    }

    fn post(url: impl Into<String>, body: &'a Value) -> Self {
        let headers = vec![("content-type", "application/json")];
        Self { method: Method::POST, headers, body: Some(body), ..Self::get(url) }
    }
}

impl Backend for Cluster {
    fn kind(&self) -> BackendKind {
        BackendKind::CLUSTER
    }

    fn name(&self) -> &Str {
        &self.name
    }

    fn address(&self) -> &Str {
        &self.server
    }

    /// The UID of `kube-system`, or the server's address for someone who may not read that.
    fn id(&self) -> Result<Str, ApiError> {
        match self.wait(self.fetch::<super::MetaOnly>(&Call::get("/api/v1/namespaces/kube-system"))) {
            Ok(namespace) => Ok(namespace.metadata.uid),
            Err(error) if error.is_forbidden() || error.is_not_found() => Ok(self.server.clone()),
            Err(error) => Err(error),
        }
    }

    fn actor(&self) -> Result<Actor, ApiError> {
        let caller = self.impersonated.as_ref().map(|_| self.wait(self.review_self(ActingAs::Caller))).transpose()?;
        Ok(Actor { user: self.wait(self.identity())?, caller })
    }
}

impl Cluster {
    /// A cluster behind a client that needs no login.
    pub fn of_client(name: &str, server: &str, client: kube::Client, runtime: &Handle) -> Self {
        Self {
            default_namespace: client.default_namespace().into(),
            ..Self::of_login(name, server, Login::done(client), runtime)
        }
    }

    fn of_login(name: &str, server: &str, login: Login, runtime: &Handle) -> Self {
        Self {
            name: name.into(),
            server: server.into(),
            default_namespace: "default".into(),
            namespaces: Vec::new(),
            impersonated: None,
            login,
            minor_version: OnceCell::new(),
            discovery: Default::default(),
            runtime: runtime.clone(),
        }
    }

    /// Runs requests to their end from a thread that may block.
    pub fn wait<T>(&self, requests: impl Future<Output = T>) -> T {
        self.runtime.block_on(requests)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> tokio::task::AbortHandle {
        self.runtime.spawn(task).abort_handle()
    }

    /// The logged-in client, for kube-runtime. It does not carry `--as`.
    pub async fn connect(&self) -> Result<kube::Client, ApiError> {
        self.login.client().await
    }

    /// Logs in afresh, and lets the credential plugin use the terminal.
    pub async fn log_in(&self) -> Result<(), ApiError> {
        self.login.interactively().await
    }

    async fn open(&self, call: &Call<'_>) -> Result<Response<Body>, ApiError> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let session = self.login.session().await?;
            let (request, started) = (self.request(call)?, Instant::now());
            let response = async { Ok(timeout(call.deadline, session.client.send(request)).await??) }.await;
            let status = response.as_ref().map(|response| response.status().as_u16());
            trace_request(&self.name, &call.method, &call.url, started, status);
            let response = response?;
            let code = response.status().as_u16();
            if response.status().is_success() {
                session.mark_accepted();
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let body = timeout(DEADLINE, Limited::new(body, LARGEST_REFUSAL).collect()).await?;
            let body = body.map(|it| it.to_bytes()).unwrap_or_default();
            let asked_pause = head.headers.get("retry-after").and_then(|after| after.to_str().ok()?.parse().ok());
            match (code, asked_pause) {
                // Nothing was done, so even a write may be sent again with fresh credentials.
                (401, _) => self.login.reject(&session).await?,
                // Every write has preconditions, so sending one again cannot make its change twice.
                (429 | 503, Some(seconds)) if attempt <= RETRIES_WHEN_ASKED => {
                    sleep(Duration::from_secs(seconds).min(LONGEST_PAUSE)).await;
                }
                (429 | 503, None) if attempt <= RETRIES_UNASKED && (code == 429 || call.method == Method::GET) => {
                    sleep(Duration::from_millis(100 << attempt)).await;
                }
                // The API server says no more than this of a path that it does not serve, but so does a proxy in
                // front of it. Only the API server adds an audit id.
                (404, _) if !is_status(&body) && !head.headers.contains_key("audit-id") => {
                    if call.url == VERSION_PATH {
                        return Err(ApiError::not_kubernetes(&head, &body));
                    }
                    Box::pin(self.version()).await?;
                    return Err(ApiError::from_reply(code, &body));
                }
                (404 | 429 | 500.., _) => return Err(ApiError::from_reply(code, &body)),
                _ if serde_json::from_slice::<Value>(&body).is_ok() => return Err(ApiError::from_reply(code, &body)),
                _ => return Err(ApiError::not_kubernetes(&head, &body)),
            }
        }
    }

    fn request(&self, call: &Call) -> Result<Request<Body>, ApiError> {
        let mut request = Request::builder().method(&call.method).uri(&call.url);
        for (name, value) in &call.headers {
            request = request.header(*name, value.as_bytes());
        }
        let impersonated = match call.acting_as {
            ActingAs::Configured => self.impersonated.as_ref(),
            ActingAs::Caller => None,
            ActingAs::Other(identity) => Some(identity),
        };
        for (name, value) in impersonated.into_iter().flat_map(Identity::headers) {
            request = request.header(name, value.as_bytes());
        }
        let body = call.body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into());
        request.body(body).map_err(|error| ApiError::Garbled(format!("cannot form the request: {error}")))
    }

    async fn fetch<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T, ApiError> {
        let body = timeout(call.deadline, self.open(call).await?.into_body().collect()).await??.to_bytes();
        Ok(serde_json::from_slice(&body)?)
    }
}
