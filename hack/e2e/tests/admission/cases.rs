//! The built-ins' own cases, under both prefixes, from `check` and through the API server.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use panel_sim::PREFIX;
use serde_json::{Value, json};
use testbed::{Bed, Svc, tools};

use crate::{said, verdict};

const OWNED: [&str; 2] = ["203.0.113.10", "203.0.113.11"];

/// `layers` are Services in the brief form of a cases file, each laid over the one before.
fn manifest(name: &str, layers: &[&Value], prefix: &str) -> Result<Svc> {
    let mut service = Svc::load_balancer(name).unset("plan");
    for layer in layers {
        if let Some(ports) = layer.get("ports") {
            service = service.ports(&serde_json::from_value::<Vec<u16>>(ports.clone())?);
        }
        for (field, value) in layer["spec"].as_object().into_iter().flatten() {
            service = service.spec(field, value.clone());
        }
        for (key, value) in layer["annotations"].as_object().into_iter().flatten() {
            let key = key.replace("lb.hypervisor.io/", prefix);
            service = if let Some(value) = value.as_str() { service.set(&key, value) } else { service.unset(&key) };
        }
    }
    Ok(service)
}

#[tokio::test]
async fn every_case_gets_the_same_verdict_from_check_and_from_the_api_server() -> Result<()> {
    let bed = Bed::builder().value("panel.ownedIPs", OWNED).start().await?;
    let _webhook = bed.webhook().start().await?;
    let mut tried = 0;
    for file in fs::read_dir(tools::root().join("policies"))? {
        let Ok(text) = fs::read_to_string(file?.path().join("cases.yaml")) else { continue };
        let file: Value = serde_saphyr::from_str(&text)?;
        let mut others = Vec::new();
        for other in file["others"].as_array().into_iter().flatten() {
            let name = other["name"].as_str().context("no name")?;
            others.push((name, manifest(name, &[other], PREFIX)?));
            bed.apply(&others[others.len() - 1].1).await?;
            let typo = Svc::load_balancer("web").split(&[(&format!("{name}x"), 1)]);
            verdict(&bed, &typo, true, &format!("did you mean \"{name}\"")).await?;
        }
        // The others need an installation or a stored Service of their own, which `policy test` gives them.
        let is_plain = |case: &&Value| {
            ["/old", "/delete", "/service/uid", "/settings", "/facts"].iter().all(|field| case.pointer(field).is_none())
        };
        for case in file["cases"].as_array().context("no cases")?.iter().filter(is_plain) {
            for prefix in ["lb.hypervisor.io/", PREFIX] {
                let service = manifest("web", &[&file["service"], &case["service"]], prefix)?;
                let files = others
                    .iter()
                    .map(|(_, other)| other)
                    .chain([&service])
                    .map(|own| own.0.to_string())
                    .collect::<String>();
                compare(&bed, case, &service, &files)
                    .await
                    .with_context(|| format!("{} under {prefix}", case["name"]))?;
                tried += 1;
            }
        }
        for (name, _) in others {
            bed.delete_service(name).await?;
        }
    }
    assert!(tried > 140, "{tried}");
    Ok(())
}

async fn compare(bed: &Bed, case: &Value, service: &Svc, files: &str) -> Result<()> {
    let live = bed.dry_run(service).await?;
    let outcome = match (live.allowed(), live.warnings.is_empty()) {
        (true, true) => "allow",
        (true, false) => "warn",
        (false, _) => "deny",
    };
    let said = said(&live);
    ensure!(case["expect"] == outcome, "{outcome}: {said}");
    for word in case["mentions"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        ensure!(said.contains(word), "{word:?} is not in {said}");
    }

    let checked = bed
        .shell
        .run("hypervisor-webhook", &["check", "--output=json", "--owned-ip", &OWNED.join(","), "-"], files)
        .await?;
    ensure!(checked.code == Some((!live.allowed()).into()), "{checked}");
    let report: Value = serde_json::from_str(&checked.stdout)?;
    let own = report["findings"].as_array().context("no findings")?.iter().filter(|finding| finding["name"] == "web");
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut codes = BTreeSet::new();
    for finding in own {
        ensure!(said.contains(&text(&finding["message"])), "only check says {}", json!(finding));
        codes.insert(format!("{}/{}", text(&finding["policy"]), text(&finding["code"])));
    }
    let live_codes = said.lines().filter_map(|line| Some(line.strip_suffix(']')?.rsplit_once(" [")?.1.to_owned()));
    ensure!(live_codes.filter(|code| code.contains('/')).collect::<BTreeSet<_>>() == codes, "{codes:?} against {said}");
    Ok(())
}
