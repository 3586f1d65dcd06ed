//! Writes a verdict as an AdmissionReview that clients print well.
//!
//! kubectl shows only the causes of an `Invalid` status and other clients only its message, so each holds everything.

use std::{collections::BTreeMap, fmt::Write};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::review::{Problem, Unjudged};
use crate::{
    engine::{Finding, Verdict},
    text::{count, one_line},
};

const MAX_ERRORS: usize = 30;
const MAX_CODES: usize = 20;
/// Past 4096 characters in all, the API server cuts every warning short and drops the rest without a word.
const MAX_WARNING_CHARS: usize = 3900;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
    /// Anything but 200 makes the call a failure rather than a denial.
    #[serde(skip)]
    http_status: StatusCode,
}

impl Answer {
    pub fn allow(uid: String) -> Self {
        Self { uid, allowed: true, ..Self::default() }
    }

    pub fn verdict(uid: String, name: &str, verdict: &Verdict) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) = verdict.findings().partition(|finding| finding.is_error());
        let recorded = [
            ("errors", codes(errors.iter().copied())),
            ("warnings", codes(warnings.iter().copied())),
            ("audit-errors", codes(verdict.audited().filter(|finding| finding.is_error()))),
            ("audit-warnings", codes(verdict.audited().filter(|finding| !finding.is_error()))),
        ];
        Self {
            uid,
            allowed: errors.is_empty(),
            status: (!errors.is_empty()).then(|| refusal(name, &errors)),
            warnings: warning_lines(&warnings),
            audit_annotations: recorded.into_iter().filter_map(|(key, codes)| Some((key, codes?))).collect(),
            http_status: StatusCode::OK,
        }
    }

    pub fn unjudged(Unjudged { uid, problem }: Unjudged) -> Self {
        let (code, reason) = match problem {
            Problem::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge"),
            Problem::Overloaded => (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
            _ => (StatusCode::BAD_REQUEST, "BadRequest"),
        };
        let mut status =
            json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": problem.to_string()});
        if matches!(problem, Problem::Overloaded) {
            // The API server passes this on as `Retry-After`, which kubectl and other clients obey.
            status["details"] = json!({"retryAfterSeconds": 1});
        }
        let http_status = if uid.is_some() { StatusCode::OK } else { code };
        Self { uid: uid.unwrap_or_default(), status: Some(status), http_status, ..Self::default() }
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope {
            api_version: &'static str,
            kind: &'static str,
            response: Answer,
        }
        let status = self.http_status;
        (status, Json(Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self }))
            .into_response()
    }
}

/// The distinct `policy/code` of some findings, for logs. Absent if there is none.
pub(super) fn codes<'a>(findings: impl Iterator<Item = &'a Finding>) -> Option<String> {
    let mut codes = Vec::new();
    for code in findings.map(code) {
        if codes.len() == MAX_CODES {
            codes.push("...".into());
            break;
        } else if !codes.contains(&code) {
            codes.push(code);
        }
    }
    (!codes.is_empty()).then(|| codes.join(","))
}

fn refusal(name: &str, errors: &[&Finding]) -> Value {
    let mut causes: Vec<_> = (errors.iter().take(MAX_ERRORS))
        .map(|finding| {
            let help = finding.help.as_ref().map(|help| format!("\n  help: {help}")).unwrap_or_default();
            (place(finding), format!("{} [{}]{help}", finding.message, code(finding)))
        })
        .collect();
    if let more @ 1.. = errors.len() - causes.len() {
        causes.push((format!("and {}", count(more, "more error")), SEE_ALL.into()));
    }
    let mut message = format!("the Service {name:?} has {}:", count(errors.len(), "error"));
    for (place, text) in &causes {
        let _ = write!(message, "\n* {place}: {text}");
    }
    let causes: Vec<_> = (causes.into_iter())
        .map(|(field, message)| json!({"reason": "FieldValueInvalid", "field": field, "message": message}))
        .collect();
    json!({
        "status": "Failure",
        "code": 422,
        "reason": "Invalid",
        "message": message,
        "details": {"kind": "Service", "name": name, "causes": causes},
    })
}

const SEE_ALL: &str = "`hypervisor-webhook check` lists them all";

