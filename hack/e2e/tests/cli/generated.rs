//! Files that are made from the code. `make generate` writes them; otherwise a stale one fails.

use std::{env, fmt::Write, fs};

use anyhow::{Result, ensure};
use hypervisor_annotations::{
    Grammar, Key,
    foreign::{CLOUDS, Trigger},
};
use hypervisor_webhook::{contract::Severity, crd::AnnotationPolicy, engine::BUILT_IN_NAMES};
use kube::CustomResourceExt;
use serde_json::json;
use testbed::tools;

const MARK: &str = "<!-- The rest of this page is written by `make generate`. -->\n";

/// Holds all of a file after [`MARK`], or all of one that has no mark, to `text`.
fn keep_current(path: &str, text: &str) -> Result<()> {
    let file = tools::root().join(path);
    let old = fs::read_to_string(&file).unwrap_or_default();
    let new = old.split_once(MARK).map_or_else(|| text.to_owned(), |(head, _)| format!("{head}{MARK}{text}"));
    if env::var_os("GENERATE").is_some() {
        return Ok(fs::write(file, new)?);
    }
    ensure!(old == new, "{path} is stale; run `make generate`");
    Ok(())
}

#[test]
fn the_crd() -> Result<()> {
    let crd = serde_saphyr::to_string(&AnnotationPolicy::crd())?;
    keep_current("charts/hypervisor-ccm/crds/annotationpolicies.yaml", &format!("# Written by `make generate`.\n{crd}"))
}

#[test]
fn the_annotation_reference() -> Result<()> {
    let mut text = String::new();
    for (heading, ours) in [("Keys that the panel reads", false), ("Keys that the controller acts on", true)] {
        writeln!(
            text,
            "\n## {heading}\n\n| Key | Value | Default | Changes in place | Meaning |\n|---|---|---|---|---|"
        )?;
        for spec in Key::ALL.iter().map(|key| key.spec()).filter(|spec| spec.ours == ours) {
            let default = spec.default.map(|default| format!("`{default}`")).unwrap_or_default();
            let (per_port, in_place) =
                (if spec.per_port { " †" } else { "" }, if spec.create_only { "no" } else { "yes" });
            writeln!(
                text,
                "| `{}`{per_port} | {} | {default} | {in_place} | {} |",
                spec.name,
                describe(spec.grammar)?,
                spec.help
            )?;
        }
    }
    keep_current("docs/annotations.md", &text)
}

fn describe(grammar: Grammar) -> Result<String> {
    Ok(match grammar {
        Grammar::Keyword(words) => format!("`{}`", words.join("`, `")),
        Grammar::Seconds { min, max } => format!("seconds, {min} to {max}"),
        Grammar::Bool => "bool".into(),
        Grammar::ProxyProtocol => "`v1`, `v2` or bool".into(),
        Grammar::Count => "count".into(),
        Grammar::CheckPort => "port or `traffic-port`".into(),
        Grammar::Text | Grammar::Token | Grammar::Expectation => "text".into(),
        Grammar::Names => "names, with commas".into(),
        Grammar::Address => "IP address".into(),
        Grammar::PrivateAddress => "private IPv4 address".into(),
        Grammar::Ranges => "CIDRs, with commas".into(),
        Grammar::DnsName => "DNS name".into(),
        Grammar::ObjectName => "name".into(),
        Grammar::Path => "absolute path".into(),
        Grammar::Pem => "base64 of PEM".into(),
        Grammar::Rules => "[JSON](load-balancers.md#routing-rules)".into(),
        Grammar::Split => "[JSON](traffic-splits.md)".into(),
        Grammar::Selector => "label selector, as for kubectl".into(),
        Grammar::Uid => "UID".into(),
        other => anyhow::bail!("{other:?} has no description"),
    })
}

#[test]
fn the_charts_catalogue() -> Result<()> {
    let mut keys = Vec::new();
    for spec in Key::ALL.iter().map(|key| key.spec()) {
        let takes = match spec.grammar {
            Grammar::Rules | Grammar::Split => "a list of objects, in YAML or JSON".to_owned(),
            Grammar::Bool => "true or false".to_owned(),
            other => describe(other)?.replace('`', ""),
        };
        let mut entry = json!({"pattern": pattern(spec.grammar)?, "takes": takes, "perPort": spec.per_port});
        match spec.grammar {
            Grammar::Seconds { min, max } => (entry["min"], entry["max"]) = (min.into(), max.into()),
            Grammar::Count => (entry["min"], entry["max"]) = (1.into(), i32::MAX.into()),
            Grammar::CheckPort => (entry["min"], entry["max"]) = (1.into(), u16::MAX.into()),
            Grammar::Rules | Grammar::Split => entry["json"] = true.into(),
            _ => {}
        }
        if spec.service_only {
            entry["serviceOnly"] = true.into();
        }
        keys.push(format!("    {:?}: {entry}", spec.name));
    }
    let text =
        format!("{{\n  \"policies\": {},\n  \"keys\": {{\n{}\n  }}\n}}\n", json!(BUILT_IN_NAMES), keys.join(",\n"));
    keep_current("charts/hypervisor-ccm/catalogue.json", &text)
}

