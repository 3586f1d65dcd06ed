//! Replicas that cannot list or read the policies, or cannot tell each other that they are alive.

use std::time::Duration;

use anyhow::{Context, Result};
use e2e::{POLICIES, PROBE, apply_policy, policy_status, store_module};
use serde_json::{Value, json};
use testbed::{Bed, Relay, consistently, eventually};

use crate::ask;

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/annotationpolicies.lb.hypervisor.io";

async fn lists_again(relay: &Relay, times: usize) -> Result<()> {
    let is_list = |line: &&String| line.contains("annotationpolicies?") && !line.contains("watch=true");
    let lists = || relay.requests().iter().filter(is_list).count();
    let before = lists();
    eventually("more lists", async || (lists() >= before + times).then_some(()).context("too few")).await
}

#[tokio::test]
async fn a_refused_list_is_not_an_empty_one_and_an_unreadable_policy_fails_alone() -> Result<()> {
    let bed = Bed::start().await?;
    let relay = bed.relay()?;
    let webhook = bed.webhook().via(&relay).start().await?;
    let module = store_module(&bed, PROBE).await?;
    apply_policy(&bed, "probe", json!({"module": module})).await?;
    policy_status(&bed, "probe", "Loaded").await?;

    for status in [403, 404] {
        relay.fail("annotationpolicies?", status);
        relay.expire_watches();
        lists_again(&relay, 4).await?;
        assert!(ask(&webhook).await?.contains("edition-A"), "{status}");
        webhook.respawn()?;
        lists_again(&relay, 4).await?;
        assert_eq!(webhook.probe("/readyz").await?, 503, "{status}");
        relay.heal();
        webhook.ready().await?;
        assert!(ask(&webhook).await?.contains("edition-A"), "{status}");
    }

    // A newer release's CRD may allow what this one cannot decode.
    let modes = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/mode/enum/-";
    let patch = json!([{"op": "add", "path": modes, "value": "Shadow"}]);
    bed.request(reqwest::Method::PATCH, CRD, "application/json-patch+json", &patch).await?.object::<Value>()?;
    for name in ["newer", "probe"] {
        eventually("the new mode", async || {
            apply_policy(&bed, name, json!({"module": module, "mode": "Shadow"})).await
        })
        .await?;
    }
    webhook.restart().await?;
    policy_status(&bed, "newer", "InvalidSpec: this release of the webhook cannot read the spec").await?;
    policy_status(&bed, "probe", "Generation 1 keeps running").await?;
    assert!(ask(&webhook).await?.contains("edition-A"));
    Ok(())
}

#[tokio::test]
async fn the_status_settles_while_one_replica_or_both_cannot_write_the_lease() -> Result<()> {
    let bed = Bed::start().await?;
    let relays = [bed.relay()?, bed.relay()?];
    for relay in &relays {
        relay.fail("PATCH /apis/coordination.k8s.io", 500);
    }
    let _replicas = tokio::try_join!(bed.webhook().via(&relays[0]).start(), bed.webhook().via(&relays[1]).start())?;
    apply_policy(&bed, "schema", json!({"mode": "Warn"})).await?;

    let version = async || {
        anyhow::Ok(bed.get::<Value>(&format!("{POLICIES}/schema")).await?["metadata"]["resourceVersion"].take())
    };
    let settles = async || {
        let before = version().await?;
        consistently(Duration::from_secs(2), "nobody writes", async || {
            (version().await? == before).then_some(()).context("it changed")
        })
        .await
    };
    let writes = || relays.iter().flat_map(Relay::requests).filter(|line| line.contains("/schema/status")).count();
    for (healed, expected) in [(None, "on 2 replicas"), (Some(0), "on 1 replica"), (Some(1), "on 2 replicas")] {
        healed.inspect(|&index: &usize| relays[index].heal());
        policy_status(&bed, "schema", &format!("Loaded: this generation is in force {expected}")).await?;
        eventually("the status to settle", settles).await?;
    }
    assert!(writes() < 25, "{} writes", writes());
    Ok(())
}
