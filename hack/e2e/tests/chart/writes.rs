//! Steady edits of a load balancer, each of which the webhook must judge.

use std::time::Duration;

use anyhow::{Result, ensure};
use testbed::{Api, Svc};
use tokio::{sync::oneshot, task::JoinHandle, time::timeout};

#[must_use = "dropping it stops the edits"]
pub struct Writes {
    stop: oneshot::Sender<()>,
    edits: JoinHandle<Result<()>>,
}

impl Writes {
    pub fn start(api: &Api) -> Self {
        let (api, (stop, mut stopped)) = (api.clone(), oneshot::channel());
        let edits = tokio::spawn(async move {
            for round in 0_u32.. {
                api.apply(&Svc::load_balancer("busy").set("idle-timeout", &(30 + round % 1000).to_string())).await?;
                refuses_a_typo(&api).await?;
                if timeout(Duration::from_millis(100), &mut stopped).await.is_ok() {
                    break;
                }
            }
            Ok(())
        });
        Self { stop, edits }
    }

    /// Stops, and fails if a good edit was ever refused or a bad one admitted.
    pub async fn finish(self) -> Result<()> {
        drop(self.stop);
        self.edits.await?
    }
}

/// Fails unless it is the webhook that refuses, and not the API server for want of an answer.
pub async fn refuses_a_typo(api: &Api) -> Result<()> {
    let verdict = api.dry_run(&Svc::load_balancer("typo").set("idle-timout", "60")).await?;
    ensure!(verdict.status == 422 && verdict.message().contains("idle-timeout"), "{verdict:?}");
    Ok(())
}
