//! The controller's Prometheus metrics. Those of panel calls belong to the panel client.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use hypervisor_core::queue::Requeue;
use hypervisor_core::service::{Condition, ConditionStatus, Status};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::balancer::Balancers;

type Label = [(&'static str, &'static str); 1];

#[derive(Clone, Default)]
pub struct Metrics {
    pub leader: Gauge,
    pub foreign_leader: Gauge,
    pub services: QueueMetrics,
    pub nodes: QueueMetrics,
    pub drift_repairs: Family<Label, Counter>,
    pub balancers: BalancerMetrics,
    pub uninitialized_nodes: Gauge,
    pub unwitnessed: Counter,
}

impl Metrics {
    /// `registry` supplies the prefix.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let this = metrics.clone();
        for kind in ["recreated", "ports", "hosts"] {
            drop(this.drift_repairs.get_or_create(&[("kind", kind)]));
        }
        registry.register("leader", "1 while this process leads", this.leader);
        registry.register("foreign_leader", "1 while another kind of controller holds the Lease", this.foreign_leader);
        registry.register("drift_repairs", "Changes made in the panel that were undone", this.drift_repairs);
        registry.register_collector(Box::new(this.balancers));
        registry.register("uninitialized_nodes", "Nodes that still have the taint", this.uninitialized_nodes);
        registry.register("unwitnessed_not_found", "Replies of 404 that were not believed", this.unwitnessed);

        let (reconciles, durations, depths) =
            (Family::default(), Family::new_with_constructor(seconds), Family::default());
        let queue = |controller| QueueMetrics {
            results: ["success", "waiting", "error"]
                .map(|result| reconciles.get_or_create_owned(&[("controller", controller), ("result", result)])),
            duration: durations.get_or_create_owned(&[("controller", controller)]),
            depth: depths.get_or_create_owned(&[("controller", controller)]),
        };
        let (services, nodes) = (queue("service"), queue("node"));
        registry.register("reconciles", "Passes over one object", reconciles);
        registry.register("reconcile_duration_seconds", "Time of one pass", durations);
        registry.register("queue_depth", "Objects that wait for a worker", depths);
        Self { services, nodes, ..metrics }
    }
}

fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.005, 3.0, 10))
}

/// The state of the load balancers. It is read at each scrape, so it cannot fall out of step.
#[derive(Clone, Debug, Default)]
pub struct BalancerMetrics(Arc<OnceLock<Weak<Balancers>>>);

impl BalancerMetrics {
    pub fn observe(&self, balancers: &Arc<Balancers>) {
        self.0.set(Arc::downgrade(balancers)).ok();
    }
}

impl Collector for BalancerMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        type Pick = fn(&Status) -> Option<&Condition>;
        let conditions: [(_, _, Pick); 2] = [
            ("load_balancers", "Services by their LoadBalancerReady condition.", |own| {
                own.load_balancer_ready.as_ref()
            }),
            ("traffic_splits", "Services by their TrafficSplitReady condition.", |own| {
                own.traffic_split_ready.as_ref()
            }),
        ];
        let balancers = self.0.get().and_then(Weak::upgrade);
        let services = balancers.as_deref().map(Balancers::services).unwrap_or_default();
        for (name, help, pick) in conditions {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for status in [ConditionStatus::True, ConditionStatus::False, ConditionStatus::Unknown] {
                let count =
                    services.iter().filter_map(|own| pick(&own.status)).filter(|own| own.status == status).count();
                let labels = [("ready", status.as_str().to_ascii_lowercase())];
                family.encode_family(&labels)?.encode_gauge(&i64::try_from(count).unwrap_or(i64::MAX))?;
            }
        }

        let help = "1 for each load balancer whose Service is gone.";
        let mut family = encoder.encode_descriptor("orphaned_load_balancer", help, None, MetricType::Gauge)?;
        for key in balancers.as_deref().map(Balancers::orphans).unwrap_or_default() {
            let labels = [("namespace", key.namespace), ("name", key.name), ("uid", key.uid)];
            family.encode_family(&labels)?.encode_gauge(&1_i64)?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct QueueMetrics {
    results: [Counter; 3],
    duration: Histogram,
    depth: Gauge,
}

impl Default for QueueMetrics {
    fn default() -> Self {
        Self { results: Default::default(), duration: seconds(), depth: Gauge::default() }
    }
}

impl QueueMetrics {
    pub fn set_depth(&self, depth: usize) {
        self.depth.set(depth.try_into().unwrap_or(i64::MAX));
    }

    pub fn observe(&self, requeue: Requeue, took: Duration) {
        let [success, waiting, error] = &self.results;
        match requeue {
            Requeue::Resync(_) | Requeue::Never => success.inc(),
            Requeue::Poll(_) => waiting.inc(),
            Requeue::Retry | Requeue::RetryAfter(_) => error.inc(),
        };
        self.duration.observe(took.as_secs_f64());
    }
}
