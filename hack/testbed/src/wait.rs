//! Waiting for conditions.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Long enough for a badly loaded machine. A test that passes never waits it out.
pub(crate) const PATIENCE: Duration = Duration::from_mins(2);

/// Tries `check` until it succeeds. If it never does, the error names `what` and carries the last failure.
/// `PATIENCE=20` gives up after that many seconds, for work on a test that fails.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let own = std::env::var("PATIENCE").ok().and_then(|seconds| seconds.parse().ok());
    within(own.map_or(PATIENCE, Duration::from_secs), what, check).await
}

/// [`eventually`], with a deadline of your own.
pub async fn within<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > limit => {
                return Err(error.context(format!("waited {limit:?} for {what}")));
            }
            Err(_) => tokio::time::sleep(pause(started)).await,
        }
    }
}

/// Fails as soon as `check` does, if that is within `time`.
pub async fn consistently(time: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    loop {
        check().await.with_context(|| format!("after {:.1?} it no longer held that {what}", started.elapsed()))?;
        if started.elapsed() > time {
            return Ok(());
        }
        tokio::time::sleep(pause(started)).await;
    }
}

/// Does `work`, or drops it and gives None on Ctrl-C, SIGTERM or a hang-up, so that what it started is cleaned up.
pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(None),
        _ = terminate.recv() => Ok(None),
        _ = hang_up.recv() => Ok(None),
        outcome = Box::pin(work) => outcome.map(Some),
    }
}

/// Grows with the wait, so that polling does not take the processor from what it waits for.
fn pause(started: Instant) -> Duration {
    (started.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(300))
}
