//! Exceptions in a running cluster: what they lift, that they lapse, and what is said of stale ones.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::{POLICIES, apply_policy, policy_status};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use testbed::{Bed, Replica, Svc, eventually};

use crate::verdict;

/// Waits until the status lists these `INDEX STATE`, and the metric agrees.
async fn stale(bed: &Bed, webhook: &Replica, expected: &[&str]) -> Result<Value> {
    eventually(&format!("the stale exceptions to be {expected:?}"), async || {
        let status = bed.get::<Value>(&format!("{POLICIES}/schema")).await?["status"].take();
        let listed = status["audit"]["staleExceptions"].as_array().into_iter().flatten();
        let listed: Vec<_> = listed.map(|own| format!("{} {}", own["index"], own["state"]).replace('"', "")).collect();
        ensure!(listed == expected, "{status}");
        for state in ["Expired", "Unused"] {
            let label = format!("state=\"{}\"", state.to_lowercase());
            let served = webhook.metric("hypervisor_webhook_stale_exceptions", &[&label]).await?;
            ensure!(served.to_string() == expected.iter().filter(|own| own.ends_with(state)).count().to_string());
        }
        Ok(status)
    })
    .await
}

#[tokio::test]
async fn an_exception_to_a_built_in_lifts_one_error_and_lapses_with_no_edit() -> Result<()> {
    let bed = Bed::start().await?;
    let webhook = bed.webhook().start().await?;
    let until = |expires: &str| {
        json!({"exceptions": [
            {"namespace": "default", "codes": ["unknown-key"], "expires": expires, "reason": "a newer panel"},
            {"namespace": "default", "name": "gone", "reason": "forgotten"},
        ]})
    };
    let odd = |name| Svc::load_balancer(name).set("max-connections", "9");

    apply_policy(&bed, "schema", until("2099-01-31")).await?;
    verdict(&bed, &odd("web"), true, "excepted until 2099-01-31T00:00:00Z: a newer panel").await?;
    verdict(&bed, &odd("web").set("idle-timeout", "1"), false, "[schema/out-of-range]").await?;
    verdict(&bed, &odd("kube-public/web"), false, "[schema/unknown-key]").await?;
    stale(&bed, &webhook, &["0 Unused", "1 Unused"]).await?;
    bed.apply(&odd("stored")).await?;
    assert_eq!(stale(&bed, &webhook, &["1 Unused"]).await?["audit"]["refused"], 0);

    apply_policy(&bed, "schema", until("2099-02-30")).await?;
    policy_status(&bed, "schema", "InvalidExceptions: spec.exceptions[0].expires").await?;
    verdict(&bed, &odd("web"), true, "excepted until 2099-01-31").await?;

    // Nothing in the cluster changes after this edit, so only the clock can bring what follows.
    apply_policy(&bed, "schema", until(&(Timestamp::now() + Duration::from_secs(8)).to_string())).await?;
    verdict(&bed, &odd("web"), false, "[schema/unknown-key]").await?;
    let condition = stale(&bed, &webhook, &["0 Expired", "1 Unused"]).await?["conditions"][1].take();
    let told = "spec.exceptions[0] for default has expired; spec.exceptions[1] for default/gone matches nothing";
    assert!(condition["type"] == "StaleExceptions" && condition["message"] == told, "{condition}");
    Ok(())
}
