//! `/healthz` says that the process runs, and `/readyz` that it sees all that it needs.

use std::convert::Infallible;

use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use crate::sources::{Kind, Store};

pub async fn serve(listener: TcpListener, store: Store, kinds: Vec<&'static Kind>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (store, kinds) = (store.clone(), kinds.clone());
        let answer = move |request: Request<_>| {
            let lack = |source: &crate::sources::Source| {
                kinds.iter().find_map(|kind| source.collection(kind).state.gap_reason())
            };
            let (status, text) = match (request.uri().path(), store.snapshot().iter().find_map(lack)) {
                ("/readyz", Some(lack)) => (StatusCode::SERVICE_UNAVAILABLE, lack),
                ("/healthz" | "/readyz", _) => (StatusCode::OK, "ok".into()),
                _ => (StatusCode::NOT_FOUND, String::new()),
            };
            let mut response = Response::new(text);
            *response.status_mut() = status;
            std::future::ready(Ok::<_, Infallible>(response))
        };
        tokio::spawn(
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service_fn(answer)),
        );
    }
}
