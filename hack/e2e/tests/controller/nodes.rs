//! Nodes: initialising, refreshing, retiring, and finding their instances.

use anyhow::{Context, Result, ensure};
use panel_sim::{Instance, Route};
use serde_json::json;
use testbed::{Bed, Svc, UNINITIALIZED, eventually};

use crate::{READY, balancer, bed_with_a_node, builder, create, hasty, passes};

const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

async fn has_taints(bed: &Bed, node: &str, expected: &[&str]) -> Result<()> {
    eventually(&format!("{node} to have the taints {expected:?}"), async || {
        ensure!(bed.taints(node).await? == expected);
        Ok(())
    })
    .await
}

async fn has_addresses(bed: &Bed, node: &str, expected: &[&str]) -> Result<()> {
    eventually(&format!("{node} to have the addresses {expected:?}"), async || {
        let addresses = bed.node(node).await?.status.and_then(|status| status.addresses).unwrap_or_default();
        ensure!(addresses.iter().map(|own| own.address.as_str()).eq(expected.iter().copied()), "{addresses:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_node_gets_valid_labels_and_addresses_that_stay_fresh() -> Result<()> {
    let bed = builder().start().await?;
    let _controller = hasty(&bed).arg("--node-status-update-frequency=500ms").start().await?;
    let mut node = bed.node_spec("node-1");
    node.instance.region = "Frankfurt (DE) 1".into();
    node.instance.addresses = ["10.0.0.1", "10.0.0.2"].map(|address| ("InternalIP".into(), address.into())).into();
    node.manifest["metadata"]["annotations"] = json!({"alpha.kubernetes.io/provided-node-ip": "10.0.0.2"});
    node.manifest["spec"]["taints"]
        .as_array_mut()
        .context("no taints")?
        .push(json!({"key": "mine", "effect": "NoSchedule"}));
    let id = bed.register(node).await?;

    let labels = bed.initialised("node-1").await?.metadata.labels.unwrap_or_default();
    for key in
        ["topology.kubernetes.io/region", "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"]
    {
        assert_eq!(labels[key], "Frankfurt-DE-1");
    }
    assert_eq!(labels["node.kubernetes.io/instance-type"], "std-4g");
    has_taints(&bed, "node-1", &["mine"]).await?;
    has_addresses(&bed, "node-1", &["10.0.0.2", "node-1"]).await?;
    bed.event("node-1", "Synced").await?;

    bed.panel.edit(|state| {
        state.instances.get_mut(&id).map(|own| own.addresses.push(("ExternalIP".into(), "198.51.100.1".into())))
    });
    has_addresses(&bed, "node-1", &["10.0.0.2", "198.51.100.1", "node-1"]).await?;

    let mut wrong = bed.node_spec("wrong-ip");
    wrong.manifest["metadata"]["annotations"] = json!({"alpha.kubernetes.io/provided-node-ip": "10.9.9.9"});
    bed.register(wrong).await?;
    bed.event("wrong-ip", "--node-ip 10.9.9.9").await?;
    has_taints(&bed, "wrong-ip", &[UNINITIALIZED]).await
}

#[tokio::test]
async fn a_node_whose_instance_is_gone_is_deleted_and_one_that_is_shut_down_is_tainted() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).arg("--node-monitor-period=200ms").start().await?;
    let mut ids = Vec::new();
    for name in ["gone", "flagged", "stopped", "excluded"] {
        ids.push(bed.add_node(name).await?);
        bed.initialised(name).await?;
    }
    assert_eq!(create(&bed, &Svc::load_balancer("web")).await?.hosts.len(), 5);

    bed.panel.edit(|state| {
        state.instances.remove(&ids[0]);
        state.instances.entry(ids[1].clone()).and_modify(|own| own.exists = false);
        state.instances.entry(ids[2].clone()).and_modify(|own| own.shutdown = true);
    });
    for name in ["gone", "flagged", "stopped"] {
        bed.set_ready(name, false).await?;
    }
    for name in ["gone", "flagged"] {
        bed.gone(&format!("/api/v1/nodes/{name}")).await?;
        bed.event(name, "DeletingNode").await?;
    }
    has_taints(&bed, "stopped", &[SHUTDOWN]).await?;
    bed.patch(
        "/api/v1/nodes/excluded",
        &json!({"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": ""}}}),
    )
    .await?;
    balancer(&bed, "web", |own| own.hosts.len() == 2 && own.hosts.contains(&ids[2])).await?;

    bed.panel.inject(panel_sim::Effect::Status(500));
    bed.set_ready("stopped", true).await?;
    has_taints(&bed, "stopped", &[]).await
}

