//! The reads and writes of Argo Rollouts' Gateway API plugin 0.15, and the manual's Job that waits for the panel.

use anyhow::{Context, Result};
use serde_json::Value;
use testbed::Bed;

use super::{Tool, update};

const IN_PROGRESS: &str = "rollouts.argoproj.io/gatewayapi-canary";

pub struct Argo {
    /// The Job's command, without `kubectl`.
    wait: Vec<String>,
}

impl Argo {
    pub async fn start(bed: &Bed) -> Result<Self> {
        super::apply_example(bed, "kind: Rollout").await?;
        let template = super::apply_example(bed, "kind: AnalysisTemplate").await?;
        let command = template[0].pointer("/spec/metrics/0/provider/job/spec/template/spec/containers/0/command");
        let mut command: Vec<String> = serde_json::from_value(command.context("the Job has no command")?.clone())?;
        Ok(Self { wait: command.split_off(1) })
    }
}

impl Tool for Argo {
    const LOAD_BALANCER: &str = "shop-lb";
    const ROUTE: &str = "shop";
    const STABLE: &str = "shop-stable";
    const CANARY: &str = "shop-canary";

    /// The plugin changes two weights and a label of the stored route, and never reads its status.
    async fn set_weight(&self, bed: &Bed, weight: u16) -> Result<()> {
        let mut route: Value = bed.get(&Self::route_path()).await?;
        for backend in route["spec"]["rules"][0]["backendRefs"].as_array_mut().into_iter().flatten() {
            if backend["name"] == Self::CANARY {
                backend["weight"] = weight.into();
            } else if backend["name"] == Self::STABLE {
                backend["weight"] = (100 - weight).into();
            }
        }
        if weight > 0 {
            route["metadata"]["labels"][IN_PROGRESS] = "in-progress".into();
        } else if let Some(labels) = route["metadata"]["labels"].as_object_mut() {
            labels.remove(IN_PROGRESS);
        }
        update(bed, &Self::route_path(), &route).await
    }

    /// Runs the Job's command with the Job's rights, and has it look only once.
    async fn goes_on(&self, bed: &Bed, weight: u16) -> Result<()> {
        let weights = format!("{}:{weight},{}:{}", Self::CANARY, Self::STABLE, 100 - weight);
        let args: Vec<String> = self.wait.iter().map(|arg| arg.replace("{{args.weights}}", &weights)).collect();
        let own = ["--timeout=0", "--as=system:serviceaccount:default:service-reader"];
        bed.shell.kubectl(&args.iter().map(String::as_str).chain(own).collect::<Vec<_>>()).await.map(drop)
    }
}
