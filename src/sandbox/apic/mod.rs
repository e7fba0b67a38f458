//! An APIC simulator: a real object tree behind the REST protocol, over HTTPS.

mod model;
mod protocol;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

pub use model::merge;

use super::tls::TlsServer;
use crate::sources::apic::{Apic, AuthMethod, Credentials, Endpoint, FabricTree, controller_trust};
use crate::sources::http::fingerprint;

const LARGEST_BODY: usize = 1 << 20;

pub struct SimulatorState {
    pub tree: FabricTree,
    pub faults: Faults,
    /// The method and path of every request, latest last. It holds a bounded number.
    pub requests: Vec<String>,
    /// Each valid token, and when it was issued. Clearing this expires them all.
    pub tokens: HashMap<String, Instant>,
    pub token_seconds: u64,
    password: String,
}

#[derive(Default)]
pub struct Faults {
    /// This many requests are answered with a page of HTML.
    pub throttled: usize,
    /// Writes are refused once this many more have been made.
    pub writes_left: Option<usize>,
    /// A reply with more objects than this is refused.
    pub largest_reply: Option<usize>,
    /// Lists leave out their first object, yet count it.
    pub loses_objects: bool,
}

#[derive(Clone)]
pub struct Simulator {
    pub state: Arc<Mutex<SimulatorState>>,
    pub address: SocketAddr,
    /// In PEM.
    pub certificate: String,
    pub fingerprint: String,
}

impl Simulator {
    /// Serves user `admin` until the runtime ends.
    pub fn start(address: SocketAddr, password: &str, runtime: &Handle) -> Result<Self, Box<dyn std::error::Error>> {
        let _context = runtime.enter();
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let (address, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
        let tls = TlsServer::self_signed(address.ip())?;
        let state = Arc::new(Mutex::new(SimulatorState {
            tree: model::small_fabric(),
            faults: Faults::default(),
            requests: Vec::new(),
            tokens: HashMap::new(),
            token_seconds: 600,
            password: password.into(),
        }));
        runtime.spawn(serve(listener, tls.clone(), state.clone()));
        Ok(Self { state, address, certificate: tls.certificate_pem(), fingerprint: fingerprint(&tls.certificate) })
    }

    pub fn client(&self, runtime: &Handle) -> Result<Apic, crate::sources::BadInput> {
        let proof = AuthMethod::Password(self.state.lock().password.clone());
        let credentials = Credentials { user: "admin".into(), domain: None, proof };
        let trust = controller_trust(None, std::slice::from_ref(&self.fingerprint))?;
        Apic::new(Endpoint { hosts: vec![self.address.to_string()], trust, credentials }, runtime)
    }
}

async fn serve(listener: TcpListener, tls: TlsServer, state: Arc<Mutex<SimulatorState>>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, state) = (tls.clone(), state.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            let stream = TokioIo::new(tls.accept(stream).await?);
            let service = hyper::service::service_fn(|request: http::Request<hyper::body::Incoming>| async {
                let (head, body) = request.into_parts();
                let (status, text) = match Limited::new(body, LARGEST_BODY).collect().await {
                    Ok(body) => state.lock().answer(&head, &body.to_bytes()),
                    Err(_) => (http::StatusCode::PAYLOAD_TOO_LARGE, String::new()),
                };
                let mut response = http::Response::new(Full::new(Bytes::from(text)));
                *response.status_mut() = status;
                Ok::<_, Infallible>(response)
            });
            hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}
