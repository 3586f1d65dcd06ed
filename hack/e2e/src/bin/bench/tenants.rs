//! One namespace's small Service beside another's flood, and the webhook's memory beside the largest inputs.

use std::{
    cell::Cell,
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::body::Bytes;
use futures::future::try_join_all;
use serde_json::{Value, json};
use testbed::{Bed, Replica, Svc};

use crate::measure::{Goal, Times, in_parallel, memory_mib, row, start_webhook};

const SERVICES: u32 = 10_000;
const CLIENTS: usize = 128;
const TRIALS: usize = 200;
const CROWDED_SERVICES: u32 = 120;
const LARGE_REVIEWS: usize = 200;
/// Half of the chart's limit.
const MEMORY: Goal = Goal::AtMost(256.0);

pub async fn run() -> Result<()> {
    let bed = Bed::builder().quiet().value("panel.ownedIPs", ["198.18.0.0/15"]).start().await?;
    bed.add_namespace("noisy").await?;
    bed.shell.kubectl(&["label", "namespace", "noisy", "lb.hypervisor.io/admission=disabled"]).await?;
    let stored = |number: u32| match number % 5 {
        0 => pinned(&format!("noisy/web-{number}"), number),
        _ => cluster_ip(&format!("noisy/web-{number}")),
    };
    in_parallel(0..SERVICES, async |number| bed.apply(&stored(number)).await.map(drop)).await?;

    let webhook = start_webhook(&bed).await?;
    let mut alone = bystander(&bed).await?.0;
    for (what, rules) in [("small Services", 0), ("Services with 5,000 rules", 5000)] {
        let (mut times, refused) = beside_flood(&bed, &webhook, review(&with_rules(rules), None)).await?;
        let beside = format!("beside {SERVICES} Services and {CLIENTS} clients of another namespace with {what}");
        let (p99, baseline) = (times.percentile(99), alone.percentile(99));
        row(&format!("p99 of a pinned Service {beside}"), "ms", p99, Some(baseline), Goal::AtMost(1000.0));
        row("Of those, refused", "Services", refused.into(), None, Goal::AtMost(0.0));
    }
    row("Webhook peak memory in those floods", "MiB", memory_mib(webhook.id(), "VmHWM")?, None, MEMORY);

    let crowded = |number: u32| with_crowd(cluster_ip(&format!("noisy/crowded-{number}")));
    for number in 0..CROWDED_SERVICES {
        bed.request(reqwest::Method::POST, "/api/v1/namespaces/noisy/services", "application/json", &crowded(number).0)
            .await?
            .object::<Value>()?;
    }
    webhook.restart().await?;
    let what = format!("Webhook peak memory at a start, with {CROWDED_SERVICES} more Services of 35,000 annotations");
    row(&what, "MiB", memory_mib(webhook.id(), "VmHWM")?, None, MEMORY);

    let large = with_crowd(Svc::load_balancer("noisy/large"));
    let (body, (client, url)) = (review(&large, Some(&large)), webhook.admission_client().await?);
    try_join_all((0..LARGE_REVIEWS).map(|_| send(&client, &url, body.clone()))).await?;
    let what = format!("The same, after {LARGE_REVIEWS} reviews of such Services at once");
    row(&what, "MiB", memory_mib(webhook.id(), "VmHWM")?, None, MEMORY);
    Ok(())
}

/// The flood goes straight to the webhook, so that the API server does not slow it down.
async fn beside_flood(bed: &Bed, webhook: &Replica, body: Bytes) -> Result<(Times, u32)> {
    let ((client, url), done) = (webhook.admission_client().await?, Cell::new(false));
    let flood = try_join_all((0..CLIENTS).map(async |_| {
        while !done.get() {
            send(&client, &url, body.clone()).await?;
        }
        anyhow::Ok(())
    }));
    let trials = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let measured = bystander(bed).await;
        done.set(true);
        measured
    };
    Ok(tokio::try_join!(trials, flood)?.0)
}

/// Dry runs of one small pinned Service through the API server. Returns their times and how many were refused.
async fn bystander(bed: &Bed) -> Result<(Times, u32)> {
    let (mut times, mut refused) = (Times::default(), 0);
    for _ in 0..TRIALS {
        let began = Instant::now();
        let verdict = bed.dry_run(&pinned("default/web", SERVICES + 1)).await?;
        times.0.push(began.elapsed());
        refused += u32::from(!verdict.allowed());
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok((times, refused))
}

async fn send(client: &reqwest::Client, url: &str, body: Bytes) -> Result<()> {
    client.post(url).body(body).send().await?.error_for_status()?.bytes().await?;
    Ok(())
}

/// With its fields in the API server's order.
fn review(service: &Svc, old: Option<&Svc>) -> Bytes {
    let operation = if old.is_some() { "UPDATE" } else { "CREATE" };
    let head = format!(r#""uid":"7","namespace":"noisy","operation":"{operation}""#);
    format!(r#"{{"request":{{{head},"object":{},"oldObject":{}}}}}"#, service.0, json!(old)).into()
}

fn cluster_ip(name: &str) -> Svc {
    Svc::node_port(name).spec("type", "ClusterIP")
}

fn pinned(name: &str, number: u32) -> Svc {
    let address = Ipv4Addr::from(u32::from(Ipv4Addr::new(198, 18, 0, 1)) + number);
    Svc::load_balancer(name).set("public-ip", &address.to_string())
}

fn with_rules(count: usize) -> Svc {
    let service = pinned("noisy/flood", SERVICES + 2).set("backend-protocol", "http");
    let rules: Value =
        (0..count).map(|rule| json!({"port": 80, "match": "path", "value": format!("/{rule}/")})).collect();
    if count == 0 { service } else { service.set("routing-rules", &rules.to_string()) }
}

fn with_crowd(mut service: Svc) -> Svc {
    for number in 0..35_000 {
        service.0["metadata"]["annotations"][format!("a{number}")] = "".into();
    }
    service
}
