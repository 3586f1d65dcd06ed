//! Notices when the cluster's CRD is older than this program, which nothing in the objects themselves would show.

use std::{sync::Arc, time::Duration};

use kube::Client;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use crate::crd::OutdatedCrd;

/// Between checks when no policy is applied. Whoever mends the CRD is waiting, so that case is the quicker.
const WHILE_CURRENT: Duration = Duration::from_mins(5);
const WHILE_IN_DOUBT: Duration = Duration::from_secs(10);
/// The API server publishes a changed schema a moment after it stores it. This also paces a burst of policies.
const SETTLE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct CrdCheck {
    /// Absent while the CRD is current, and until it is known not to be.
    pub outdated: watch::Receiver<Option<OutdatedCrd>>,
    asked: Arc<Notify>,
}

impl CrdCheck {
    pub fn start(client: Client) -> Self {
        let (sender, outdated) = watch::channel(None);
        let asked = Arc::new(Notify::new());
        tokio::spawn(keep_checking(client, sender, asked.clone()));
        Self { outdated, asked }
    }

    /// A policy was just applied, which is when a field may have been dropped.
    pub fn check_soon(&self) {
        self.asked.notify_one();
    }
}

async fn keep_checking(client: Client, outdated: watch::Sender<Option<OutdatedCrd>>, asked: Arc<Notify>) {
    loop {
        let found = OutdatedCrd::detect(&client).await;
        let pause = if found == Ok(None) { WHILE_CURRENT } else { WHILE_IN_DOUBT };
        match found {
            Ok(found) if found == *outdated.borrow() => {}
            Ok(found) => {
                if let Some(problem) = &found {
                    tracing::warn!(%problem, "upgrade the CRD");
                } else {
                    tracing::info!("the CRD is no longer outdated");
                }
                outdated.send_replace(found);
            }
            Err(error) => tracing::debug!(%error, "cannot read the CRD's schema"),
        }
        let _ = timeout(pause, asked.notified()).await;
        sleep(SETTLE).await;
    }
}
