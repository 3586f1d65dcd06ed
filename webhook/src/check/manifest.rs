//! Reads a Service from a file. It reports the slips that kubectl or the API server would refuse before the webhook
//! saw them, since each could hide the annotations from the policies.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::diagnostic::{Code, Diagnostic, Identity, Location, Written};
use crate::{
    contract::Subject,
    service::Object,
    text::one_line,
    yaml::{Content, Entry, Node},
};

/// The fields that a verdict depends on. Others may be newer than this program, so they are left alone.
const ROOT: &[&str] = &["apiVersion", "kind", "metadata", "spec"];
const METADATA: &[&str] = &["annotations", "labels", "name", "namespace"];
const SPEC: &[&str] = &[
    "allocateLoadBalancerNodePorts",
    "externalIPs",
    "externalTrafficPolicy",
    "ipFamilies",
    "ipFamilyPolicy",
    "loadBalancerClass",
    "loadBalancerIP",
    "loadBalancerSourceRanges",
    "ports",
    "selector",
    "sessionAffinity",
    "type",
];
const PORT: &[&str] = &["name", "nodePort", "port", "protocol", "targetPort"];

/// `in_typed_list` says that the Service need not name its kind.
pub fn service(written: &Written, in_typed_list: bool, namespace: &str) -> (Option<Object>, Vec<Diagnostic>) {
    let mut reader = Reader { written, diagnostics: Vec::new() };
    let root = &written.root;
    reader.fields(root, "", ROOT);
    if !in_typed_list && root.entry("apiVersion").is_none() && reader.diagnostics.is_empty() {
        reader.invalid("apiVersion", "apiVersion is missing", "add `apiVersion: v1`");
    }
    reader.keyword(root, "apiVersion", &["v1"]);
    reader.keyword(root, "kind", &["Service"]);
    if let Some(metadata) = root.get(&["metadata"]) {
        reader.fields(metadata, "metadata.", METADATA);
    }
    if let Some(spec) = root.get(&["spec"]) {
        reader.fields(spec, "spec.", SPEC);
        reader.keyword(spec, "spec.type", &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]);
        reader.keyword(spec, "spec.externalTrafficPolicy", &["Cluster", "Local"]);
        reader.keyword(spec, "spec.ipFamilyPolicy", &["SingleStack", "PreferDualStack", "RequireDualStack"]);
        reader.keyword(spec, "spec.sessionAffinity", &["None", "ClientIP"]);
        for (index, port) in spec.get(&["ports"]).map_or(&[][..], Node::items).iter().enumerate() {
            reader.fields(port, &format!("spec.ports[{index}]."), PORT);
            reader.keyword(port, &format!("spec.ports[{index}].protocol"), &["TCP", "UDP", "SCTP"]);
        }
    }
    let object = reader.decode(namespace);

    let text = |key| root.get(&["metadata", key]).and_then(Node::text).filter(|text| !matches!(*text, "" | "~"));
    let identity = Identity::new("Service", text("namespace").or(Some(namespace)), text("name").unwrap_or_default());
    let diagnostics = reader.diagnostics.into_iter();
    (object, diagnostics.map(|diagnostic| Diagnostic { object: Some(identity.clone()), ..diagnostic }).collect())
}

/// A document with no kind that was meant to be a Service, as when it was pasted with odd spaces or quotes.
pub fn disguised_service(written: &Written) -> Option<Diagnostic> {
    let text = &written.source.text[written.root.span.clone()];
    let letters = |line: &str| line.chars().filter(char::is_ascii_alphabetic).collect::<String>();
    let outermost = |line: &&str| written.root.scalar().is_some() || !line.starts_with(' ');
    let line = text.lines().filter(outermost).find(|line| letters(line) == "kindService")?;
    let start = written.root.span.start + text.find(line)?;
    let help =
        odd_spacing(text).unwrap_or("write `kind: Service`, with a space after the colon and plain quotes if any");
    let location = Location::new(&written.source, start..start + line.len());
    Some(Diagnostic::new(Code::Syntax, "this looks like a Service, but has no `kind`", Some(help), Some(location)))
}

/// Advice on characters that look like spaces and are none to YAML.
pub fn odd_spacing(text: &str) -> Option<&'static str> {
    if text.contains(['\u{a0}', '\u{2002}', '\u{2003}', '\u{2009}', '\u{202f}', '\u{3000}', '\u{200b}']) {
        Some("it holds no-break or other unusual spaces, as text from a web page does; replace them with plain ones")
    } else if text.lines().any(|line| line.trim_start_matches(' ').starts_with('\t')) && !text.starts_with('{') {
        Some("indent YAML with spaces, not tabs")
    } else {
        None
    }
}

