//! A release's life on a real API server: GitOps, upgrades, an outage of the webhook, and uninstalling.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Bed, NAMESPACE, RELEASE, Svc, eventually, traffic};

use crate::{
    certificates::CONFIGURATION,
    helm::{self, items},
    render,
    writes::{Writes, refuses_a_typo},
};

#[tokio::test]
async fn upgrades_and_rollbacks_fail_no_request_with_helm_3_and_4() -> Result<()> {
    let bed = Bed::builder().not_installed().start().await?;
    for program in helm::versions()? {
        let helm = async |command: &str| {
            let script = format!("'{}' --namespace {NAMESPACE} {command}", program.display());
            bed.shell.sh(&script).await?.success().context(script)
        };
        let release = format!("{RELEASE} '{}' --values values.yaml", helm::chart());
        // A policy in the very first install needs the CRD to have gone in before it.
        helm(&format!("install {release} --set policies.public-ip.mode=Warn")).await?;
        let _webhook = bed.webhook().start().await?;
        let bundle = bed.get::<Value>(CONFIGURATION).await?["webhooks"][0]["clientConfig"]["caBundle"].take();

        let writes = Writes::start(&bed);
        helm(&format!("upgrade {release} --set webhook.timeoutSeconds=20 --set commonLabels.team=a")).await?;
        assert_eq!(bed.get::<Value>(CONFIGURATION).await?["webhooks"][0]["timeoutSeconds"], 20);
        helm(&format!("rollback {RELEASE} 1")).await?;
        writes.finish().await?;

        for webhook in items(&bed.get::<Value>(CONFIGURATION).await?["webhooks"]) {
            assert_eq!((&webhook["timeoutSeconds"], &webhook["clientConfig"]["caBundle"]), (&json!(10), &bundle));
        }
        let crds = format!("show crds '{}' | kubectl apply --server-side --force-conflicts -f -", helm::chart());
        helm(&crds).await?;
        helm(&format!("uninstall {RELEASE}")).await?;
        bed.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/annotationpolicies.lb.hypervisor.io")
            .await?;
        bed.gone("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/annotationpolicies.lb.hypervisor.io").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_gitops_tool_sees_no_drift_and_no_conflict() -> Result<()> {
    let bed = Bed::builder().not_installed().start().await?;
    let template = format!("helm template {RELEASE} '{}' --namespace {NAMESPACE} --no-hooks", helm::chart());
    let sync = async |values: &str, kubectl: &str| {
        bed.shell.sh(&format!("{template} {values} | kubectl {kubectl} -f -")).await?.success()
    };
    sync("--values values.yaml --include-crds", "apply --server-side").await?;
    let _webhook = bed.webhook().start().await?;

    let writes = Writes::start(&bed);
    sync("--values values.yaml", "diff --server-side").await?;
    sync("--values values.yaml --set webhook.timeoutSeconds=20", "apply --server-side").await?;
    // Argo CD's default is the older kind of apply.
    sync("--values values.yaml", "apply").await?;
    sync("--values values.yaml", "diff").await?;
    writes.finish().await?;

    std::fs::write(bed.folder().join("everything.yaml"), render::everything().to_string())?;
    sync("--values everything.yaml", "apply --dry-run=server --validate=strict").await?;
    Ok(())
}

#[tokio::test]
async fn an_outage_of_the_webhook_blocks_only_edits_of_load_balancers() -> Result<()> {
    let bed = Bed::builder().haproxy().value("webhook.failOpenNamespaces", ["ingress"]).start().await?;
    let (controller, webhook) = (bed.controller().start().await?, bed.webhook().start().await?);
    bed.add_node("node-1").await?;
    for namespace in ["ingress", "urgent"] {
        bed.add_namespace(namespace).await?;
    }
    for name in ["web", "old"] {
        bed.apply(&Svc::load_balancer(name)).await?;
    }
    let _pods = bed.pods("web").await?;
    let web = bed.endpoint("web", 80).await?;
    bed.address("old").await?;
    eventually("web to serve", async || traffic::get(web, "/").await).await?;
    refuses_a_typo(&bed).await?;

    webhook.kill();
    let load = traffic::Load::start(web);
    for (service, admitted) in [
        (Svc::load_balancer("new"), false),
        (Svc::load_balancer("web").set("idle-timeout", "60"), false),
        (Svc::load_balancer("urgent/new"), false),
        (Svc::load_balancer("web"), true),
        (Svc::node_port("plain"), true),
        (Svc::load_balancer("theirs").unset("plan").spec("loadBalancerClass", "example.com/other"), true),
        (Svc::load_balancer("kube-system/new"), true),
        (Svc::load_balancer("ingress/new"), true),
    ] {
        let verdict = bed.dry_run(&service).await?;
        assert_eq!(verdict.allowed(), admitted, "{service:?}: {}", verdict.message());
        assert!(admitted || verdict.message().contains("failed calling webhook"), "{}", verdict.message());
    }

    bed.delete_service("old").await?;
    assert!(bed.panel.load_balancer("old").is_none());

    bed.shell.kubectl(&["label", "namespace", "urgent", "lb.hypervisor.io/admission=disabled"]).await?;
    eventually("the label to count", async || bed.apply(&Svc::load_balancer("urgent/new")).await).await?;
    bed.address("urgent/new").await?;

    bed.panel.clear_calls();
    bed.shell.helm(&["uninstall", RELEASE, "--namespace", NAMESPACE]).await?;
    controller.terminate().await?;
    eventually("edits to pass", async || bed.annotate("web", "idle-timeout", "60").await).await?;
    assert_eq!(load.finish().await?.into_keys().collect::<Vec<_>>(), ["web"]);
    assert_eq!(bed.panel.load_balancers().len(), 2);
    assert!(bed.panel.calls().iter().all(|call| call.route != panel_sim::Route::Delete));
    bed.address("web").await.map(drop)
}
