//! `self-test`, which `helm test` runs: proves that the API server calls the webhook and heeds it, and that the
//! CRD has every field that the webhook knows.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use hypervisor_process::kubernetes;
use k8s_openapi::api::core::v1::Service;
use kube::{Api, api::PostParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{crd::OutdatedCrd, watch::call};

/// The test's own rights are only moments old.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct SelfTestArgs {
    /// How to reach the API server
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Where to try a bad Service, as a dry run
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system")]
    namespace: String,

    /// Check the CRD and try no Service, for an installation whose policy `schema` does not enforce
    #[arg(long)]
    crd_only: bool,
}

impl SelfTestArgs {
    pub fn run(self) -> anyhow::Result<()> {
        crate::command::block_on(self.test())
    }

    async fn test(self) -> anyhow::Result<()> {
        let client = kubernetes::connect(self.kubeconfig.as_deref(), None).await?;
        if let Some(outdated) = OutdatedCrd::detect(&client).await.context("cannot read the CRD's schema")? {
            bail!(outdated);
        }
        if self.crd_only {
            return crate::command::print("The AnnotationPolicy CRD is not older than the webhook.\n");
        }
        let services = Api::<Service>::namespaced(client, &self.namespace);
        let bad = serde_json::from_value(json!({
            "metadata": {"generateName": "self-test-", "annotations": {"lb.hypervisor.io/idle-timeout": "never"}},
            "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]},
        }))?;
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let began = Instant::now();
        loop {
            let problem = match call(services.create(&dry_run, &bad)).await {
                Err(error) if error.to_string().contains("lb.hypervisor.io\" denied the request") => {
                    return crate::command::print("The webhook refused a bad Service, as it should.\n");
                }
                Err(error) => format!("cannot try a Service: {error}"),
                Ok(_) => {
                    "a bad Service was admitted; check that the webhook's pods are ready, that the API server can \
                          reach them, and that the policy `schema` enforces"
                        .into()
                }
            };
            if began.elapsed() > PATIENCE {
                bail!(problem);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}
