//! `check` on one manifest, from the start of its process.

use std::{
    fs,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use testbed::{Svc, tools};

use crate::measure::{Goal, Times, row};

pub fn run() -> Result<()> {
    let (folder, program) = (tempfile::tempdir()?, tools::binary("hypervisor-webhook")?);
    fs::write(folder.path().join("web.yaml"), serde_saphyr::to_string(&Svc::load_balancer("web").0)?)?;
    let median = |args: &[&str], runs: usize| {
        let mut command = Command::new(&program);
        command.args(args).current_dir(&folder).env("HYPERVISOR_CACHE_DIR", folder.path().join("cache"));
        let mut times = Times::default();
        for _ in 0..runs {
            let start = Instant::now();
            ensure!(command.stdout(Stdio::null()).stderr(Stdio::null()).status()?.success(), "{args:?} failed");
            times.0.push(start.elapsed());
        }
        Ok(times.percentile(50))
    };
    let check = ["check", "web.yaml"];
    row("`check` on one manifest, the first run", "ms", median(&check, 1)?, None, Goal::None);
    let (ours, base) = (median(&check, 31)?, median(&["--version"], 31)?);
    row("`check` on one manifest, later runs (baseline: `--version`)", "ms", ours, Some(base), Goal::AtMost(50.0));
    Ok(())
}
