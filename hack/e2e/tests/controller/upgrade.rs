//! Records that the first release stored.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Api, Svc};

use crate::{READY, bed_with_a_node, builder, create, hasty, passes, take_writes};

/// Children, then load balancers with the record that the first release's binary wrote for each. It is never remade.
const STORED: &str = include_str!("../../fixtures/applied-records-1.json");

#[tokio::test]
async fn records_of_the_first_release_load_with_no_write_to_the_panel() -> Result<()> {
    let bed = bed_with_a_node(builder().account_token().value("defaults", json!({"connect-timeout": 9}))).await?;
    let controller = hasty(&bed).start().await?;
    let stored: Value = serde_json::from_str(STORED)?;
    for child in stored["children"].as_array().context("no children")? {
        bed.apply(child).await?;
    }
    let (balancers, mut ids) = (stored["loadBalancers"].as_array().context("no load balancers")?, Vec::new());
    for balancer in balancers {
        ids.push(create(&bed, &Svc(balancer["service"].clone())).await?.id);
    }
    assert!(controller.terminate().await?.success());

    for (balancer, id) in balancers.iter().zip(&ids) {
        let name = balancer["service"]["metadata"]["name"].as_str().context("no name")?;
        let mut record = balancer["record"].clone();
        record["id"] = id.as_str().into();
        let mut conditions = bed.get::<Value>(&Api::service_path(name)).await?["status"]["conditions"].take();
        let applied = conditions.as_array_mut().and_then(|all| all.iter_mut().find(|own| own["reason"] == "Recorded"));
        applied.context("no record")?["message"] = record.to_string().into();
        let patch = json!({"status": {"conditions": conditions}});
        bed.patch(&format!("{}/status", Api::service_path(name)), &patch).await?.object::<Value>()?;
    }
    bed.panel.clear_calls();
    controller.restart().await?;
    passes(&controller, "service", balancers.len().try_into()?).await?;
    assert_eq!(take_writes(&bed), []);
    bed.condition("site", READY, true, "").await?;
    bed.condition("site", crate::SPLIT_READY, true, "canary:10,stable:90; port 80 path /api canary:1").await.map(drop)
}
