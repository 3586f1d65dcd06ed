//! A work queue with priorities, timers and per-key back-off. One worker at a time handles a key.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::metrics::QueueMetrics;

const RETRY: Growth = Growth { first: Duration::from_secs(1), limit: Duration::from_mins(5) };

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Somebody changed something that is in use. It also forgives earlier failures.
    Edit,
    /// New objects, retries and polls.
    Normal,
    /// Resyncs, and work that fans out over every load balancer.
    Background,
}

/// When a key is handled again, if nothing asks for it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// All is in place.
    Resync(Duration),
    /// Something outside has yet to happen.
    Poll(Growth),
    /// The pass failed.
    Retry,
    Never,
}

/// Waits that double from `first` up to `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    pub first: Duration,
    pub limit: Duration,
}

impl Growth {
    fn wait(self, round: u32) -> Duration {
        let wait = self.first.saturating_mul(2u32.saturating_pow(round));
        // Jitter keeps keys that failed together from coming back together.
        wait.min(self.limit.mul_f64(0.8)).max(self.first).mul_f64(1.0 + fastrand::f64() / 4.0)
    }
}

pub struct Queue<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    metrics: QueueMetrics,
}

/// The counter beside a priority or an instant keeps equal ones in order of arrival.
struct State<K> {
    items: HashMap<K, Item>,
    ready: BTreeMap<(Priority, u64), K>,
    timers: BTreeMap<(Instant, u64), (K, Priority)>,
    counter: u64,
}

#[derive(Default)]
struct Item {
    /// Its place in line. While the key is being handled, the place that it takes afterwards.
    place: Option<(Priority, u64)>,
    timer: Option<(Instant, u64)>,
    running: bool,
    failures: u32,
    polls: u32,
}

