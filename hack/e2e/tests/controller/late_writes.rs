//! Writes that land after the controller has given up on them, and calls that have to wait.

use anyhow::{Result, ensure};
use panel_sim::{Assumptions, Effect, Route};
use testbed::{Api, Svc, eventually};

use crate::{READY, SPLIT_READY, add_children, balancer, bed_with_a_node, builder, called, create, hasty};

fn web(blue: u16, green: u16) -> Svc {
    Svc::load_balancer("web").split(&[("blue", blue), ("green", green)])
}

#[tokio::test]
async fn a_write_that_lands_late_is_overwritten_and_a_late_create_does_not_leak() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = hasty(&bed).arg("--panel-timeout=6s").start().await?;
    add_children(&bed, &[80]).await?;
    create(&bed, &web(100, 0)).await?;

    bed.panel.inject(Effect::HangThenLand.on(Route::Create).times(1));
    bed.apply(&Svc::load_balancer("brief")).await?;
    called(&bed, Route::Create, 2).await?;
    bed.delete(&Api::service_path("brief")).await?;
    bed.panel.inject(Effect::StatusThenLand(504).on(Route::Split).times(1));
    bed.apply(&web(0, 100)).await?;
    called(&bed, Route::Split, 2).await?;
    bed.apply(&web(99, 1)).await?;
    bed.condition("web", SPLIT_READY, true, "blue:99,green:1").await?;

    controller.restart().await?;
    bed.condition("brief", READY, false, "may yet take effect").await?;
    bed.panel.land_all()?;
    bed.gone(&Api::service_path("brief")).await?;
    eventually("the record to settle", async || {
        ensure!(!format!("{:?}", bed.service("web").await?.status).contains("unsettledUntil"));
        Ok(())
    })
    .await?;
    balancer(&bed, "web", |own| own.weights(80) == [("blue", 99), ("green", 1)]).await?;
    assert_eq!(bed.panel.load_balancers().len(), 1);
    Ok(())
}

#[tokio::test]
async fn no_weights_are_in_force_while_a_write_is_out_and_withdrawn_ones_are_not_sent() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).arg("--panel-timeout=10m").start().await?;
    add_children(&bed, &[80]).await?;
    create(&bed, &web(100, 0)).await?;

    bed.panel.inject(Effect::Hold.on(Route::Split));
    bed.apply(&web(0, 100)).await?;
    called(&bed, Route::Split, 2).await?;
    bed.apply(&web(100, 0)).await?;
    bed.condition("web", SPLIT_READY, false, "Pending").await?;
    bed.panel.heal();
    bed.condition("web", SPLIT_READY, true, "blue:100,green:0").await?;
    assert!(bed.panel.load_balancer("web").is_some_and(|own| own.weights(80) == [("blue", 100), ("green", 0)]));

    bed.panel.inject(Effect::Throttle(600).on(Route::Split).times(1));
    bed.apply(&web(50, 50)).await?;
    bed.condition("web", SPLIT_READY, false, "asked us to wait").await?;
    bed.apply(&Svc::load_balancer("new")).await?;
    bed.condition("new", READY, false, "asked us to wait").await.map(drop)
}

#[tokio::test]
async fn splits_follow_the_hosts_weights_fit_haproxy_and_an_internal_address_needs_no_account() -> Result<()> {
    let assumptions = Assumptions {
        hosts_reach_splits: false,
        large_weights_scaled: false,
        internal_address_shown: true,
        ..Assumptions::default()
    };
    let bed = bed_with_a_node(builder().assumptions(assumptions)).await?;
    let _controller = hasty(&bed).start().await?;
    add_children(&bed, &[80]).await?;
    let made = create(&bed, &web(900, 100).set("internal", "true")).await?;
    assert_eq!(
        (made.weights(80), bed.address("web").await?),
        (vec![("blue", 9), ("green", 1)], made.private_ips[0].to_string())
    );
    bed.condition("web", SPLIT_READY, true, "blue:900,green:100").await?;

    bed.add_node("node-2").await?;
    balancer(&bed, "web", |own| own.backend_hosts(&(80, None)).len() == 2).await.map(drop)
}

#[tokio::test]
async fn failing_lists_and_a_404_on_load_balancers_block_no_rollback_and_lose_nothing() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let relay = bed.relay()?;
    let _controller = hasty(&bed).arg("--resync-period=1s").via(&relay).start().await?;
    add_children(&bed, &[80]).await?;
    create(&bed, &web(0, 100)).await?;
    create(&bed, &Svc::load_balancer("leaving")).await?;

    relay.fail("endpointslices", 500);
    bed.panel.inject(Effect::Status(500).on(Route::Lookup));
    bed.unknown("web", READY, "cannot read the load balancer").await?;
    bed.apply(&web(100, 0)).await?;
    bed.condition("web", SPLIT_READY, true, "blue:100,green:0").await?;

    let address = bed.address("web").await?;
    bed.panel.heal();
    bed.panel.inject(Effect::Status(404).when(|call| call.route.is_load_balancer()));
    bed.delete(&Api::service_path("leaving")).await?;
    bed.condition("leaving", READY, false, "NotFoundUnconfirmed").await?;
    bed.unknown("web", READY, "NotFoundUnconfirmed").await?;
    assert_eq!(bed.address("web").await?, address);
    bed.panel.heal();
    bed.gone(&Api::service_path("leaving")).await?;
    assert_eq!(bed.panel.load_balancers().len(), 1);
    Ok(())
}
