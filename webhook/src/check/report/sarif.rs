//! SARIF 2.1.0, which code scanning services show beside the lines of a pull request.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{Diagnostic, Places, Report, Status, full_message, place::Place, rule, severity, whereabouts};

/// GitHub refuses a run with more.
const MAX_RESULTS: usize = 25_000;

pub fn log(report: &Report) -> Value {
    let places = Places::default();
    let mut shown: Vec<&Diagnostic> = report.diagnostics.iter().collect();
    if shown.len() > MAX_RESULTS {
        shown = report.most_pressing_first();
        shown.truncate(MAX_RESULTS);
    }
    let rules: BTreeMap<_, _> = shown.iter().map(|diagnostic| (rule(diagnostic), *diagnostic)).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "hypervisor-webhook",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.iter().map(|(id, example)| descriptor(id, example, report)).collect::<Value>(),
            }},
            "invocations": [{"executionSuccessful": report.status() != Status::Incomplete}],
            "columnKind": "unicodeCodePoints",
            "results": shown.iter().map(|diagnostic| result(diagnostic, &places)).collect::<Value>(),
        }],
    })
}

fn descriptor(id: &str, example: &Diagnostic, report: &Report) -> Value {
    let summary = report.summaries.get(id).cloned();
    let text = json!({"text": summary.unwrap_or_else(|| format!("The {} check {}.", example.policy, example.code))});
    json!({"id": id, "shortDescription": text, "fullDescription": text, "help": text})
}

fn result(diagnostic: &Diagnostic, places: &Places) -> Value {
    let place = places.in_repository(diagnostic).unwrap_or_else(|| in_cluster(diagnostic));
    let mut region = json!({"startLine": place.line, "endLine": place.line});
    if let Some((start, end)) = place.columns {
        region["startColumn"] = start.into();
        region["endColumn"] = end.into();
    }
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri(&place.file)}, "region": region}});
    if let Some(name) = whereabouts(diagnostic) {
        location["logicalLocations"] = json!([{"fullyQualifiedName": name}]);
    }
    json!({
        "ruleId": rule(diagnostic),
        "level": severity(diagnostic),
        "message": {"text": full_message(diagnostic)},
        "locations": [location],
    })
}

/// GitHub refuses a result with no file, so a live object gets a path that names it: `cluster/shop/Service/web`.
fn in_cluster(diagnostic: &Diagnostic) -> Place {
    let object = diagnostic.object.iter().flat_map(|own| [own.namespace.as_deref(), Some(own.kind), Some(&own.name)]);
    Place { file: std::iter::once("cluster").chain(object.flatten()).collect(), line: 1, columns: None }
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let encode = |byte: &u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._~/".contains(byte) => char::from(*byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    scheme.to_owned() + &path.as_os_str().as_encoded_bytes().iter().map(encode).collect::<String>()
}
