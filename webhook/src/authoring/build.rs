//! `policy build`: runs Cargo and wraps its output as a component. The same sources and compiler give the same bytes
//! on any machine.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use wit_component::ComponentEncoder;

use crate::{command, crd::DEFAULT_MODULE_KEY, store::Binary};

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: [&str; 6] =
    [r#"inherits="release""#, r#"opt-level="s""#, "lto=true", "codegen-units=1", r#"panic="abort""#, "strip=true"];

#[derive(Debug, clap::Args)]
#[group(id = "build")]
pub struct Args {
    /// The policy's crate
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Where to leave the module [default: DIR/policy.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let output = self.output.unwrap_or_else(|| self.folder.join(DEFAULT_MODULE_KEY));
        let binary = build(&self.folder, &output)?;
        command::print(&format!(
            "Built {}: {} KiB, sha256 {}\n",
            output.display(),
            binary.wasm().len() >> 10,
            binary.sha256()
        ))
    }
}

pub(super) fn build(folder: &Path, output: &Path) -> anyhow::Result<Binary> {
    ensure!(
        folder.join("Cargo.toml").is_file(),
        "{} has no Cargo.toml; start a policy with `hypervisor-webhook policy new DIR`",
        folder.display()
    );
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let libraries = run(rustc.args(["--print", "target-libdir", "--target", TARGET]), folder)?;
    ensure!(
        Path::new(libraries.trim()).is_dir(),
        "this Rust cannot build for WebAssembly; run `rustup target add {TARGET}`"
    );

    let mut cargo = Command::new("cargo");
    cargo.args([
        "build",
        "--lib",
        "--target",
        TARGET,
        "--profile",
        "policy",
        "--message-format",
        "json-render-diagnostics",
    ]);
    for setting in PROFILE {
        cargo.arg("--config").arg(format!("profile.policy.{setting}"));
    }
    let messages = run(cargo.env("CARGO_ENCODED_RUSTFLAGS", remappings(folder)?), folder)?;
    let artifacts = messages.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut files = artifacts
        .flat_map(|artifact| serde_json::from_value::<Vec<PathBuf>>(artifact["filenames"].clone()).unwrap_or_default());
    let core = files.find(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    let core = fs::read(core.context(r#"Cargo made no module; set crate-type = ["cdylib"] under [lib]"#)?)?;

    let exports_validate = core.windows(b"check-settings".len()).any(|bytes| bytes == b"check-settings");
    ensure!(
        exports_validate,
        "the crate exports no policy; end src/lib.rs with hypervisor_policy::export!(YourPolicy);"
    );
    let component = ComponentEncoder::default().validate(true).module(&core).and_then(|mut encoder| encoder.encode());
    let binary =
        Binary::new(component.context("the module is no policy; it may import nothing but the SDK's lookups")?)?;
    binary.gzipped()?;
    fs::write(output, binary.wasm()).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(binary)
}

/// Flags that keep this machine's paths out of panic messages. Cargo names a workspace's own files by relative paths.
fn remappings(folder: &Path) -> anyhow::Result<String> {
    let metadata =
        run(Command::new("cargo").args(["metadata", "--format-version", "1", "--filter-platform", TARGET]), folder)?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let downloaded =
        metadata["packages"].as_array().into_iter().flatten().filter(|package| !package["source"].is_null());
    let stores: BTreeSet<_> =
        downloaded.filter_map(|package| Path::new(package["manifest_path"].as_str()?).ancestors().nth(2)).collect();
    Ok(stores
        .iter()
        .map(|store| format!("--remap-path-prefix={}=crates", store.display()))
        .collect::<Vec<_>>()
        .join("\x1f"))
}

/// Returns the standard output. The rest goes to the user.
fn run(command: &mut Command, folder: &Path) -> anyhow::Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.current_dir(folder).stderr(Stdio::inherit()).output();
    let output = output.map_err(|cause| {
        anyhow!("cannot run {program}: {cause}; install Rust 1.95 or newer with its target {TARGET}")
    })?;
    ensure!(output.status.success(), "{program} failed; its messages are above");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
