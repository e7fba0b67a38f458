//! Opens a connection: TCP or a proxy's tunnel, and then TLS.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tower::ServiceExt;

use super::proxy::proxy_for;
use super::tls::Tls;
use super::{Stream, host_of, port_of};
use crate::sources::error_cause;

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// The connectors below assume a port of their own where a URL has none.
fn with_port(uri: &Uri) -> io::Result<Uri> {
    let (scheme, host) = (uri.scheme_str().unwrap_or("http"), uri.host().unwrap_or_default());
    format!("{scheme}://{host}:{}", port_of(uri)).parse().map_err(io::Error::other)
}

type Link = TokioIo<Box<dyn Stream>>;

#[derive(Clone)]
enum ProxyChoice {
    /// Through the configured proxy, or else the environment's, if one applies.
    Usual(Option<Arc<str>>),
    /// For the connection to a proxy.
    Direct,
}

#[derive(Clone)]
pub struct Connector {
    tcp: HttpConnector,
    tls: Arc<Tls>,
    proxy: ProxyChoice,
}

impl Connector {
    pub fn new(tls: Tls, proxy: Option<&str>, deadline: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(deadline));
        Self { tcp, tls: tls.into(), proxy: ProxyChoice::Usual(proxy.map(Into::into)) }
    }

    async fn connect(self, target: Uri) -> io::Result<Link> {
        let proxy = match &self.proxy {
            ProxyChoice::Usual(configured) => proxy_for(&target, configured.as_deref()).map_err(io::Error::other)?,
            ProxyChoice::Direct => None,
        };
        let stream: Box<dyn Stream> = match proxy {
            Some(proxy) => self.tunnel(&proxy, with_port(&target)?).await?.into_inner(),
            None => Box::new(self.tcp.oneshot(with_port(&target)?).await.map_err(io::Error::other)?.into_inner()),
        };
        Ok(TokioIo::new(match target.scheme_str() {
            Some("https") => self.tls.connect(host_of(&target), stream).await.map_err(io::Error::other)?,
            _ => stream,
        }))
    }

    async fn tunnel(&self, proxy: &Intercept, target: Uri) -> io::Result<Link> {
        let (address, direct) = (proxy.uri(), Self { proxy: ProxyChoice::Direct, ..self.clone() });
        let link = if address.scheme_str().is_some_and(|it| it.starts_with("socks")) {
            let mut socks = SocksV5::new(address.clone(), direct);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.oneshot(target).await.map_err(|error| error_cause(&error))
        } else {
            let mut tunnel = Tunnel::new(address.clone(), direct);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            tunnel.oneshot(target).await.map_err(|error| error_cause(&error))
        };
        link.map_err(|cause| io::Error::other(format!("proxy {address}: {cause}")))
    }
}

impl tower::Service<Uri> for Connector {
    type Response = Link;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Link>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Ok(()).into()
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        Box::pin(self.clone().connect(target))
    }
}
