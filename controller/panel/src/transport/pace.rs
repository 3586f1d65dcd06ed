//! When a call may start: a rate limit with two lanes, and the pause that the panel asks for.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Who goes first when calls wait for the rate limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Resyncs, polls and retries.
    Background,
    /// What a user is waiting for.
    #[default]
    Interactive,
}

/// Up to a second's worth of calls may go at once. The rate limiter crates know no priorities.
#[derive(Debug)]
pub(super) struct Pace {
    interval: Duration,
    /// Fair queues. Only the head of each waits for a slot.
    interactive: tokio::sync::Mutex<()>,
    background: tokio::sync::Mutex<()>,
    next_slot: Mutex<Instant>,
}

impl Pace {
    /// A rate of 0 is unlimited.
    pub fn new(per_second: f64) -> Self {
        let interval = if per_second > 0.0 { 1.0 / per_second.max(0.001) } else { 0.0 };
        Self {
            interval: Duration::from_secs_f64(interval),
            interactive: tokio::sync::Mutex::default(),
            background: tokio::sync::Mutex::default(),
            next_slot: Mutex::new(Instant::now()),
        }
    }

    /// Waits for a slot. A caller that gives up uses none.
    pub async fn admit(&self, priority: Priority) {
        let _head = match priority {
            Priority::Interactive => self.interactive.lock().await,
            Priority::Background => self.background.lock().await,
        };
        loop {
            if priority == Priority::Background {
                // Queue behind whatever interactive calls are waiting, without holding up later ones.
                drop(self.interactive.lock().await);
            }
            match self.take_slot() {
                Ok(()) => return,
                Err(free_at) => sleep_until(free_at).await,
            }
        }
    }

    /// Holds every call back. No burst is saved up meanwhile.
    pub fn pause(&self, wait: Duration) {
        let mut next_slot = self.next_slot.lock();
        *next_slot = next_slot.max(Instant::now() + wait + self.burst());
    }

    fn take_slot(&self) -> Result<(), Instant> {
        let mut next_slot = self.next_slot.lock();
        let now = Instant::now();
        let wait = next_slot.saturating_duration_since(now).saturating_sub(self.burst());
        if !wait.is_zero() {
            return Err(now + wait);
        }
        *next_slot = next_slot.max(now) + self.interval;
        Ok(())
    }

    /// How far calls may run ahead of their slots.
    fn burst(&self) -> Duration {
        Duration::from_secs(1).saturating_sub(self.interval)
    }
}