impl<K: Clone + Eq + Hash + Send + 'static> Queue<K> {
    pub fn new(metrics: QueueMetrics) -> Self {
        let state = State { items: HashMap::new(), ready: BTreeMap::new(), timers: BTreeMap::new(), counter: 0 };
        Self { state: Mutex::new(state), changed: Notify::new(), metrics }
    }

    pub fn push(&self, key: K, priority: Priority) {
        self.state.lock().push(key, priority);
        self.changed.notify_one();
    }

    /// Handles keys until `stop`, then waits for the passes under way. Dropping the future aborts them.
    pub async fn run<F>(&self, workers: usize, stop: &CancellationToken, handle: impl Fn(K, Priority) -> F)
    where
        F: Future<Output = Next> + Send + 'static,
    {
        let mut running = JoinSet::new();
        while !stop.is_cancelled() {
            let next_timer = {
                let mut state = self.state.lock();
                state.fire_timers(Instant::now());
                while let Some((key, priority)) = state.pop(running.len(), workers) {
                    let (pass, started) =
                        (AssertUnwindSafe(handle(key.clone(), priority)).catch_unwind(), Instant::now());
                    // A bug that one object runs into must not stop the care of all the others.
                    running.spawn(async move { (key, started, pass.await.unwrap_or(Next::Retry)) });
                }
                self.metrics.set_depth(state.ready.len());
                state.timers.first_key_value().map(|((due, _), _)| *due)
            };
            tokio::select! {
                Some(Ok((key, started, next))) = running.join_next() => {
                    self.metrics.observe(next, started.elapsed());
                    self.state.lock().finish(key, next);
                }
                () = tokio::time::sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
                () = self.changed.notified() => {}
                () = stop.cancelled() => {}
            }
        }
        while running.join_next().await.is_some() {}
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    fn push(&mut self, key: K, priority: Priority) {
        let item = self.items.entry(key.clone()).or_default();
        if priority == Priority::Edit {
            (item.failures, item.polls) = (0, 0);
        }
        if let Some(place) = item.place {
            if place.0 <= priority {
                return;
            }
            self.ready.remove(&place);
        }
        self.counter += 1;
        item.place = Some((priority, self.counter));
        if !item.running {
            self.ready.insert((priority, self.counter), key);
        }
    }

    fn fire_timers(&mut self, now: Instant) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let (key, priority) = timer.remove();
            self.push(key, priority);
        }
    }

    fn pop(&mut self, busy: usize, workers: usize) -> Option<(K, Priority)> {
        let first = self.ready.first_entry()?;
        // One worker is kept for edits, so that a rollback does not wait for a slow call of somebody else's.
        let allowed = if first.key().0 == Priority::Edit { workers } else { workers.saturating_sub(1).max(1) };
        if busy >= allowed {
            return None;
        }
        let ((priority, _), key) = first.remove_entry();
        let item = self.items.get_mut(&key)?;
        (item.place, item.running) = (None, true);
        if let Some(timer) = item.timer.take() {
            self.timers.remove(&timer);
        }
        Some((key, priority))
    }

    fn finish(&mut self, key: K, next: Next) {
        let Some(item) = self.items.get_mut(&key) else { return };
        item.running = false;
        let (failures, polls) = (std::mem::take(&mut item.failures), std::mem::take(&mut item.polls));
        let timer = match next {
            // Objects that started together drift apart.
            Next::Resync(period) => Some((period.mul_f64(1.0 - fastrand::f64() / 4.0), Priority::Background)),
            Next::Poll(growth) => {
                item.polls = polls.saturating_add(1);
                Some((growth.wait(polls), Priority::Normal))
            }
            Next::Retry => {
                item.failures = failures.saturating_add(1);
                Some((RETRY.wait(failures), Priority::Normal))
            }
            Next::Never => None,
        };
        if let Some(place) = item.place {
            self.ready.insert(place, key);
        } else if let Some((wait, priority)) = timer {
            self.counter += 1;
            let due = (Instant::now() + wait, self.counter);
            item.timer = Some(due);
            self.timers.insert(due, (key, priority));
        } else {
            self.items.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state() -> State<&'static str> {
        Queue::new(QueueMetrics::default()).state.into_inner()
    }

    fn drain(state: &mut State<&'static str>) -> Vec<&'static str> {
        std::iter::from_fn(|| state.pop(0, 4)).map(|(key, _)| key).collect()
    }

    /// Fails the key once, and returns how long it then waits.
    fn fail(state: &mut State<&'static str>, priority: Priority) -> Duration {
        state.push("a", priority);
        assert_eq!(drain(state), ["a"]);
        let before = Instant::now();
        state.finish("a", Next::Retry);
        state.timers.first_key_value().unwrap().0.0 - before
    }

    #[test]
    fn an_edit_overtakes_background_work_and_is_queued_once() {
        let mut state = state();
        for key in ["a", "b", "c"] {
            state.push(key, Priority::Background);
        }
        state.push("c", Priority::Edit);
        state.push("c", Priority::Background);
        assert_eq!(drain(&mut state), ["c", "a", "b"]);
    }

    #[test]
    fn the_last_worker_is_kept_for_edits() {
        let mut state = state();
        state.push("resync", Priority::Background);
        assert_eq!(state.pop(3, 4), None);
        state.push("edit", Priority::Edit);
        assert_eq!(state.pop(3, 4), Some(("edit", Priority::Edit)));
        assert_eq!(state.pop(0, 1), Some(("resync", Priority::Background)));
    }

    #[test]
    fn a_key_pushed_while_it_runs_waits_for_that_pass() {
        let mut state = state();
        state.push("a", Priority::Normal);
        assert_eq!(drain(&mut state), ["a"]);
        state.push("a", Priority::Edit);
        assert!(drain(&mut state).is_empty());
        state.finish("a", Next::Never);
        assert_eq!(drain(&mut state), ["a"]);
        state.finish("a", Next::Never);
        assert!(state.items.is_empty() && state.timers.is_empty());
    }

    #[test]
    fn failures_lengthen_the_wait_until_an_edit() {
        let mut state = state();
        let waits: Vec<_> = (0..7).map(|_| fail(&mut state, Priority::Normal)).collect();
        assert!(waits[6] >= Duration::from_secs(64), "{waits:?}");
        assert!(fail(&mut state, Priority::Edit) < Duration::from_secs(32));
    }

    #[test]
    fn retries_start_at_a_second_and_stay_jittered_under_five_minutes() {
        assert!((1.0..=1.25).contains(&RETRY.wait(0).as_secs_f64()));
        let longest: Vec<_> = (0..20).map(|_| RETRY.wait(u32::MAX)).collect();
        assert!(longest.iter().all(|wait| (240..=300).contains(&wait.as_secs())), "{longest:?}");
        assert!(longest.iter().any(|wait| *wait != longest[0]));
    }
}
