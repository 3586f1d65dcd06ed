//! What the end-to-end tests, the demo, the soak and the benchmarks share beyond the test bed.

use std::{env, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use hypervisor_webhook::store::Binary;
use serde_json::{Value, json};
use testbed::{Api, NAMESPACE, Shell, tools, unless_interrupted, within};

/// The annotation that tells the probe what to do; see `hack/probe-policy`.
pub const PROBE_KEY: &str = "example.com/probe";
pub const PROBE: &[u8] = include_bytes!("../fixtures/probe-1.0.0.wasm");
pub const POLICIES: &str = "/apis/lb.hypervisor.io/v1alpha1/annotationpolicies";

/// Another build of the probe, with a digest of its own, which calls itself `edition-` and this character.
pub fn probe(edition: u8) -> Vec<u8> {
    let mut module = PROBE.to_vec();
    if let Some(at) = module.windows(9).position(|bytes| bytes == b"edition-A") {
        module[at + 8] = edition;
    }
    module
}

/// Puts a module in a ConfigMap, and returns the `spec.module` that names it.
pub async fn store_module(api: &Api, module: &[u8]) -> Result<Value> {
    let binary = Binary::new(module.to_vec())?;
    let (sha256, data) = (binary.sha256(), BASE64_STANDARD.encode(module));
    let metadata = json!({"name": sha256, "namespace": NAMESPACE});
    api.apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": {"policy.wasm": data}}),
    )
    .await?;
    Ok(json!({"sha256": sha256, "configMap": {"name": sha256}}))
}

pub async fn apply_policy(api: &Api, name: &str, spec: Value) -> Result<()> {
    let policy = json!({"apiVersion": "lb.hypervisor.io/v1alpha1", "kind": "AnnotationPolicy", "metadata": {"name": name}, "spec": spec});
    api.apply(&policy).await.map(drop)
}

/// Waits until `Ready` speaks of the policy's newest generation with `text` in its `Reason: message`. Returns the status.
pub async fn policy_status(api: &Api, name: &str, text: &str) -> Result<Value> {
    within(Duration::from_mins(3), &format!("the policy {name} to say {text:?}"), async || {
        let mut policy: Value = api.get(&format!("{POLICIES}/{name}")).await?;
        let ready = &policy["status"]["conditions"][0];
        let said = format!(
            "{}: {}",
            ready["reason"].as_str().context("no condition")?,
            ready["message"].as_str().unwrap_or_default()
        );
        ensure!(
            ready["observedGeneration"] == policy["metadata"]["generation"] && said.contains(text),
            "{}",
            policy["status"]
        );
        Ok(policy["status"].take())
    })
    .await
}

/// The same shell with a Rust that builds WebAssembly. All such shells share their compiled dependencies.
pub fn authors_shell(shell: &Shell) -> Result<Shell> {
    let first = [tools::folder("rust-wasm")?, tools::kubernetes()?, tools::binaries()?];
    let path = env::join_paths(first.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?;
    Ok(shell.env("PATH", path).env("CARGO_TARGET_DIR", tools::binaries()?.with_file_name("authors")))
}

/// Runs a long job as a program's `main`. Ctrl-C cleans up, and counts as a failure.
pub async fn exit_code(job: impl Future<Output = Result<()>>) -> ExitCode {
    match unless_interrupted(job).await {
        Ok(Some(())) => return ExitCode::SUCCESS,
        Ok(None) => eprintln!("interrupted"),
        Err(error) => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}
