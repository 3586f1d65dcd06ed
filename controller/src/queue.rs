//! Runs the core's work queue on tokio's tasks and timers.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use hypervisor_core::queue::{Priority, Requeue, Schedule};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::metrics::QueueMetrics;

pub struct Queue<K> {
    keys: Mutex<hypervisor_core::queue::Queue<K>>,
    changed: Notify,
    metrics: QueueMetrics,
}

impl<K: Clone + Ord + Send + 'static> Queue<K> {
    pub fn new(workers: usize, metrics: QueueMetrics) -> Self {
        Self { keys: Mutex::new(hypervisor_core::queue::Queue::new(workers)), changed: Notify::new(), metrics }
    }

    pub fn push(&self, key: K, priority: Priority) {
        self.keys.lock().push(key, priority);
        self.changed.notify_one();
    }

    /// Handles keys until `stop`, then waits for the reconciles under way. Dropping the future aborts them.
    pub async fn run<F>(&self, stop: &CancellationToken, reconcile: impl Fn(K, Priority) -> F)
    where
        F: Future<Output = Schedule> + Send + 'static,
    {
        let (origin, mut running) = (Instant::now(), JoinSet::new());
        while !stop.is_cancelled() {
            let next_timer = {
                let mut keys = self.keys.lock();
                while let Some((key, priority)) = keys.pop(origin.elapsed()) {
                    let (work, started) = (AssertUnwindSafe(reconcile(key.clone(), priority)), Instant::now());
                    // A bug that one object runs into must not stop the care of all the others.
                    running.spawn(
                        async move { (key, started, work.catch_unwind().await.unwrap_or(Requeue::Retry.into())) },
                    );
                }
                self.metrics.set_depth(keys.depth());
                keys.next_timer()
            };
            tokio::select! {
                Some(Ok((key, started, schedule))) = running.join_next() => {
                    self.metrics.observe(schedule.requeue, started.elapsed());
                    self.keys.lock().finish(key, schedule, origin.elapsed(), fastrand::f64());
                }
                () = sleep_until(origin + next_timer.unwrap_or_default()), if next_timer.is_some() => {}
                () = self.changed.notified() => {}
                () = stop.cancelled() => {}
            }
        }
        while running.join_next().await.is_some() {}
    }
}
