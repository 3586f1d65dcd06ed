//! `check`, on files as people have them.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::{Svc, manual, tools};

use crate::Desk;

const BAD: &str = r#"apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    lb.hypervisor.io/plan: std-1g
    lb.hypervisor.io/routing-rules: |
      [{"port": 80, "match": "sni", "value": "a.example.com"},
       {"port": 8443, "match": "sni", "value": "b.example.com"}]
spec:
  type: LoadBalancer
  ports: [{port: 80}]
"#;

fn saved_as_people_do(text: &str) -> [Vec<u8>; 7] {
    let utf16 = |encode: fn(u16) -> [u8; 2], mark: &str| {
        format!("{mark}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(encode).collect()
    };
    [
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{text}").into(),
        text.trim_end().into(),
        utf16(u16::to_le_bytes, "\u{feff}"),
        utf16(u16::to_be_bytes, "\u{feff}"),
        utf16(u16::to_le_bytes, ""),
    ]
}

#[tokio::test]
async fn a_finding_points_at_the_very_token_in_every_format() -> Result<()> {
    let desk = Desk::new()?;
    desk.write("web.yaml", BAD)?;
    assert_eq!(desk.check("web.yaml").await?, (1, vec!["web.yaml:9:17 unknown-port".into()]));
    assert_eq!(desk.run("check web.yaml").await?.stdout, manual::block("docs/check.md", "-->")?);

    let sarif: Value = serde_json::from_str(&desk.run("check --output sarif web.yaml").await?.stdout)?;
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!((&sarif["version"], &result["ruleId"]), (&json!("2.1.0"), &json!("routing-rules/unknown-port")));
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 9);
    assert!(desk.run("completions bash").await?.success()?.contains("--owned-ip"));
    Ok(())
}

#[tokio::test]
async fn line_ends_and_encodings_change_nothing() -> Result<()> {
    let desk = Desk::new()?;
    let config = "; ours\n[ global ]\n  API_URL = \"https://panel.example.com\" # root\n[LoadBalancerClass \"Big\"]\n\tPlan=std-4g\n";
    let manifest = BAD.replace("plan: std-1g", "class: big");
    for (manifest, config) in saved_as_people_do(&manifest).into_iter().zip(saved_as_people_do(config)) {
        desk.write("web.yaml", manifest)?;
        desk.write("cloud.ini", config)?;
        assert_eq!(
            desk.check("--cloud-config cloud.ini web.yaml").await?,
            (1, vec!["web.yaml:9:17 unknown-port".into()])
        );
    }
    Ok(())
}

#[tokio::test]
async fn folders_lists_streams_and_other_kinds_are_read_together() -> Result<()> {
    let desk = Desk::new()?;
    let parent = Svc::load_balancer("web").split(&[("blue", 1), ("green", 1), ("absent", 1)]).0;
    desk.write(
        "app/a.yml",
        format!("# Source: a\n---\nkind: Deployment\napiVersion: apps/v1\n---\n---\n{parent}\n...\n"),
    )?;
    desk.write(
        "app/deep/b.json",
        json!({"apiVersion": "v1", "kind": "List", "items": [Svc::node_port("blue").0]}).to_string(),
    )?;
    desk.write("app/README.md", "{{")?;
    desk.write("app/.git/c.yaml", "{{")?;
    desk.write("green", Svc::node_port("green").0.to_string())?;
    let (status, findings) = desk.check("app - < green").await?;
    assert!(status == 0 && findings.len() == 1 && findings[0].ends_with("missing-child"), "{findings:?}");

    let render =
        format!("helm template x {}/charts/hypervisor-ccm -n kube-system --include-crds", tools::root().display());
    desk.shell.sh(&format!("{render} | hypervisor-webhook check -")).await?.success().map(drop)
}

