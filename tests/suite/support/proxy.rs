//! A loopback proxy in front of an API server or an APIC, for faults and for seeing what was sent.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tenure::sandbox::tls::TlsServer;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Home, Plane, RUNTIME};

pub enum Fate {
    Pass,
    Reply(u16, Value),
    /// 429, with a pause of so many seconds asked for.
    Throttle(u32),
    /// It is passed on after this edit.
    Rewrite(Box<dyn FnOnce(&mut http::request::Parts) + Send>),
    Hang,
    /// The request takes effect, this runs, and the connection is then cut with no reply.
    PassThenCut(Box<dyn FnOnce() + Send>),
}

#[derive(Clone)]
pub struct Seen {
    pub method: String,
    pub url: String,
    pub token: String,
    pub headers: http::HeaderMap,
    /// It would change something.
    pub is_write: bool,
    pub body: Value,
}

type Hook = Box<dyn FnMut(&Seen) -> Fate + Send>;
type Body = UnsyncBoxBody<Bytes, kube::Error>;

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    hook: Arc<Mutex<Hook>>,
    seen: Arc<Mutex<Vec<Seen>>>,
    /// The writes that the server took.
    applied: Arc<Mutex<Vec<Seen>>>,
    /// Streams opened before the latest freeze never say another word.
    freezes: Arc<AtomicU64>,
    upstream: kube::Client,
}

impl Proxy {
    pub fn new(plane: &Plane) -> Self {
        Self::before(plane.admin().0.0, None)
    }

    /// One that clients send their credentials to. They take any certificate of it.
    pub fn with_tls(plane: &Plane) -> Self {
        Self::before(plane.admin().0.0, TlsServer::self_signed([127, 0, 0, 1].into()).ok())
    }

    /// With `tls` it speaks HTTPS.
    pub fn before(upstream: kube::Client, tls: Option<TlsServer>) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let proxy = Self {
            url: format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap()),
            hook: Arc::new(Mutex::new(Box::new(|_| Fate::Pass))),
            seen: Arc::default(),
            applied: Arc::default(),
            freezes: Arc::default(),
            upstream,
        };
        let serving = proxy.clone();
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                // Otherwise each reply that comes in two pieces waits 40 ms for an acknowledgement.
                stream.set_nodelay(true).unwrap();
                let (proxy, tls) = (serving.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => proxy.serve(tls.accept(stream).await?).await,
                        None => proxy.serve(stream).await,
                    }
                });
            }
        });
        proxy
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Option<()> {
        let service = hyper::service::service_fn(move |request| self.clone().relay(request));
        let stream = hyper_util::rt::TokioIo::new(stream);
        hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
    }

    pub fn applied(&self) -> Vec<Seen> {
        self.applied.lock().unwrap().clone()
    }

    pub fn on(&self, hook: impl FnMut(&Seen) -> Fate + Send + 'static) {
        *self.hook.lock().unwrap() = Box::new(hook);
    }

    /// Like a VPN change: packets are dropped, and no socket is closed.
    pub fn freeze(&self) {
        self.freezes.fetch_add(1, Ordering::SeqCst);
        self.on(|_| Fate::Hang);
    }

    pub fn requests(&self, wanted: impl Fn(&Seen) -> bool) -> Vec<String> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .filter(|seen| wanted(seen))
            .map(|seen| format!("{} {}", seen.method, seen.url))
            .collect()
    }

    pub fn kubeconfig(&self, user: Value) -> Value {
        json!({
            "current-context": "proxied",
            "clusters": [{"name": "proxied", "cluster": {"server": self.url, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "proxied", "user": user}],
            "contexts": [{"name": "proxied", "context": {"cluster": "proxied", "user": "proxied"}}],
        })
    }

    pub fn home(&self) -> Home {
        Home::with_kubeconfig(&self.kubeconfig(json!({})))
    }

    async fn relay(self, request: Request<Incoming>) -> Result<Response<Body>, String> {
        let (mut parts, body) = request.into_parts();
        let body = body.collect().await.map_err(|error| error.to_string())?.to_bytes();
        let (method, url) = (parts.method.to_string(), parts.uri.to_string());
        let token = parts
            .headers
            .remove("authorization")
            .map(|it| it.to_str().unwrap().trim_start_matches("Bearer ").to_owned());
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        let only_asks = url.contains("dryRun") || url.ends_with("reviews") || url.starts_with("/api/aaa");
        let is_write = method != "GET" && !only_asks;
        let seen = Seen {
            method,
            url,
            token: token.unwrap_or_default(),
            headers: parts.headers.clone(),
            is_write,
            body: json,
        };
        let mut fate = (self.hook.lock().unwrap())(&seen);
        if let Fate::Rewrite(edit) = fate {
            edit(&mut parts);
            fate = Fate::Pass;
        }
        self.seen.lock().unwrap().push(seen.clone());
        let opened = self.freezes.load(Ordering::SeqCst);
        let forward = async || {
            let reply = self.upstream.send(Request::from_parts(parts, body.into())).await;
            if is_write && reply.as_ref().is_ok_and(|reply| reply.status().is_success()) {
                self.applied.lock().unwrap().push(seen);
            }
            reply
        };
        match fate {
            Fate::Hang => std::future::pending().await,
            Fate::Reply(code, body) => {
                let body = Full::new(format!("{body}\n").into()).map_err(|never| match never {}).boxed_unsync();
                Ok(Response::builder().status(code).body(body).unwrap())
            }
            Fate::Throttle(seconds) => {
                Ok(Response::builder().status(429).header("retry-after", seconds).body(Body::default()).unwrap())
            }
            Fate::PassThenCut(then) => {
                forward().await.map_err(|error| error.to_string())?;
                then();
                Err("cut".into())
            }
            Fate::Pass | Fate::Rewrite(_) => Ok(forward().await.map_err(|error| error.to_string())?.map(|body| {
                let freezes = self.freezes.clone();
                let frames = BodyStream::new(body).then(move |frame| {
                    let frozen = freezes.load(Ordering::SeqCst) != opened;
                    async move { if frozen { std::future::pending().await } else { frame } }
                });
                BodyExt::boxed_unsync(StreamBody::new(frames))
            })),
        }
    }
}
