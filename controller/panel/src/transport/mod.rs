//! One HTTP call to the panel, with all that both APIs share: pace, token, deadline, size cap and metrics.

mod idempotency;
mod pace;
mod reply;
pub(crate) mod scrub;

use std::sync::Arc;
use std::time::Duration;

use hypervisor_process::trust::Roots;
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use url::Url;

use self::idempotency::Unanswered;
use self::pace::Pace;
pub use self::pace::Priority;
use self::reply::Reply;
use crate::config::{CloudConfig, ConfigError, is_loopback};
use crate::error::Error;
use crate::metrics::Metrics;
use crate::token::Token;

const LARGEST_REPLY: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// For each call, from when the rate limit lets it start.
    pub timeout: Duration,
    /// Calls a second; 0 is unlimited.
    pub qps: f64,
    pub metrics: Metrics,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), qps: 50.0, metrics: Metrics::default() }
    }
}

#[derive(Debug)]
pub(crate) struct Transport {
    http: reqwest::Client,
    base: Url,
    pub token: Arc<Token>,
    options: ClientOptions,
    pace: Pace,
    unanswered: Unanswered,
}

/// A request that is yet to be sent.
pub(crate) struct Call<'a> {
    method: Method,
    /// The method and the path, with `{}` around each part that varies. It is also the metrics' label.
    route: &'static str,
    parts: &'a [&'a str],
    query: Option<(&'static str, &'a str)>,
    /// The object that a write changes, and the JSON to send.
    write: Option<(&'a str, Vec<u8>)>,
}

impl<'a> Call<'a> {
    /// `parts` fill the route's placeholders in order.
    pub fn new(route: &'static str, parts: &'a [&'a str]) -> Self {
        let method = route.split(' ').next().and_then(|method| method.parse().ok()).unwrap_or_default();
        Self { method, route, parts, query: None, write: None }
    }

    pub fn query(self, name: &'static str, value: &'a str) -> Self {
        Self { query: Some((name, value)), ..self }
    }

    pub fn body(self, object: &'a str, body: &impl Serialize) -> Self {
        // Our bodies are plain structs with string keys, which always serialise.
        Self { write: Some((object, serde_json::to_vec(body).unwrap_or_default())), ..self }
    }

    fn url(&self, base: &Url) -> Url {
        let mut url = base.clone();
        let mut parts = self.parts.iter().copied();
        if let Ok(mut path) = url.path_segments_mut() {
            let segments = self.route.split('/').skip(1);
            path.pop_if_empty()
                .extend(segments.filter_map(|s| if s.starts_with('{') { parts.next() } else { Some(s) }));
        }
        if let Some((name, value)) = self.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }
}

impl Transport {
    pub fn new(
        config: &CloudConfig,
        base: Url,
        token: Arc<Token>,
        options: ClientOptions,
    ) -> Result<Self, ConfigError> {
        let http = http_client(config, &base, options.timeout)?;
        Ok(Self { http, base, token, pace: Pace::new(options.qps), options, unanswered: Unanswered::default() })
    }

    pub async fn send<T: DeserializeOwned>(&self, priority: Priority, call: Call<'_>) -> Result<T, Error> {
        self.pace.admit(priority).await;
        let token = self.token.current().map_err(|detail| Error::Unauthorized { status: None, detail })?;
        let url = call.url(&self.base);
        let mut request = self.http.request(call.method.clone(), url.clone());
        request = request.bearer_auth(token.expose_secret()).header(ACCEPT, "application/json");
        if let Some((object, body)) = &call.write {
            let key = self.unanswered.key(object, (url.as_str(), body)).to_string();
            request = request.header("Idempotency-Key", key).header("Content-Type", "application/json");
            request = request.body(body.clone());
        }

        let started = Instant::now();
        let reply = self.exchange(request, &call).await;
        let status = match &reply {
            Ok(reply) => reply.status.as_str().to_owned(),
            Err(Broken::Transfer(error)) if error.is_timeout() => "timeout".into(),
            Err(_) => "error".into(),
        };
        tracing::debug!(route = call.route, status, took = ?started.elapsed(), "called the panel");
        self.options.metrics.observe(call.route, status, started.elapsed());

        let reply = reply.map_err(|broken| self.explain(&broken))?;
        if reply.succeeded() {
            return reply.decode();
        }
        let sent = call.write.and_then(|(_, body)| serde_json::from_slice(&body).ok()).unwrap_or_default();
        let mut secrets = vec![token.expose_secret()];
        scrub::secrets_in(&sent, &mut secrets);
        Err(reply.failure(&secrets, self.token.expiry()))
    }

    /// Notes that the outcome of an object's last write is known, so that its key is not used again.
    pub fn settle(&self, object: &str) {
        self.unanswered.settle(object);
    }

    async fn exchange(&self, request: RequestBuilder, call: &Call<'_>) -> Result<Reply, Broken> {
        let mut response = request.send().await.map_err(Broken::Transfer)?;
        if let Some((object, _)) = call.write {
            self.settle(object);
        }
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        if let Some(wait) = Reply::pause(status, &headers) {
            self.pace.pause(wait);
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(Broken::Transfer)? {
            if body.len() + chunk.len() > LARGEST_REPLY {
                return Err(Broken::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { status, headers, body })
    }

    fn explain(&self, broken: &Broken) -> Error {
        let panel = self.base.origin().ascii_serialization();
        let detail = match broken {
            Broken::TooLarge => format!("the panel's reply is over {} MiB; check api-url", LARGEST_REPLY >> 20),
            Broken::Transfer(error) if error.is_timeout() => {
                format!("the panel at {panel} did not answer within {:?}", self.options.timeout)
            }
            Broken::Transfer(error) if error.is_connect() => {
                let cause = root_cause(error);
                let fix = if cause.contains("certificate") { "set ca-file to its CA" } else { "check api-url" };
                format!("cannot connect to the panel at {panel}: {cause}; {fix}")
            }
            Broken::Transfer(error) => format!("the connection to the panel at {panel} broke: {}", root_cause(error)),
        };
        Error::Unavailable { detail, sent: !matches!(broken, Broken::Transfer(error) if error.is_connect()) }
    }
}

/// Why there is no whole reply.
enum Broken {
    Transfer(reqwest::Error),
    TooLarge,
}

fn http_client(config: &CloudConfig, base: &Url, timeout: Duration) -> Result<reqwest::Client, ConfigError> {
    hypervisor_process::install_crypto_provider();
    let mut client = reqwest::Client::builder()
        .user_agent(concat!("hypervisor-ccm/", env!("CARGO_PKG_VERSION")))
        .timeout(timeout)
        // A followed redirect turns a write into a GET, whose success would pass for the write's.
        .redirect(reqwest::redirect::Policy::none())
        .tls_danger_accept_invalid_certs(config.ssl_no_verify);
    if is_loopback(base) {
        client = client.no_proxy();
    }
    if let Some(path) = &config.ca_file {
        let unusable = |cause: String| ConfigError::CaFile { path: path.clone(), cause };
        let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
        let roots = CertificateDer::pem_slice_iter(crate::text::decode(&pem).as_bytes()).flatten().collect();
        let roots = Roots::new(roots).ok_or_else(|| unusable("it holds no certificate".into()))?;
        if !config.ssl_no_verify {
            client =
                client.tls_backend_preconfigured(roots.client_config().map_err(|error| unusable(error.to_string()))?);
        }
    }
    if base.scheme() == "http" {
        // Loading the system's roots fails where there are none, and plain HTTP needs none.
        client = client.tls_certs_only([]);
    }
    client.build().map_err(|error| ConfigError::Tls(root_cause(&error)))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
