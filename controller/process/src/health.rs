//! Whether the process is alive and ready, as named checks that are asked at each probe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

type Check = (&'static str, Box<dyn Fn() -> Result<(), String> + Send + Sync>);

/// The checks behind `/healthz` and `/readyz`. Clones share them.
#[derive(Clone, Default)]
pub struct Health {
    liveness: Arc<RwLock<Vec<Check>>>,
    readiness: Arc<RwLock<Vec<Check>>>,
    warnings: Arc<RwLock<Vec<Check>>>,
}

impl Health {
    /// Live and ready until a check says otherwise, and unready from the moment that shutdown begins.
    pub fn new(shutdown: &CancellationToken) -> Self {
        let health = Self::default();
        let shutdown = shutdown.clone();
        health.ready_when("shutdown", move || if shutdown.is_cancelled() { Err("has begun".into()) } else { Ok(()) });
        health
    }

    /// Adds a check whose failure only a restart can mend.
    pub fn live_when(&self, name: &'static str, check: impl Fn() -> Result<(), String> + Send + Sync + 'static) {
        self.liveness.write().push((name, Box::new(check)));
    }

    pub fn ready_when(&self, name: &'static str, check: impl Fn() -> Result<(), String> + Send + Sync + 'static) {
        self.readiness.write().push((name, Box::new(check)));
    }

    /// Adds a check whose failure `/readyz` shows, while the process stays ready.
    pub fn warn_when(&self, name: &'static str, check: impl Fn() -> Result<(), String> + Send + Sync + 'static) {
        self.warnings.write().push((name, Box::new(check)));
    }

    /// Holds readiness back until the gate is opened.
    pub fn gate(&self, name: &'static str) -> Gate {
        let gate = Gate::default();
        let open = Arc::clone(&gate.0);
        self.ready_when(name, move || if open.load(Ordering::Acquire) { Ok(()) } else { Err("not ready yet".into()) });
        gate
    }

    /// The error has a line for each failed check.
    pub fn live(&self) -> Result<(), String> {
        ask(&self.liveness.read())
    }

    /// The error has a line for each failed check.
    pub fn ready(&self) -> Result<(), String> {
        ask(&self.readiness.read())
    }

    /// A line for each failed check of [`Self::warn_when`], if there is one.
    pub fn warnings(&self) -> Option<String> {
        ask(&self.warnings.read()).err()
    }
}

/// One thing that readiness waits for.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, Ordering::Release);
    }
}

fn ask(checks: &[Check]) -> Result<(), String> {
    let failed: Vec<_> =
        checks.iter().filter_map(|(name, check)| Some(format!("{name}: {}", check().err()?))).collect();
    if failed.is_empty() { Ok(()) } else { Err(failed.join("\n")) }
}
