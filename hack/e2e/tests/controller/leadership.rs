//! The Lease, and living beside the stock controller.

use anyhow::{Context, Result, ensure};
use panel_sim::{CLUSTER_ID, Effect, PREFIX, Route, TOKEN};
use serde_json::{Value, json};
use testbed::{Api, Bed, Svc, eventually, traffic};

use crate::{READY, add_children, balancer, bed_with_a_node, builder, called, create, take_writes};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloud-controller-manager";
pub const BRISK: [&str; 3] =
    ["--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=300ms"];

async fn holder(bed: &Bed) -> Result<String> {
    Ok(bed.get::<Value>(LEASE).await?["spec"]["holderIdentity"].as_str().context("no holder")?.into())
}

/// Creates a load balancer as the stock controller does: with every annotation, a finalizer and a status.
pub async fn as_stock(bed: &Bed, service: &Svc) -> Result<()> {
    let Value::Object(stored) = bed.apply(service).await? else { unreachable!() };
    let (metadata, ports) = (&stored["metadata"], &stored["spec"]["ports"]);
    let body = json!({
        "service_uid": metadata["uid"], "service_namespace": "default", "service_name": metadata["name"],
        "annotations": metadata["annotations"],
        "ports": [{"port": 80, "target_port": ports[0]["nodePort"], "protocol": "TCP"}],
        "node_provider_ids": bed.panel.edit(|state| state.instances.keys().cloned().collect::<Vec<_>>()),
    });
    let request =
        traffic::client(None)?.build()?.post(format!("{}/cluster/{CLUSTER_ID}/lb/service", bed.panel.api_url()));
    let request = request
        .bearer_auth(TOKEN)
        .header("accept", "application/json")
        .header("idempotency-key", metadata["uid"].as_str().unwrap_or_default());
    let created: Value = request.json(&body).send().await?.error_for_status()?.json().await?;
    let patch = json!({
        "metadata": {"finalizers": ["service.kubernetes.io/load-balancer-cleanup"]},
        "status": {"loadBalancer": {"ingress": [{"ip": created["public_ip"]}]}},
    });
    let service = Api::service_path(metadata["name"].as_str().unwrap_or_default());
    bed.patch(&format!("{service}/status"), &patch).await?.object::<Value>().map(drop)
}

#[tokio::test]
async fn a_dry_run_shows_a_takeover_and_the_takeover_keeps_id_and_address() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    bed.lend_lease_to_stock(3600).await?;
    let old = Svc::load_balancer("old").unset("plan").set(&format!("{PREFIX}plan"), "std-2g");
    as_stock(&bed, &old.spec("loadBalancerSourceRanges", json!(["192.0.2.0/24"]))).await?;
    bed.apply(&Svc::load_balancer("new")).await?;
    let (before, address) = (balancer(&bed, "old", |_| true).await?, bed.address("old").await?);
    bed.panel.clear_calls();

    let relay = bed.relay()?;
    let plan = bed.controller().via(&relay).arg("--dry-run").output().await?.success()?;
    for expected in [
        "Node node-1\n  would set the addresses",
        "Service default/new\n  would create the load balancer",
        &format!("would adopt load balancer {}", before.id),
        "+ newly in effect: source-ranges = 192.0.2.0/24, from spec.loadBalancerSourceRanges\n\nNothing was written",
    ] {
        assert!(plan.contains(expected), "{expected:?} is not in:\n{plan}");
    }
    assert!(relay.requests().iter().all(|request| request.starts_with("GET ")));

    let controller = bed.controller().args(&BRISK).start().await?;
    assert!(controller.metric("hypervisor_ccm_foreign_leader", &[]).await? > 0.0);
    assert!(bed.panel.writes().is_empty());
    bed.lend_lease_to_stock(1).await?;
    bed.condition("old", READY, true, &before.id).await?;
    let after = balancer(&bed, "old", |own| own.settings.source_ranges.len() == 1).await?;
    assert_eq!((after.public_ip, bed.address("old").await?), (before.public_ip, address));
    assert!(controller.metric("hypervisor_ccm_foreign_leader", &[]).await? < 1.0);
    Ok(())
}

#[tokio::test]
async fn all_is_sent_again_after_the_stock_controller_has_led_even_through_a_crash() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = bed.controller().args(&BRISK).arg("--concurrent-service-syncs=1").start().await?;
    add_children(&bed, &[80]).await?;
    for name in ["a", "b"] {
        create(&bed, &Svc::load_balancer(name).set("source-ranges", "192.0.2.0/24").split(&[("blue", 1)])).await?;
    }
    bed.lend_lease_to_stock(3600).await?;
    assert_eq!(controller.wait().await?.code(), Some(1));
    bed.panel.edit(|state| {
        for balancer in state.load_balancers.values_mut() {
            balancer.annotations.remove("source-ranges");
            balancer.splits.clear();
        }
    });

    bed.panel.clear_calls();
    bed.panel.inject(Effect::Hang.on(Route::Split).times(1));
    bed.lend_lease_to_stock(1).await?;
    controller.restart().await?;
    called(&bed, Route::Split, 1).await?;
    controller.restart().await?;
    for name in ["a", "b"] {
        balancer(&bed, name, |own| own.annotations.contains_key("source-ranges") && own.weights(80) == [("blue", 1)])
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_leader_that_loses_the_api_server_stops_before_its_successor_starts() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    add_children(&bed, &[80]).await?;
    let relay = bed.relay()?;
    let leader = bed.controller().args(&BRISK).via(&relay).start().await?;
    let standby = bed.controller().args(&BRISK).arg("--logging-format=json").start().await?;
    let first = holder(&bed).await?;

    bed.panel.inject(Effect::Hold.on(Route::Create).times(1));
    bed.apply(&Svc::load_balancer("web").split(&[("blue", 1)])).await?;
    called(&bed, Route::Create, 1).await?;
    relay.freeze();
    eventually("the standby to lead", async || {
        ensure!(holder(&bed).await? != first);
        Ok(())
    })
    .await?;
    assert_eq!(leader.exited().and_then(|status| status.code()), Some(1));
    bed.panel.heal();
    bed.condition("web", READY, true, "").await?;
    assert_eq!(bed.panel.load_balancers().len(), 1);
    assert_eq!(take_writes(&bed).iter().filter(|route| **route == Route::Split).count(), 1);

    assert!(standby.terminate().await?.success());
    assert_eq!(holder(&bed).await?, "");
    standby.log().lines().try_for_each(|line| serde_json::from_str::<Value>(line).map(drop).context(line.to_owned()))
}
