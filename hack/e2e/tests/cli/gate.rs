//! The manual's pull-request gate, its GitHub Action and its pre-commit hook, on a real git repository.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;
use testbed::{Output, Shell, Svc, manual, tools};

use crate::Desk;

const PAGE: &str = "docs/check.md";
const SWITCH_OFF: &str =
    "apiVersion: lb.hypervisor.io/v1alpha1\nkind: AnnotationPolicy\nmetadata: {name: schema}\nspec: {mode: Disabled}\n";

/// It relies on the values for its plan, and has a mistake that was merged long ago.
fn web() -> Svc {
    Svc::load_balancer("web").unset("plan").set("idle-timeout", "1")
}

/// Makes the repository `origin`, and returns a shell in its clone `work`.
async fn clone(desk: &Desk) -> Result<Shell> {
    desk.write("gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")?;
    desk.write("origin/platform/values.yaml", "defaults: {plan: std-1g}\n")?;
    desk.write("origin/apps/kustomization.yaml", "resources: [web.yaml]\n")?;
    desk.write_services("origin/apps/web.yaml", &[&web()])?;
    let shell = desk.shell.env("GIT_CONFIG_GLOBAL", desk.folder.path().join("gitconfig"));
    shell.cd("origin").sh("git init -q; git add .; git commit -qm start; git clone -q . ../work").await?.success()?;
    Ok(shell.cd("work"))
}

/// Runs the Action's steps with the inputs that the manual's workflow gives it.
async fn action(shell: &Shell, desk: &Desk) -> Result<Output> {
    let workflow: Value = serde_saphyr::from_str(&manual::block(PAGE, "pull_request")?)?;
    let given = &workflow["jobs"]["load-balancers"]["steps"][1]["with"];
    let action: Value =
        serde_saphyr::from_str(&fs::read_to_string(tools::root().join(".github/actions/check/action.yml"))?)?;
    let (mut shell, mut last) = (shell.env("RUNNER_TEMP", desk.folder.path()), None);
    for step in action["runs"]["steps"].as_array().context("no steps")? {
        for (variable, expression) in step["env"].as_object().context("no env")? {
            let input = expression.as_str().and_then(|text| text.strip_prefix("${{ inputs.")?.strip_suffix(" }}"));
            let value = match input {
                Some("base") => Some("origin/main"),
                Some(name) => given[name].as_str().or(action["inputs"][name]["default"].as_str()),
                None => None,
            };
            shell = shell.env(variable, value.unwrap_or_default());
        }
        last = Some(shell.sh(step["run"].as_str().context("no script")?).await?);
    }
    last.context("no step ran")
}

#[tokio::test]
async fn the_gate_passes_an_old_mistake_and_fails_a_new_one_that_hides() -> Result<()> {
    let desk = Desk::new()?;
    let (shell, gate) = (clone(&desk).await?, manual::block(PAGE, "git:origin/main")?);
    let shell = shell.env("TMPDIR", desk.folder.path());
    desk.write_services("work/apps/web.yaml", &[&web().set("connect-timeout", "9")])?;
    desk.write_services("work/vendor/theirs.yaml", &[&Svc::load_balancer("theirs").set("public", "maybe")])?;
    assert!(shell.sh(&gate).await?.success()?.contains("already there"));
    assert!(action(&shell, &desk).await?.success()?.starts_with("::warning file=apps/kustomization.yaml"));

    desk.write_services("work/apps/web.yaml", &[&web().set("plan", "std-4g")])?;
    desk.write("work/off.yaml", SWITCH_OFF)?;
    desk.write("work/platform/values.yaml", "policies: {schema: {mode: Disabled}}\n")?;
    for output in [shell.sh(&gate).await?, action(&shell, &desk).await?] {
        assert!(output.code == Some(1) && output.stdout.contains("schema/create-only"), "{output}");
    }
    assert_eq!(shell.sh("git diff --cached --name-only").await?.success()?, "", "the index is left alone");
    Ok(())
}

#[tokio::test]
async fn the_hook_stops_a_commit_that_changes_a_plan() -> Result<()> {
    let desk = Desk::new()?;
    let shell = clone(&desk).await?.env("PRE_COMMIT_HOME", desk.folder.path().join("pre-commit"));
    desk.write("hooks/.pre-commit-hooks.yaml", fs::read(tools::root().join(".pre-commit-hooks.yaml"))?)?;
    let mut config: Value = serde_saphyr::from_str(&manual::block(PAGE, "hypervisor-check")?)?;
    config["repos"][0]["repo"] = desk.folder.path().join("hooks").display().to_string().into();
    config["repos"][0]["rev"] = "v1".into();
    desk.write("work/.pre-commit-config.yaml", config.to_string())?;
    shell.cd("../hooks").sh("git init -q; git add .; git commit -qm hook; git tag v1").await?.success()?;
    shell.run(&tools::program("pre-commit")?.to_string_lossy(), &["install"], "").await?.success()?;

    let commit = "git add .; git commit -qm change";
    assert!(shell.sh(commit).await?.stderr.contains("Passed"));
    desk.write_services("work/apps/web.yaml", &[&web().set("plan", "std-4g")])?;
    assert!(shell.sh(commit).await?.failure()?.contains("schema/create-only"));
    Ok(())
}
