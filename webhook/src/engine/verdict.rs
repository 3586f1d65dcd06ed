//! Findings as users see them, merged from every policy.

use std::{ops::Range, sync::Arc};

use super::Run;
use crate::{
    contract::{self, Service, Severity, Subject},
    crd::Mode,
    host::Fault,
    text::one_line,
};

/// The code of the finding that the host reports for a policy that gave no answer.
pub const POLICY_FAILED: &str = "policy-failed";

const MAX_TEXT_CHARS: usize = 600;

/// The outcome of every policy that applied to a request.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub runs: Vec<Run>,
}

impl Verdict {
    pub fn allowed(&self) -> bool {
        !self.runs.iter().any(Run::denies)
    }

    /// What the user is told, in the order of the policies.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.runs.iter().filter(|run| run.mode != Mode::Audit).flat_map(|run| &run.findings)
    }

    /// What policies in `Audit` mode found. These keep their severity, but refuse nothing.
    pub fn audited(&self) -> impl Iterator<Item = &Finding> {
        self.runs.iter().filter(|run| run.mode == Mode::Audit).flat_map(|run| &run.findings)
    }
}

/// Each text is one line of bounded length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// After the ratchet and the policy's mode.
    pub severity: Severity,
    /// Why a warning is not the error that the policy reported.
    pub excuse: Option<Excuse>,
    pub policy: Arc<str>,
    pub code: String,
    /// Absent if the policy failed.
    pub subject: Option<Subject>,
    /// A place inside a JSON value, such as `[0].port`.
    pub path: Option<String>,
    /// Bytes of the annotation's value. It can always be sliced with them.
    pub span: Option<Range<usize>>,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    /// The old Service had the same mistake.
    AlreadyThere,
    /// One of `spec.exceptions` lifts it. The message gives the reason and the expiry.
    Exception,
    NotALoadBalancer,
    Deleting,
    WarnMode,
}

impl Excuse {
    /// A few words to show beside the warning.
    pub fn note(self) -> &'static str {
        match self {
            Self::AlreadyThere => "already there before this change",
            Self::Exception => "an error without the exception",
            Self::NotALoadBalancer => "an error on a LoadBalancer Service",
            Self::Deleting => "allowed during deletion",
            Self::WarnMode => "an error once the policy is enforced",
        }
    }
}

impl Finding {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The annotation's key as written, if the finding is about one.
    pub fn annotation(&self) -> Option<&str> {
        if let Some(Subject::Annotation(key)) = &self.subject { Some(key) } else { None }
    }

    /// The annotation's key or the field's path.
    pub fn place(&self) -> Option<&str> {
        self.subject.as_ref().map(|(Subject::Annotation(place) | Subject::Field(place))| place.as_str())
    }

    /// Nothing that a policy returns is trusted to be short, printable or in range.
    pub(super) fn reported(policy: Arc<str>, finding: &contract::Finding, service: &Service) -> Self {
        let clean = |text: &String| one_line(text, MAX_TEXT_CHARS);
        let (subject, value) = match &finding.subject {
            Subject::Annotation(key) => (Subject::Annotation(clean(key)), service.annotation(key)),
            Subject::Field(path) => (Subject::Field(clean(path)), None),
        };
        let span = finding.span.map(|span| span.start as usize..span.end as usize);
        Self {
            severity: finding.severity,
            excuse: None,
            policy,
            code: one_line(&finding.code, 63),
            subject: Some(subject),
            path: finding.path.as_ref().map(clean),
            span: span.filter(|span| value.is_some_and(|value| value.get(span.clone()).is_some())),
            message: clean(&finding.message),
            help: finding.help.as_ref().map(clean),
        }
    }

    /// `part` is what the policy had said that it was working on.
    pub(super) fn failure(policy: Arc<str>, fault: &Fault, part: Option<&str>) -> Self {
        let part = part.map(|part| format!(", in {part},")).unwrap_or_default();
        Self {
            severity: Severity::Error,
            excuse: None,
            code: POLICY_FAILED.into(),
            subject: None,
            path: None,
            span: None,
            message: format!("policy `{policy}`{part} {fault}"),
            help: Some(format!(
                "the fault is the policy's; an administrator can roll back the AnnotationPolicy `{policy}` or set its \
                 mode to Warn"
            )),
            policy,
        }
    }

    pub(super) fn excuse(&mut self, excuse: Excuse) {
        if self.is_error() {
            self.severity = Severity::Warning;
            self.excuse = Some(excuse);
        }
    }
}
