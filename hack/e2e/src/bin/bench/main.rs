//! `make bench`: each figure beside its baseline from the same run, as a Markdown table.
//!
//! Usage: `bench [PART]`, where the parts are `cpu`, `latency`, `memory`, `tenants`, `scale` and `check`.

mod admission_cpu;
mod admission_latency;
mod check;
mod measure;
mod scale;
mod tenants;
mod webhook_memory;

use std::{env, process::ExitCode};

use anyhow::{Result, ensure};

const PARTS: [&str; 6] = ["cpu", "latency", "memory", "tenants", "scale", "check"];

#[tokio::main]
async fn main() -> ExitCode {
    e2e::exit_code(Box::pin(run())).await
}

async fn run() -> Result<()> {
    let only = env::args().nth(1);
    ensure!(only.as_deref().is_none_or(|part| PARTS.contains(&part)), "the parts are {}", PARTS.join(", "));
    let wanted = |part: &str| only.as_deref().is_none_or(|only| only == part);

    println!("| What | Ours | Baseline | Ratio | Goal | Met |\n|---|---|---|---|---|---|");
    if wanted("cpu") {
        admission_cpu::run().await?;
    }
    if wanted("latency") {
        admission_latency::run().await?;
    }
    if wanted("memory") {
        webhook_memory::run().await?;
    }
    if wanted("tenants") {
        tenants::run().await?;
    }
    if wanted("scale") {
        scale::run().await?;
    }
    if wanted("check") {
        check::run()?;
    }
    Ok(())
}
