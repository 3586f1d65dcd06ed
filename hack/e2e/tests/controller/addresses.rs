//! Private addresses, internal load balancers and host names.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use panel_sim::{Assumptions, Effect, Route};
use testbed::{Bed, Svc, eventually};

use crate::{READY, add_children, balancer, bed_with_a_node, builder, called, create, hasty};

/// Waits until these are the addresses and host names in a Service's status.
async fn publishes(bed: &Bed, name: &str, expected: &[&str]) -> Result<()> {
    eventually(&format!("{name} to publish {expected:?}"), async || {
        let ingress =
            bed.service(name).await?.status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        ensure!(
            ingress.iter().filter_map(|own| own.ip.as_deref().or(own.hostname.as_deref())).eq(expected.iter().copied()),
            "{ingress:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_pinned_private_address_can_change_through_a_crash_at_any_step() -> Result<()> {
    let bed = bed_with_a_node(builder().account_token().assumptions(Assumptions::contrary())).await?;
    let controller = hasty(&bed).start().await?;
    add_children(&bed, &[80]).await?;
    let web = |pin| Svc::load_balancer("web").set("internal", "true").set("private-ipv4", pin).split(&[("blue", 1)]);
    let given = create(&bed, &web("10.20.0.9")).await?.private_ips[0];
    let holds = async |pin: &str| {
        publishes(&bed, "web", &[pin]).await?;
        let expected: [Ipv4Addr; 2] = [given, pin.parse()?];
        balancer(&bed, "web", |own| {
            own.private_ips == expected && own.hosts.len() == 1 && own.weights(80) == [("blue", 1)]
        })
        .await
    };
    holds("10.20.0.9").await?;

    // The last is past the fifty that the panel lists as free.
    for (route, pin) in [(Route::AddIp, "10.20.0.10"), (Route::RemoveIp, "10.20.0.11"), (Route::Hosts, "10.20.0.200")] {
        bed.panel.clear_calls();
        bed.panel.inject(Effect::ApplyThenHang.on(route).times(1));
        bed.apply(&web(pin)).await?;
        called(&bed, route, 1).await?;
        controller.restart().await?;
        holds(pin).await?;
    }

    bed.panel.edit(|state| state.taken_private_ips.insert([10, 20, 0, 30].into()));
    for (pin, said) in [("10.20.0.30", "it is taken"), ("10.99.0.1", "outside the load balancer's subnet")] {
        bed.apply(&web(pin)).await?;
        bed.condition("web", READY, false, said).await?;
        holds("10.20.0.200").await?;
    }

    bed.apply(&web("").unset("private-ipv4")).await?;
    publishes(&bed, "web", &[&given.to_string()]).await?;
    balancer(&bed, "web", |own| own.private_ips == [given]).await.map(drop)
}

#[tokio::test]
async fn with_no_account_token_what_needs_one_says_so_and_the_rest_works() -> Result<()> {
    let bed = bed_with_a_node(Bed::builder()).await?;
    let _running = tokio::try_join!(bed.controller().start(), bed.webhook().start())?;
    let pinned = bed.try_apply(&Svc::load_balancer("pinned").set("private-ipv4", "10.20.0.9")).await?;
    assert!(format!("{} {:?}", pinned.message(), pinned.warnings).contains("account"), "{pinned:?}");

    let internal = bed.try_apply(&Svc::load_balancer("internal").set("internal", "true")).await?;
    assert!(internal.allowed() && internal.warnings.concat().contains("account"), "{internal:?}");
    bed.condition("internal", READY, false, "NoAccountToken").await?;
    balancer(&bed, "internal", |own| own.hosts.len() == 1 && own.public_ip.is_none()).await?;

    for (name, internal) in [("named", "false"), ("named-inside", "true")] {
        create(&bed, &Svc::load_balancer(name).set("hostname", "LB.example.com").set("internal", internal)).await?;
        publishes(&bed, name, &["lb.example.com"]).await?;
    }
    assert!(!bed.panel.calls().iter().any(|call| call.route.is_account()));
    Ok(())
}