fn warning_lines(warnings: &[&Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut room = MAX_WARNING_CHARS;
    for finding in warnings {
        let help = finding.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        let excuse = finding.excuse.map(|excuse| format!(" ({})", excuse.note())).unwrap_or_default();
        let text = one_line(&format!("{}: {}{excuse}{help}", place(finding), finding.message), 900);
        let line = format!("{text} [{}]", code(finding));
        let Some(left) = room.checked_sub(line.chars().count()) else {
            lines.push(format!("and {}: {SEE_ALL}", count(warnings.len() - lines.len(), "more warning")));
            break;
        };
        room = left;
        lines.push(line);
    }
    lines
}

fn code(finding: &Finding) -> String {
    format!("{}/{}", finding.policy, finding.code)
}

/// Such as `lb.hypervisor.io/routing-rules[0].port`.
fn place(finding: &Finding) -> String {
    let Some(place) = finding.place() else { return "admission".into() };
    let path = finding.path.as_deref().unwrap_or_default();
    let dot = if path.is_empty() || path.starts_with(['[', '.']) { "" } else { "." };
    format!("{place}{dot}{path}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        contract::{Severity, Subject},
        crd::Mode,
        engine::{Excuse, Run},
        host::Trace,
    };

    fn finding(severity: Severity, code: &str) -> Finding {
        Finding {
            severity,
            excuse: None,
            policy: "rules".into(),
            code: code.into(),
            subject: Some(Subject::Annotation("example.com/rules".into())),
            path: Some("[0].port".into()),
            span: None,
            message: "8080 is no port of the Service".into(),
            help: Some("use 80".into()),
        }
    }

    fn answer(mode: Mode, findings: Vec<Finding>) -> Answer {
        let run = Run {
            policy: "rules".into(),
            mode,
            findings,
            fault: None,
            trace: Trace::default(),
            over_budget: false,
            exceptions_used: Vec::new(),
        };
        Answer::verdict("7".into(), "web", &Verdict { runs: vec![run] })
    }

    #[test]
    fn a_refusal_is_whole_in_its_message_and_in_its_causes() {
        let excused = Finding { excuse: Some(Excuse::AlreadyThere), ..finding(Severity::Warning, "old") };
        let answer = answer(Mode::Enforce, vec![finding(Severity::Error, "no-port"), excused]);
        let (place, text) =
            ("example.com/rules[0].port", "8080 is no port of the Service [rules/no-port]\n  help: use 80");
        let expected = json!({
            "uid": "7",
            "allowed": false,
            "status": {
                "status": "Failure",
                "code": 422,
                "reason": "Invalid",
                "message": format!("the Service \"web\" has 1 error:\n* {place}: {text}"),
                "details": {
                    "kind": "Service",
                    "name": "web",
                    "causes": [{"reason": "FieldValueInvalid", "field": place, "message": text}],
                },
            },
            "warnings": [
                format!("{place}: 8080 is no port of the Service (already there before this change); use 80 [rules/old]"),
            ],
            "auditAnnotations": {"errors": "rules/no-port", "warnings": "rules/old"},
        });
        assert_eq!(json!(answer), expected);
    }

    #[test]
    fn audit_mode_leaves_only_an_audit_annotation() {
        let answer = answer(Mode::Audit, vec![finding(Severity::Error, "no-port")]);
        let expected = json!({"uid": "7", "allowed": true, "auditAnnotations": {"audit-errors": "rules/no-port"}});
        assert_eq!(json!(answer), expected);
    }

    #[test]
    fn long_lists_are_cut_with_a_count() {
        let many = |severity| (0..500).map(move |number| finding(severity, &format!("code-{number}")));
        let answer = answer(Mode::Enforce, many(Severity::Error).chain(many(Severity::Warning)).collect());
        assert!(answer.status.unwrap()["message"].as_str().unwrap().contains("\n* and 470 more errors: "));
        let (last, shown) = answer.warnings.split_last().unwrap();
        assert!(last.starts_with(&format!("and {} more warnings", 500 - shown.len())), "{last}");
        assert!(answer.warnings.concat().chars().count() <= 4096);
        assert!(answer.audit_annotations["errors"].ends_with("rules/code-19,..."));
    }
}