#[tokio::test]
async fn a_slip_in_the_file_is_named_and_never_passes() -> Result<()> {
    let desk = Desk::new()?;
    let good = BAD.replace("8443", "80");
    for (manifest, status, said) in [
        (good.replace("plan: std-1g", "plan: std-1g\n    lb.hypervisor.io/idle-timeout: 60"), 1, "quote it"),
        (good.replace("plan: std-1g", "plan: std-1g\n    lb.hypervisor.io/public: yes"), 1, "quote it"),
        (good.replace("annotations:", "Annotations:"), 1, "write `annotations`"),
        (good.replace("LoadBalancer", "loadbalancer"), 1, "exactly as `LoadBalancer`"),
        (good.replace("  name", "\tname"), 2, "not tabs"),
        (format!("```yaml\n{good}```\n"), 2, "Markdown"),
        (format!("// ours\n{:#}", Svc::load_balancer("web").0), 2, "JSON has none"),
        (good.replace(": ", ":\u{a0}"), 2, "no-break"),
        (good.replace("name: web", "name: {{ .Release.Name }}-web"), 2, "helm template"),
    ] {
        desk.write("web.yaml", manifest)?;
        let output = desk.run("check web.yaml").await?;
        assert!(output.code == Some(status) && output.stdout.contains(said), "{said}: {output}");
    }
    for (arguments, said) in [
        ("absent.yaml", "cannot read absent.yaml"),
        ("- < /dev/null", "is empty"),
        ("--cluster", "kubeconfig"),
        ("--policy web.yaml web.yaml", "not WebAssembly"),
    ] {
        let output = desk.run(&format!("check {arguments}")).await?;
        assert!(
            output.code == Some(2) && output.stderr.lines().count() == 1 && output.stderr.contains(said),
            "{output}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_key_that_does_not_match_is_refused_and_never_printed() -> Result<()> {
    let (desk, authority) = (Desk::new()?, panel_sim::Authority::new()?);
    let (pair, other) = (authority.issue("a.example.com")?, authority.issue("a.example.com")?);
    let encoded = |pem: &str| BASE64_STANDARD.encode(pem);
    for (key, value, status) in [
        ("ssl-key", encoded(&pair.key), 0),
        ("ssl-key", encoded(&other.key), 1),
        ("ssl-key", other.key.clone(), 1),
        ("ssl-kye", encoded(&other.key), 1),
        ("ssl-domain", encoded(&other.key), 1),
    ] {
        let service =
            Svc::load_balancer("web").set("ssl-mode", "inline").set("ssl-cert", &encoded(&pair.cert)).set(key, &value);
        for text in [service.0.to_string(), serde_saphyr::to_string(&service.0)?] {
            desk.write("web.yaml", text)?;
            for format in ["text", "json"] {
                let output = desk.run(&format!("check --output {format} web.yaml")).await?;
                assert_eq!(output.code, Some(status), "{output}");
                assert!(
                    !output.stdout.contains(&value[70..90]) && !output.stdout.contains("LS0tLS1CRUdJTiBQUklWQVRF"),
                    "{output}"
                );
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn policies_among_the_inputs_are_honoured() -> Result<()> {
    let desk = Desk::new()?;
    desk.write("probe.wasm", e2e::PROBE)?;
    desk.write("web.yaml", BAD.replace("plan: std-1g", "plan: std-1g\n    example.com/probe: speak"))?;
    desk.write("soft.yaml", "{apiVersion: lb.hypervisor.io/v1alpha1, kind: AnnotationPolicy, metadata: {name: routing-rules}, spec: {mode: Warn}}")?;
    assert_eq!(desk.check("web.yaml soft.yaml").await?.0, 0);
    desk.run("policy manifest probe.wasm --name mine --settings '{say: hello}' > mine.yaml").await?.success()?;
    let output = desk.run("check .").await?;
    assert!(output.code == Some(1) && output.stdout.contains("edition-A says hello"), "{output}");
    Ok(())
}

#[tokio::test]
async fn a_policy_with_no_name_is_told_to_have_one() -> Result<()> {
    let desk = Desk::new()?;
    for metadata in ["{}", "{name: }", "{name: ''}"] {
        let policy = format!("apiVersion: lb.hypervisor.io/v1alpha1\nkind: AnnotationPolicy\nmetadata: {metadata}");
        desk.write("policy.yaml", policy)?;
        let output = desk.run("check policy.yaml").await?;
        assert!(output.code == Some(1) && output.stdout.contains("set metadata.name"), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn a_load_balancer_with_a_slip_in_its_kind_is_not_passed_over() -> Result<()> {
    let desk = Desk::new()?;
    for kind in ["SERVICE", "Service.", "Servcie", "Ｓｅｒｖｉｃｅ"] {
        desk.write("web.yaml", BAD.replace("kind: Service", &format!("kind: {kind}")))?;
        assert!(desk.check("web.yaml").await?.1.contains(&"web.yaml:2:1 invalid-service".into()), "{kind}");
    }
    Ok(())
}

#[tokio::test]
async fn every_manifest_in_the_manual_passes() -> Result<()> {
    let desk = Desk::new()?;
    let mut checked = 0;
    for page in manual::pages()? {
        let manifests = manual::blocks(&page)?
            .into_iter()
            .filter(|(language, text)| language == "yaml" && text.contains("apiVersion:"));
        for (_, manifest) in manifests {
            desk.write("page.yaml", &manifest)?;
            desk.write("cloud.ini", "[Global]\napi-url = https://127.0.0.1:1\naccount-token-path = absent")?;
            let checked_now = desk
                .check("--tls-secrets --http-routes --cloud-config cloud.ini --owned-ip 203.0.113.10 page.yaml")
                .await?;
            assert_eq!(checked_now, (0, vec![]), "{}:\n{manifest}", page.display());
            checked += 1;
        }
    }
    assert!(checked >= 6, "{checked}");
    Ok(())
}
