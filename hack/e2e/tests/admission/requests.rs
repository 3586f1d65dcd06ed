//! Old mistakes, dry runs, the stock controller, and requests that no API server would send.

use anyhow::Result;
use panel_sim::PREFIX;
use serde_json::{Value, json};
use testbed::{Api, Bed, Svc, eventually};

use crate::{said, verdict};

#[tokio::test]
async fn a_service_that_was_bad_before_the_install_is_refused_only_a_new_mistake() -> Result<()> {
    let bed = Bed::builder().without_webhook().start().await?;
    bed.add_namespace("shop").await?;
    let old =
        |weight| Svc::load_balancer("shop/web").set("idle-timeout", "1").split(&[("web", weight), ("gone", 5000)]);
    bed.apply(&old(1)).await?;
    let path = Api::service_path("shop/web");
    bed.patch(&path, &json!({"metadata": {"finalizers": ["example.com/hold"]}})).await?;

    let audit = bed.shell.run("hypervisor-webhook", &["check", "--cluster"], "").await?;
    assert!(
        audit.code == Some(1) && audit.stdout.contains("shop/web") && audit.stdout.contains("idle-timeout"),
        "{audit}"
    );

    bed.helm_upgrade(&["--set", "webhook.enabled=true"]).await?;
    let webhook = bed.webhook().start().await?;
    verdict(&bed, &old(2), true, "already there").await?;
    let labelled = bed.patch(&path, &json!({"metadata": {"labels": {"team": "a"}}})).await?;
    assert!(labelled.allowed() && said(&labelled).contains("idle-timeout"), "{labelled:?}");
    let worse = bed.try_apply(&old(1).set("connect-timeout", "0")).await?;
    assert!(worse.message().contains("has 1 error") && worse.message().contains("connect-timeout"), "{worse:?}");
    let labels = [r#"policy="schema""#, r#"code="out-of-range""#, r#"severity="error""#];
    assert!(webhook.metric("hypervisor_webhook_findings_total", &labels).await? > 0.0);
    assert!(bed.dry_run(&old(1).set("connect-timeout", "0").spec("type", "NodePort")).await?.allowed());

    // As the namespace controller would.
    bed.delete("/api/v1/namespaces/shop").await?;
    bed.delete(&path).await?;
    assert!(bed.patch(&path, &json!({"metadata": {"finalizers": null}})).await?.allowed());
    bed.gone(&path).await
}

#[tokio::test]
async fn a_dry_run_gets_the_real_verdict_and_reserves_nothing() -> Result<()> {
    let bed = Bed::builder().value("panel.ownedIPs", ["203.0.113.10"]).start().await?;
    let relay = bed.relay()?;
    let _webhook = bed.webhook().via(&relay).start().await?;
    let writes =
        || relay.requests().into_iter().filter(|line| !line.starts_with("GET") && !line.contains("/leases")).count();
    let before = writes();
    let pinned = |name| Svc::load_balancer(name).set("public-ip", "203.0.113.10");
    let kubectl = async |args: &[&str], service: Svc| {
        bed.shell.run("kubectl", &[args, &["-f", "-"]].concat(), &service.0.to_string()).await
    };

    kubectl(&["apply", "--dry-run=server"], pinned("trial")).await?.success()?;
    assert_eq!(kubectl(&["diff"], pinned("trial")).await?.code, Some(1));
    kubectl(&["apply"], pinned("real")).await?.success()?;
    verdict(&bed, &pinned("trial"), false, "default/real").await?;
    for args in [&["diff"][..], &["apply", "--dry-run=server"], &["apply"]] {
        let said = kubectl(args, pinned("trial")).await?.failure()?;
        assert!(said.contains("already claimed by Service default/real") && said.contains("help: "), "{said}");
    }
    assert_eq!(writes(), before);
    Ok(())
}

#[tokio::test]
async fn what_the_stock_controller_would_ignore_is_refused_while_it_renews_the_lease() -> Result<()> {
    let bed = Bed::start().await?;
    let _webhook = bed.webhook().start().await?;
    let readable = Svc::load_balancer("web").unset("plan").set(&format!("{PREFIX}plan"), "std-1g");
    let guarded = readable.clone().spec("loadBalancerSourceRanges", json!(["192.0.2.0/24"]));
    verdict(&bed, &guarded, true, "").await?;
    bed.lend_lease_to_stock(3600).await?;
    verdict(&bed, &guarded, false, "ignored-by-stock").await?;
    verdict(&bed, &readable, true, "").await?;
    // Its holder dies, and nobody takes it.
    bed.lend_lease_to_stock(1).await?;
    verdict(&bed, &guarded, true, "").await?;

    bed.lend_lease_to_stock(3600).await?;
    verdict(&bed, &guarded, false, "ignored-by-stock").await?;
    bed.lend_lease_to_stock(1).await?;
    let _controller = bed.controller().start().await?;
    verdict(&bed, &guarded, true, "").await.map(drop)
}

#[tokio::test]
async fn a_malformed_or_huge_request_gets_a_clear_answer_with_its_uid() -> Result<()> {
    let bed = Bed::start().await?;
    let webhook = bed.webhook().start().await?;
    let with = |object: &str| format!(r#"{{"request": {{"uid": "7", "operation": "CREATE", "object": {object}}}}}"#);
    let deep = format!(r#"{{"spec": {{"ports": [{{"port": {}{}}}]}}}}"#, "[".repeat(10_000), "]".repeat(10_000));
    for (body, status, uid, cause) in [
        ("<html>".to_owned(), 400, "", "not JSON"),
        (with("{"), 200, "7", "not JSON"),
        (with(&deep), 200, "7", "recursion limit"),
        (with(&format!("\"{}\"", "x".repeat(9 << 20))), 200, "7", "too large"),
    ] {
        let reply = webhook.validate().await?.body(body).send().await?;
        assert_eq!(reply.status(), status);
        let answer = reply.json::<Value>().await?["response"].take();
        assert_eq!((&answer["uid"], &answer["allowed"]), (&json!(uid), &json!(false)));
        assert!(answer["status"]["message"].to_string().contains(cause), "{answer}");
    }

    let rules = |port| {
        (0..5200)
            .map(|number| json!({"port": port, "match": "path", "value": format!("/{number}/")}))
            .collect::<Value>()
            .to_string()
    };
    let full = |port| Svc::load_balancer("web").set("backend-protocol", "http").set("routing-rules", &rules(port));
    assert!(rules(80).len() > 215_000);
    bed.apply(&full(80)).await?;
    let refused = bed.try_apply(&full(81)).await?;
    assert!(refused.message().len() < 16_000 && refused.message().contains("more errors"), "{}", refused.message());
    Ok(())
}

#[tokio::test]
async fn the_built_ins_serve_with_no_crd_and_with_no_api_server() -> Result<()> {
    let bed = Bed::start().await?;
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/annotationpolicies.lb.hypervisor.io";
    bed.delete(crd).await?;
    bed.gone(crd).await?;
    let relay = bed.relay()?;
    let webhook = bed.webhook().via(&relay).start().await?;
    let typo = Svc::load_balancer("web").set("idle-timout", "60");
    relay.cut();
    webhook.logged("cannot watch").await?;
    verdict(&bed, &typo, false, "unknown-key").await?;
    assert_eq!(webhook.probe("/readyz").await?, 200);

    relay.heal();
    bed.shell
        .kubectl(&["apply", "-f", &testbed::tools::root().join("charts/hypervisor-ccm/crds").to_string_lossy()])
        .await?;
    eventually("the CRD to be served", async || e2e::apply_policy(&bed, "schema", json!({"mode": "Warn"})).await)
        .await?;
    verdict(&bed, &typo, true, "once the policy is enforced").await.map(drop)
}
