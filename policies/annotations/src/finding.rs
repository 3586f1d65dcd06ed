//! What is wrong with a Service, where, and how to fix it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

/// A kind of finding. Its name is stable, so settings, dashboards and scripts can rely on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    pub name: &'static str,
    pub severity: Severity,
    pub summary: &'static str,
}

impl Code {
    pub const fn error(name: &'static str, summary: &'static str) -> Self {
        Self { name, severity: Severity::Error, summary }
    }

    pub const fn warning(name: &'static str, summary: &'static str) -> Self {
        Self { name, severity: Severity::Warning, summary }
    }

    /// A finding about an annotation, by its key as written.
    pub fn on_annotation(self, key: impl Into<String>, message: impl Into<String>) -> Finding {
        self.on(Subject::Annotation(key.into()), message)
    }

    /// A finding about a field, such as `spec.ports[0].protocol`.
    pub fn on_field(self, field: impl Into<String>, message: impl Into<String>) -> Finding {
        self.on(Subject::Field(field.into()), message)
    }

    pub fn on(self, subject: Subject, message: impl Into<String>) -> Finding {
        Finding {
            severity: self.severity,
            code: self.name,
            subject,
            path: None,
            span: None,
            value: None,
            message: message.into(),
            help: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Annotation(String),
    Field(String),
}

/// A range of bytes in an annotation's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// One mistake or doubt. Make one from its [`Code`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    pub severity: Severity,
    pub code: &'static str,
    pub subject: Subject,
    /// A place inside a JSON value, such as `[0].port`.
    pub path: Option<String>,
    pub span: Option<Span>,
    /// The offending piece. It tells an old mistake from a new one and is never shown.
    pub value: Option<String>,
    pub message: String,
    pub help: Option<String>,
}

impl Finding {
    /// Says how to fix it.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Names the offending piece. An update that keeps the same piece is admitted with a warning, whatever else it
    /// changes in the annotation. Without it, the annotation's whole value is compared.
    #[must_use]
    pub fn value(mut self, piece: impl fmt::Display) -> Self {
        self.value = Some(piece.to_string());
        self
    }

    /// Makes this one a warning, whatever its code's severity.
    #[must_use]
    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    /// Whether it is about the `backends` of a routing rule.
    pub fn is_in_backends(&self) -> bool {
        self.path.as_deref().is_some_and(|path| path.contains(".backends"))
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// One line, fit for an Event or a condition.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Subject::Annotation(subject) | Subject::Field(subject)) = &self.subject;
        write!(f, "{subject}{}: {}", self.path.as_deref().unwrap_or_default(), self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

/// Leaves out the offending piece, which may be a private key.
impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}[{}] {self}", self.severity, self.code)
    }
}
