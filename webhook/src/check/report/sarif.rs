//! SARIF 2.1.0, which code scanning services show beside the lines of a pull request.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Value, json};

use super::{Diagnostic, Report, Status, rule, severity, whereabouts};

pub fn log(report: &Report) -> Value {
    let rules: BTreeSet<_> = report.diagnostics.iter().map(rule).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "hypervisor-webhook",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.iter().map(|id| json!({"id": id})).collect::<Value>(),
            }},
            "invocations": [{"executionSuccessful": report.status() != Status::Incomplete}],
            "columnKind": "unicodeCodePoints",
            "results": report.diagnostics.iter().map(result).collect::<Value>(),
        }],
    })
}

fn result(diagnostic: &Diagnostic) -> Value {
    let mut location = json!({});
    if let Some(at) = &diagnostic.location {
        let (start, end) = at.columns();
        location["physicalLocation"] = json!({
            "artifactLocation": {"uri": uri(&at.source.name)},
            "region": {"startLine": at.line, "startColumn": start, "endColumn": end},
        });
    }
    if let Some(name) = whereabouts(diagnostic) {
        location["logicalLocations"] = json!([{"fullyQualifiedName": name}]);
    }
    let text = [Some(diagnostic.message.as_str()), diagnostic.note, diagnostic.help.as_deref()];
    json!({
        "ruleId": rule(diagnostic),
        "level": severity(diagnostic),
        "message": {"text": text.into_iter().flatten().collect::<Vec<_>>().join("; ")},
        "locations": [location],
    })
}

fn uri(path: &str) -> String {
    let scheme = if Path::new(path).is_absolute() { "file://" } else { "" };
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    scheme.to_owned() + &path.trim_start_matches("./").bytes().map(encode).collect::<String>()
}
