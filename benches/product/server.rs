//! The in-memory API on a loopback port, for the binary to talk to.

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tenure::sandbox::Api;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::Result;

/// Returns a kubeconfig with that many contexts on it.
pub fn serve(api: &Api, contexts: usize, runtime: &Runtime) -> Result<Value> {
    let _context = runtime.enter();
    let (listener, client) = (runtime.block_on(TcpListener::bind("127.0.0.1:0"))?, api.client("admin"));
    let server = format!("http://{}", listener.local_addr()?);
    let answer = move |request: http::Request<Incoming>| {
        let client = client.clone();
        async move {
            let (parts, body) = request.into_parts();
            let body = body.collect().await.map_err(kube::Error::HyperError)?.to_bytes();
            client.send(http::Request::from_parts(parts, body.into())).await
        }
    };
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer.clone())));
        }
    });
    let context = |n| json!({"name": format!("c{n}"), "context": {"cluster": "sandbox", "user": "admin"}});
    Ok(json!({
        "current-context": "c0",
        "contexts": (0..contexts).map(context).collect::<Value>(),
        "clusters": [{"name": "sandbox", "cluster": {"server": server}}],
        "users": [{"name": "admin", "user": {}}],
    }))
}
