//! A work queue with priorities, timers and per-key back-off. One worker at a time handles a key.
//!
//! **No kind of work starves.** Free workers serve the priorities in a fixed rotation, in which the urgent ones come up
//! more often. Changes of weights also have workers of their own, so that a rollback never waits for somebody else's
//! slow call.
//!
//! The queue reads no clock. `now` is the time since any fixed moment, and `jitter` is a random number in `0..1`.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::backoff::Backoff;

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_mins(5) };

/// From the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The weights of a split have changed, or a child's NodePorts.
    Weights,
    /// Somebody changed something else that is in use.
    Edit,
    /// The Nodes have changed.
    Hosts,
    /// New objects, retries and polls.
    Normal,
    /// Resyncs, and the first look at what was there before this process started.
    Background,
}

const ROTATION: [Priority; 12] = {
    use Priority::{Background, Edit, Hosts, Normal, Weights};
    [Weights, Edit, Hosts, Weights, Edit, Normal, Weights, Edit, Hosts, Edit, Normal, Background]
};

/// When a key is handled again, if nothing asks for it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requeue {
    /// All is in place.
    Resync(Duration),
    /// Something outside has yet to happen.
    Poll(Backoff),
    /// The reconcile failed.
    Retry,
    /// The reconcile failed, and would do so again for this long.
    RetryAfter(Duration),
    Never,
}

/// How a reconcile ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub requeue: Requeue,
    /// The key comes back after this long at the latest, whatever `requeue` says.
    pub deadline: Option<Duration>,
}

impl From<Requeue> for Schedule {
    fn from(requeue: Requeue) -> Self {
        Self { requeue, deadline: None }
    }
}

/// The counter beside a priority or a time keeps equal ones in order of arrival.
pub struct Queue<K> {
    workers: usize,
    items: BTreeMap<K, Item>,
    ready: BTreeMap<(Priority, u64), K>,
    timers: BTreeMap<(Duration, u64), (K, Priority)>,
    counter: u64,
    /// The next place in [`ROTATION`].
    turn: usize,
    running_weights: usize,
    running_edits: usize,
    running_unhurried: usize,
}

#[derive(Default)]
struct Item {
    /// Its place in line. While the key is being handled, the place that it takes afterwards.
    place: Option<(Priority, u64)>,
    timer: Option<(Duration, u64)>,
    running: Option<Priority>,
    failures: u32,
    polls: u32,
}

impl<K: Clone + Ord> Queue<K> {
    pub fn new(workers: usize) -> Self {
        Self {
            workers,
            items: BTreeMap::new(),
            ready: BTreeMap::new(),
            timers: BTreeMap::new(),
            counter: 0,
            turn: 0,
            running_weights: 0,
            running_edits: 0,
            running_unhurried: 0,
        }
    }

    /// Asks for `key` to be handled. What a user has changed is tried at once, however often it failed before.
    pub fn push(&mut self, key: K, priority: Priority) {
        let item = self.items.entry(key.clone()).or_default();
        if priority <= Priority::Edit {
            item.failures = 0;
            item.polls = 0;
        }
        if let Some(place) = item.place {
            if place.0 <= priority {
                return;
            }
            self.ready.remove(&place);
        }
        self.counter += 1;
        item.place = Some((priority, self.counter));
        if item.running.is_none() {
            self.ready.insert((priority, self.counter), key);
        }
    }

