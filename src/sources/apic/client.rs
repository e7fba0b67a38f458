//! Requests to a cluster of controllers: one shared session, back-off when throttled, and failover.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use http::{Method, Request};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use url::Url;

use super::tree::Node;
use super::{AuthMethod, Credentials, Dn, ManagedObject};
use crate::sources::http::{HttpClient, TlsSettings, Trust};
use crate::sources::{Actor, ApiError, Backend, BackendKind, BadInput, Identity, trace_request};
use crate::text::Str;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The APIC gives up on a request after 90 seconds.
const REQUEST_DEADLINE: Duration = Duration::from_secs(100);
const LARGEST_REPLY: usize = 1 << 30;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PAUSES: u32 = 5;

pub struct Endpoint {
    /// Controllers of one fabric, as URLs or host names.
    pub hosts: Vec<String>,
    pub trust: Trust,
    pub credentials: Credentials,
}

pub struct Apic {
    pub name: Str,
    /// What tells this fabric from another.
    pub address: Str,
    controllers: Vec<Url>,
    current: AtomicUsize,
    credentials: Credentials,
    http: HttpClient,
    session: Mutex<ApicSession>,
    pub(in crate::sources) runtime: Handle,
}

enum ApicSession {
    None,
    Open {
        controller: usize,
        token: String,
        refresh_at: SystemTime,
    },
    /// A wrong password is not tried again, as that would lock the account.
    Rejected(ApiError),
}

pub(super) struct ApicReply {
    pub total: usize,
    /// How many results this reply holds. `objects` has their descendants too.
    pub results: usize,
    pub objects: Vec<ManagedObject>,
}

fn controller_url(host: &str) -> Result<Url, BadInput> {
    let text = if host.contains("://") { host.to_owned() } else { format!("https://{host}") };
    let bad = |cause: &dyn std::fmt::Display| BadInput::new(crate::text::without_url_credentials(&text), cause);
    match Url::parse(&text).map_err(|error| bad(&error))? {
        url if url.scheme() != "https" => Err(bad(&"an APIC is reached over https only")),
        url if !url.username().is_empty() || url.password().is_some() => {
            Err(bad(&"give the login in ACI_USERNAME and ACI_PASSWORD, not in the address"))
        }
        url => Ok(url),
    }
}

impl Backend for Apic {
    fn kind(&self) -> BackendKind {
        super::APIC
    }

    fn name(&self) -> &Str {
        &self.name
    }

    fn address(&self) -> &Str {
        &self.address
    }

    fn id(&self) -> Result<Str, ApiError> {
        Ok(self.address.clone())
    }

    fn actor(&self) -> Result<Actor, ApiError> {
        Ok(Actor { user: Identity::user(&self.user(), &[]), caller: None })
    }
}

impl Apic {
    pub fn new(Endpoint { hosts, trust, credentials }: Endpoint, runtime: &Handle) -> Result<Self, BadInput> {
        let controllers: Vec<_> = hosts.iter().map(|host| controller_url(host)).try_collect()?;
        let address = controllers.iter().map(|url| url.origin().ascii_serialization()).sorted().join(" ");
        let tls = TlsSettings { trust, ..TlsSettings::default() };
        Ok(Self {
            name: "apic".into(),
            address: address.into(),
            controllers,
            current: AtomicUsize::new(0),
            credentials,
            http: HttpClient::new(tls, None, CONNECT_DEADLINE).map_err(|error| BadInput::new("TLS", error))?,
            session: Mutex::new(ApicSession::None),
            runtime: runtime.clone(),
        })
    }

    pub fn user(&self) -> String {
        self.credentials.login_name()
    }

    pub fn wait<T>(&self, requests: impl Future<Output = T>) -> T {
        self.runtime.block_on(requests)
    }

