//! Shows stale caches and unreadable objects in the log, the metrics and the health checks.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tracing::{info, warn};

use super::{Error, Name};

type ByResource = Family<[(&'static str, String); 1], Gauge>;

/// The state of all the watches of a process. Clones share it.
#[derive(Clone, Default)]
pub struct Monitor {
    watches: Arc<Mutex<Vec<Weak<Mutex<State>>>>>,
    stale: ByResource,
    unreadable: ByResource,
}

impl Monitor {
    /// Adds `stale_caches` and `unreadable_objects` under the registry's prefix.
    pub fn register(&self, registry: &mut Registry) {
        registry.register("stale_caches", "Caches whose list or watch is failing", self.stale.clone());
        registry.register("unreadable_objects", "Objects that cannot be decoded", self.unreadable.clone());
    }

    /// A health check. The error tells of each stale cache and counts the unreadable objects.
    pub fn check(&self) -> Result<(), String> {
        let mut problems = BTreeSet::new();
        for state in self.watches.lock().iter().filter_map(Weak::upgrade) {
            let State { resource, failure, unreadable, .. } = &*state.lock();
            if let Some(failure) = failure {
                problems.insert(format!("the cache of {resource} is stale: {failure}"));
            }
            if !unreadable.is_empty() {
                problems.insert(format!("cannot decode {} of the {resource}; the log names them", unreadable.len()));
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(Vec::from_iter(problems).join(". ")) }
    }

    pub(super) fn track(&self, resource: &str) -> Status {
        let label = [("resource", resource.to_owned())];
        let state = Arc::new(Mutex::new(State {
            resource: resource.to_owned(),
            failure: None,
            unreadable: BTreeSet::new(),
            stale_gauge: self.stale.get_or_create_owned(&label),
            unreadable_gauge: self.unreadable.get_or_create_owned(&label),
        }));
        let mut watches = self.watches.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&state));
        Status(state)
    }
}

/// One watch's entry in the [`Monitor`]. Dropping it takes the watch out of the health check and the metrics.
pub(super) struct Status(Arc<Mutex<State>>);

struct State {
    resource: String,
    failure: Option<String>,
    unreadable: BTreeSet<Name>,
    /// The gauges are shared by the watches of one resource, so each watch adds and subtracts only its own part.
    stale_gauge: Gauge,
    unreadable_gauge: Gauge,
}

impl Status {
    /// A failure is logged once, however long it lasts.
    pub fn set_stale(&self, error: &Error) {
        let (mut state, failure) = (self.0.lock(), error.to_string());
        if state.failure.as_ref() != Some(&failure) {
            warn!(resource = state.resource, %error, "cannot watch; what was last seen stays in use");
        }
        if state.failure.replace(failure).is_none() {
            state.stale_gauge.inc();
        }
    }

    pub fn set_current(&self) {
        let mut state = self.0.lock();
        if state.failure.take().is_some() {
            state.stale_gauge.dec();
            info!(resource = state.resource, "watching again");
        }
    }

    /// An object is logged once, for as long as it stays unreadable.
    pub fn set_unreadable(&self, name: &Name, cause: &str) {
        let mut state = self.0.lock();
        if state.unreadable.insert(name.clone()) {
            state.unreadable_gauge.inc();
            warn!(resource = state.resource, %name, cause, "cannot decode an object; its last good version stays in use");
        }
    }

    /// Forgets the unreadable objects that have been mended or are gone.
    pub fn forget_unreadable(&self, is_over: impl Fn(&Name) -> bool) {
        let State { unreadable, unreadable_gauge, .. } = &mut *self.0.lock();
        for _ in unreadable.extract_if(.., is_over) {
            unreadable_gauge.dec();
        }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.forget_unreadable(|_| true);
        let mut state = self.0.lock();
        if state.failure.take().is_some() {
            state.stale_gauge.dec();
        }
    }
}
