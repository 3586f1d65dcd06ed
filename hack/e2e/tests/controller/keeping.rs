//! A load balancer is deleted only when its Service is seen to ask for that.

use anyhow::{Result, ensure};
use testbed::{Svc, eventually};

use crate::{READY, bed_with_a_node, builder, create, hasty, take_writes};

#[tokio::test]
async fn a_changed_class_flag_leaves_the_old_class_alone_until_its_service_is_deleted() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let of_class = |name, class| Svc::load_balancer(name).spec("loadBalancerClass", class);
    let controller = hasty(&bed).start().await?;
    let before = create(&bed, &of_class("old", "lb.hypervisor.io/haproxy")).await?;
    assert!(controller.terminate().await?.success());
    let service = bed.service("old").await?;
    bed.panel.clear_calls();

    // With one worker, whatever it does to the old Service is done before the new one is ready.
    let flags = ["--load-balancer-class=example.com/new", "--concurrent-service-syncs=1"];
    let _controller = hasty(&bed).args(&flags).start().await?;
    bed.annotate("old", "idle-timeout", "99").await?;
    create(&bed, &of_class("new", "example.com/new")).await?;
    assert_eq!(take_writes(&bed), [panel_sim::Route::Create]);
    assert_eq!(bed.panel.load_balancer("old").map(|own| own.id), Some(before.id));
    let now = bed.service("old").await?;
    assert_eq!(now.metadata.finalizers, service.metadata.finalizers);
    assert_eq!(now.status.and_then(|own| own.load_balancer), service.status.and_then(|own| own.load_balancer));
    bed.unknown("old", READY, "ClassNotServed").await?;

    bed.delete_service("old").await?;
    assert!(bed.panel.load_balancer("old").is_none());
    Ok(())
}

#[tokio::test]
async fn a_service_that_vanishes_from_the_list_keeps_its_load_balancer_and_is_reported() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let empty = bed.snapshot().await?;
    let controller = hasty(&bed).start().await?;
    let before = create(&bed, &Svc::load_balancer("web")).await?;
    let full = bed.snapshot().await?;
    let orphans = async |expected: bool| {
        eventually("the orphan's metric", async || {
            let count = controller.metric("hypervisor_ccm_orphaned_load_balancer", &[r#"name="web""#]).await?;
            ensure!((count > 0.0) == expected);
            Ok(())
        })
        .await
    };

    bed.restore(&empty).await?;
    controller.logged("its deletion was not seen, so its load balancer is kept").await?;
    orphans(true).await?;

    bed.restore(&full).await?;
    orphans(false).await?;
    assert_eq!(bed.panel.load_balancer("web").map(|own| own.id), Some(before.id));
    bed.delete_service("web").await?;
    assert!(bed.panel.load_balancers().is_empty());
    Ok(())
}
