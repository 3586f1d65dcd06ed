//! Last good copies that are altered, unreadable, or left by the first release.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use e2e::{POLICIES, PROBE, apply_policy, policy_status, probe, store_module};
use hypervisor_webhook::store::Binary;
use serde_json::{Value, json};
use testbed::{Bed, Svc};

use crate::{ask, probing, verdict};

const COPY: &str = "/api/v1/namespaces/hypervisor-ccm-state/configmaps/hypervisor-last-good.probe";

#[tokio::test]
async fn a_copy_that_was_given_another_module_never_runs() -> Result<()> {
    let bed = Bed::start().await?;
    let (registry, webhook) = tokio::try_join!(bed.registry(), bed.webhook().start())?;
    let tag = format!("{}/probe:1", registry.address());
    std::fs::write(bed.folder().join("probe.wasm"), PROBE)?;
    bed.shell.sh(&format!("hypervisor-webhook policy push probe.wasm {tag}")).await?.success()?;
    let other = BASE64_STANDARD.encode(Binary::new(probe(b'B'))?.gzipped()?);
    let alter = async || {
        ensure!(bed.patch(COPY, &json!({"binaryData": {"policy.wasm.gz": other}})).await?.allowed());
        webhook.restart().await
    };

    for module in [store_module(&bed, PROBE).await?, json!({"oci": {"reference": tag}})] {
        apply_policy(&bed, "probe", json!({"module": module})).await?;
        policy_status(&bed, "probe", "Loaded").await?;
        alter().await?;
        assert!(ask(&webhook).await?.contains("edition-A"));
        assert_ne!(bed.get::<Value>(COPY).await?["binaryData"]["policy.wasm.gz"], other);
    }

    // With no source to mend it from, and again once the status names no running module.
    registry.kill();
    for _ in 0..2 {
        alter().await?;
        policy_status(&bed, "probe", "the last good copy is refused: its module has the SHA-256").await?;
        assert_eq!(ask(&webhook).await?, "");
    }
    Ok(())
}

#[tokio::test]
async fn an_enforcing_policy_whose_copy_cannot_be_read_is_retried_and_never_skipped() -> Result<()> {
    let bed = Bed::start().await?;
    let relay = bed.relay()?;
    let webhook = bed.webhook().via(&relay).start().await?;
    let module = store_module(&bed, PROBE).await?;
    apply_policy(&bed, "probe", json!({"module": module})).await?;
    policy_status(&bed, "probe", "Loaded").await?;
    // Only the copy is left, and it is of an earlier generation.
    bed.delete(&format!(
        "/api/v1/namespaces/kube-system/configmaps/{}",
        module["sha256"].as_str().context("no digest")?
    ))
    .await?;
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    apply_policy(&bed, "probe", json!({"module": module, "namespaceSelector": selector, "settings": {"sya": ""}}))
        .await?;
    policy_status(&bed, "probe", "InvalidSettings").await?;

    relay.fail("hypervisor-last-good", 403);
    webhook.respawn()?;
    policy_status(&bed, "probe", "CopyNotRestored: cannot load the last good copy").await?;
    assert_eq!(webhook.probe("/readyz").await?, 503);
    webhook.ready().await?;
    verdict(&bed, &Svc::load_balancer("web"), false, "policy `probe` is not loaded").await?;
    verdict(&bed, &Svc::load_balancer("kube-public/web"), true, "").await?;

    relay.heal();
    verdict(&bed, &probing("speak"), false, "edition-A").await?;
    policy_status(&bed, "probe", "Generation 1 keeps running").await.map(drop)
}

/// The fixture is what release 0.1.0 stored for a policy whose second generation names a ConfigMap that is missing.
#[tokio::test]
async fn a_policy_and_its_copy_as_the_first_release_stored_them_still_load() -> Result<()> {
    let bed = Bed::start().await?;
    let fixture = include_str!("../../fixtures/stored-policy-0.1.0.json");
    let stored: Value = serde_json::from_str(fixture)?;
    apply_policy(&bed, "probe", json!({})).await?;
    apply_policy(&bed, "probe", stored["policy"]["spec"].clone()).await?;
    let status = json!({"status": stored["policy"]["status"]});
    let policy: Value = bed.patch(&format!("{POLICIES}/probe/status"), &status).await?.object()?;
    assert_eq!((&policy["spec"], &policy["status"]), (&stored["policy"]["spec"], &stored["policy"]["status"]));

    let uid = |policy: &Value| policy["metadata"]["uid"].as_str().map(str::to_owned).context("no uid");
    let mut copy =
        serde_json::from_str::<Value>(&fixture.replace(&uid(&stored["policy"])?, &uid(&policy)?))?["copy"].take();
    copy["metadata"]["uid"].take();
    bed.apply(&copy).await?;

    let webhook = bed.webhook().start().await?;
    assert!(ask(&webhook).await?.contains("edition-A says stored"));
    apply_policy(&bed, "probe", json!({"module": store_module(&bed, &probe(b'B')).await?})).await?;
    policy_status(&bed, "probe", "Loaded").await?;
    webhook.restart().await?;
    assert!(ask(&webhook).await?.contains("edition-B"));
    bed.get::<Value>(COPY).await.map(drop)
}
