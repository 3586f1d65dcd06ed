//! HTTP: logs each request, lets a fault strike it, and otherwise passes it to the API.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use anyhow::{Result, bail};
use axum::{body::Body, extract::Query};
use hyper::{Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::{
    Call, Effect, KeyPair, Refusal, Route,
    api::{self, Reply, Request},
    panel::Shared,
};

const MAX_BODY: usize = 8 << 20;
const PROXY_PAGE: &str = "<!DOCTYPE html>\n<html><body><h1>We will be back soon</h1></body></html>\n";

pub fn acceptor(pair: &KeyPair) -> Result<TlsAcceptor> {
    let chain = vec![CertificateDer::from_pem_slice(pair.cert.as_bytes())?];
    let config = rustls::ServerConfig::builder_with_provider(crate::crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(pair.key.as_bytes())?)?;
    Ok(Arc::new(config).into())
}

pub async fn connection(shared: Arc<Shared>, tls: Option<TlsAcceptor>, stream: TcpStream) -> Result<()> {
    let service = service_fn(move |request| {
        // In a task of its own, because the panel finishes what it began even when the caller hangs up.
        let handling = tokio::spawn(handle(shared.clone(), request));
        async { handling.await? }
    });
    let http = http1::Builder::new();
    match tls {
        Some(tls) => http.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await?,
        None => http.serve_connection(TokioIo::new(stream), service).await?,
    }
    Ok(())
}

/// An error closes the connection with no reply.
async fn handle(shared: Arc<Shared>, request: hyper::Request<Incoming>) -> Result<Response<Body>> {
    let mut request = read(request).await?;
    let (number, effect, healed) = {
        let mut traffic = shared.traffic.lock();
        request.call.service = service_name(&shared, &mut traffic.names, &request);
        let effect = traffic.faults.iter_mut().find_map(|fault| fault.strike(&request.call));
        traffic.arrived += 1;
        let number = traffic.arrived;
        traffic.calls.insert(number, request.call.clone());
        if matches!(effect, Some(Effect::HangThenLand | Effect::StatusThenLand(_))) {
            traffic.late.push((number, request.clone()));
        }
        (number, effect, traffic.healed.clone())
    };
    let mut response = Response::builder().header("x-request-id", uuid::Uuid::new_v4().to_string());
    let mut content_type = "application/json";
    let act = act(&shared, &request, number);
    let reply = match effect {
        None => act.await?,
        Some(Effect::Status(status)) => Reply::error(status, "Injected fault"),
        Some(Effect::Refuse(code)) => Refusal::new(code, "", "", "Injected refusal").into(),
        Some(Effect::Unsuccessful) => Reply::unsuccessful("Injected fault"),
        Some(Effect::CutOff) => Reply { status: 200, body: r#"{"id": "0b7e", "status": "runn"#.into() },
        Some(Effect::Reply(status, body)) => Reply { status, body },
        Some(Effect::Throttle(seconds)) => {
            response = response.header("retry-after", seconds);
            Reply::error(429, "Too Many Attempts.")
        }
        Some(Effect::Html(status) | Effect::StatusThenLand(status)) => {
            content_type = "text/html";
            Reply { status, body: PROXY_PAGE.into() }
        }
        Some(Effect::Alter(pointer, value)) => act.await?.altered(pointer, value),
        Some(Effect::AnotherObject) => {
            let reply = act.await?;
            api::about_another(&shared.state.lock(), &request).map_or(reply, |other| Reply::new(200, &other))
        }
        Some(Effect::HangThenLand) => {
            healed.cancelled().await;
            bail!("no reply");
        }
        Some(Effect::Hold) => {
            healed.cancelled().await;
            act.await?
        }
        Some(Effect::Delay(time)) => {
            tokio::time::sleep(time).await;
            act.await?
        }
        Some(silent @ (Effect::Disconnect | Effect::Hang | Effect::ApplyThenDisconnect | Effect::ApplyThenHang)) => {
            if matches!(silent, Effect::ApplyThenDisconnect | Effect::ApplyThenHang) {
                act.await?;
            }
            if matches!(silent, Effect::Hang | Effect::ApplyThenHang) {
                healed.cancelled().await;
            }
            bail!("no reply");
        }
    };
    shared.traffic.lock().calls.entry(number).and_modify(|call| call.status = Some(reply.status));
    Ok(response.status(reply.status).header("content-type", content_type).body(reply.body.into())?)
}

async fn act(shared: &Arc<Shared>, request: &Request, number: u64) -> Result<Reply> {
    let reply = shared.answer(request);
    let reloading = shared.clone();
    // After reads too: one may be the first to find that provisioning has ended.
    let reloaded = tokio::task::spawn_blocking(move || reloading.reload()).await?;
    shared.note_handled(number);
    Ok(reloaded.map_or_else(|error| Reply::error(500, &format!("{error:#}")), |()| reply))
}

async fn read(request: hyper::Request<Incoming>) -> Result<Request> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(Body::new(body), MAX_BODY).await?;
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let says_json = |name| header(name).is_some_and(|value| value.contains("application/json"));
    let (route, ids) = Route::of(head.method.as_str(), head.uri.path());
    Ok(Request {
        ids: ids.into_iter().map(Into::into).collect(),
        query: Query::try_from_uri(&head.uri).map(|Query(query)| query).unwrap_or_default(),
        speaks_json: says_json("accept") && (body.is_empty() || says_json("content-type")),
        call: Call {
            route,
            method: head.method.to_string(),
            path: head.uri.to_string(),
            service: None,
            body: serde_json::from_slice(&body).unwrap_or(Value::Null),
            idempotency_key: header("idempotency-key").map(Into::into),
            bearer: header("authorization").and_then(|value| value.strip_prefix("Bearer ")).map(Into::into),
            at: Instant::now(),
            handled: false,
            status: None,
        },
    })
}

/// Names are remembered, so that calls about a load balancer that was refused or is gone have one too.
fn service_name(shared: &Shared, names: &mut BTreeMap<String, String>, request: &Request) -> Option<String> {
    let text = |field: &str| request.call.body[field].as_str();
    let (id, name) = match request.call.route {
        Route::Create => (text("service_uid")?, text("service_name").map(Into::into)),
        Route::Lookup => (request.query("uid"), None),
        _ => {
            let id = request.ids.first()?;
            let state = shared.state.lock();
            let known =
                state.load_balancers.values().find(|balancer| balancer.id == *id || balancer.instance_id == *id);
            (id.as_str(), known.map(|balancer| balancer.service_name.clone()))
        }
    };
    names.extend(name.map(|name| (id.to_owned(), name)));
    names.get(id).cloned()
}
