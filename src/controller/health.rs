//! `/healthz` says that the process runs, `/readyz` that it sees all that it needs, and `/metrics` what it finds.

use std::sync::Arc;

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::metrics;
use crate::engine::{Engine, StoreView};
use crate::sources::{Kind, Source};

fn answer(path: &str, store: &StoreView, needed: &[&Kind]) -> Response<String> {
    let lack = |source: &Source| needed.iter().find_map(|kind| source.collection(kind).state.gap_reason());
    let (status, text) = match (path, store.sources.iter().find_map(lack)) {
        ("/readyz", Some(lack)) => (StatusCode::SERVICE_UNAVAILABLE, lack),
        ("/healthz" | "/readyz", _) => (StatusCode::OK, "ok".into()),
        ("/metrics", _) => (StatusCode::OK, metrics::render(store)),
        _ => (StatusCode::NOT_FOUND, String::new()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(metrics::CONTENT_TYPE));
    response
}

pub async fn serve(listener: TcpListener, engine: Arc<Engine>, needed: Vec<&'static Kind>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (engine, needed) = (engine.clone(), needed.clone());
        let service = service_fn(move |request: Request<_>| {
            let (store, needed) = (engine.store_view(engine.sources.store().snapshot()), needed.clone());
            let path = request.uri().path().to_owned();
            tokio::task::spawn_blocking(move || answer(&path, &store, &needed))
        });
        tokio::spawn(http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service));
    }
}
