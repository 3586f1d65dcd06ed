//! What is remembered of each Service between passes. Losing it costs no more than a repeated Event, unless the
//! Service is gone too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::hosts::HostSet;
use super::secrets::Watch;
use crate::cluster::Service;
use crate::metrics::Metrics;
use crate::problem::Problem;

/// One Service for all of its life. Another that takes its name has another key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Key {
    pub fn of(service: &Service) -> Self {
        Self { namespace: service.id.namespace.clone(), name: service.id.name.clone(), uid: service.id.uid.clone() }
    }

    pub fn labels(&self) -> [(&'static str, String); 3] {
        [("namespace", self.namespace.clone()), ("name", self.name.clone()), ("uid", self.uid.clone())]
    }
}

#[derive(Default)]
pub struct Memory {
    /// Whether a load balancer is to be looked for if the Service vanishes with its record.
    pub may_exist: bool,
    /// Whether the Service was seen to be deleted or to change its type. If it only vanished, its load balancer stays.
    pub deletion_seen: bool,
    /// When a create last went unanswered.
    pub unanswered_create: Option<Instant>,
    /// The Services that its splits depend on.
    pub children: BTreeSet<String>,
    pub secrets: BTreeMap<String, Arc<Watch>>,
    /// The hosts that it had after the last pass, which tells drift from a change of Nodes.
    pub hosts: Option<HostSet>,
    /// What its owner has been told of.
    pub warned: Vec<Problem>,
    /// The status of `LoadBalancerReady`, and that of `TrafficSplitReady`.
    pub ready: (Option<bool>, Option<bool>),
}

pub struct Memories {
    by_key: Mutex<BTreeMap<Key, Memory>>,
    metrics: Metrics,
}

impl Memories {
    pub fn new(metrics: Metrics) -> Self {
        Self { by_key: Mutex::default(), metrics }
    }

    pub fn update<T>(&self, key: &Key, change: impl FnOnce(&mut Memory) -> T) -> T {
        let mut all = self.by_key.lock();
        let memory = all.entry(key.clone()).or_default();
        let before = memory.ready;
        let result = change(memory);
        self.metrics.load_balancers.shift(before.0, memory.ready.0);
        self.metrics.traffic_splits.shift(before.1, memory.ready.1);
        result
    }

    pub fn forget(&self, key: &Key) {
        self.update(key, |memory| memory.ready = (None, None));
        self.by_key.lock().remove(key);
        self.metrics.orphans.remove(&key.labels());
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.by_key.lock().contains_key(key)
    }

    pub fn keys(&self) -> Vec<Key> {
        self.by_key.lock().keys().cloned().collect()
    }

    pub fn parents_of(&self, child: &Key) -> Vec<Key> {
        self.select(&child.namespace, |memory| memory.children.contains(&child.name))
    }

    pub fn users_of_secret(&self, namespace: &str, secret: &str) -> Vec<Key> {
        self.select(namespace, |memory| memory.secrets.contains_key(secret))
    }

    fn select(&self, namespace: &str, test: impl Fn(&Memory) -> bool) -> Vec<Key> {
        let all = self.by_key.lock();
        let neighbours = all.range(Key { namespace: namespace.to_owned(), ..Key::default() }..);
        let neighbours = neighbours.take_while(|(key, _)| key.namespace == namespace);
        neighbours.filter(|(_, memory)| test(memory)).map(|(key, _)| key.clone()).collect()
    }
}
