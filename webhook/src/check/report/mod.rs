//! The outcome of a check, for people and for programs.

mod sarif;
mod text;

use serde::Serialize;

use super::{Status, diagnostic::Diagnostic};

/// The value of `--output`.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    /// As a compiler prints errors
    #[default]
    Text,
    /// {"findings": [...]}
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

pub struct Report {
    /// In the order of files and lines.
    pub diagnostics: Vec<Diagnostic>,
    /// How many Services were judged.
    checked: usize,
    /// About the check itself. They go to standard error in every format.
    pub notes: Vec<String>,
}

impl Report {
    pub fn new(mut diagnostics: Vec<Diagnostic>, checked: usize, notes: Vec<String>) -> Self {
        diagnostics.sort_by_cached_key(|diagnostic| {
            diagnostic.location.as_ref().map(|at| (at.source.name.clone(), at.line, at.piece.start))
        });
        Self { diagnostics, checked, notes }
    }

    pub fn status(&self) -> Status {
        if self.diagnostics.iter().any(|diagnostic| diagnostic.incomplete) {
            Status::Incomplete
        } else if self.diagnostics.iter().any(Diagnostic::is_error) {
            Status::Errors
        } else {
            Status::Clean
        }
    }

    /// Text has colour codes.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => text::render(self),
            Format::Json => {
                let findings: Vec<_> = self.diagnostics.iter().map(JsonFinding::from).collect();
                format!("{:#}\n", serde_json::json!({"findings": findings, "checked": self.checked}))
            }
            Format::Sarif => format!("{:#}\n", sarif::log(self)),
        }
    }
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    severity: &'static str,
    policy: &'a str,
    code: &'a str,
    annotation: Option<&'a str>,
    field: Option<&'a str>,
    path: Option<&'a str>,
    message: &'a str,
    help: Option<&'a str>,
    note: Option<&'a str>,
    kind: Option<&'a str>,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<usize>,
    column: Option<usize>,
}

impl<'a> From<&'a Diagnostic> for JsonFinding<'a> {
    fn from(diagnostic: &'a Diagnostic) -> Self {
        let (object, location) = (diagnostic.object.as_ref(), diagnostic.location.as_ref());
        Self {
            severity: severity(diagnostic),
            policy: &diagnostic.policy,
            code: &diagnostic.code,
            annotation: diagnostic.annotation(),
            field: diagnostic.field(),
            path: diagnostic.path.as_deref(),
            message: &diagnostic.message,
            help: diagnostic.help.as_deref(),
            note: diagnostic.note,
            kind: object.map(|object| object.kind),
            namespace: object.and_then(|object| object.namespace.as_deref()),
            name: object.map(|object| object.name.as_str()),
            file: location.map(|at| at.source.name.as_str()),
            line: location.map(|at| at.line),
            column: location.map(|at| at.columns().0),
        }
    }
}

fn severity(diagnostic: &Diagnostic) -> &'static str {
    if diagnostic.is_error() { "error" } else { "warning" }
}

fn rule(diagnostic: &Diagnostic) -> String {
    format!("{}/{}", diagnostic.policy, diagnostic.code)
}

/// Such as `Service shop/web: lb.hypervisor.io/routing-rules[0].port`.
fn whereabouts(diagnostic: &Diagnostic) -> Option<String> {
    let object = diagnostic.object.as_ref()?;
    let path = diagnostic.path.as_deref().unwrap_or_default();
    Some(match diagnostic.annotation().or(diagnostic.field()) {
        Some(place) => format!("{object}: {place}{path}"),
        None => object.to_string(),
    })
}
