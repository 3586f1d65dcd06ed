//! Splits that cannot be applied yet, or are no longer wanted. The traffic suite has those that carry requests.

use anyhow::Result;
use panel_sim::{Assumptions, MatchKind};
use testbed::{Svc, manual};

use crate::{READY, SPLIT_READY, add_children, balancer, bed_with_a_node, builder, create, hasty};

#[tokio::test]
async fn a_missing_child_keeps_the_last_split_and_holds_up_nothing_else() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    let web = |children: &[_]| Svc::load_balancer("web").split(children);
    bed.apply(&web(&[("blue", 95), ("green", 5)])).await?;
    bed.condition("web", READY, false, "the Service blue does not exist").await?;
    assert!(bed.panel.writes().is_empty());
    add_children(&bed, &[80]).await?;
    bed.condition("web", SPLIT_READY, true, "blue:95,green:5").await?;

    for (mistake, said) in
        [(web(&[("bleu", 95), ("green", 5)]), "bleu"), (web(&[]).set("traffic-split", "[{"), "InvalidSplit")]
    {
        let timeout = (60 + said.len()).to_string();
        bed.apply(&mistake.set("idle-timeout", &timeout)).await?;
        bed.condition("web", SPLIT_READY, false, said).await?;
        let host = bed.add_node(&said.to_lowercase()).await?;
        balancer(&bed, "web", |own| {
            own.annotations.get("idle-timeout") == Some(&timeout)
                && own.hosts.contains(&host)
                && own.weights(80) == [("blue", 95), ("green", 5)]
        })
        .await?;
    }

    bed.apply(&web(&[("blue", 100), ("never", 0)])).await?;
    bed.condition("web", SPLIT_READY, true, "blue:100,never:0").await?;
    balancer(&bed, "web", |own| own.weights(80) == [("blue", 100)]).await?;

    bed.panel.edit(|state| state.old_panel = true);
    bed.apply(&web(&[("blue", 1), ("green", 1)])).await?;
    bed.condition("web", SPLIT_READY, false, "upgrade the panel").await.map(drop)
}

#[tokio::test]
async fn a_split_that_is_removed_during_downtime_is_cleared() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = hasty(&bed).start().await?;
    add_children(&bed, &[80]).await?;
    let web = |backends: &str| {
        let rules = format!(r#"[{{"port": 80, "match": "path", "value": "/api"{backends}}}]"#);
        Svc::load_balancer("web").set("backend-protocol", "http").set("routing-rules", &rules)
    };
    for (assumptions, verb) in
        [(Assumptions::default(), "apply"), (Assumptions::contrary(), "apply"), (Assumptions::contrary(), "replace")]
    {
        bed.panel.edit(|state| state.assumptions = assumptions);
        let kubectl = async |verb, service: Svc| {
            bed.shell.run("kubectl", &[verb, "-f", "-"], &service.0.to_string()).await?.success()
        };
        kubectl("apply", web(r#", "backends": [{"service": "green", "weight": 1}]"#).split(&[("blue", 1)])).await?;
        bed.condition("web", SPLIT_READY, true, "blue:1; port 80 path /api green:1").await?;
        balancer(&bed, "web", |own| own.rule_weights(80, MatchKind::Path, "/api") == [("green", 1)]).await?;

        controller.kill();
        kubectl(verb, web("")).await?;
        controller.restart().await?;
        bed.condition("web", SPLIT_READY, true, "none").await?;
        balancer(&bed, "web", |own| own.splits.is_empty() && own.rules.len() == 1).await?;
        bed.delete_service("web").await?;
        assert!(bed.panel.load_balancers().is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn traffic_never_moves_from_ready_pods_to_none() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    add_children(&bed, &[80]).await?;
    bed.set_endpoint("blue", true).await?;
    bed.set_endpoint("green", false).await?;
    let web = Svc::load_balancer("web");
    create(&bed, &web.clone().split(&[("blue", 100), ("green", 0)])).await?;

    for (change, awaited, before, after) in [
        (web.clone().split(&[("blue", 0), ("green", 100)]), "green", [("blue", 100), ("green", 0)], "blue:0,green:100"),
        (web, "web", [("blue", 0), ("green", 100)], "none"),
    ] {
        bed.apply(&change).await?;
        bed.condition("web", SPLIT_READY, false, &format!("held until a pod of {awaited} is ready")).await?;
        balancer(&bed, "web", |own| own.weights(80) == before).await?;
        bed.set_endpoint(awaited, true).await?;
        bed.condition("web", SPLIT_READY, true, after).await?;
    }
    balancer(&bed, "web", |own| own.splits.is_empty()).await.map(drop)
}

#[tokio::test]
async fn the_manuals_recipe_for_ci_cannot_pass_on_the_old_weights() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let controller = hasty(&bed).start().await?;
    for child in ["stable", "canary"] {
        bed.apply(&Svc::node_port(child)).await?;
    }
    create(&bed, &Svc::load_balancer("web").split(&[("stable", 90), ("canary", 10)])).await?;
    let recipe = manual::block("docs/traffic-splits.md", "kubectl wait")?;

    controller.kill();
    assert!(bed.shell.sh(&recipe.replace("--timeout=2m", "--timeout=1s")).await?.failure()?.contains("timed out"));
    controller.restart().await?;
    bed.shell.sh(&recipe).await?.success()?;
    assert!(bed.panel.load_balancer("web").is_some_and(|own| own.weights(80) == [("canary", 25), ("stable", 75)]));
    Ok(())
}
