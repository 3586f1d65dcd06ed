//! Objects that the API server stores although its schema does not describe them.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Api, Svc};

use crate::{builder, create, hasty};

/// Go can store this time, and the usual Rust types cannot hold it.
const END_OF_TIME: &str = "9999-12-31T23:59:59Z";

#[tokio::test]
async fn an_odd_service_or_node_is_served_and_stops_no_other() -> Result<()> {
    let bed = builder().start().await?;
    bed.apply(&Svc::load_balancer("odd")).await?;
    let condition = |kind: &str| json!({"type": kind, "status": "True", "reason": "Odd", "message": ""});
    let mut conditions = [condition("NoTime"), condition("Late")];
    conditions[1]["lastTransitionTime"] = END_OF_TIME.into();
    let status = format!("{}/status", Api::service_path("odd"));
    bed.patch(&status, &json!({"status": {"conditions": conditions}})).await?.object::<Value>()?;

    let alias = Svc::node_port("alias").spec("type", "ExternalName").spec("externalName", "example.com");
    let stored = bed.apply(&alias.spec("ports", json!([{"port": 80, "nodePort": -70000}]))).await?;
    assert_eq!(stored["spec"]["ports"][0]["nodePort"], -70000);

    let taint = json!({"key": "mine", "value": "kept", "effect": "NoExecute", "timeAdded": END_OF_TIME});
    let mut node = bed.node_spec("odd-node");
    node.manifest["spec"]["taints"].as_array_mut().context("no taints")?.push(taint.clone());
    bed.register(node).await?;

    let _controller = hasty(&bed).start().await?;
    bed.add_node("node-1").await?;
    bed.initialised("node-1").await?;
    create(&bed, &Svc::load_balancer("web")).await?;
    crate::balancer(&bed, "odd", |own| own.hosts.len() == 2).await?;
    bed.event("odd-node", "Synced").await?;
    assert_eq!(bed.get::<Value>("/api/v1/nodes/odd-node").await?["spec"]["taints"], json!([taint]));
    Ok(())
}
