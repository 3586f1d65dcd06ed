//! Addresses and plans from the account API.

use std::net::Ipv4Addr;

use anyhow::Result;
use panel_sim::{Effect, StaticIp};
use testbed::{Bed, Svc};

use crate::{said, verdict};

/// The webhook denies on a reading no older than this.
const RECENT: std::time::Duration = std::time::Duration::from_millis(2100);

fn pinned(host: u8) -> Svc {
    Svc::load_balancer("web").set("public-ip", &format!("198.51.100.{host}"))
}

#[tokio::test]
async fn an_address_on_any_page_or_just_bought_is_admitted() -> Result<()> {
    let bed = Bed::builder().account_token().start().await?;
    let address = |host| StaticIp::from(Ipv4Addr::new(198, 51, 100, host));
    bed.panel.edit(|state| {
        state.old_panel = true;
        state.static_ips.extend((1..=30).map(address));
        state.static_ips.push(StaticIp { attached_elsewhere: true, region: "ams1".into(), ..address(31) });
    });
    let _webhook = bed.webhook().start().await?;
    verdict(&bed, &pinned(99), false, "does not own").await?;
    assert_eq!(said(&bed.dry_run(&pinned(30)).await?).trim(), "");
    let doubtful = verdict(&bed, &pinned(31), true, "an orphaned load balancer or another machine").await?;
    assert!(said(&doubtful).contains("ams1"));
    verdict(&bed, &Svc::load_balancer("web").set("plan", "std-1gb"), false, "did you mean \"std-1g\"").await?;

    tokio::time::sleep(RECENT).await;
    bed.panel.clear_calls();
    assert!(
        bed.dry_run(&pinned(1)).await?.allowed() && bed.panel.calls().is_empty(),
        "the panel is on the request path"
    );
    bed.panel.edit(|state| state.static_ips.push(address(99)));
    assert!(bed.dry_run(&pinned(99)).await?.allowed());
    Ok(())
}

#[tokio::test]
async fn a_failing_account_api_denies_nothing() -> Result<()> {
    // The API server gives up on an answer that is late, and then denies.
    let bed = Bed::builder().account_token().value("webhook.timeoutSeconds", 3).start().await?;
    let _webhook = bed.webhook().start().await?;
    for effect in [Effect::Status(500), Effect::Status(403), Effect::Unsuccessful, Effect::Disconnect, Effect::Hang] {
        bed.panel.heal();
        verdict(&bed, &pinned(99), false, "does not own").await?;
        bed.panel.inject(effect.clone());
        tokio::time::sleep(RECENT).await;
        let answer = bed.dry_run(&pinned(99).set("plan", "brand-new")).await?;
        assert!(answer.allowed() && said(&answer).contains("was not checked"), "{effect:?}: {answer:?}");
    }
    Ok(())
}
