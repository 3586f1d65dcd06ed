//! Requests through a load balancer.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use reqwest::{Certificate, ClientBuilder, RequestBuilder, redirect::Policy, tls::TlsInfo};
use tokio::{sync::oneshot, task::JoinHandle};

/// How many requests got each answer.
pub type Tally = BTreeMap<String, usize>;

/// A client that uses no proxy, follows no redirect, and trusts only `authority` (PEM), if that is given.
pub fn client(authority: Option<&str>) -> Result<ClientBuilder> {
    _ = panel_sim::crypto_provider().install_default();
    let roots = Certificate::from_pem_bundle(authority.unwrap_or_default().as_bytes())?;
    let builder = reqwest::Client::builder().no_proxy().redirect(Policy::none()).tls_certs_only(roots);
    Ok(builder.timeout(Duration::from_mins(1)))
}

/// The body of a successful reply, trimmed.
pub async fn text(request: RequestBuilder) -> Result<String> {
    Ok(request.send().await?.error_for_status()?.text().await?.trim().into())
}

/// One request, on a new connection.
pub async fn get(address: SocketAddr, path: &str) -> Result<String> {
    text(client(None)?.build()?.get(format!("http://{address}{path}"))).await
}

/// One request with a `Host` header.
pub async fn get_host(address: SocketAddr, host: &str, path: &str) -> Result<String> {
    text(client(None)?.build()?.get(format!("http://{address}{path}")).header("host", host)).await
}

/// One request over TLS for `domain`, trusting `authority`. Returns the body and the server's certificate as DER.
pub async fn get_tls(address: SocketAddr, domain: &str, authority: &str) -> Result<(String, Vec<u8>)> {
    let client = client(Some(authority))?.resolve(domain, address).tls_info(true).build()?;
    let reply = client.get(format!("https://{domain}:{}/", address.port())).send().await?.error_for_status()?;
    let certificate = reply.extensions().get().and_then(TlsInfo::peer_certificate).context("no certificate")?.to_vec();
    Ok((reply.text().await?.trim().into(), certificate))
}

/// Makes `count` requests, each on a new connection, and fails if any does.
pub async fn tally(address: SocketAddr, count: usize) -> Result<Tally> {
    tally_at(address, "/", count).await
}

/// [`tally`], for another path than `/`.
pub async fn tally_at(address: SocketAddr, path: &str, count: usize) -> Result<Tally> {
    let mut tally = Tally::new();
    for _ in 0..count {
        *tally.entry(get(address, path).await?).or_default() += 1;
    }
    Ok(tally)
}

/// Steady requests in the background.
#[must_use = "dropping it stops the requests"]
pub struct Load {
    stop: oneshot::Sender<()>,
    requests: JoinHandle<Result<Tally>>,
}

impl Load {
    pub fn start(address: SocketAddr) -> Self {
        let (stop, mut stopped) = oneshot::channel();
        let requests = tokio::spawn(async move {
            let mut tally = Tally::new();
            loop {
                *tally.entry(get(address, "/").await.context("a request failed under load")?).or_default() += 1;
                if tokio::time::timeout(Duration::from_millis(5), &mut stopped).await.is_ok() {
                    return Ok(tally);
                }
            }
        });
        Self { stop, requests }
    }

    /// Stops, and fails if any request did.
    pub async fn finish(self) -> Result<Tally> {
        drop(self.stop);
        self.requests.await?
    }
}
