//! The outcome of a check, for people and for programs.

mod github;
mod place;
mod sarif;
mod text;

use std::collections::HashMap;

use serde::Serialize;

use self::place::{Place, Places};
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
    /// Annotations for GitHub Actions
    Github,
}

pub struct Report {
    /// In the order of files and lines.
    pub diagnostics: Vec<Diagnostic>,
    /// How many Services were judged.
    checked: usize,
    /// About the check itself. They go to standard error in every format.
    pub notes: Vec<String>,
    /// What each `policy/code` means, where that is known.
    pub summaries: HashMap<String, String>,
    /// Whether a warning fails the check, unless it was there before the change.
    pub deny_warnings: bool,
}

impl Report {
    pub fn new(mut diagnostics: Vec<Diagnostic>, checked: usize, notes: Vec<String>) -> Self {
        diagnostics.sort_by_cached_key(|diagnostic| {
            diagnostic.location.as_ref().map(|at| (at.source.name.clone(), at.line, at.piece.start))
        });
        Self { diagnostics, checked, notes, summaries: HashMap::new(), deny_warnings: false }
    }

    pub fn status(&self) -> Status {
        if self.diagnostics.iter().any(|diagnostic| diagnostic.incomplete) {
            Status::Incomplete
        } else if self.diagnostics.iter().any(Diagnostic::is_error) || self.denies_a_warning() {
            Status::Errors
        } else {
            Status::Clean
        }
    }

    fn denies_a_warning(&self) -> bool {
        let counts = |warning: &Diagnostic| !warning.is_error() && !warning.is_old() && !warning.is_excepted();
        self.deny_warnings && self.diagnostics.iter().any(counts)
    }

    /// Errors, then new warnings, then old ones.
    fn most_pressing_first(&self) -> Vec<&Diagnostic> {
        let mut sorted: Vec<_> = self.diagnostics.iter().collect();
        sorted.sort_by_key(|diagnostic| (!diagnostic.is_error(), diagnostic.is_old()));
        sorted
    }

    /// Text has colour codes.
    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => text::render(self),
            Format::Json => {
                let places = Places::default();
                let findings: Vec<_> = self.diagnostics.iter().map(|own| JsonFinding::new(own, &places)).collect();
                format!("{:#}\n", serde_json::json!({"findings": findings, "checked": self.checked}))
            }
            Format::Sarif => format!("{:#}\n", sarif::log(self)),
            Format::Github => github::render(self),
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
    file: Option<String>,
    line: Option<usize>,
    column: Option<usize>,
}

impl<'a> JsonFinding<'a> {
    fn new(diagnostic: &'a Diagnostic, places: &Places) -> Self {
        let (object, place) = (diagnostic.object.as_ref(), places.as_given(diagnostic));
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
            file: place.as_ref().map(Place::name),
            line: place.as_ref().map(|place| place.line),
            column: place.and_then(|place| Some(place.columns?.0)),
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

/// All that there is to say, on one line. It names the object, since a place in a template may not.
fn full_message(diagnostic: &Diagnostic) -> String {
    let parts = [Some(diagnostic.message.as_str()), diagnostic.note, diagnostic.help.as_deref()];
    let said = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    match whereabouts(diagnostic) {
        Some(whereabouts) => format!("{whereabouts}: {said}"),
        None => said,
    }
}
