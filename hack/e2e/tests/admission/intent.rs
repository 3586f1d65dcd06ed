//! Warnings for Services that are not ours, or stop being so, and `check --cluster` on a real installation.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{Bed, Svc};

use crate::verdict;

#[tokio::test]
async fn a_service_with_no_annotations_is_warned_and_is_checked_with_the_installations_defaults() -> Result<()> {
    let builder = Bed::builder().value("defaults.plan", "std-1g").value("panel.ownedIPs", ["203.0.113.0/28"]);
    let bed = builder.value("classes.office", json!({"source-ranges": "192.0.2.0/24"})).start().await?;
    let webhook = bed.webhook().start().await?;
    let bare = || Svc::load_balancer("web").unset("plan");
    verdict(&bed, &bare().spec("loadBalancerClass", "lb.hypervisor.io/haprox"), true, "misspelt-class").await?;
    bed.apply(&bare().set("class", "office").set("public-ip", "203.0.113.9").spec("sessionAffinity", "ClientIP"))
        .await?;
    verdict(&bed, &bare().set("public-ip", "203.0.113.9"), true, "widens-access").await?;
    verdict(&bed, &Svc::node_port("web"), true, "deletes-load-balancer").await?;

    let sarif: Value =
        serde_json::from_str(&bed.shell.sh("hypervisor-webhook check --cluster -o sarif").await?.success()?)?;
    let results = &sarif["runs"][0]["results"];
    assert_eq!((&results[0]["ruleId"], &results[1]), (&json!("schema/unsupported-field"), &Value::Null));
    assert_eq!(
        results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "cluster/default/Service/web"
    );

    drop(webhook);
    assert!(bed.dry_run(&Svc::node_port("web")).await?.allowed(), "an outage never keeps a load balancer");
    Ok(())
}