struct Reader<'a> {
    written: &'a Written,
    diagnostics: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn invalid(&mut self, path: &str, message: &str, help: &str) {
        let diagnostic = Diagnostic::new(Code::InvalidService, message, Some(help), Some(self.written.field(path)));
        self.diagnostics.push(Diagnostic { subject: Some(Subject::Field(one_line(path, 200))), ..diagnostic });
    }

    fn fields(&mut self, map: &Node, parent: &str, known: &[&str]) {
        let loosely = |name: &str| {
            let letters = name.chars().filter(char::is_ascii_alphabetic).collect::<String>();
            letters.to_ascii_lowercase().trim_end_matches('s').to_owned()
        };
        for entry in map.entries().iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            let help = match known.iter().find(|known| loosely(known) == loosely(&entry.key)) {
                _ if let Some(advice) = odd_spacing(&entry.key) => advice.to_owned(),
                Some(known) => format!("write `{known}`"),
                None if entry.key == "annotations" => "move it under `metadata`".to_owned(),
                None if entry.key.contains('/') => "indent it under `metadata.annotations`".to_owned(),
                None => continue,
            };
            let message = format!("a Service has no field `{parent}{}`", one_line(&entry.key, 100));
            let location = self.written.within(entry, None);
            self.diagnostics.push(Diagnostic::new(Code::InvalidService, &message, Some(&help), Some(location)));
        }
        self.repeats(map, |key| Subject::Field(format!("{parent}{key}")));
    }

    fn repeats(&mut self, map: &Node, subject: impl Fn(String) -> Subject) {
        let last: HashMap<&str, &Entry> = map.entries().iter().map(|entry| (entry.key.as_str(), entry)).collect();
        let mut seen = HashSet::new();
        for entry in map.entries().iter().filter(|entry| !entry.merged) {
            let (key, winner) = (one_line(&entry.key, 320), last[entry.key.as_str()]);
            let (code, message, help) = if !seen.insert(&entry.key) {
                let help = "remove one; if these are two objects, put a line with `---` between them";
                (Code::RepeatedKey, format!("`{key}` is written twice, and only this later value counts"), help)
            } else if winner.merged && winner.value.to_json() != entry.value.to_json() {
                let message = format!("this value of `{key}` is lost, because kubectl lets the `<<` below it win");
                (Code::MergeOverride, message, "move `<<` above the keys that are to override it")
            } else {
                continue;
            };
            let diagnostic = Diagnostic::new(code, &message, Some(help), Some(self.written.within(entry, None)));
            self.diagnostics.push(Diagnostic { subject: Some(subject(key)), ..diagnostic.into_warning() });
        }
    }

    fn keyword(&mut self, parent: &Node, path: &str, allowed: &[&str]) {
        let value = parent.get(&[path.rsplit('.').next().unwrap_or(path)]).map(Node::to_json);
        if let Some(Value::String(value)) = value
            && !value.is_empty()
            && !allowed.contains(&value.as_str())
        {
            let help = match allowed.iter().find(|allowed| allowed.eq_ignore_ascii_case(value.trim())) {
                Some(meant) => format!("write it exactly as `{meant}`"),
                None if allowed.len() == 1 => format!("write `{}`", allowed.concat()),
                None => format!("write one of {}", allowed.join(", ")),
            };
            self.invalid(path, &format!("{path} cannot be `{}`", one_line(&value, 60)), &help);
        }
    }

    fn decode(&mut self, namespace: &str) -> Option<Object> {
        let mut json = self.written.root.to_json();
        for field in ["annotations", "labels"] {
            let Some(map) = self.written.root.get(&["metadata", field]) else { continue };
            let subject = |key| match field {
                "annotations" => Subject::Annotation(key),
                _ => Subject::Field(format!("metadata.{field}.{key}")),
            };
            self.repeats(map, subject);
            // Only the last of equal keys counts.
            let mut seen = HashSet::new();
            for entry in map.entries().iter().rev().filter(|entry| seen.insert(&entry.key)) {
                if let Some((text, diagnostic)) = self.unquoted(entry) {
                    self.diagnostics
                        .push(Diagnostic { subject: Some(subject(one_line(&entry.key, 320))), ..diagnostic });
                    json["metadata"][field][&entry.key] = text.into();
                }
            }
        }
        let decoded = Object::from_json(json.to_string(), namespace).map_err(|error| {
            let cause = error.to_string();
            let path = cause.split(' ').next().filter(|word| word.starts_with("spec.")).map(str::to_owned);
            let path = path.or_else(|| misshapen(&json)).unwrap_or_else(|| "metadata.name".into());
            let message = if cause.starts_with(&path) { cause } else { format!("cannot read {path}: {cause}") };
            let help = odd_spacing(&self.written.source.text[self.written.root.span.clone()]);
            self.invalid(
                &path,
                &message,
                help.unwrap_or("`kubectl explain service --recursive` shows each field's type"),
            );
        });
        decoded.ok()
    }

    /// For a value that is no string, the text that was meant, so that the policies can still judge it.
    fn unquoted(&self, entry: &Entry) -> Option<(String, Diagnostic)> {
        let json = entry.value.to_json();
        let kind = match json {
            Value::String(_) | Value::Null => return None,
            Value::Bool(_) => "a bool",
            Value::Number(_) => "a number",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        let (text, help) = match &entry.value.content {
            Content::Scalar(scalar) => (scalar.text.clone(), format!("quote it: \"{}\"", scalar.text)),
            _ => {
                (json.to_string(), "write it as JSON and quote it with single quotes, or put it in a `|` block".into())
            }
        };
        let message = format!("the value of `{}` is {kind}, and Kubernetes takes only strings", entry.key);
        let location = self.written.within(entry, entry.value.text().map(|text| 0..text.len()).as_ref());
        Some((text, Diagnostic::new(Code::UnquotedValue, &message, Some(&help), Some(location))))
    }
}

/// The first field of `metadata`, `spec` or `status` that does not decode on its own.
fn misshapen(service: &Value) -> Option<String> {
    let fails = |part: &str, value: Value| Object::from_json(serde_json::json!({part: value}).to_string(), "").is_err();
    let part = ["metadata", "spec", "status"].into_iter().find(|part| fails(part, service[part].clone()))?;
    let mut fields = service[part].as_object().into_iter().flatten();
    let field = fields.find(|(field, value)| fails(part, serde_json::json!({*field: value})));
    Some(field.map_or_else(|| part.to_owned(), |(field, _)| format!("{part}.{field}")))
}
