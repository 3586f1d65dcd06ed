//! The manual's steps for backup and restore, and what `service-uid` means to copies and to GitOps tools.

use std::{fs, net::Ipv4Addr};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;
use testbed::{Api, Bed, Svc, eventually, manual, traffic};

use crate::answers;

const PAGE: &str = "docs/backup-and-restore.md";
const KEY: &str = "lb.hypervisor.io/service-uid";
const PINNED: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 10);

/// etcd goes back to a snapshot that has only `old`. Then `web` comes back from a backup of objects, and `pinned` from
/// its manifest.
#[tokio::test(flavor = "multi_thread")]
async fn a_lost_service_comes_back_on_its_address() -> Result<()> {
    let bed = Bed::builder().haproxy().account_token().start().await?;
    bed.panel.edit(|state| {
        state.static_ips.push(PINNED.into());
        state.foreign_load_balancers = 12;
    });
    let controller = bed.controller().arg("--leader-elect=false").start().await?;
    let webhook = bed.webhook().start().await?;
    bed.add_node("node-1").await?;
    bed.add_namespace("shop").await?;
    bed.apply(&Svc::load_balancer("old")).await?;
    let old_address = bed.address("old").await?;
    let snapshot = bed.snapshot().await?;

    let (web, pinned) = (Svc::load_balancer("shop/web"), Svc::load_balancer("pinned").set("public-ip", "203.0.113.10"));
    let web_uid = create(&bed, &web, "shop/web").await?;
    let pinned_uid = create(&bed, &pinned, "pinned").await?;
    let (address, endpoint) = (bed.address("shop/web").await?, bed.endpoint("shop/web", 80).await?);
    assert!(follow(&bed, "PANEL-UID").await?.contains(&web_uid));
    let backup: Value = bed.get(&Api::service_path("shop/web")).await?;
    let before = ids(&bed);

    bed.restore(&snapshot).await?;
    controller.restart().await?;
    webhook.restart().await?;
    let listed = orphans(&bed).await?;
    let is_listed = |name: &str, address: &str, uid: &str| {
        listed.iter().any(|line| line.contains(name) && line.contains(address) && line.contains(uid))
    };
    assert!(is_listed("shop/web", &address, &web_uid) && listed.len() == 2, "{listed:#?}");
    assert!(is_listed("default/pinned", "203.0.113.10", &pinned_uid), "{listed:#?}");

    bed.add_namespace("shop").await?;
    let restored = restore_as_velero_does(&bed, backup).await?;
    assert_ne!(restored["metadata"]["uid"], web_uid);
    let _pods = bed.pods("shop/web").await?;
    assert!(follow(&bed, "--for=condition=LoadBalancerReady").await?.ends_with(&address));
    answers("web", async || traffic::get(endpoint, "/").await).await?;

    let warnings = eventually("the webhook to know the account", async || {
        let warnings = bed.dry_run(&pinned).await?.warnings.join("\n");
        ensure!(warnings.contains("address-attached"), "{warnings}");
        Ok(warnings)
    });
    assert!(warnings.await?.contains("an orphaned load balancer"));
    fs::write(bed.folder().join("web.yaml"), pinned.0.to_string())?;
    let taken = bed.shell.env("EARLIER_UID", &pinned_uid).sh(&manual::block(PAGE, "$EARLIER_UID")?).await?;
    assert!(taken.code == Some(0) && taken.stderr.is_empty(), "{taken}");
    assert_eq!((bed.address("pinned").await?, bed.address("old").await?), (PINNED.to_string(), old_address));
    assert_eq!((ids(&bed), orphans(&bed).await?), (before.clone(), vec![]));

    let check = bed.shell.sh(&format!("{} -o json", manual::block(PAGE, "--stock-controller")?.trim())).await?;
    let findings: Value = serde_json::from_str(&check.stdout)?;
    let about_uid = findings["findings"].as_array().into_iter().flatten().filter(|found| found["annotation"] == KEY);
    let mut told: Vec<_> = about_uid.map(|found| format!("{} {}", found["name"], found["code"])).collect();
    told.sort();
    assert_eq!(told, [r#""pinned" "taken-over""#, r#""web" "taken-over""#]);

    gitops_sees_no_drift(&bed, &web, &web_uid).await?;
    a_copy_gets_its_own(&bed, &web_uid).await?;
    assert_eq!((ids(&bed), bed.address("shop/web").await?), (before, address));
    assert_eq!(traffic::get(endpoint, "/").await?, "web");

    bed.delete_service("shop/web").await?;
    assert!(bed.panel.load_balancer("web").is_none());
    Ok(())
}

/// The manifest in Git lacks the annotation. No apply is forced, so a field conflict would fail it.
async fn gitops_sees_no_drift(bed: &Bed, manifest: &Svc, uid: &str) -> Result<()> {
    fs::write(bed.folder().join("git.yaml"), manifest.0.to_string())?;
    for command in ["apply --server-side", "diff --server-side", "replace", "apply", "diff"] {
        bed.shell.sh(&format!("kubectl {command} -f git.yaml")).await?.success().context(command)?;
        carries(bed, "shop/web", uid).await.context(command)?;
    }
    Ok(())
}

/// The copy's manifest has the first Service's UID, and is applied again once the controller has acted.
async fn a_copy_gets_its_own(bed: &Bed, uid: &str) -> Result<()> {
    fs::write(bed.folder().join("copy.yaml"), Svc::load_balancer("shop/copy").set("service-uid", uid).0.to_string())?;
    let apply = async || bed.shell.kubectl(&["apply", "--server-side", "-f", "copy.yaml"]).await;
    bed.panel.clear_calls();
    apply().await?;
    ensure!(bed.address("shop/copy").await? != bed.address("shop/web").await?);
    apply().await?;
    bed.delete_service("shop/copy").await?;
    let writes = bed.panel.writes();
    ensure!(writes.iter().all(|call| call.service.as_deref() == Some("copy")), "{writes:?}");
    Ok(())
}

/// Applies a Service, and returns its UID once it has an address and the annotation.
async fn create(bed: &Bed, service: &Svc, name: &str) -> Result<String> {
    let uid = bed.apply(service).await?["metadata"]["uid"].as_str().context("it has no UID")?.to_owned();
    bed.address(name).await?;
    carries(bed, name, &uid).await?;
    Ok(uid)
}

async fn carries(bed: &Bed, name: &str, uid: &str) -> Result<()> {
    eventually(&format!("{name} to carry {uid}"), async || {
        let annotations = bed.service(name).await?.metadata.annotations.unwrap_or_default();
        ensure!(annotations.get(KEY).is_some_and(|own| own == uid), "{annotations:?}");
        Ok(())
    })
    .await
}

/// Velero drops the status and what the API server had assigned. It keeps annotations and finalizers.
async fn restore_as_velero_does(bed: &Bed, mut backup: Value) -> Result<Value> {
    for pointer in [
        "/status",
        "/metadata/uid",
        "/metadata/resourceVersion",
        "/metadata/creationTimestamp",
        "/spec/clusterIP",
        "/spec/clusterIPs",
        "/spec/ports/0/nodePort",
    ] {
        backup.pointer_mut(pointer).context(pointer)?.take();
    }
    bed.request(Method::POST, "/api/v1/namespaces/shop/services", "application/json", &backup).await?.object()
}

/// Runs the page's block that holds `text`.
async fn follow(bed: &Bed, text: &str) -> Result<String> {
    bed.shell.sh(&manual::block(PAGE, text)?).await?.success()
}

/// The lines of `doctor`'s report that name an orphan.
async fn orphans(bed: &Bed) -> Result<Vec<String>> {
    let report = bed.controller().arg("doctor").output().await?.success()?;
    Ok(report.lines().filter(|line| line.starts_with("warn  orphan")).map(str::to_owned).collect())
}

fn ids(bed: &Bed) -> Vec<String> {
    bed.panel.load_balancers().into_iter().map(|balancer| balancer.id).collect()
}
