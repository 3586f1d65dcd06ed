//! Decides which call may start when: the rate limit, its lanes, and the pause that the panel asks for.
//!
//! It is told the time and never waits. The rate limiter crates know no lanes.

use std::time::Duration;

use tokio::time::Instant;

/// The lane in which a call waits for the rate limit.
///
/// A waiting `Weights` call goes next, but not twice in a row while others wait. The other lanes take turns, so none
/// starves, and a lane that is alone gets the whole rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Resyncs, polls and retries.
    Background,
    /// Lookups of the Nodes' instances.
    Nodes,
    /// What a user is waiting for.
    #[default]
    Interactive,
    /// A change of a split's weights, which may be a rollback.
    Weights,
}

pub(super) const LANES: usize = 4;

/// Up to a second's worth of calls may go at once.
#[derive(Debug)]
pub(super) struct Schedule {
    interval: Duration,
    /// When the next call would start if calls were evenly spaced.
    next_slot: Instant,
    paused_until: Instant,
    /// How many pauses have begun.
    pauses: u64,
    /// How many calls wait in each lane.
    waiting: [usize; LANES],
    weights_went_last: bool,
    /// The lanes that take turns, starting with the one that has gone longest without a slot.
    rotation: [Priority; 3],
}

/// Why a call may not start yet.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wait {
    Until(Instant),
    /// A slot is free, but it is another lane's.
    ForTurn,
}

impl Schedule {
    /// A rate of 0 is unlimited.
    pub fn new(per_second: f64, now: Instant) -> Self {
        let interval = if per_second > 0.0 { 1.0 / per_second.max(0.001) } else { 0.0 };
        Self {
            interval: Duration::from_secs_f64(interval),
            next_slot: now,
            paused_until: now,
            pauses: 0,
            waiting: [0; LANES],
            weights_went_last: false,
            rotation: [Priority::Interactive, Priority::Nodes, Priority::Background],
        }
    }

    /// A call begins to wait. It must [`Self::leave`] once it has its slot or gives up.
    pub fn join(&mut self, lane: Priority) {
        self.waiting[lane as usize] += 1;
    }

    pub fn leave(&mut self, lane: Priority) {
        self.waiting[lane as usize] -= 1;
    }

    /// Gives a slot to a call that has joined this lane.
    pub fn take(&mut self, lane: Priority, now: Instant) -> Result<(), Wait> {
        let wait = self.next_slot.saturating_duration_since(now).saturating_sub(self.burst());
        if !wait.is_zero() {
            return Err(Wait::Until(now + wait));
        }
        if self.turn() != Some(lane) {
            return Err(Wait::ForTurn);
        }
        self.next_slot = self.next_slot.max(now) + self.interval;
        self.weights_went_last = lane == Priority::Weights;
        if let Some(place) = self.rotation.iter().position(|other| *other == lane) {
            self.rotation[place..].rotate_left(1);
        }
        Ok(())
    }

    /// Takes back a slot that was not used. The caller makes sure that no pause has begun since it was taken.
    pub fn give_back(&mut self) {
        self.next_slot = self.next_slot.checked_sub(self.interval).unwrap_or(self.next_slot);
    }

    /// Holds every call back. No burst is saved up meanwhile.
    pub fn pause(&mut self, wait: Duration, now: Instant) {
        self.pauses += 1;
        self.paused_until = self.paused_until.max(now + wait);
        self.next_slot = self.next_slot.max(self.paused_until + self.burst());
    }

    pub fn pauses(&self) -> u64 {
        self.pauses
    }

    /// What is left of the pause, if one lasts.
    pub fn paused_for(&self, now: Instant) -> Option<Duration> {
        (now < self.paused_until).then(|| self.paused_until - now)
    }

    fn turn(&self) -> Option<Priority> {
        let is_waiting = |lane: &Priority| self.waiting[*lane as usize] > 0;
        let other = self.rotation.into_iter().find(is_waiting);
        let must_yield = self.weights_went_last && other.is_some();
        if is_waiting(&Priority::Weights) && !must_yield { Some(Priority::Weights) } else { other }
    }

    /// How far calls may run ahead of their slots.
    fn burst(&self) -> Duration {
        Duration::from_secs(1).saturating_sub(self.interval)
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Background, Interactive, Nodes, Weights};
    use super::*;

    /// A schedule in virtual time.
    struct Run {
        schedule: Schedule,
        start: Instant,
        now: Instant,
    }

    impl Run {
        fn new(per_second: f64) -> Self {
            let now = Instant::now();
            Self { schedule: Schedule::new(per_second, now), start: now, now }
        }

        fn join(&mut self, lane: Priority, calls: usize) -> &mut Self {
            (0..calls).for_each(|_| self.schedule.join(lane));
            self
        }

        /// Lets time pass until a call starts. Returns its lane and the milliseconds since the start.
        fn next(&mut self) -> (Priority, u128) {
            for lane in [Background, Nodes, Interactive, Weights] {
                match self.schedule.take(lane, self.now) {
                    Ok(()) => {
                        self.schedule.leave(lane);
                        return (lane, (self.now - self.start).as_millis());
                    }
                    Err(Wait::Until(time)) => {
                        self.now = time;
                        return self.next();
                    }
                    Err(Wait::ForTurn) => {}
                }
            }
            panic!("no lane has the turn");
        }

        fn lanes<const N: usize>(&mut self) -> [Priority; N] {
            std::array::from_fn(|_| self.next().0)
        }

        fn times<const N: usize>(&mut self) -> [u128; N] {
            std::array::from_fn(|_| self.next().1)
        }
    }

    #[test]
    fn a_lone_lane_gets_a_second_of_burst_and_then_the_whole_rate() {
        for lane in [Background, Nodes, Interactive, Weights] {
            assert_eq!(Run::new(4.0).join(lane, 7).times(), [0, 0, 0, 0, 250, 500, 750]);
        }
    }

    #[test]
    fn a_rate_of_zero_is_unlimited() {
        assert_eq!(Run::new(0.0).join(Background, 500).times(), [0; 500]);
    }

    #[test]
    fn busy_lanes_take_turns() {
        let lanes = Run::new(4.0).join(Background, 90).join(Interactive, 90).join(Nodes, 2).lanes();
        assert_eq!(lanes, [Interactive, Nodes, Background, Interactive, Nodes, Background, Interactive, Background]);
    }

    #[test]
    fn weights_go_next_but_not_twice_in_a_row_while_others_wait() {
        let mut run = Run::new(4.0);
        assert_eq!(run.join(Interactive, 3).join(Background, 1).lanes(), [Interactive]);
        let lanes = run.join(Weights, 5).lanes();
        assert_eq!(lanes, [Weights, Background, Weights, Interactive, Weights, Interactive, Weights, Weights]);
    }

    #[test]
    fn a_pause_holds_every_lane_back_saves_no_burst_and_is_never_shortened() {
        let mut run = Run::new(4.0);
        run.schedule.pause(Duration::from_secs(10), run.now);
        run.schedule.pause(Duration::from_secs(1), run.now);
        assert_eq!(run.schedule.paused_for(run.now + Duration::from_secs(4)), Some(Duration::from_secs(6)));
        assert_eq!(run.join(Weights, 3).times(), [10_000, 10_250, 10_500]);
        assert_eq!(run.schedule.paused_for(run.now), None);
    }

    #[test]
    fn a_slot_that_is_given_back_goes_to_the_next_call() {
        let mut run = Run::new(1.0);
        assert_eq!(run.join(Background, 3).times(), [0]);
        run.schedule.give_back();
        assert_eq!(run.times(), [0, 1000]);
    }
}