/// A Go regular expression that matches at least every trimmed value that the grammar's parser accepts.
fn pattern(grammar: Grammar) -> Result<String> {
    const BOOL: &str = "true|false|yes|no|on|off|1|0";
    const OCTET: &str = "(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])";
    let (v4, v6) = (format!(r"({OCTET}\.){{3}}{OCTET}"), "[0-9a-f]*:[0-9a-f:.]+");
    let range = format!("({v4}(/0*(3[0-2]|[12]?[0-9]))?|{v6}(/[0-9]+)?)");
    let body = match grammar {
        Grammar::Bool => BOOL.to_owned(),
        Grammar::Keyword(words) => words.join("|"),
        Grammar::ProxyProtocol => format!("v1|v2|{BOOL}"),
        Grammar::Seconds { .. } => r"[0-9]+|(\s*[0-9]+\s*[smh])+".to_owned(),
        Grammar::Count => "[0-9]+".to_owned(),
        Grammar::CheckPort => "[0-9]+|traffic-port".to_owned(),
        Grammar::Text => ".+".to_owned(),
        Grammar::Token => ".*".to_owned(),
        // The chart would write a YAML list as JSON, and the panel would skip every name in it.
        Grammar::Names => r#"(?s)(([^\[]|\[[^"]).*)?"#.to_owned(),
        Grammar::Address | Grammar::PrivateAddress => format!("{v4}|{v6}"),
        Grammar::Ranges => format!(r"[\s,]*{range}([\s,]+{range})*[\s,]*"),
        Grammar::DnsName => r"(\*\.)?[-a-z0-9_.]+".to_owned(),
        Grammar::ObjectName => "[-a-z0-9.]+".to_owned(),
        Grammar::Path => r"/\S*".to_owned(),
        Grammar::Expectation => r"!? *r?(status|string) +\S+".to_owned(),
        Grammar::Pem => r"[a-z0-9+/=\s]+".to_owned(),
        Grammar::Rules | Grammar::Split => r"\[(?s:.*)\]".to_owned(),
        Grammar::Selector => r"[-a-z0-9_./=!<>(),\s]*".to_owned(),
        Grammar::Uid => "[-0-9a-f]{36}".to_owned(),
        other => anyhow::bail!("{other:?} has no pattern"),
    };
    Ok(format!("(?i)^({body})$"))
}

#[test]
fn the_finding_codes() -> Result<()> {
    let mut text = String::new();
    for (name, module) in crate::properties::ENGINE.built_ins().iter() {
        writeln!(
            text,
            "\n## `{name}`\n\n{}.\n\n| Code | Severity | Meaning |\n|---|---|---|",
            module.metadata().description
        )?;
        for code in &module.metadata().codes {
            writeln!(
                text,
                "| `{}` | {} | {} |",
                code.name,
                if code.severity == Severity::Error { "error" } else { "warning" },
                code.summary
            )?;
        }
    }
    keep_current("docs/findings.md", &text)
}

#[test]
fn the_other_clouds_keys() -> Result<()> {
    let mut text = String::new();
    for cloud in CLOUDS {
        writeln!(text, "\n## {}\n\n| Under `{}` | Here | Note |\n|---|---|---|", cloud.name, cloud.prefix)?;
        for row in cloud.equivalents {
            writeln!(
                text,
                "| `{}` | {} | {} |",
                row.foreign,
                row.key.map_or("none".into(), |key| format!("`{}`", key.name())),
                match row.internal_if {
                    None => row.note.to_owned(),
                    Some(Trigger::Set) => "internal unless it is `false`".to_owned(),
                    Some(Trigger::Is(word)) => format!("internal if it is `{word}`"),
                    Some(Trigger::Holds(word)) => format!("internal if its JSON holds `{word}`"),
                }
            )?;
        }
    }
    keep_current("docs/other-clouds.md", &text)
}

#[test]
fn the_chart_values() -> Result<()> {
    let values = fs::read_to_string(tools::root().join("charts/hypervisor-ccm/values.yaml"))?;
    keep_current("docs/values.md", &format!("\n```yaml\n{values}```\n"))
}
