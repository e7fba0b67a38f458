//! The HTTP client for clusters, APICs and brokers. It follows no redirect, which would take credentials elsewhere.

mod connector;
mod proxy;
mod self_signed;
mod tls;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

pub use self_signed::self_signed;
pub use tls::{
    ClientCertificate, TlsSettings, Trust, certificates, fingerprint, private_key, spell_fingerprint,
    system_authorities,
};

use self::connector::Connector;
use self::tls::Tls;
use super::{ApiError, error_cause};

const USER_AGENT: &str = concat!("tenure/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub struct HttpClient(Client<Connector, Body>);

impl HttpClient {
    /// Without a proxy, the environment's is used.
    pub fn new(tls: TlsSettings, proxy: Option<&str>, connect_deadline: Duration) -> Result<Self, String> {
        let connector = Connector::new(Tls::new(tls).map_err(|error| error_cause(&error))?, proxy, connect_deadline);
        Ok(Self(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector)))
    }

    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, ApiError> {
        request.headers_mut().entry("user-agent").or_insert(HeaderValue::from_static(USER_AGENT));
        self.0.request(request).await.map_err(|error| ApiError::Unreachable(error_cause(&error)))
    }

    /// Sends a request and reads the whole reply, of at most `largest` bytes.
    pub async fn exchange(
        &self,
        request: http::request::Builder,
        body: &str,
        deadline: Duration,
        largest: usize,
    ) -> Result<Response<Bytes>, ApiError> {
        let request = request.body(body.as_bytes().to_vec().into());
        let request = request.map_err(|error| ApiError::Garbled(format!("cannot form the request: {error}")))?;
        let exchange = async {
            let (head, body) = self.send(request).await?.into_parts();
            let body = Limited::new(body, largest).collect().await.map_err(|error| {
                match error.downcast::<hyper::Error>() {
                    Ok(error) => ApiError::Unreachable(error_cause(&error)),
                    Err(_) => ApiError::Garbled(format!("the reply is larger than the limit of {} MiB", largest >> 20)),
                }
            })?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        timeout(deadline, exchange).await?
    }
}

/// tenure's own, with a remark for whoever reads the server's log.
pub fn user_agent_with(remark: &str) -> String {
    format!("{USER_AGENT} ({remark})")
}

pub fn basic_auth(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

fn host_of(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn port_of(uri: &Uri) -> u16 {
    let usual = match uri.scheme_str() {
        Some("https") => 443,
        Some("socks5" | "socks5h") => 1080,
        _ => 80,
    };
    uri.port_u16().unwrap_or(usual)
}
