//! A panel that fails, refuses, throttles or is slow.

use std::time::Duration;

use anyhow::{Result, ensure};
use panel_sim::{Effect, Provisioning, Route, TOKEN};
use testbed::{Api, Svc, eventually};

use crate::{READY, balancer, bed_with_a_node, builder, called, create, hasty};

#[tokio::test]
async fn no_fault_of_the_panel_deletes_a_node_drops_a_finalizer_or_empties_a_status() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    bed.register(bed.node_spec("sick").not_ready()).await?;
    let controller = hasty(&bed).args(&["--resync-period=1s", "--node-monitor-period=200ms"]).start().await?;
    let kept = create(&bed, &Svc::load_balancer("kept")).await?;
    let address = bed.address("kept").await?;
    create(&bed, &Svc::load_balancer("leaving")).await?;
    bed.initialised("sick").await?;

    for (effect, said) in [
        (Effect::Status(404), "NotFoundUnconfirmed"),
        (Effect::Hang, "did not answer"),
        (Effect::Status(401), "refused the token"),
        (Effect::Status(429), "asked us to wait"),
        (Effect::Status(500), "answered 500"),
        (Effect::Html(200), "a web page"),
        (Effect::CutOff, "not complete JSON"),
        (Effect::Reply(200, "{}".into()), "unexpected shape"),
        (Effect::Reply(200, " ".repeat(17 << 20)), "reply is over"),
    ] {
        // A restart puts every wait back to its shortest.
        controller.kill();
        bed.panel.heal();
        bed.panel.inject(effect);
        bed.delete(&Api::service_path("leaving")).await?;
        controller.restart().await?;
        bed.unknown("kept", READY, said).await?;
        bed.condition("leaving", READY, false, said).await?;
        bed.event("sick", said).await?;
        bed.node("sick").await?;
        assert_eq!(bed.address("kept").await?, address);
    }
    assert!(bed.panel.writes().iter().filter(|call| call.route == Route::Create).count() == 2);

    bed.panel.heal();
    bed.gone(&Api::service_path("leaving")).await?;
    bed.condition("kept", READY, true, &kept.id).await?;
    assert_eq!(bed.panel.load_balancers().len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_refused_service_backs_off_and_a_hung_one_holds_up_no_other() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).arg("--panel-timeout=10m").start().await?;
    bed.panel.inject(Effect::Hang.for_service("hung"));
    bed.apply(&Svc::load_balancer("hung")).await?;
    bed.apply(&Svc::load_balancer("refused").set("plan", "std-9g")).await?;
    let condition = bed.condition("refused", READY, false, "unknown_lb_plan").await?;
    assert!(condition.message.contains("set the plan annotation"), "{}", condition.message);
    assert!(bed.event("refused", "SyncLoadBalancerFailed").await?.message.contains("unknown_lb_plan"));
    create(&bed, &Svc::load_balancer("fine")).await?;

    called(&bed, Route::Create, 6).await?;
    let tries: Vec<_> =
        bed.panel.writes().into_iter().filter(|call| call.service.as_deref() == Some("refused")).collect();
    for (pair, least) in tries.windows(2).zip([1, 2, 4]) {
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(least));
        assert_ne!(pair[0].idempotency_key, pair[1].idempotency_key);
    }
    create(&bed, &Svc::load_balancer("refused")).await?;

    // No create of this one can have succeeded, so its deletion needs no panel.
    bed.apply(&Svc::load_balancer("never").unset("plan")).await?;
    bed.condition("never", READY, false, "missing_annotation").await?;
    bed.panel.inject(Effect::Status(404));
    bed.delete_service("never").await
}

#[tokio::test]
async fn retry_after_stops_every_worker() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    bed.initialised("node-1").await?;
    bed.panel.clear_calls();
    bed.panel.inject(Effect::Throttle(4).on(Route::Create).times(1));
    bed.apply(&Svc::load_balancer("first")).await?;
    bed.condition("first", READY, false, "wait 4s").await?;
    bed.add_node("node-2").await?;
    create(&bed, &Svc::load_balancer("second")).await?;
    bed.condition("first", READY, true, "").await?;
    let calls = bed.panel.calls();
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(4));
    Ok(())
}

