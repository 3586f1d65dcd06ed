//! Makes calls wait for the slots that the [`Schedule`] gives out.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::schedule::{LANES, Priority, Schedule, Wait};
use crate::error::Error;

#[derive(Debug)]
pub(super) struct Pace {
    schedule: Mutex<Schedule>,
    /// A fair queue for each lane. Only the head of each asks the schedule.
    queues: [tokio::sync::Mutex<()>; LANES],
    /// Wakes those heads when the turn may have passed to them.
    changed: Notify,
}

impl Pace {
    /// A rate of 0 is unlimited.
    pub fn new(per_second: f64) -> Arc<Self> {
        let schedule = Mutex::new(Schedule::new(per_second, Instant::now()));
        Arc::new(Self { schedule, queues: Default::default(), changed: Notify::new() })
    }

    /// Waits for a slot. A caller that gives up uses none.
    pub async fn admit(self: &Arc<Self>, lane: Priority) -> Slot {
        let _waiting = Waiting::join(self, lane);
        let _head = self.queues[lane as usize].lock().await;
        loop {
            // This is made before asking, so that no change after the answer is missed.
            let changed = self.changed.notified();
            match self.take(lane) {
                Ok(slot) => return slot,
                Err(Wait::Until(time)) => drop(timeout_at(time, changed).await),
                Err(Wait::ForTurn) => changed.await,
            }
        }
    }

    pub fn pause(&self, wait: Duration) {
        self.schedule.lock().pause(wait, Instant::now());
    }

    pub fn paused_for(&self) -> Option<Duration> {
        self.schedule.lock().paused_for(Instant::now())
    }

    fn take(self: &Arc<Self>, lane: Priority) -> Result<Slot, Wait> {
        let mut schedule = self.schedule.lock();
        schedule.take(lane, Instant::now())?;
        Ok(Slot { pace: self.clone(), pauses: schedule.pauses(), spent: false })
    }
}

/// Counts a call as waiting until it is dropped. If a cancelled call stayed counted, its lane would keep the turn for
/// ever and stop all the others.
struct Waiting<'a> {
    pace: &'a Pace,
    lane: Priority,
}

impl<'a> Waiting<'a> {
    fn join(pace: &'a Pace, lane: Priority) -> Self {
        pace.schedule.lock().join(lane);
        Self { pace, lane }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.pace.schedule.lock().leave(self.lane);
        self.pace.changed.notify_waiters();
    }
}

/// The right to make one call. Dropping it unspent gives it back.
#[derive(Debug)]
pub(crate) struct Slot {
    pace: Arc<Pace>,
    /// How many pauses had begun when it was given out.
    pauses: u64,
    spent: bool,
}

impl Slot {
    /// Fails if a pause has begun since the slot was given out. To wait here would send what was planned before the wait.
    pub(super) fn spend(mut self) -> Result<(), Error> {
        self.spent = true;
        let schedule = self.pace.schedule.lock();
        if schedule.pauses() == self.pauses {
            return Ok(());
        }
        Err(Error::Throttled { retry_after: schedule.paused_for(Instant::now()).unwrap_or_default() })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut schedule = self.pace.schedule.lock();
        if !self.spent && schedule.pauses() == self.pauses {
            schedule.give_back();
            self.pace.changed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// One slot now and the next in a thousand seconds, so that only a slot that is given back lets a call through.
    const GLACIAL: f64 = 0.001;

    #[tokio::test]
    async fn a_spent_slot_is_gone_and_an_unspent_one_goes_to_the_lane_whose_turn_it_is() {
        let pace = Pace::new(GLACIAL);
        let first = pace.admit(Priority::Background).await;
        let mut background = Box::pin(pace.admit(Priority::Background));
        let mut weights = Box::pin(pace.admit(Priority::Weights));
        assert!((&mut background).now_or_never().is_none() && (&mut weights).now_or_never().is_none());

        drop(first);
        assert!((&mut background).now_or_never().is_none());
        assert_eq!(weights.now_or_never().unwrap().spend(), Ok(()));
        assert!(background.now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_call_that_gives_up_passes_its_turn_on() {
        let pace = Pace::new(GLACIAL);
        let first = pace.admit(Priority::Nodes).await;
        let mut weights = Box::pin(pace.admit(Priority::Weights));
        let mut nodes = Box::pin(pace.admit(Priority::Nodes));
        assert!((&mut weights).now_or_never().is_none());
        drop(first);
        assert!((&mut nodes).now_or_never().is_none());

        drop(weights);
        assert!(nodes.now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_slot_from_before_a_pause_cannot_be_spent_and_does_not_shorten_the_pause() {
        let pace = Pace::new(0.0);
        let (spent, dropped) = (pace.admit(Priority::Weights).await, pace.admit(Priority::Weights).await);
        pace.pause(Duration::from_hours(1));
        assert!(matches!(spent.spend(), Err(Error::Throttled { retry_after }) if !retry_after.is_zero()));
        drop(dropped);
        assert!(pace.admit(Priority::Weights).now_or_never().is_none());
    }
}
