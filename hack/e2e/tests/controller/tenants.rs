//! Services that are written for another set-up than ours.

use anyhow::Result;
use panel_sim::Route;
use testbed::Svc;

use crate::leadership::as_stock;
use crate::{READY, balancer, bed_with_a_node, builder, create, hasty, take_writes};

const WHITE_LABEL: &str = "service.beta.kubernetes.io/acme-lb-";

#[tokio::test]
async fn a_takeover_under_a_prefix_that_nobody_configured_is_held_and_named() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    bed.panel.edit(|state| state.annotation_prefix = WHITE_LABEL.into());
    let web = Svc::load_balancer("web").unset("plan").set(&format!("{WHITE_LABEL}plan"), "std-1g");
    as_stock(&bed, &web.set(&format!("{WHITE_LABEL}source-ranges"), "192.0.2.0/24")).await?;
    bed.panel.clear_calls();

    let fix = format!("set annotation-prefix to {WHITE_LABEL}");
    let (doctor, dry_run) = (hasty(&bed).arg("doctor").output().await?, hasty(&bed).arg("--dry-run").output().await?);
    assert!(doctor.code == Some(1) && doctor.stdout.contains(&fix), "{doctor}");
    assert!(dry_run.stdout.contains(&fix) && !dry_run.stdout.contains("would send"), "{dry_run}");
    let controller = hasty(&bed).start().await?;
    bed.condition("web", READY, false, &fix).await?;
    assert_eq!(take_writes(&bed), []);

    drop(controller);
    let _controller = hasty(&bed).global("annotation-prefix", WHITE_LABEL).start().await?;
    bed.condition("web", READY, true, "").await?;
    balancer(&bed, "web", |own| own.settings.source_ranges.len() == 1).await?;

    bed.panel.inject(panel_sim::Effect::Status(500).on(Route::Lookup));
    assert_eq!(hasty(&bed).arg("--dry-run").output().await?.code, Some(1));
    Ok(())
}

#[tokio::test]
async fn what_a_tenant_writes_in_vain_gets_a_few_warnings_and_a_small_record() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    let crowded = (0..5000).fold(Svc::load_balancer("web"), |service, number| service.set(&format!("k{number}"), "1"));
    create(&bed, &crowded.spec("sessionAffinity", "ClientIP")).await?;
    bed.event("web", "UnsupportedField").await?;
    bed.event("web", "4900 keys are not sent").await?;

    // Events are sent in order, so all of the others have been by now.
    bed.apply(&Svc::load_balancer("near").spec("loadBalancerClass", "lb.hypervisor.io/haprxy")).await?;
    bed.event("near", "MisspeltClass").await?;
    assert!(bed.events("web").await?.len() <= 12);
    assert!(bed.condition("web", "lb.hypervisor.io/Applied", true, "").await?.message.len() < 5000);
    Ok(())
}
