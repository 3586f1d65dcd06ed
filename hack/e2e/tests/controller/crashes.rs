//! Restarts, kills and lost replies.

use anyhow::{Result, ensure};
use panel_sim::{Assumptions, Effect, Route};
use serde_json::{Value, json};
use testbed::{Api, Svc, consistently, eventually};

use crate::{
    A_WHILE, READY, SPLIT_READY, add_children, balancer, bed_with_a_node, builder, called, create, hasty, passes,
    take_writes,
};

#[tokio::test]
async fn each_change_costs_the_fewest_writes_and_a_restart_none() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let relay = bed.relay()?;
    let controller = bed.controller().via(&relay).start().await?;
    add_children(&bed, &[80, 443]).await?;
    let web = |green| Svc::load_balancer("web").ports(&[80, 443]).split(&[("blue", 90), ("green", green)]);
    create(&bed, &web(10)).await?;
    assert_eq!(take_writes(&bed), [Route::Create, Route::Split, Route::Split]);
    create(&bed, &Svc::load_balancer("plain")).await?;
    assert_eq!(take_writes(&bed), [Route::Create]);

    bed.apply(&web(20)).await?;
    bed.condition("web", SPLIT_READY, true, "blue:90,green:20").await?;
    assert_eq!(take_writes(&bed), [Route::Split, Route::Split]);

    bed.add_node("node-2").await?;
    for name in ["web", "plain"] {
        balancer(&bed, name, |own| own.hosts.len() == 2).await?;
    }
    assert!(controller.terminate().await?.success());
    let mut writes = take_writes(&bed);
    writes.sort_by_key(|route| *route == Route::Split);
    assert_eq!(writes, [Route::Hosts, Route::Hosts, Route::Split, Route::Split]);

    // The list of Nodes arrives late.
    let version = bed.service("web").await?.metadata.resource_version;
    relay.hold("GET /api/v1/nodes");
    let controller = bed.controller().via(&relay).spawn().await?;
    controller.logged("leading").await?;
    tokio::time::sleep(A_WHILE).await;
    assert_eq!(controller.probe("/readyz").await?, 503);
    relay.heal();
    passes(&controller, "service", 2).await?;
    assert_eq!(take_writes(&bed), []);
    assert_eq!(bed.service("web").await?.metadata.resource_version, version);
    Ok(())
}

