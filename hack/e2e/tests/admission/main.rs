//! The webhook behind a real API server: its verdicts, and policies shipped to it.

mod account;
mod cases;
mod intent;
mod monitoring;
mod requests;
mod shipping;
mod stories;

use anyhow::{Result, ensure};
use testbed::{Bed, Svc, Verdict, eventually};

/// Waits until a dry run is `allowed` or not, with `text` in the refusal or a warning.
async fn verdict(bed: &Bed, service: &Svc, allowed: bool, text: &str) -> Result<Verdict> {
    eventually(&format!("allowed={allowed} with {text:?}"), async || {
        let verdict = bed.dry_run(service).await?;
        ensure!(
            verdict.allowed() == allowed && said(&verdict).contains(text),
            "{}: {}",
            verdict.status,
            said(&verdict)
        );
        Ok(verdict)
    })
    .await
}

fn said(verdict: &Verdict) -> String {
    format!("{}\n{}", verdict.message(), verdict.warnings.join("\n"))
}
