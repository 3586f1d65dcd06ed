//! A copy of something that the account API lists. One task reads it, so any number of requests cost one reading.

use std::time::Duration;

use hypervisor_core::backoff::Backoff;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::Metrics;
use crate::facts::Listing;

/// The oldest reading that a Service may be refused on.
const RECENT: Duration = Duration::from_secs(2);
/// How long a request waits for such a reading.
const PATIENCE: Duration = Duration::from_millis(700);
const PERIOD: Duration = Duration::from_mins(1);
const RETRY: Backoff = Backoff { first: RECENT, limit: Duration::from_secs(30) };

pub(super) struct Cached<T> {
    state: watch::Receiver<State<T>>,
    /// When a request last needed a recent reading.
    asked: watch::Sender<Instant>,
}

struct State<T> {
    /// When the latest reading began.
    began: Option<Instant>,
    latest: Listing<T>,
    /// The same, unless it failed and an earlier one did not.
    last_good: Listing<T>,
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Cached<T> {
    pub fn start<F>(name: &'static str, read: impl Fn() -> F + Send + 'static, metrics: Metrics) -> Self
    where
        F: Future<Output = Listing<T>> + Send,
    {
        let (publish, state) = watch::channel(State { began: None, latest: too_slow(), last_good: too_slow() });
        let (asked, mut demand) = watch::channel(Instant::now());
        tokio::spawn(async move {
            let mut failures = 0;
            while !publish.is_closed() {
                let began = Instant::now();
                let latest = read().await;
                let pause = if let Listing::Unreadable(reason) = &latest {
                    if failures == 0 {
                        tracing::warn!(listing = name, %reason, "cannot read the account; nothing is refused for it");
                    }
                    failures += 1;
                    RETRY.delay(failures - 1, fastrand::f64())
                } else {
                    if std::mem::take(&mut failures) > 0 {
                        tracing::info!(listing = name, "the account can be read again");
                    }
                    PERIOD
                };
                metrics.account_refreshed(name, failures == 0);
                publish.send_modify(|state| {
                    if failures == 0 || !matches!(state.last_good, Listing::Known(_)) {
                        state.last_good = latest.clone();
                    }
                    (state.began, state.latest) = (Some(began), latest);
                });
                let _ = timeout(pause, demand.wait_for(|asked| *asked > began + RECENT)).await;
            }
        });
        Self { state, asked }
    }

    pub fn last_good(&self) -> Listing<T> {
        self.state.borrow().last_good.clone()
    }

    /// Puts a recent reading into `listing`, and returns whether that changed it.
    pub async fn refresh(&self, listing: &mut Listing<T>) -> bool {
        let now = Instant::now();
        self.asked.send_modify(|asked| *asked = now.max(*asked));
        let mut state = self.state.clone();
        let recent = state.wait_for(|state| state.began.is_some_and(|began| now <= began + RECENT));
        let recent = match timeout(PATIENCE, recent).await {
            Ok(Ok(state)) => state.latest.clone(),
            _ => too_slow(),
        };
        std::mem::replace(listing, recent) != *listing
    }
}

fn too_slow<T>() -> Listing<T> {
    Listing::Unreadable("the account API did not answer in time".into())
}
