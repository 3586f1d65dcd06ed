//! `check` on one manifest, from the start of its process, and on inputs that grow tenfold.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use serde_json::json;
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

    for (what, write) in GROWING {
        let cpu = |services: usize| {
            fs::write(folder.path().join("many.yaml"), write(services))?;
            cpu_ms(&program, folder.path())
        };
        let what = format!("`check` CPU, {} {what} (baseline: a tenth of them)", 10 * SMALL);
        row(&what, "ms", cpu(10 * SMALL)?, Some(cpu(SMALL)?), Goal::Times(12.0));
    }
    Ok(())
}

const SMALL: usize = 400;

/// Writes an input with so many Services.
type Input = fn(usize) -> String;

const GROWING: [(&str, Input); 5] = [
    ("Services on one line of JSON, each with a finding", |count| {
        let items: Vec<_> = (0..count).map(|n| numbered(n).set("idle-timeout", "1").0).collect();
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
    }),
    ("pinned addresses", |count| {
        stream(count, |n| numbered(n).set("public-ip", &format!("10.0.{}.{}", n / 256, n % 256)))
    }),
    ("missing children", |count| stream(count, |n| numbered(n).split(&[(&format!("web-{n}x"), 1)]))),
    ("definitions of one Service", |count| stream(count, |_| numbered(0))),
    ("documents of merge keys", |count| {
        let levels =
            (1..15).map(|n| format!("m{n}: &m{n} {{<<: [*m{0}, *m{0}]}}", n - 1)).collect::<Vec<_>>().join("\n");
        format!("apiVersion: v1\nkind: Service\nm0: &m0 {{a: b}}\n{levels}\n---\n").repeat(count)
    }),
];

fn numbered(number: usize) -> Svc {
    Svc::load_balancer(&format!("web-{number}"))
}

fn stream(count: usize, service: fn(usize) -> Svc) -> String {
    (0..count).map(|number| format!("---\n{}\n", service(number).0)).collect::<Vec<_>>().concat()
}

/// User and system time of one run on `many.yaml`, within 2 GiB of address space. The first run fills the cache.
fn cpu_ms(program: &Path, folder: &Path) -> Result<f64> {
    let script = r#"ulimit -v 2097152; "$0" check web.yaml &>/dev/null || exit
        TIMEFORMAT='%U %S'; time "$0" check many.yaml 2>/dev/null | tail -n 1"#;
    let mut command = Command::new("bash");
    command.args(["-c", script]).arg(program).current_dir(folder).env("LC_ALL", "C");
    let output = command.env("HYPERVISOR_CACHE_DIR", folder.join("cache")).output()?;
    ensure!(String::from_utf8(output.stdout)?.contains(" checked: "), "`check` did not finish");
    let times = String::from_utf8(output.stderr)?;
    Ok(times.split_whitespace().map(str::parse::<f64>).sum::<Result<f64, _>>()? * 1e3)
}
