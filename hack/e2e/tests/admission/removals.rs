//! Which deletions and changes of type reach the webhook, and which policies may refuse them.

use anyhow::{Result, ensure};
use e2e::{PROBE, PROBE_KEY, apply_policy, policy_status, store_module};
use reqwest::Method;
use serde_json::{Value, json};
use testbed::{Api, Bed, Svc, eventually};

use crate::{said, verdict};

const PANEL_KEY: &str = "service.beta.kubernetes.io/managed-loadbalancer-deletion-protection";

/// Waits until a dry run of the deletion is `allowed` or not, with `text` in what it is told. Returns all of that.
async fn deletion(bed: &Bed, name: &str, allowed: bool, text: &str) -> Result<String> {
    eventually(&format!("allowed={allowed} with {text:?} for deleting {name}"), async || {
        let path = format!("{}?dryRun=All", Api::service_path(name));
        let verdict = bed.request(Method::DELETE, &path, "", &Value::Null).await?;
        ensure!(verdict.allowed() == allowed && said(&verdict).contains(text), "{}", said(&verdict));
        Ok(said(&verdict))
    })
    .await
}

#[tokio::test]
async fn an_outage_blocks_the_removal_of_protected_services_only() -> Result<()> {
    let bed = Bed::builder().value("defaults.plan", "std-1g").start().await?;
    let webhook = bed.webhook().start().await?;
    let bare = |name| Svc::load_balancer(name).unset("plan");
    bed.apply(&bare("protected").set("deletion-protection", " Yes\n")).await?;
    bed.apply(&bare("other-prefix").set(PANEL_KEY, "true")).await?;
    bed.apply(&bare("switched-off").set("deletion-protection", "Off\n")).await?;
    bed.apply(&bare("plain").set("service-uid", "0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10")).await?;
    bed.apply(&bare("foreign").spec("loadBalancerClass", "example.com/other").set("deletion-protection", "true"))
        .await?;
    let (protected, unprotected) = (["protected", "other-prefix"], ["switched-off", "plain", "foreign"]);
    for name in protected {
        deletion(&bed, name, false, "deletion-protected").await?;
    }

    drop(webhook);
    for name in protected {
        deletion(&bed, name, false, "failed calling webhook").await?;
        verdict(&bed, &Svc::node_port(name), false, "failed calling webhook").await?;
    }
    for name in unprotected {
        deletion(&bed, name, true, "").await?;
    }
    let retyped = json!({"spec": {"type": "NodePort"}});
    assert!(bed.patch(&Api::service_path("plain"), &retyped).await?.allowed(), "service-uid held up an edit");
    Ok(())
}

#[tokio::test]
async fn a_released_policy_has_no_say_in_a_removal_until_it_opts_in() -> Result<()> {
    let bed = Bed::builder().value("webhook.allDeletions", true).start().await?;
    let _webhook = bed.webhook().start().await?;
    bed.apply(&Svc::load_balancer("web").set(PROBE_KEY, "speak")).await?;
    let retyped = Svc::node_port("web").set(PROBE_KEY, "speak");
    let module = store_module(&bed, PROBE).await?;

    apply_policy(&bed, "probe", json!({"module": module})).await?;
    policy_status(&bed, "probe", "").await?;
    verdict(&bed, &retyped, true, "probed").await?;
    assert_eq!(deletion(&bed, "web", true, "").await?.trim(), "");

    apply_policy(&bed, "probe", json!({"module": module, "judgeRemovals": true})).await?;
    verdict(&bed, &retyped, false, "probed").await?;
    deletion(&bed, "web", false, "probed").await.map(drop)
}