    /// The next key to handle, if a worker is free for it. It must be given back with [`Self::finish`].
    pub fn pop(&mut self, now: Duration) -> Option<(K, Priority)> {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let (key, priority) = timer.remove();
            self.push(key, priority);
        }
        let place = self.next_place()?;
        let key = self.ready.remove(&place)?;
        let item = self.items.get_mut(&key)?;
        item.place = None;
        item.running = Some(place.0);
        if let Some(timer) = item.timer.take() {
            self.timers.remove(&timer);
        }
        *self.running_count(place.0) += 1;
        Some((key, place.0))
    }

    pub fn finish(&mut self, key: K, schedule: Schedule, now: Duration, jitter: f64) {
        let Some(priority) = self.items.get_mut(&key).and_then(|item| item.running.take()) else { return };
        *self.running_count(priority) -= 1;
        let Some(item) = self.items.get_mut(&key) else { return };
        let timer = item.timer_for(schedule.requeue, jitter);
        let deadline = schedule.deadline.map(|wait| (wait, Priority::Normal));
        if let Some(place) = item.place {
            self.ready.insert(place, key);
        } else if let Some((wait, priority)) = timer.into_iter().chain(deadline).min() {
            self.counter += 1;
            let due = (now + wait, self.counter);
            item.timer = Some(due);
            self.timers.insert(due, (key, priority));
        } else {
            self.items.remove(&key);
        }
    }

    /// When [`Self::pop`] should next be called, if nothing is pushed or finished before.
    pub fn next_timer(&self) -> Option<Duration> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    /// How many keys wait for a worker.
    pub fn depth(&self) -> usize {
        self.ready.len()
    }

    fn next_place(&mut self) -> Option<(Priority, u64)> {
        let own_workers = self.workers.div_ceil(4);
        if self.running_weights < own_workers
            && let Some(place) = self.first_of(Priority::Weights)
        {
            return Some(place);
        }
        let busy = self.running_edits + self.running_unhurried + self.running_weights.saturating_sub(own_workers);
        if busy >= self.workers {
            return None;
        }
        // One worker is kept from the work that nobody waits for, so that an edit finds it free.
        let is_last_kept = self.workers > 1 && self.running_unhurried + 1 >= self.workers;
        let mut passed_over = None;
        for turn in (self.turn..).take(ROTATION.len()).map(|turn| turn % ROTATION.len()) {
            let Some(place) = self.first_of(ROTATION[turn]) else { continue };
            if is_last_kept && place.0 > Priority::Edit {
                passed_over.get_or_insert(turn);
            } else {
                // What was passed over keeps its turn.
                self.turn = passed_over.unwrap_or(turn + 1);
                return Some(place);
            }
        }
        None
    }

    fn first_of(&self, priority: Priority) -> Option<(Priority, u64)> {
        self.ready.range((priority, 0)..=(priority, u64::MAX)).next().map(|(place, _)| *place)
    }

    fn running_count(&mut self, priority: Priority) -> &mut usize {
        match priority {
            Priority::Weights => &mut self.running_weights,
            Priority::Edit => &mut self.running_edits,
            Priority::Hosts | Priority::Normal | Priority::Background => &mut self.running_unhurried,
        }
    }
}

