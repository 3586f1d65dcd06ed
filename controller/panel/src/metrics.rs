//! Metrics of calls to the panel, and of when its tokens expire.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::token::Token;

/// Shared by all clients of a process. The default counts into no registry.
#[derive(Clone, Debug)]
pub struct Metrics {
    requests: Family<Outcome, Counter>,
    durations: Family<Route, Histogram>,
    tokens: Tokens,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Route {
    route: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    route: &'static str,
    /// The HTTP status, `timeout` or `error`.
    status: String,
}

impl Metrics {
    /// Adds `panel_requests_total`, `panel_request_duration_seconds` and `panel_token_expiry_timestamp_seconds` under
    /// the registry's prefix.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register("panel_requests", "Calls to the panel", metrics.requests.clone());
        registry.register("panel_request_duration_seconds", "How long the panel took", metrics.durations.clone());
        registry.register_collector(Box::new(metrics.tokens.clone()));
        metrics
    }

    pub(crate) fn observe(&self, route: &'static str, status: String, took: Duration) {
        self.requests.get_or_create(&Outcome { route, status }).inc();
        self.durations.get_or_create(&Route { route }).observe(took.as_secs_f64());
    }

    pub(crate) fn watch(&self, api: &'static str, token: Arc<Token>) {
        self.tokens.0.lock().insert(api, token);
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new([0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0])),
            tokens: Tokens::default(),
        }
    }
}

/// Read at each scrape, since a standby makes no call that would notice a rotation.
#[derive(Clone, Debug, Default)]
struct Tokens(Arc<Mutex<std::collections::BTreeMap<&'static str, Arc<Token>>>>);

impl Collector for Tokens {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let (name, help) = ("panel_token_expiry_timestamp_seconds", "When the token expires, if it says so.");
        let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        for (api, token) in self.0.lock().iter() {
            if let Some(expiry) = token.expiry() {
                gauge.encode_family(&[("api", *api)])?.encode_gauge(&expiry.as_second())?;
            }
        }
        Ok(())
    }
}