#[tokio::test]
async fn what_was_deleted_or_retyped_during_downtime_loses_its_load_balancer_and_then_its_finalizer() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = hasty(&bed).start().await?;
    for name in ["deleted", "retyped"] {
        create(&bed, &Svc::load_balancer(name)).await?;
    }
    controller.kill();
    bed.delete(&Api::service_path("deleted")).await?;
    bed.apply(&Svc::load_balancer("retyped").spec("type", "ClusterIP")).await?;

    bed.panel.inject(Effect::Status(500).on(Route::Delete));
    controller.restart().await?;
    for name in ["deleted", "retyped"] {
        bed.condition(name, READY, false, "cannot delete").await?;
        assert!(bed.service(name).await?.metadata.finalizers.is_some());
    }
    bed.panel.heal();
    bed.gone(&Api::service_path("deleted")).await?;
    eventually("the finalizer and the conditions to go", async || {
        let service = bed.service("retyped").await?;
        ensure!(service.metadata.finalizers.is_none() && service.status.unwrap_or_default().conditions.is_none());
        Ok(())
    })
    .await?;
    assert!(bed.panel.load_balancers().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_or_a_kill_after_any_write_leaves_one_load_balancer_and_then_none() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = hasty(&bed).start().await?;
    add_children(&bed, &[80]).await?;
    let web = Svc::load_balancer("web").split(&[("blue", 3), ("green", 1)]);
    for assumptions in [Assumptions::default(), Assumptions::contrary()] {
        bed.panel.edit(|state| state.assumptions = assumptions);
        for (route, is_killed) in [
            (Route::Create, false),
            (Route::Create, true),
            (Route::Split, true),
            (Route::Update, true),
            (Route::Delete, true),
        ] {
            bed.panel.clear_calls();
            bed.panel
                .inject(if is_killed { Effect::ApplyThenHang } else { Effect::ApplyThenDisconnect }.on(route).times(1));
            let life = async {
                create(&bed, &web).await?;
                bed.annotate("web", "idle-timeout", "99").await?;
                balancer(&bed, "web", |own| {
                    own.settings.frontends[&80].idle_timeout == 99 && own.weights(80) == [("blue", 3), ("green", 1)]
                })
                .await?;
                ensure!(bed.panel.load_balancers().len() == 1);
                bed.delete_service("web").await
            };
            let crash = async {
                called(&bed, route, 1).await?;
                if is_killed { controller.restart().await } else { Ok(()) }
            };
            tokio::try_join!(life, crash)?;
            assert!(bed.panel.load_balancers().is_empty(), "{route:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_create_that_lands_after_the_service_is_deleted_does_not_leak() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).arg("--panel-timeout=5s").start().await?;
    bed.panel.inject(Effect::Hold.on(Route::Create));
    bed.apply(&Svc::load_balancer("web")).await?;
    called(&bed, Route::Create, 1).await?;
    bed.delete(&Api::service_path("web")).await?;
    bed.condition("web", READY, false, "may yet take effect").await?;
    bed.panel.heal();
    bed.gone(&Api::service_path("web")).await?;
    assert_eq!(take_writes(&bed), [Route::Create, Route::Delete]);
    Ok(())
}

#[tokio::test]
async fn a_service_whose_finalizer_is_stripped_still_loses_its_load_balancer() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = hasty(&bed).start().await?;
    create(&bed, &Svc::load_balancer("web")).await?;
    let (path, strip) = (Api::service_path("web"), json!({"metadata": {"finalizers": null}}));
    bed.patch(&path, &strip).await?;
    eventually("the finalizer to be put back", async || {
        ensure!(bed.get::<Value>(&path).await?["metadata"]["finalizers"].is_array());
        Ok(())
    })
    .await?;

    bed.panel.inject(Effect::Status(500));
    bed.delete(&path).await?;
    bed.patch(&path, &strip).await?;
    bed.gone(&path).await?;
    controller.logged("the Service is gone, but its load balancer may not be").await?;
    let orphans = async || controller.metric("hypervisor_ccm_orphaned_load_balancer", &[r#"name="web""#]).await;
    assert!(orphans().await? > 0.0);
    bed.panel.heal();
    eventually("the orphan to go", async || {
        ensure!(bed.panel.load_balancers().is_empty() && orphans().await? < 1.0);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_broken_watch_is_replaced_and_a_partial_list_deletes_nothing() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    // These fill the first page, so that `web` is on the second.
    for number in 0..100 {
        bed.apply(&Svc::node_port(&format!("a-{number}"))).await?;
    }
    let relay = bed.relay()?;
    let _controller = hasty(&bed).arg("--watch-timeout=3s").via(&relay).start().await?;
    create(&bed, &Svc::load_balancer("web")).await?;

    relay.silence_watches();
    create(&bed, &Svc::load_balancer("during-silence")).await?;

    bed.panel.clear_calls();
    relay.fail("continue=", 500);
    let second_pages = || relay.requests().iter().filter(|request| request.contains("continue=")).count();
    let before = second_pages();
    eventually("two lists to fail half-way", async || {
        relay.expire_watches();
        ensure!(second_pages() >= before + 2);
        Ok(())
    })
    .await?;
    consistently(A_WHILE, "nothing is written", async || {
        ensure!(bed.panel.writes().is_empty());
        Ok(())
    })
    .await?;
    relay.heal();
    create(&bed, &Svc::load_balancer("after-expiry")).await?;
    assert_eq!(bed.panel.load_balancers().len(), 3);
    Ok(())
}
