//! A finding together with the object and the place in a file that it is about.

use std::{ops::Range, rc::Rc};

use super::{inventory::Service, secrets, source::Source};
use crate::{
    contract::{Severity, Subject},
    engine::{Excuse, Finding},
    text::one_line,
    yaml::{Entry, Node},
};

/// The `policy` of what `check` itself finds.
pub const MANIFEST: &str = "manifest";

/// What `check` itself can find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Syntax,
    InvalidService,
    UnquotedValue,
    RepeatedKey,
    MergeOverride,
    RenderFailed,
    InvalidPolicy,
    PolicyUnavailable,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::Syntax => "syntax",
            Self::InvalidService => "invalid-service",
            Self::UnquotedValue => "unquoted-value",
            Self::RepeatedKey => "repeated-key",
            Self::MergeOverride => "merge-override",
            Self::RenderFailed => "render-failed",
            Self::InvalidPolicy => "invalid-policy",
            Self::PolicyUnavailable => "policy-unavailable",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub policy: String,
    pub code: String,
    pub subject: Option<Subject>,
    /// A place inside a JSON value.
    pub path: Option<String>,
    pub message: String,
    pub help: Option<String>,
    /// Why a warning is no error.
    pub note: Option<&'static str>,
    pub object: Option<Identity>,
    pub location: Option<Location>,
    /// Something went unchecked because of this.
    pub incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub kind: &'static str,
    pub namespace: Option<String>,
    pub name: String,
}

impl Identity {
    pub fn new(kind: &'static str, namespace: Option<&str>, name: &str) -> Self {
        Self { kind, namespace: namespace.map(|namespace| one_line(namespace, 253)), name: one_line(name, 253) }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

impl Diagnostic {
    /// An error that `check` itself has found.
    pub fn new(code: Code, message: &str, help: Option<&str>, location: Option<Location>) -> Self {
        let clean = |text: &str| one_line(&secrets::scrub(text), 600);
        Self {
            severity: Severity::Error,
            policy: MANIFEST.into(),
            code: code.name().into(),
            subject: None,
            path: None,
            message: clean(message),
            help: help.map(clean),
            note: None,
            object: None,
            location,
            incomplete: matches!(code, Code::Syntax | Code::RenderFailed | Code::PolicyUnavailable),
        }
    }

    pub fn found(finding: &Finding, service: &Service) -> Self {
        let written = service.written.as_ref();
        Self {
            severity: finding.severity,
            policy: finding.policy.to_string(),
            code: finding.code.clone(),
            subject: finding.subject.clone(),
            path: finding.path.clone(),
            message: secrets::scrub(&finding.message),
            help: finding.help.as_deref().map(secrets::scrub),
            note: finding.excuse.map(Excuse::note),
            object: Some(service.identity()),
            location: written.map(|written| written.locate(finding.subject.as_ref(), finding.span.as_ref())),
            incomplete: false,
        }
    }

    /// A policy in `Audit` mode refuses nothing.
    pub fn audited(self) -> Self {
        Self { note: Some("the policy is in Audit mode"), ..self.into_warning() }
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, incomplete: false, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether the Service had it before the change that is checked.
    pub fn is_old(&self) -> bool {
        self.note == Some(Excuse::AlreadyThere.note())
    }

    /// Whether it is an error that one of its policy's exceptions allows.
    pub fn is_excepted(&self) -> bool {
        self.note == Some(Excuse::Exception.note())
    }

    pub fn annotation(&self) -> Option<&str> {
        if let Some(Subject::Annotation(key)) = &self.subject { Some(key) } else { None }
    }

    pub fn field(&self) -> Option<&str> {
        if let Some(Subject::Field(path)) = &self.subject { Some(path) } else { None }
    }
}

/// A piece of one line.
#[derive(Clone, Debug)]
pub struct Location {
    pub source: Rc<Source>,
    /// Counted from 1.
    pub line: usize,
    /// Bytes of the line.
    pub piece: Range<usize>,
    /// The line belongs to something that must not be printed.
    pub secret: bool,
    /// See [`Written::template`].
    pub template: Option<Rc<str>>,
}

impl Location {
    /// A span of several lines is cut to its first.
    pub fn new(source: &Rc<Source>, span: Range<usize>) -> Self {
        let line = source.line_at(span.start);
        let within =
            |offset: usize| source.line(line).floor_char_boundary(offset.saturating_sub(source.line_start(line)));
        Self {
            source: source.clone(),
            line,
            piece: within(span.start)..within(span.end),
            secret: false,
            template: None,
        }
    }

    /// The first column and the one after the last, in characters counted from 1.
    pub fn columns(&self) -> (usize, usize) {
        (self.source.column(self.line, self.piece.start), self.source.column(self.line, self.piece.end))
    }
}

/// An object as it stands in a file.
#[derive(Clone, Debug)]
pub struct Written {
    pub source: Rc<Source>,
    pub root: Node,
    /// The template that Helm says its document came from, as `CHART/templates/FILE`.
    pub template: Option<Rc<str>>,
}

impl Written {
    /// `root` is a whole document.
    pub fn new(source: &Rc<Source>, root: Node) -> Self {
        Self { source: source.clone(), template: source.helm_template(root.span.start).map(Rc::from), root }
    }

    fn at(&self, span: Range<usize>) -> Location {
        Location { template: self.template.clone(), ..Location::new(&self.source, span) }
    }

    /// What a finding is about, or the nearest thing to it that the file has.
    pub fn locate(&self, subject: Option<&Subject>, piece: Option<&Range<usize>>) -> Location {
        match subject {
            Some(Subject::Annotation(key)) => {
                match self.root.get(&["metadata", "annotations"]).and_then(|annotations| annotations.entry(key)) {
                    Some(entry) => self.within(entry, piece),
                    None if self.root.get(&["metadata", "annotations"]).is_some() => self.field("metadata.annotations"),
                    None => self.field("metadata.name"),
                }
            }
            Some(Subject::Field(path)) => self.field(path),
            None => self.field("metadata.name"),
        }
    }

    /// Follows a path such as `spec.ports[1].protocol` as far as it leads.
    pub fn field(&self, path: &str) -> Location {
        let mut node = &self.root;
        let mut location = self.at(node.span.clone());
        for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            if let Some(entry) = node.entry(step) {
                (node, location) = (&entry.value, self.within(entry, None));
            } else if let Some(item) = step.parse().ok().and_then(|index: usize| node.items().get(index)) {
                (node, location) = (item, self.at(item.span.clone()));
            } else {
                break;
            }
        }
        location
    }

    /// A piece of an entry's value, or else the whole entry.
    pub fn within(&self, entry: &Entry, piece: Option<&Range<usize>>) -> Location {
        let Entry { key_span, value, .. } = entry;
        let piece = piece.and_then(|piece| value.scalar()?.locate(&self.source.text[value.span.clone()], piece));
        let span = match piece {
            Some(piece) => value.span.start + piece.start..value.span.start + piece.end,
            None => key_span.start..key_span.end.max(value.span.end),
        };
        let secret = entry.key.ends_with("ssl-key") || value.text().is_some_and(secrets::may_be_key);
        Location { secret, ..self.at(span) }
    }
}
