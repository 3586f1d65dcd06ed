//! What the panel says of instances is checked before it is believed, and is asked for in a lane of its own.

use anyhow::{Result, ensure};
use panel_sim::{Effect, Route};
use serde_json::json;
use testbed::{Svc, UNINITIALIZED, eventually};

use crate::{bed_with_a_node, builder, called, create, hasty};

const ZONE: &str = "topology.kubernetes.io/zone";

#[tokio::test]
async fn a_panel_that_denies_every_instance_deletes_no_node_though_its_load_balancers_answer() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let mut ids = Vec::new();
    for name in ["flagged", "unknown"] {
        ids.push(bed.add_node(name).await?);
    }
    let controller = hasty(&bed).arg("--node-monitor-period=200ms").start().await?;
    create(&bed, &Svc::load_balancer("web")).await?;

    for (name, denial) in [("flagged", Effect::Alter("/exists", false.into())), ("unknown", Effect::Status(404))] {
        bed.initialised(name).await?;
        bed.panel.heal();
        bed.panel.inject(denial.on(Route::Instance));
        bed.set_ready(name, false).await?;
        bed.event(name, "NotFoundUnconfirmed").await?;
        bed.node(name).await?;
    }
    assert!(controller.metric("hypervisor_ccm_unwitnessed_not_found_total", &[]).await? >= 2.0);

    bed.panel.heal();
    bed.panel.edit(|state| state.instances.remove(&ids[1]));
    bed.gone("/api/v1/nodes/unknown").await?;
    bed.node("flagged").await.map(drop)
}

#[tokio::test]
async fn a_reply_about_another_instance_neither_deletes_a_node_nor_gives_it_an_address() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    // This one sorts first, so it is the one that the panel answers with.
    let mut stranger = bed.node_spec("stranger").instance;
    stranger.uuid = "0".into();
    let stranger = bed.panel.edit(|state| state.add_instance(stranger));
    let controller = hasty(&bed).start().await?;
    bed.initialised("node-1").await?;

    for (name, exists) in [("misaddressed", true), ("doomed", false)] {
        let node = bed.node_spec(name).not_ready();
        let uuid = node.instance.uuid.clone();
        bed.panel.edit(|state| state.instances.get_mut(&stranger).map(|own| own.exists = exists));
        bed.panel.inject(Effect::AnotherObject.when(move |call| call.path.contains(&uuid)));
        bed.register(node).await?;
        bed.event(name, "the panel answered with another instance").await?;
        assert_eq!(bed.taints(name).await?, [UNINITIALIZED]);
        assert_eq!(bed.node(name).await?.status.and_then(|status| status.addresses).map(|all| all.len()), Some(1));
    }
    bed.panel.heal();
    controller.restart().await?;
    bed.initialised("misaddressed").await?;
    bed.initialised("doomed").await.map(drop)
}

#[tokio::test]
async fn a_node_is_replaced_while_load_balancers_queue_for_the_rate_limit() -> Result<()> {
    const SERVICES: usize = 120;
    let bed = bed_with_a_node(builder()).await?;
    let old = bed.add_node("old").await?;
    for number in 0..SERVICES {
        bed.apply(&Svc::load_balancer(&format!("web-{number}"))).await?;
    }
    let _controller = hasty(&bed).args(&["--panel-qps=2", "--concurrent-service-syncs=200"]).start().await?;
    called(&bed, Route::Create, 1).await?;

    bed.panel.edit(|state| state.instances.remove(&old));
    bed.set_ready("old", false).await?;
    bed.add_node("new").await?;
    bed.gone("/api/v1/nodes/old").await?;
    bed.initialised("new").await?;
    // In one queue with the creates, the lookups would have come after all of them.
    assert!(bed.panel.load_balancers().len() < SERVICES);
    Ok(())
}

#[tokio::test]
async fn a_dry_run_lists_the_labels_that_differ_from_the_stock_controllers() -> Result<()> {
    let bed = builder().start().await?;
    let mut by_stock = bed.node_spec("by-stock").without("taints");
    by_stock.manifest["metadata"]["labels"] =
        json!({"topology.kubernetes.io/region": "fra1", "node.kubernetes.io/instance-type": "std-4g"});
    let mut joining = bed.node_spec("joining");
    joining.manifest["metadata"]["labels"][ZONE] = "rack-7".into();
    bed.register(by_stock).await?;
    bed.register(joining).await?;

    let plan = bed.controller().arg("--dry-run").output().await?.success()?;
    let kept = "  warning: it keeps its labels, but a new Node like it would get others\n    \
                topology.kubernetes.io/zone: (none) -> fra1\nNode joining";
    assert!(plan.contains(kept) && plan.contains("    topology.kubernetes.io/zone: rack-7 -> fra1\n"), "{plan}");

    let _controller = hasty(&bed).start().await?;
    let zone = async |name| anyhow::Ok(bed.node(name).await?.metadata.labels.unwrap_or_default().remove(ZONE));
    bed.initialised("by-stock").await?;
    eventually("the zone that the dry run gave", async || {
        ensure!(zone("joining").await?.as_deref() == Some("fra1"));
        Ok(())
    })
    .await?;
    assert_eq!(zone("by-stock").await?, None);
    Ok(())
}
