//! The plain HTTP server for `/healthz`, `/readyz` and `/metrics`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::health::Health;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; choose another address with {flag} (port 0 picks a free one)")]
pub struct ListenError {
    address: SocketAddr,
    flag: &'static str,
    cause: io::Error,
}

/// Binds the address that `flag` gave, and returns the one really bound.
pub async fn listen(address: SocketAddr, flag: &'static str) -> Result<(TcpListener, SocketAddr), ListenError> {
    let failed = |cause| ListenError { address, flag, cause };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

/// Serves in the background for the rest of the process's life, so that probes are still answered during shutdown.
pub async fn serve(address: SocketAddr, health: Health, metrics: Registry) -> Result<SocketAddr, ListenError> {
    let (listener, address) = listen(address, "--http-address").await?;
    let (liveness, metrics) = (health.clone(), Arc::new(metrics));
    let routes = Router::new()
        .route("/healthz", get(move || std::future::ready(verdict(liveness.live()))))
        .route("/readyz", get(move || std::future::ready(readiness(&health))))
        .route("/metrics", get(move || std::future::ready(scrape(&metrics))));
    tokio::spawn(axum::serve(listener, routes).into_future());
    tracing::info!(%address, "serving health and metrics");
    Ok(address)
}

fn readiness(health: &Health) -> (StatusCode, String) {
    let (status, text) = verdict(health.ready());
    match health.warnings() {
        Some(warnings) => (status, format!("{text}{warnings}\n")),
        None => (status, text),
    }
}

fn verdict(checked: Result<(), String>) -> (StatusCode, String) {
    match checked {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(reasons) => (StatusCode::SERVICE_UNAVAILABLE, reasons + "\n"),
    }
}

fn scrape(metrics: &Registry) -> Response {
    let mut text = String::new();
    match encode(&mut text, metrics) {
        Ok(()) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
