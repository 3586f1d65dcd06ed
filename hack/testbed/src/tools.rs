//! Where programs are: the pinned tools, and the binaries that cargo built.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The root of the repository.
pub fn root() -> &'static Path {
    let testbed = Path::new(env!("CARGO_MANIFEST_DIR"));
    testbed.ancestors().nth(2).unwrap_or(testbed)
}

/// The folder that holds one of `hack/tools`' sets, which is installed if need be.
pub fn folder(set: &str) -> Result<PathBuf> {
    let script = root().join("hack/tools");
    let output = Command::new(&script).arg(set).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", script.display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default());
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

/// The folder with Kubernetes, etcd and Helm. `KUBERNETES=1.29` picks the oldest that we support.
pub fn kubernetes() -> Result<PathBuf> {
    match env::var("KUBERNETES") {
        Ok(version) if !version.is_empty() => folder(&format!("kubernetes-{version}")),
        _ => folder("kubernetes"),
    }
}

/// A program that is a set of its own, such as `haproxy`.
pub fn program(name: &str) -> Result<PathBuf> {
    Ok(folder(name)?.join(name))
}

/// The folder of the workspace's binaries: `HYPERVISOR_BIN`, or else where cargo put the running one.
pub fn binaries() -> Result<PathBuf> {
    if let Some(folder) = env::var_os("HYPERVISOR_BIN") {
        return Ok(std::path::absolute(folder)?);
    }
    let running = env::current_exe()?;
    Ok(running.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).context("no target folder")?.into())
}

/// One of the workspace's binaries, such as `hypervisor-webhook`.
pub fn binary(name: &str) -> Result<PathBuf> {
    let path = binaries()?.join(name);
    ensure!(path.exists(), "{} is not built; run `cargo build --workspace`", path.display());
    Ok(path)
}