#[tokio::test]
async fn a_rotated_token_is_used_and_an_empty_one_never() -> Result<()> {
    let bed = bed_with_a_node(builder().panel_tls()).await?;
    let _controller = hasty(&bed).start().await?;
    bed.mount("controller/token", "")?;
    create(&bed, &Svc::load_balancer("during")).await?;
    assert!(bed.panel.take_calls().iter().all(|call| call.bearer.as_deref() == Some(TOKEN)));

    bed.mount("controller/token", "rotated\n")?;
    bed.panel.edit(|state| state.tokens = vec!["rotated".into()]);
    create(&bed, &Svc::load_balancer("after")).await.map(drop)
}

#[tokio::test]
async fn an_address_is_published_when_it_serves_however_late() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    bed.panel.edit(|state| state.pool_exhausted = true);
    bed.apply(&Svc::load_balancer("web")).await?;
    bed.condition("web", READY, false, "NoFreeAddress").await?;

    bed.panel.edit(|state| {
        (state.pool_exhausted, state.provisioning, state.early_address) = (false, Provisioning::Held, true);
    });
    bed.condition("web", READY, false, "Provisioning").await?;
    called(&bed, Route::Lookup, 2).await?;
    let ingress =
        async || anyhow::Ok(bed.service("web").await?.status.and_then(|status| status.load_balancer?.ingress));
    assert_eq!(ingress().await?, None);

    bed.panel.edit(|state| state.provisioning = Provisioning::Instant);
    assert_eq!(Some(bed.address("web").await?.parse()?), balancer(&bed, "web", |_| true).await?.public_ip);
    // Kubernetes 1.29 drops the field.
    let expected = std::env::var("KUBERNETES").map_or(true, |version| version != "1.29").then(|| "Proxy".to_owned());
    assert_eq!(ingress().await?.unwrap_or_default()[0].ip_mode, expected);
    Ok(())
}

#[tokio::test]
async fn changes_in_the_panel_are_undone_unless_the_service_is_paused() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = hasty(&bed).arg("--resync-period=500ms").start().await?;
    let original = create(&bed, &Svc::load_balancer("web")).await?;
    let tamper = |edit: fn(&mut panel_sim::LoadBalancer)| bed.panel.edit(|state| state.load_balancer("web").map(edit));

    tamper(|own| own.hosts.clear());
    bed.event("web", "DriftRepaired: the hosts").await?;
    tamper(|own| own.ports[0].target_port = 1);
    bed.event("web", "DriftRepaired: the ports").await?;
    balancer(&bed, "web", |own| (&own.hosts, &own.ports) == (&original.hosts, &original.ports)).await?;

    bed.panel.edit(|state| state.load_balancers.clear());
    bed.event("web", "DriftRepaired: the load balancer was deleted").await?;
    let replacement = balancer(&bed, "web", |own| own.id != original.id).await?;
    eventually("the new address", async || {
        ensure!(Some(bed.address("web").await?.parse()?) == replacement.public_ip);
        Ok(())
    })
    .await?;
    assert!(controller.metric("hypervisor_ccm_drift_repairs_total", &[]).await? >= 3.0);

    bed.annotate("web", "paused", "true").await?;
    bed.condition("web", READY, false, "Paused").await?;
    tamper(|own| own.hosts.clear());
    bed.panel.clear_calls();
    bed.annotate("web", "idle-timeout", "99").await?;
    tokio::time::sleep(crate::A_WHILE).await;
    assert!(bed.panel.writes().is_empty());
    bed.annotate("web", "paused", None).await?;
    balancer(&bed, "web", |own| own.hosts == original.hosts && own.annotations.contains_key("idle-timeout")).await?;

    bed.annotate("web", "paused", "true").await?;
    bed.delete_service("web").await?;
    assert!(bed.panel.load_balancers().is_empty());
    Ok(())
}
