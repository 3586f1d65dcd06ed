//! One setting of a Service, from wherever it came, parsed on first use.

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::{Backend, Code, Finding, Name, OWN_PREFIX, Subject, Value, codes, text, value};

/// Where a setting was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// An annotation of the Service, by its full key.
    Annotation(&'a str),
    /// A field of the Service's spec.
    Field(&'static str),
    /// This class of the cloud config.
    Class(&'a str),
    /// `[LoadBalancer]` of the cloud config.
    Default,
    /// What the load balancer was created with.
    Record,
}

#[derive(Debug)]
pub struct Entry<'a> {
    /// The key without a prefix.
    pub bare: &'a str,
    /// `None` for a key that the catalogue lacks.
    pub name: Option<Name>,
    pub origin: Origin<'a>,
    /// The value as typed.
    pub raw: Cow<'a, str>,
    pub(crate) namespace: &'a str,
    parsed: OnceLock<(Option<Value>, Vec<Finding>)>,
}

impl<'a> Entry<'a> {
    pub(crate) fn new(bare: &'a str, origin: Origin<'a>, raw: impl Into<Cow<'a, str>>, namespace: &'a str) -> Self {
        Self { bare, name: Name::parse(bare), origin, raw: raw.into(), namespace, parsed: OnceLock::new() }
    }

    /// The value, if it can be read. A list of rules or backends is there even when some of its items are faulty, so
    /// that the rest can be checked too.
    pub fn value(&self) -> Option<&Value> {
        self.parsed().0.as_ref()
    }

    /// The value, if it is a keyword, a name or a path.
    pub fn text(&self) -> Option<&str> {
        match self.value()? {
            Value::Keyword(word) => Some(word),
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The items that can be read, if the value is a split.
    pub fn backends(&self) -> &[Backend] {
        if let Some(Value::Split(backends)) = self.value() { backends } else { &[] }
    }

    /// What is wrong with the key or the value, taken alone.
    pub fn findings(&self) -> &[Finding] {
        &self.parsed().1
    }

    pub fn is_valid(&self) -> bool {
        !self.findings().iter().any(Finding::is_error)
    }

    /// The value as the panel gets it, if it is valid.
    pub fn canonical(&self) -> Option<String> {
        self.value().filter(|_| self.is_valid()).map(Value::to_string)
    }

    /// Whether the Service itself sets it.
    pub fn is_own(&self) -> bool {
        matches!(self.origin, Origin::Annotation(_) | Origin::Field(_))
    }

    /// The key or field as written; for a default, the key that would override it.
    pub fn written(&self) -> String {
        match self.origin {
            Origin::Annotation(key) | Origin::Field(key) => key.to_owned(),
            _ => format!("{OWN_PREFIX}{}", self.bare),
        }
    }

    /// A finding about this setting.
    pub fn finding(&self, code: Code, message: impl Into<String>) -> Finding {
        let message = message.into();
        match self.origin {
            Origin::Field(field) => code.on(Subject::Field(field.to_owned()), message),
            Origin::Annotation(key) => code.on_annotation(key, message),
            Origin::Class(class) => code.on_annotation(self.written(), format!("{message} (from class {class})")),
            Origin::Default => code.on_annotation(self.written(), format!("{message} (a default of the cloud config)")),
            Origin::Record => code.on_annotation(self.written(), format!("{message} (as it was created)")),
        }
    }

    pub(crate) fn is_subject_of(&self, finding: &Finding) -> bool {
        matches!(&finding.subject, Subject::Annotation(key) if *key == self.written())
    }

    fn parsed(&self) -> &(Option<Value>, Vec<Finding>) {
        self.parsed.get_or_init(|| {
            if let Some(name) = self.name {
                return value::parse(self, name.key.spec().grammar);
            }
            let unknown = self.finding(codes::UNKNOWN_KEY, format!("{} is not a known key", text::quote(self.bare)));
            (None, vec![unknown.value(self.bare).help(Name::suggest(self.bare))])
        })
    }
}
