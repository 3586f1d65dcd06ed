//! What `serve` counts. Every name starts with `hypervisor_webhook_`.

use std::{sync::Arc, time::Duration};

use hypervisor_process::watch::Monitor;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::{
    crd::{StaleException, Staleness},
    engine::Run,
    host::Fault,
};

/// A policy chooses its codes, so their number needs a bound.
const MAX_FINDING_SERIES: u64 = 2000;

#[derive(Clone)]
pub struct Metrics {
    requests: Family<[(&'static str, &'static str); 1], Counter>,
    duration: Histogram,
    findings: Family<FindingLabels, Counter>,
    finding_series: Counter,
    failures: Family<FailureLabels, Counter>,
    fuel: Family<PolicyLabels, Counter>,
    ready: Family<PolicyLabels, Gauge>,
    stale_exceptions: Family<StalenessLabels, Gauge>,
    pub watches: Monitor,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct PolicyLabels {
    policy: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct FindingLabels {
    policy: String,
    code: String,
    severity: &'static str,
    mode: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct FailureLabels {
    policy: String,
    cause: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct StalenessLabels {
    policy: String,
    state: &'static str,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Arc<Self> {
        let own = Self {
            requests: Family::default(),
            duration: Histogram::new([0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0]),
            findings: Family::default(),
            finding_series: Counter::default(),
            failures: Family::default(),
            fuel: Family::default(),
            ready: Family::default(),
            stale_exceptions: Family::default(),
            watches: Monitor::default(),
        };
        registry.register("requests", "Reviews answered", own.requests.clone());
        registry.register("request_duration_seconds", "How long a review took", own.duration.clone());
        registry.register("findings", "Findings, after the ratchet and the policy's mode", own.findings.clone());
        registry.register("policy_failures", "Runs that trapped or passed a limit", own.failures.clone());
        registry.register("policy_fuel", "Instructions that a policy ran, roughly", own.fuel.clone());
        registry.register("policy_ready", "Whether an AnnotationPolicy's newest generation runs", own.ready.clone());
        registry.register(
            "stale_exceptions",
            "Exceptions that have expired or match nothing",
            own.stale_exceptions.clone(),
        );
        own.watches.register(registry);
        Arc::new(own)
    }

    pub fn answered(&self, verdict: &'static str, took: Duration) {
        self.requests.get_or_create(&[("verdict", verdict)]).inc();
        self.duration.observe(took.as_secs_f64());
    }

    pub fn ran(&self, run: &Run) {
        let policy = || run.policy.to_string();
        self.fuel.get_or_create(&PolicyLabels { policy: policy() }).inc_by(run.trace.fuel);
        if let Some(fault) = &run.fault {
            self.failures.get_or_create(&FailureLabels { policy: policy(), cause: fault.kind() }).inc();
        }
        for finding in &run.findings {
            let severity = if finding.is_error() { "error" } else { "warning" };
            let mut labels =
                FindingLabels { policy: policy(), code: finding.code.clone(), severity, mode: run.mode.as_str() };
            let plain = labels.code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            if !plain || (self.findings.get(&labels).is_none() && self.finding_series.inc() >= MAX_FINDING_SERIES) {
                labels.code = "other".into();
            }
            self.findings.get_or_create(&labels).inc();
        }
    }

    /// Starts a policy's failures at zero, because `increase` cannot see the first count of a new series.
    pub fn policy_added(&self, policy: &str) {
        for cause in Fault::KINDS {
            let _ = self.failures.get_or_create(&FailureLabels { policy: policy.into(), cause });
        }
    }

    pub fn policy_ready(&self, policy: &str, ready: bool) {
        self.ready.get_or_create(&PolicyLabels { policy: policy.into() }).set(ready.into());
    }

    pub fn stale_exceptions(&self, policy: &str, stale: &[StaleException]) {
        for state in [Staleness::Expired, Staleness::Unused] {
            let count = stale.iter().filter(|exception| exception.state == state).count();
            let labels = StalenessLabels { policy: policy.into(), state: state.as_str() };
            self.stale_exceptions.get_or_create(&labels).set(count.try_into().unwrap_or(i64::MAX));
        }
    }

    pub fn policy_removed(&self, policy: &str) {
        for state in [Staleness::Expired, Staleness::Unused] {
            self.stale_exceptions.remove(&StalenessLabels { policy: policy.into(), state: state.as_str() });
        }
        self.ready.remove(&PolicyLabels { policy: policy.into() });
    }
}
