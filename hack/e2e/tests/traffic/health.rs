//! Health checks.

use anyhow::{Result, ensure};
use testbed::{Bed, Svc, traffic};

use crate::{fails, reaches, serve};

fn checked_often(name: &str) -> Svc {
    Svc::load_balancer(name)
        .set("health-check-interval", "1s")
        .set("health-check-healthy-threshold", "1")
        .set("health-check-unhealthy-threshold", "1")
}

pub async fn a_child_that_fails_its_check_gets_no_traffic(bed: &Bed) -> Result<()> {
    let (_hale, frail) = (serve(bed, &Svc::node_port("hale")).await?, serve(bed, &Svc::node_port("frail")).await?);
    let parent = checked_often("checked")
        .set("health-check-protocol", "http")
        .set("health-check-path", "/healthz")
        .set("health-check-expect", "status 200")
        .split(&[("hale", 1), ("frail", 1)]);
    bed.apply(&parent).await?;
    let endpoint = bed.endpoint("checked", 80).await?;
    for (healthy, expected) in [(false, &["hale"][..]), (true, &["frail", "hale"]), (false, &["hale"])] {
        frail.set_healthy(healthy);
        reaches(endpoint, expected).await?;
    }

    bed.annotate("checked", "health-check-enabled", "false").await?;
    reaches(endpoint, &["frail", "hale"]).await
}

pub async fn the_checked_port_follows_the_traffic_policy(bed: &Bed) -> Result<()> {
    let with = |policy| checked_often("local").spec("externalTrafficPolicy", policy);
    let before = serve(bed, &with("Cluster")).await?;
    let endpoint = bed.endpoint("local", 80).await?;
    reaches(endpoint, &["local"]).await?;

    // Under Local, a Node with no pod of the Service says so on the health check's NodePort.
    drop(before);
    let pods = serve(bed, &with("Local")).await?;
    let allocated = bed.service("local").await?.spec.and_then(|spec| spec.health_check_node_port);
    let checked = || bed.panel.load_balancer("local")?.health_check_node_port.map(i32::from);
    testbed::eventually("the panel to check that port", async || {
        ensure!(allocated.is_some() && checked() == allocated, "it checks {:?}, not {allocated:?}", checked());
        Ok(())
    })
    .await?;
    reaches(endpoint, &["local"]).await?;
    pods.set_healthy(false);
    fails(async || traffic::get(endpoint, "/").await).await?;

    // Under Cluster any Node will do, whatever that port says.
    bed.apply(&with("Cluster")).await?;
    reaches(endpoint, &["local"]).await?;
    ensure!(checked().is_none(), "it still checks {:?}", checked());
    Ok(())
}