impl Item {
    fn timer_for(&mut self, requeue: Requeue, jitter: f64) -> Option<(Duration, Priority)> {
        let failures = std::mem::take(&mut self.failures);
        let polls = std::mem::take(&mut self.polls);
        match requeue {
            Requeue::Resync(wait) => Some((wait, Priority::Background)),
            Requeue::Poll(backoff) => {
                self.polls = polls.saturating_add(1);
                Some((backoff.delay(polls, jitter), Priority::Normal))
            }
            Requeue::Retry => {
                self.failures = failures.saturating_add(1);
                Some((RETRY.delay(failures, jitter), Priority::Normal))
            }
            Requeue::RetryAfter(wait) => Some((wait, Priority::Normal)),
            Requeue::Never => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Background, Edit, Hosts, Normal, Weights};
    use super::*;

    const NOW: Duration = Duration::ZERO;

    fn drain(queue: &mut Queue<u32>) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop(NOW)).map(|(key, _)| key).collect()
    }

    /// Handles one key, and returns how many seconds it then waits.
    fn wait_after(queue: &mut Queue<u32>, priority: Priority, schedule: impl Into<Schedule>) -> Option<u64> {
        queue.push(0, priority);
        assert_eq!(drain(queue), [0]);
        queue.finish(0, schedule.into(), NOW, 0.0);
        queue.next_timer().map(|due| due.as_secs())
    }

    #[test]
    fn an_edit_overtakes_background_work_and_is_queued_once() {
        let mut queue = Queue::new(4);
        (1..=3).for_each(|key| queue.push(key, Background));
        queue.push(3, Edit);
        queue.push(3, Background);
        assert_eq!(queue.depth(), 3);
        assert_eq!(drain(&mut queue), [3, 1, 2]);
    }

    #[test]
    fn one_worker_is_kept_for_edits_and_weights_have_their_own() {
        let mut queue = Queue::new(4);
        (0..10).for_each(|key| queue.push(key, Background));
        assert_eq!(drain(&mut queue), [0, 1, 2]);
        (10..42).for_each(|key| queue.push(key, Edit));
        assert_eq!(drain(&mut queue), [10]);
        (50..53).for_each(|key| queue.push(key, Weights));
        assert_eq!(drain(&mut queue), [50]);
        queue.finish(50, Requeue::Never.into(), NOW, 0.0);
        assert_eq!(drain(&mut queue), [51]);

        let mut idle = Queue::new(4);
        (0..9).for_each(|key| idle.push(key, Weights));
        assert_eq!(drain(&mut idle).len(), 5);
    }

    #[test]
    fn no_priority_starves_while_all_have_work() {
        for workers in [1, 2, 16] {
            let mut queue = Queue::new(workers);
            for (first, priority) in (0..).step_by(1000).zip([Weights, Edit, Hosts, Normal, Background]) {
                (first..first + 1000).for_each(|key| queue.push(key, priority));
            }
            let mut running = std::collections::VecDeque::from(drain(&mut queue));
            let mut served = [0; 5];
            for _ in 0..600 {
                let key = running.pop_front().unwrap();
                served[key as usize / 1000] += 1;
                queue.finish(key, Requeue::Never.into(), NOW, 0.0);
                running.extend(drain(&mut queue));
            }
            assert!(
                served.iter().all(|count| *count >= 15) && served[0] + served[1] > 4 * served[4],
                "{workers}: {served:?}"
            );
        }
    }

    #[test]
    fn a_key_pushed_while_it_runs_waits_for_that_reconcile() {
        let mut queue = Queue::new(4);
        queue.push(0, Normal);
        assert_eq!(drain(&mut queue), [0]);
        queue.push(0, Edit);
        assert!(drain(&mut queue).is_empty());
        queue.finish(0, Requeue::Never.into(), NOW, 0.0);
        assert_eq!(drain(&mut queue), [0]);
        queue.finish(0, Requeue::Never.into(), NOW, 0.0);
        assert!(queue.items.is_empty() && queue.timers.is_empty());
    }

    #[test]
    fn failures_lengthen_the_wait_until_an_edit() {
        let mut queue = Queue::new(1);
        let waits: Vec<_> = (0..10).filter_map(|_| wait_after(&mut queue, Hosts, Requeue::Retry)).collect();
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 128, 240, 240]);
        assert_eq!(wait_after(&mut queue, Edit, Requeue::Retry), Some(1));
    }

    #[test]
    fn a_timer_fires_when_it_is_due_and_a_deadline_cuts_it_short() {
        let (mut queue, seconds) = (Queue::new(1), Duration::from_secs);
        let poll = Requeue::Poll(Backoff { first: seconds(2), limit: seconds(60) });
        assert_eq!([(); 3].map(|()| wait_after(&mut queue, Normal, poll)), [Some(2), Some(4), Some(8)]);
        assert_eq!(wait_after(&mut queue, Normal, Requeue::RetryAfter(seconds(7))), Some(7));
        assert_eq!(wait_after(&mut queue, Normal, Requeue::Never), None);
        for (deadline, due, priority) in [(20, 20, Normal), (400, 300, Background)] {
            let schedule = Schedule { requeue: Requeue::Resync(seconds(300)), deadline: Some(seconds(deadline)) };
            assert_eq!(wait_after(&mut queue, Normal, schedule), Some(due));
            assert_eq!(queue.pop(seconds(due - 1)), None);
            assert_eq!(queue.pop(seconds(due)), Some((0, priority)));
            queue.finish(0, Requeue::Never.into(), NOW, 0.0);
        }
    }
}
