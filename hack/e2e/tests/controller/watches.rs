//! Stale caches and unreadable objects show in both programs' health and metrics.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Bed, Replica, Svc, eventually};

use crate::{bed_with_a_node, builder, create, hasty};

/// Waits until `/readyz` has this status and text, and a metric of Services has this value.
async fn shows(replica: &Replica, status: u16, text: &str, metric: &str, value: u8) -> Result<()> {
    eventually(&format!("/readyz to say {text:?}"), async || {
        let readiness = replica.readiness().await?;
        ensure!(readiness.0 == status && readiness.1.contains(text), "{readiness:?}");
        let actual = replica.metric(metric, &[r#"resource="services""#]).await?;
        ensure!((actual - f64::from(value)).abs() < 0.5, "{metric} is {actual}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_controller_that_may_list_but_not_watch_is_unready_until_it_may() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let relay = bed.relay()?;
    let controller = hasty(&bed).via(&relay).start().await?;
    create(&bed, &Svc::load_balancer("web")).await?;

    relay.fail("services?&watch=true", 403);
    relay.expire_watches();
    shows(&controller, 503, "the cache of services is stale", "hypervisor_ccm_stale_caches", 1).await?;
    assert_eq!(controller.probe("/healthz").await?, 200);

    relay.heal();
    shows(&controller, 200, "ok", "hypervisor_ccm_stale_caches", 0).await?;
    assert_eq!(bed.panel.load_balancers().len(), 1);
    Ok(())
}

#[tokio::test]
async fn the_webhook_names_a_service_that_it_cannot_decode_and_stays_in_service() -> Result<()> {
    let bed = Bed::start().await?;
    let alias = Svc::node_port("alias").spec("type", "ExternalName").spec("externalName", "example.com");
    bed.apply(&alias.spec("ports", json!([{"port": 80, "nodePort": -70000}]))).await?;
    let webhook = bed.webhook().start().await?;
    shows(&webhook, 200, "cannot decode 1 of the services", "hypervisor_webhook_unreadable_objects", 1).await?;
    webhook.logged("name=default/alias").await?;
    bed.apply(&Svc::load_balancer("web")).await?;

    bed.delete_service("alias").await?;
    shows(&webhook, 200, "ok", "hypervisor_webhook_unreadable_objects", 0).await?;
    assert_eq!(webhook.readiness().await?.1, "ok\n", "the chart's rights leave no cache stale");
    Ok(())
}
