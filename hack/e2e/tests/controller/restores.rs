//! Restores of etcd, wiped conditions, and the periodic resend.

use anyhow::Result;
use panel_sim::Assumptions;
use serde_json::json;
use testbed::{Api, Svc};

use crate::leadership::BRISK;
use crate::{READY, SPLIT_READY, add_children, balancer, bed_with_a_node, builder, create, hasty};

#[tokio::test]
async fn restored_settings_are_sent_by_a_new_leader_and_by_one_that_goes_on() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    add_children(&bed, &[80]).await?;
    let web =
        |blue, ranges| Svc::load_balancer("web").split(&[("blue", blue), ("green", 1)]).set("source-ranges", ranges);
    let has = async |blue, ranges: &str| {
        balancer(&bed, "web", |own| {
            own.weights(80) == [("blue", blue), ("green", 1)] && own.annotations["source-ranges"] == ranges
        })
        .await
    };
    for has_election in [true, false] {
        let controller =
            if has_election { bed.controller().args(&BRISK) } else { hasty(&bed).arg("--watch-timeout=3s") }
                .start()
                .await?;
        create(&bed, &web(9, "192.0.2.0/24")).await?;
        bed.condition("web", SPLIT_READY, true, "blue:9,").await?;
        let snapshot = bed.snapshot().await?;
        controller.restart().await?;
        bed.apply(&web(1, "198.51.100.0/24")).await?;
        has(1, "198.51.100.0/24").await?;

        if has_election {
            controller.kill();
        }
        bed.restore(&snapshot).await?;
        if has_election {
            controller.restart().await?;
        }
        has(9, "192.0.2.0/24").await?;
    }
    Ok(())
}

#[tokio::test]
async fn wiped_conditions_come_back_and_what_the_panel_does_not_show_is_sent_again() -> Result<()> {
    let bed = bed_with_a_node(builder().assumptions(Assumptions::contrary())).await?;
    let controller = hasty(&bed).start().await?;
    add_children(&bed, &[80]).await?;
    let web = Svc::load_balancer("web").set("source-ranges", "192.0.2.0/24");
    create(&bed, &web.clone().split(&[("blue", 1)])).await?;

    let (status, wipe) = (format!("{}/status", Api::service_path("web")), json!({"status": {"conditions": null}}));
    bed.patch(&status, &wipe).await?;
    bed.condition("web", SPLIT_READY, true, "blue:1").await?;
    controller.kill();
    bed.patch(&status, &wipe).await?;
    bed.apply(&web).await?;
    let _controller = hasty(&bed).arg("--resend-period=2s").start().await?;
    bed.condition("web", READY, true, "").await?;
    balancer(&bed, "web", |own| own.splits.is_empty()).await?;

    bed.panel.edit(|state| state.load_balancer("web").map(|own| own.annotations.remove("source-ranges")));
    balancer(&bed, "web", |own| own.annotations.contains_key("source-ranges")).await.map(drop)
}
