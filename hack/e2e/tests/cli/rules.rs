//! Rules and exceptions with no cluster and no compiler.

use std::fs;

use anyhow::Result;
use serde_json::Value;
use testbed::{Svc, manual, tools};

use crate::Desk;

#[tokio::test]
async fn the_evaluator_passes_its_cases() -> Result<()> {
    let desk = Desk::new()?;
    let folders: Vec<_> = fs::read_dir(tools::root().join("policies/rules/tests"))?.collect::<Result<_, _>>()?;
    assert!(!folders.is_empty());
    for folder in folders {
        desk.run(&format!("policy test '{}'", folder.path().display())).await?.success()?;
    }
    Ok(())
}

#[tokio::test]
async fn every_ready_made_rule_of_the_manual_passes_its_cases() -> Result<()> {
    let desk = Desk::new()?;
    let page = fs::read_to_string(tools::root().join("docs/rules.md"))?;
    let section = page.split("\n## ").find(|section| section.starts_with("Ready-made")).unwrap_or_default();
    let names: Vec<_> = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(names.len(), 6);
    for name in names {
        desk.run(&format!("policy new our-{name} --from {name}")).await?.success()?;
        desk.run(&format!("policy test our-{name}")).await?.success()?;
        let written = fs::read_to_string(desk.folder.path().join(format!("our-{name}/policy.yaml")))?;
        assert!(written.contains(&format!("{{name: \"our-{name}\"}}")), "{written}");
    }
    assert!(desk.run("policy new other --rules --from schema").await?.failure()?.contains("is written in Rust"));
    Ok(())
}

#[tokio::test]
async fn check_runs_rules_and_honours_their_exceptions() -> Result<()> {
    let desk = Desk::new()?;
    let house = manual::block("docs/rules.md", "name: house")?;
    desk.write_services("db.yaml", &[&Svc::load_balancer("db").ports(&[5432])])?;
    desk.write("house.yaml", &house)?;
    assert_eq!(desk.codes("house.yaml db.yaml").await?, (1, vec!["db.yaml needs-allow-list".into()]));

    let excepted =
        |expires| format!("{house}  exceptions: [{{namespace: default, expires: {expires}, reason: moving}}]\n");
    desk.write("house.yaml", excepted("2099-01-31"))?;
    let report = desk.run("check --deny-warnings -o json house.yaml db.yaml").await?.success()?;
    let finding = serde_json::from_str::<Value>(&report)?["findings"][0].take();
    assert!(finding["severity"] == "warning" && finding["policy"] == "house", "{finding}");
    assert_eq!(finding["message"], "a database port needs source-ranges; excepted until 2099-01-31T00:00:00Z: moving");
    desk.write("house.yaml", excepted("2020-01-31"))?;
    assert_eq!(desk.codes("house.yaml db.yaml").await?.0, 1);

    desk.write("schema.yaml", manual::block("docs/policies.md", "exceptions:")?.replace("2030", "2099"))?;
    desk.write_services("odd.yaml", &[&Svc::load_balancer("shop/web").set("max-connections", "9")])?;
    assert_eq!(desk.codes("schema.yaml odd.yaml").await?, (0, vec!["odd.yaml unknown-key".into()]));
    Ok(())
}

#[tokio::test]
async fn a_mistake_in_a_rules_file_is_traced_to_its_line() -> Result<()> {
    let desk = Desk::new()?;
    let house = manual::block("docs/rules.md", "name: house")?;
    desk.write("house/cases.yaml", "cases: [{name: any, expect: allow}]")?;
    for (old, new, line, cause) in [
        ("== 5432", "= 5432", 7, "column 37 of the expression"),
        ("in annotations", "in anotations", 7, "did you mean \"annotations\""),
        ("message:", "mesage:", 8, "has no field `mesage`"),
        ("name: house", "name: schema", 3, "would replace the built-in"),
        ("spec:\n", "spec:\n  exceptions: [{namespace: a, reason: b, expires: 31.1.2030}]\n", 5, "is no date or time"),
    ] {
        desk.write("house/policy.yaml", house.replace(old, new))?;
        let (status, findings) = desk.check("house/policy.yaml").await?;
        assert!(status == 1 && findings[0].starts_with(&format!("house/policy.yaml:{line}:")), "{new}: {findings:?}");
        let said = desk.run("policy test house").await?.failure()?;
        assert!(said.contains(&format!("house/policy.yaml:{line}: ")) && said.contains(cause), "{said}");
    }
    Ok(())
}