    /// Every request may be repeated: the APIC's writes are idempotent.
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        query: &str,
        body: &str,
    ) -> Result<ApicReply, ApiError> {
        let (mut pauses, mut unreachable, mut has_logged_in_again) = (0, Vec::new(), false);
        loop {
            let controller = self.current.load(Ordering::Relaxed);
            let attempt = async {
                let token = self.token(controller).await?;
                self.send(controller, method.clone(), path, query, body, token.as_deref()).await
            };
            match attempt.await {
                Err(ApiError::Unreachable(cause)) => {
                    unreachable.push(cause);
                    if unreachable.len() == self.controllers.len() {
                        return Err(ApiError::Unreachable(unreachable.join("; ")));
                    }
                    self.current.store((controller + 1) % self.controllers.len(), Ordering::Relaxed);
                }
                Err(ApiError::Status { code: 429, .. }) if pauses < PAUSES => {
                    tokio::time::sleep(FIRST_PAUSE * 2_u32.pow(pauses)).await;
                    pauses += 1;
                }
                // 403 is an expired token or a lack of rights, and only a new login tells which.
                Err(ApiError::Status { code: 403, .. }) if !has_logged_in_again => {
                    has_logged_in_again = true;
                    *self.session.lock().await = ApicSession::None;
                }
                result => return result,
            }
        }
    }

    async fn token(&self, controller: usize) -> Result<Option<String>, ApiError> {
        let AuthMethod::Password(password) = &self.credentials.proof else { return Ok(None) };
        let mut session = self.session.lock().await;
        let refreshed = match &*session {
            ApicSession::Rejected(error) => return Err(error.clone()),
            ApicSession::Open { controller: own, token, refresh_at } if *own == controller => {
                if SystemTime::now() < *refresh_at {
                    return Ok(Some(token.clone()));
                }
                self.send(controller, Method::GET, "aaaRefresh", "", "", Some(token)).await.ok()
            }
            _ => None,
        };
        let login = json!({"aaaUser": {"attributes": {"name": self.user(), "pwd": password}}}).to_string();
        let reply = match refreshed {
            Some(reply) => reply,
            None => match self.send(controller, Method::POST, "aaaLogin", "", &login, None).await {
                Err(ApiError::Status { code: 401, message }) => {
                    let error = ApiError::Status { code: 401, message: format!("login as {}: {message}", self.user()) };
                    *session = ApicSession::Rejected(error.clone());
                    return Err(error);
                }
                reply => reply?,
            },
        };
        let grant = reply.objects.first().filter(|grant| !grant.get("token").is_empty());
        let grant = grant.ok_or_else(|| ApiError::Garbled("the APIC's login reply holds no token".into()))?;
        let life = Duration::from_secs(grant.get("refreshTimeoutSeconds").parse::<u32>().unwrap_or(300).into());
        let token = grant.get("token").to_owned();
        *session = ApicSession::Open { controller, token: token.clone(), refresh_at: SystemTime::now() + life / 2 };
        Ok(Some(token))
    }

    async fn send(
        &self,
        controller: usize,
        method: Method,
        path: &str,
        query: &str,
        body: &str,
        token: Option<&str>,
    ) -> Result<ApicReply, ApiError> {
        let mut url = self.controllers[controller].clone();
        url.set_path(&format!("/api/{}.json", path.replace('%', "%25")));
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        let origin = url.origin().ascii_serialization();
        let signed = format!("{method}{}{body}", percent_decode_str(&url.as_str()[origin.len()..]).decode_utf8_lossy());
        let cookie = self.credentials.signature_cookies(&signed).or(token.map(|token| format!("APIC-cookie={token}")));
        let request = Request::builder().method(&method).uri(url.as_str());
        let request = cookie.into_iter().fold(request, |request, cookie| request.header("cookie", cookie));
        let lost = |error| ApiError::Unreachable(format!("{origin}: {error}"));
        let started = Instant::now();
        let response = self.http.exchange(request, body, REQUEST_DEADLINE, LARGEST_REPLY).await.map_err(lost);
        let status = response.as_ref().map(|response| response.status().as_u16());
        trace_request(&self.name, &method, path, started, status);
        let response = response?;
        let status = response.status().as_u16();
        // A login's reply lists the user's rights in classes that have no place in the tree.
        decode(status, response.body(), path.starts_with("aaa"))
    }
}

fn decode(status: u16, body: &[u8], only_top: bool) -> Result<ApicReply, ApiError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ApicEnvelope {
        total_count: Option<Str>,
        imdata: Vec<Node>,
    }
    let envelope = match serde_json::from_slice::<ApicEnvelope>(body) {
        Ok(envelope) if ![429, 503].contains(&status) => envelope,
        // When busy, the web server in front of the API answers in HTML.
        _ if [404, 405, 429, 500, 501, 502, 503, 504].contains(&status) => {
            let message = format!("the APIC is throttling or overloaded (HTTP {status}); try again later");
            return Err(ApiError::Status { code: 429, message });
        }
        _ => return Err(ApiError::Garbled(format!("the reply (HTTP {status}) is not an APIC's"))),
    };
    let (results, mut objects) = (envelope.imdata.len(), Vec::new());
    for node in envelope.imdata {
        if only_top || node.is_error() {
            objects.extend(node.top());
        } else {
            node.flatten(&Dn::default(), &mut objects).map_err(ApiError::Garbled)?;
        }
    }
    let error = objects.iter().find(|mo| mo.class == "error");
    if status != 200 || error.is_some() {
        let said = error.map(|error| format!("APIC error {}: {}", error.get("code"), error.get("text")));
        return Err(ApiError::Status { code: status, message: said.unwrap_or(format!("HTTP {status}")) });
    }
    Ok(ApicReply {
        total: envelope.total_count.and_then(|total| total.parse().ok()).unwrap_or(results),
        results,
        objects,
    })
}
