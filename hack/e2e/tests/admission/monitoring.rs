//! The metrics that both processes serve, against the manual and the chart's alerts.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use e2e::{PROBE, PROBE_KEY, apply_policy, policy_status, store_module};
use serde_json::json;
use testbed::{Bed, Svc, tools};

/// These have a series only while something is wrong, or for a token that expires.
const RARE: [&str; 2] =
    ["hypervisor_ccm_orphaned_load_balancer", "hypervisor_ccm_panel_token_expiry_timestamp_seconds"];

#[tokio::test]
async fn every_metric_is_in_the_manual_and_every_alert_reads_real_ones() -> Result<()> {
    let bed = Bed::builder().account_token().start().await?;
    let (controller, webhook) = tokio::try_join!(bed.controller().start(), bed.webhook().start())?;
    bed.add_node("node-1").await?;
    bed.apply(&Svc::load_balancer("web").split(&[("web", 1)])).await?;
    bed.condition("web", "TrafficSplitReady", true, "").await?;
    apply_policy(&bed, "probe", json!({"module": store_module(&bed, PROBE).await?})).await?;
    policy_status(&bed, "probe", "Loaded").await?;
    bed.dry_run(&Svc::load_balancer("other").set(PROBE_KEY, "panic")).await?;
    let served = controller.metrics().await? + &webhook.metrics().await?;

    let manual = fs::read_to_string(tools::root().join("docs/monitoring.md"))?;
    for name in served.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let bare = name.trim_start_matches("hypervisor_ccm_").trim_start_matches("hypervisor_webhook_");
        assert!(manual.contains(&format!("`{bare}")), "{name} is not in the manual");
    }

    let series: BTreeSet<_> = served.lines().filter_map(|line| line.split([' ', '{']).next()).chain(RARE).collect();
    for file in fs::read_dir(tools::root().join("charts/hypervisor-ccm/alerts"))? {
        let rules = fs::read_to_string(file?.path())?;
        for word in rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_') {
            assert!(!word.starts_with("hypervisor_") || series.contains(word), "no metric is called {word}");
        }
        for alert in rules.lines().filter_map(|line| line.strip_prefix("- alert: ")) {
            assert!(manual.contains(alert), "{alert} is not in the manual");
        }
    }
    Ok(())
}
