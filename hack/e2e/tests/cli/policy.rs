//! The authors' commands, and every policy's own cases.

use std::fs;

use anyhow::Result;
use hypervisor_webhook::engine::BUILT_IN_NAMES;
use serde_json::Value;
use testbed::tools;

use crate::Desk;

#[tokio::test]
async fn the_built_ins_pass_their_cases() -> Result<()> {
    let desk = Desk::new()?;
    for name in BUILT_IN_NAMES {
        let policies = tools::root().join("policies");
        desk.run(&format!("policy test '{0}/{name}' --module '{0}/dist/{name}.wasm'", policies.display()))
            .await?
            .success()?;
    }
    Ok(())
}

#[tokio::test]
async fn every_example_builds_far_from_the_checkout_and_passes_its_cases() -> Result<()> {
    let desk = Desk::new()?;
    let shell = e2e::authors_shell(&desk.shell)?;
    for example in fs::read_dir(tools::root().join("policies/examples"))? {
        let name = example?.file_name().to_string_lossy().into_owned();
        let said = shell
            .sh(&format!("hypervisor-webhook policy new {name} --from {name}; hypervisor-webhook policy test {name}"))
            .await?
            .success()?;
        assert!(said.contains(" fuel ") && said.contains("0 failed"), "{said}");
    }

    // As the manual sets it up: another provider's Service, with the built-ins disabled.
    desk.write("values.yaml", testbed::manual::block("docs/policies.md", "mode: Disabled")?)?;
    desk.write(
        "web.json",
        testbed::Svc::load_balancer("web")
            .unset("plan")
            .set("load-balancer.hetzner.cloud/private-ipv4", "10.9.0.1")
            .0
            .to_string(),
    )?;
    let chart = tools::root().join("charts/hypervisor-ccm");
    desk.shell
        .sh(&format!("helm template x '{}' -n kube-system -f values.yaml > chart.yaml", chart.display()))
        .await?
        .success()?;
    let (status, findings) = desk.check("--policy hetzner-private-ipv4/policy.wasm chart.yaml web.json").await?;
    assert!(status == 1 && findings.len() == 1 && findings[0].ends_with("outside-network"), "{findings:?}");

    for (command, said) in [
        ("new starter", "is not empty"),
        ("new schema", "--from schema"),
        ("build .", "no Cargo.toml"),
        ("test .", "no cases"),
        ("manifest hetzner-private-ipv4/policy.wasm", "--settings"),
    ] {
        assert!(desk.run(&format!("policy {command}")).await?.failure()?.contains(said), "{command}");
    }
    desk.write("starter/cases.yaml", "cases: [{name: wrong, expect: allow}]")?;
    let failed = desk.run("policy test starter --module starter/policy.wasm").await?;
    assert!(failed.code == Some(1) && failed.stdout.contains("cases.yaml:1: expected allow, got deny"), "{failed}");
    Ok(())
}

#[tokio::test]
async fn a_module_of_the_first_release_still_loads_and_gets_an_answer_to_every_lookup() -> Result<()> {
    let desk = Desk::new()?;
    desk.write("probe.wasm", e2e::PROBE)?;
    assert!(
        desk.run("policy inspect probe.wasm").await?.success()?.contains("1b8c9fde5ff26458"),
        "the fixture must never be rebuilt"
    );
    desk.write(
        "cloud.ini",
        "[Global]\nregion = fra1\n[LoadBalancer]\nplan = std-1g\n[LoadBalancerClass \"big\"]\nplan = std-4g",
    )?;
    let other =
        testbed::Svc::load_balancer("other").set("example.com/mark", "x").spec("loadBalancerIP", "203.0.113.10");
    let namespace = r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}"#;
    desk.write(
        "all.json",
        format!("{}{}{namespace}", testbed::Svc::load_balancer("web").set(e2e::PROBE_KEY, "look").0, other.0),
    )?;
    let output =
        desk.run("check -o json --policy probe.wasm --cloud-config cloud.ini --owned-ip 203.0.113.10 all.json").await?;
    let report: Value = serde_json::from_str(&output.stdout)?;
    let mut seen: Vec<_> =
        report["findings"].as_array().into_iter().flatten().filter_map(|finding| finding["message"].as_str()).collect();
    seen.sort_unstable();
    let expected = [
        "annotated 1",
        "controller Unknown",
        "created {}",
        r#"defaults Defaults { base: {"plan": "std-1g"}, classes: {"big": {"plan": "std-4g"}} }"#,
        "holders 1",
        r#"labels Some({"kubernetes.io/metadata.name": "default"})"#,
        r#"names ["other", "web"]"#,
        "object true false",
        "ownership Owned { attached: false, other_region: None }",
        "plan Unknown",
        r#"region Some("fra1")"#,
        r#"service Some("LoadBalancer")"#,
        "user false",
    ];
    assert_eq!(seen, expected);
    Ok(())
}
