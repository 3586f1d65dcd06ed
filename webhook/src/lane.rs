//! One thread for policy runs that may be long, so that they never hold up the threads that answer requests.

use std::{collections::HashMap, io, sync::Arc, thread};

use parking_lot::Mutex;
use tokio::sync::{self, mpsc, oneshot};

type Job = Box<dyn FnOnce() + Send>;

/// Queues take turns, so a flood of work in one delays a job in another by one job at most.
pub struct SlowLane {
    jobs: mpsc::UnboundedSender<Job>,
    queues: Mutex<HashMap<String, Arc<sync::Mutex<()>>>>,
}

impl SlowLane {
    pub fn start() -> io::Result<Self> {
        let (jobs, mut waiting) = mpsc::unbounded_channel::<Job>();
        thread::Builder::new().name("slow-lane".into()).spawn(move || {
            // Only on Linux is this the thread's priority rather than the process's.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(5);
            while let Some(job) = waiting.blocking_recv() {
                // The panic has been printed, and the job's caller sees it end with no result.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
            }
        })?;
        Ok(Self { jobs, queues: Mutex::default() })
    }

    /// Absent if `work` panicked. Dropping the future gives up the place in the queue.
    pub async fn run<T: Send + 'static>(&self, queue: &str, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let queue = {
            let mut queues = self.queues.lock();
            queues.retain(|_, queue| Arc::strong_count(queue) > 1);
            queues.entry(queue.to_owned()).or_default().clone()
        };
        let turn = queue.lock_owned().await;
        let (reply, result) = oneshot::channel();
        let job = move || {
            if !reply.is_closed() {
                let _ = reply.send(work());
            }
            drop(turn);
        };
        self.jobs.send(Box::new(job)).ok()?;
        result.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_flood_in_one_queue_does_not_starve_another() {
        let lane = SlowLane::start().unwrap();
        let order = Arc::new(Mutex::new(Vec::new()));
        let (release, released) = std::sync::mpsc::channel();
        let blocker = lane.run("blocker", move || released.recv());
        let jobs = ["flood", "flood", "flood", "other"].map(|queue| {
            let order = order.clone();
            lane.run(queue, move || order.lock().push(queue))
        });
        let _ = futures::join!(blocker, join_all(jobs), async { release.send(()) });
        assert_eq!(*order.lock(), ["flood", "other", "flood", "flood"]);
    }

    #[tokio::test]
    async fn the_lane_outlives_a_panic() {
        let lane = SlowLane::start().unwrap();
        assert_eq!(lane.run("a", || panic!("on purpose")).await, None::<()>);
        assert_eq!(lane.run("a", || 7).await, Some(7));
    }
}
