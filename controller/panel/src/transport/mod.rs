//! One HTTP call to the panel, with all that both APIs share: pace, token, deadline, size cap and metrics.

mod idempotency;
mod pace;
mod reply;
mod schedule;
pub(crate) mod scrub;

use std::sync::Arc;
use std::time::Duration;

use hypervisor_process::text::printable;
use hypervisor_process::trust::Roots;
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use url::Url;
use uuid::Uuid;

use self::idempotency::Unanswered;
use self::pace::Pace;
pub(crate) use self::pace::Slot;
use self::reply::Reply;
pub use self::schedule::Priority;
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
    pace: Arc<Pace>,
    unanswered: Unanswered,
}

/// A request that is yet to be sent.
pub(crate) struct Call<'a> {
    method: Method,
    /// The method and the path, with `{}` around each part that varies. It is also the metrics' label.
    route: &'static str,
    parts: &'a [&'a str],
    query: Option<(&'static str, &'a str)>,
    /// The JSON to send.
    body: Option<Vec<u8>>,
    /// The object for which this write makes something that must not be made twice.
    makes_for: Option<&'a str>,
}

impl<'a> Call<'a> {
    /// `parts` fill the route's placeholders in order.
    pub fn new(route: &'static str, parts: &'a [&'a str]) -> Self {
        let method = route.split(' ').next().and_then(|method| method.parse().ok()).unwrap_or_default();
        Self { method, route, parts, query: None, body: None, makes_for: None }
    }

    pub fn query(self, name: &'static str, value: &'a str) -> Self {
        Self { query: Some((name, value)), ..self }
    }

    pub fn body(self, body: &impl Serialize) -> Self {
        // Our bodies are plain structs with string keys, which always serialise.
        Self { body: Some(serde_json::to_vec(body).unwrap_or_default()), ..self }
    }

    /// Lets a resend repeat its key where that is safe, so that the panel does not act twice. See [`idempotency`].
    pub fn once_for(self, object: &'a str) -> Self {
        Self { makes_for: Some(object), ..self }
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

    /// Waits for the rate limit.
    pub async fn admit(&self, priority: Priority) -> Slot {
        self.pace.admit(priority).await
    }

    /// What is left of the pause that the panel asked for.
    pub fn paused_for(&self) -> Option<Duration> {
        self.pace.paused_for()
    }

    pub async fn send<T: DeserializeOwned>(&self, slot: Slot, call: Call<'_>) -> Result<T, Error> {
        slot.spend()?;
        let token = self.token.current().map_err(|detail| Error::Unauthorized { status: None, detail })?;
        let url = call.url(&self.base);
        let key = match call.makes_for {
            Some(object) => self.unanswered.key(object, (url.as_str(), &call.body), Instant::now()),
            None => Uuid::new_v4(),
        };
        let mut request = self.http.request(call.method.clone(), url);
        request = request.bearer_auth(token.expose_secret()).header(ACCEPT, "application/json");
        if let Some(body) = &call.body {
            request = request.header("Idempotency-Key", key.to_string()).header("Content-Type", "application/json");
            request = request.body(body.clone());
        }

        let started = Instant::now();
        let reply = self.exchange(request, &call, key).await;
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
        let sent = call.body.and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
        let mut secrets = vec![token.expose_secret()];
        scrub::secrets_in(&sent, &mut secrets);
        Err(reply.failure(&secrets, self.token.expiry()))
    }

    /// Notes that an object has been read or otherwise changed, so that no key of an earlier write is used again.
    pub fn supersede_writes(&self, object: &str) {
        self.unanswered.supersede(object);
    }

    async fn exchange(&self, request: RequestBuilder, call: &Call<'_>, key: Uuid) -> Result<Reply, Broken> {
        let mut response = request.send().await.map_err(Broken::Transfer)?;
        if let Some(object) = call.makes_for
            && !Reply::is_from_gateway(response.status())
        {
            self.unanswered.answered(object, key);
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
    // It may quote the server, as with the names in a certificate.
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    printable(&root.to_string(), scrub::LONGEST)
}
