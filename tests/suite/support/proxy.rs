//! A loopback proxy in front of the real API server, for faults and for seeing what was sent.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::{Home, Plane, RUNTIME};

pub enum Fate {
    Pass,
    Reply(u16, Value),
    Hang,
    /// The request takes effect, this runs, and the connection is then cut with no reply.
    PassThenCut(Box<dyn FnOnce() + Send>),
}

pub struct Seen {
    pub method: String,
    pub url: String,
    pub token: String,
    /// It would change something.
    pub is_write: bool,
}

type Hook = Box<dyn FnMut(&Seen) -> Fate + Send>;
type Body = UnsyncBoxBody<Bytes, kube::Error>;

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    hook: Arc<Mutex<Hook>>,
    seen: Arc<Mutex<Vec<Seen>>>,
    /// Streams opened before the latest freeze never say another word.
    freezes: Arc<AtomicU64>,
    upstream: kube::Client,
}

impl Proxy {
    pub fn new(plane: &Plane) -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            hook: Arc::new(Mutex::new(Box::new(|_| Fate::Pass))),
            seen: Arc::default(),
            freezes: Arc::default(),
            upstream: plane.admin().0.0,
        };
        let serving = proxy.clone();
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let proxy = serving.clone();
                let service = hyper::service::service_fn(move |request| proxy.clone().relay(request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
                );
            }
        });
        proxy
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
            "clusters": [{"name": "proxied", "cluster": {"server": self.url}}],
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
        let is_write = method != "GET" && !url.contains("dryRun") && !url.ends_with("reviews");
        let seen = Seen { method, url, token: token.unwrap_or_default(), is_write };
        let fate = (self.hook.lock().unwrap())(&seen);
        self.seen.lock().unwrap().push(seen);
        let opened = self.freezes.load(Ordering::SeqCst);
        let forward = || self.upstream.send(Request::from_parts(parts, body.into()));
        match fate {
            Fate::Hang => std::future::pending().await,
            Fate::Reply(code, body) => {
                let body = Full::new(format!("{body}\n").into()).map_err(|never| match never {}).boxed_unsync();
                Ok(Response::builder().status(code).body(body).unwrap())
            }
            Fate::PassThenCut(then) => {
                forward().await.map_err(|error| error.to_string())?;
                then();
                Err("cut".into())
            }
            Fate::Pass => Ok(forward().await.map_err(|error| error.to_string())?.map(|body| {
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