#[tokio::test]
async fn status_updates_of_a_hundred_nodes_cost_no_call() -> Result<()> {
    let bed = builder().start().await?;
    let name = |number| format!("node-{number}");
    for number in 0..100 {
        let node = bed.node_spec(&name(number));
        bed.register(if number < 10 { node.not_ready() } else { node }).await?;
    }
    // With no timer due, whatever call is made was caused by a status update.
    let controller = hasty(&bed).arg("--node-monitor-period=1h").start().await?;
    create(&bed, &Svc::load_balancer("web")).await?;
    passes(&controller, "node", 100).await?;
    assert_eq!(bed.panel.take_calls().iter().filter(|call| call.route == Route::Instance).count(), 100);

    for number in (0..100).cycle().take(300) {
        bed.set_ready(&name(number), number >= 10).await?;
    }
    // The watch is in order, so once this has been seen, so have those.
    bed.set_ready(&name(99), false).await?;
    passes(&controller, "node", 101).await?;
    assert_eq!(bed.panel.calls().iter().map(|call| call.route).collect::<Vec<_>>(), [Route::Instance]);
    Ok(())
}

#[tokio::test]
async fn nodes_with_no_provider_id_never_empty_a_working_host_list() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    let hosts = create(&bed, &Svc::load_balancer("web")).await?.hosts;
    bed.register(bed.node_spec("bare").without("providerID").without("taints")).await?;
    bed.delete("/api/v1/nodes/node-1").await?;
    bed.event("web", "--cloud-provider=external").await?;
    bed.event("bare", "account token").await?;
    bed.condition("web", READY, false, "UnAvailableLoadBalancer").await?;
    balancer(&bed, "web", |own| own.hosts == hosts).await.map(drop)
}

#[tokio::test]
async fn a_node_with_no_provider_id_is_matched_only_when_the_match_is_unique() -> Result<()> {
    let bed = builder().account_token().start().await?;
    // Enough to put those that matter on several pages.
    bed.panel.edit(|state| {
        (0..30)
            .for_each(|number| drop(state.add_instance(Instance::new(&format!("other-{number}"), [10, 1, 0, number]))));
    });
    let anonymous = |name| bed.node_spec(name).without("providerID");
    let (mut labelled, mut addressed, mut stranger) =
        (anonymous("other-1"), anonymous("addressed"), anonymous("stranger").not_ready());
    labelled.instance.display_name = "the-real-one".into();
    labelled.manifest["metadata"]["labels"]["hypervisor.io/instance"] = "the-real-one".into();
    addressed.instance = Instance::new("vm-7", [10, 0, 0, 7]);
    addressed.instance.addresses.push(("ExternalIP".into(), "198.51.100.7".into()));
    addressed.manifest["status"]["addresses"] = json!([{"type": "InternalIP", "address": "198.51.100.7"}]);
    stranger.instance = Instance::new("vm-8", [10, 0, 0, 8]);
    let mut expected = Vec::new();
    for (name, node) in [("named", anonymous("named")), ("other-1", labelled), ("addressed", addressed)] {
        expected.push((name, bed.register(node).await?));
    }
    bed.register(stranger).await?;
    bed.register(anonymous("other-2").not_ready()).await?;

    let _controller = hasty(&bed).start().await?;
    for (name, id) in expected {
        assert_eq!(bed.initialised(name).await?.spec.and_then(|spec| spec.provider_id), Some(id));
    }
    for (name, said) in
        [("other-2", "2 instances match the name other-2"), ("stranger", "no instance matches the name stranger")]
    {
        bed.event(name, said).await?;
        has_taints(&bed, name, &[UNINITIALIZED]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn it_runs_as_kubermatic_runs_controllers() -> Result<()> {
    let bed = builder().start().await?;
    let mut node = bed.node_spec("node-1");
    node.instance.addresses = ["fd00::1", "10.0.0.1"].map(|address| ("InternalIP".into(), address.into())).into();
    bed.register(node).await?;
    let flags = ["--allow-untagged-cloud", "--allocate-node-cidrs=false", "--configure-cloud-routes=false"];
    let launch = bed.controller().bare().without("--cloud-config").args(&flags);
    let launch =
        launch.env("HYPERVISOR_API_URL", bed.panel.api_url()).env("HYPERVISOR_CLUSTER_ID", panel_sim::CLUSTER_ID);
    let controller = launch.env("HYPERVISOR_TOKEN", panel_sim::TOKEN).start().await?;
    create(&bed, &Svc::load_balancer("web")).await?;
    has_addresses(&bed, "node-1", &["fd00::1", "10.0.0.1", "node-1"]).await?;
    assert_eq!(controller.log().matches("--configure-cloud-routes").count(), 1);
    controller.terminate().await?;

    let _controller = bed.controller().global("address-family", "ipv4").start().await?;
    has_addresses(&bed, "node-1", &["10.0.0.1", "node-1"]).await
}
