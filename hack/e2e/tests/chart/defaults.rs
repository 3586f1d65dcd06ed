//! Mistakes in `defaults`, `classes` and the names of policies are told at install.

use anyhow::{Context, Result};
use hypervisor_annotations::{Annotations, Defaults, Entry, Key, Prefixes, Service};
use serde_json::{Map, json};

use crate::helm::{self, Desk};

#[tokio::test]
async fn a_mistake_is_refused_with_its_path_and_value() -> Result<()> {
    for program in helm::versions()? {
        let desk = Desk::with_helm(program)?;
        for (values, expected) in [
            (
                json!({"defaults": {"idle-timeout": 5}}),
                r#"defaults.idle-timeout cannot be "5"; it takes seconds, 30 to"#,
            ),
            (json!({"defaults": {"port-443-connect-timeout": "1m 16s"}}), "defaults.port-443-connect-timeout cannot"),
            (
                json!({"classes": {"web": {"backend-protocol": "htps"}}}),
                r#"classes.web.backend-protocol cannot be "htps""#,
            ),
            (json!({"classes": {"office": {"source-ranges": "192.0.2.0/33"}}}), "classes.office.source-ranges cannot"),
            (json!({"defaults": {"routing-rules": "[{'port': 80}]"}}), "defaults.routing-rules cannot"),
            (json!({"defaults": {"ssl-key": "-----BEGIN PRIVATE KEY-----".repeat(3)}}), "ssl-key cannot be its value"),
            (
                json!({"classes": {"both": {"internal": true, "public": "yes"}}}),
                "classes.both makes a load balancer both",
            ),
            (json!({"defaults": {"class": "ofice"}, "classes": {"office": {}}}), r#"defaults.class is "ofice""#),
            (json!({"defaults": {"deletion-protection": true}}), "defaults.deletion-protection cannot be a default"),
            (json!({"classes": {"a": {"node-selector": "pool: edge"}}}), "classes.a.node-selector cannot be"),
            (json!({"policies": {"shema": {"mode": "Warn"}}}), "policies.shema has no module"),
            (
                json!({"policies": {"schema": {"rules": [{"code": "a", "expression": "true"}]}}}),
                "would replace that built-in",
            ),
        ] {
            let said = desk.template("kube-system", &values).await?.failure().with_context(|| values.to_string())?;
            assert!(said.contains(expected), "{values}: {said}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn whatever_the_webhook_accepts_is_installed_and_an_unknown_key_is_only_noted() -> Result<()> {
    #[rustfmt::skip]
    let spellings = [
        "", "Yes", " OFF\n", "1", "060", "75", "86400", "1m 15s", "24 H", "V2", "HTTPS", "letsencrypt", "mark-down", "Traffic-Port",
        "10.0.0.9", "2001:DB8::1", "::ffff:10.0.0.9", "10.0.0.1/8, 192.0.2.7,\n::/0,", "WWW.Example.com.", "*.example.com", "a_b",
        "/health?full=1", "! rstatus ^5", "status  200-399", "a, b", "[]", "[\n{\"service\": \"a\", \"weight\": \"1\"}]",
        "LS0tLS1CRUdJ\nTiBY", "a.io/b in (c, d_e),\n!f, g>1,",
    ];
    let mut classes = Map::new();
    for (number, text) in spellings.iter().enumerate() {
        let is_valid = |key: &&Key| {
            let service =
                Service::load_balancer("shop", "web").annotate(&format!("lb.hypervisor.io/{}", key.name()), text);
            let defaults = Defaults::default();
            Annotations::read(&service, &Prefixes::default(), &defaults).get(**key).is_some_and(Entry::is_valid)
        };
        // `public` would contradict `internal` with the same value.
        let keys = Key::ALL.iter().filter(|key| **key != Key::Public && !key.spec().service_only).filter(is_valid);
        classes.insert(format!("c{number}"), keys.map(|key| (key.name(), *text)).collect());
    }
    let desk = Desk::new()?;
    let defaults = json!({"ssl-secret": "web", "max-connections": 1_000_000, "plan": null, "class": "C1", "server-timeout": 86400});
    desk.template("kube-system", &json!({"classes": classes, "defaults": defaults})).await?.success()?;

    let install =
        ["install", "ccm", &helm::chart(), "--namespace=kube-system", "--values=values.yaml", "--dry-run=client"];
    let notes = desk.shell.env("PATH", testbed::tools::folder("kubernetes")?).helm(&install).await?;
    let warnings: Vec<_> = notes.lines().filter(|line| line.starts_with("WARNING")).collect();
    assert!(warnings.len() == 2 && warnings[1].ends_with("Did you mean ssl-secret-name?"), "{warnings:?}");
    Ok(())
}
