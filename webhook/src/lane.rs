//! Threads for work that may be long, so that it never holds up the threads that answer requests.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread,
};

use tokio::sync::{Mutex, oneshot};

use crate::keyed::Keyed;

type Job = Box<dyn FnOnce() + Send>;

/// Namespaces take turns, and within a namespace so do policies.
///
/// A namespace has at most one job running or waiting for a thread. So with two threads, whatever one namespace sends
/// leaves a thread free for the others.
pub struct SlowLane {
    jobs: mpsc::Sender<Job>,
    namespaces: Keyed<Mutex<()>>,
    policies: Keyed<Mutex<()>>,
}

impl SlowLane {
    pub fn start(threads: usize) -> io::Result<Self> {
        let (jobs, waiting) = mpsc::channel::<Job>();
        let waiting = Arc::new(parking_lot::Mutex::new(waiting));
        for _ in 0..threads {
            let waiting = waiting.clone();
            thread::Builder::new().name("slow-lane".into()).spawn(move || {
                // Only on Linux is this the thread's priority rather than the process's.
                #[cfg(target_os = "linux")]
                let _ = rustix::process::nice(5);
                let next = || waiting.lock().recv();
                while let Ok(job) = next() {
                    // The panic has been printed, and the job's caller sees it end with no result.
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            })?;
        }
        Ok(Self { jobs, namespaces: Keyed::default(), policies: Keyed::default() })
    }

    /// Absent if `work` panicked. Dropping the future gives up the place in the queue.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        policy: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let policy_turn = self.policies.get(&format!("{namespace}/{policy}"), Mutex::default).lock_owned().await;
        let namespace_turn = self.namespaces.get(namespace, Mutex::default).lock_owned().await;
        let (reply, result) = oneshot::channel();
        let job = move || {
            if !reply.is_closed() {
                let _ = reply.send(work());
            }
            drop((namespace_turn, policy_turn));
        };
        self.jobs.send(Box::new(job)).ok()?;
        result.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    /// The order in which one thread runs jobs that are all queued before it is free.
    async fn order(jobs: [(&'static str, &'static str); 4]) -> Vec<(&'static str, &'static str)> {
        let lane = SlowLane::start(1).unwrap();
        let order = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let (release, released) = mpsc::channel();
        let blocker = lane.run("blocker", "", move || released.recv());
        let jobs = jobs.map(|job| {
            let order = order.clone();
            lane.run(job.0, job.1, move || order.lock().push(job))
        });
        let _ = futures::join!(blocker, join_all(jobs), async { release.send(()) });
        order.lock().clone()
    }

    #[tokio::test]
    async fn a_flood_delays_another_namespace_or_policy_by_one_job() {
        let (flood, other) = (("flood", "a"), ("other", "a"));
        assert_eq!(order([flood, ("flood", "b"), ("flood", "c"), other]).await[1], other);
        assert_eq!(order([flood, flood, flood, ("flood", "b")]).await[1], ("flood", "b"));
    }

    #[tokio::test]
    async fn one_namespace_never_holds_both_threads() {
        let lane = SlowLane::start(2).unwrap();
        let (release, released) = mpsc::channel::<()>();
        let released = Arc::new(parking_lot::Mutex::new(released));
        let stuck = ["a", "b"].map(|policy| {
            let released = released.clone();
            lane.run("flood", policy, move || released.lock().recv().is_err())
        });
        // Only the other namespace's job can end the stuck ones.
        let (stuck, _) = futures::join!(join_all(stuck), lane.run("other", "a", move || drop(release)));
        assert_eq!(stuck, [Some(true); 2]);
    }

    #[tokio::test]
    async fn the_lane_outlives_a_panic() {
        let lane = SlowLane::start(1).unwrap();
        assert_eq!(lane.run("a", "a", || panic!("on purpose")).await, None::<()>);
        assert_eq!(lane.run("a", "a", || 7).await, Some(7));
    }
}
