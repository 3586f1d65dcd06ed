//! Turns a policy's findings into its answer.

use std::hash::{DefaultHasher, Hash, Hasher};

use hypervisor_annotations::codes::TOO_MANY_FINDINGS;
use hypervisor_annotations::{Finding, Subject};

use crate::settings::Severities;

const MOST_FINDINGS: usize = 100;
/// A longer offending piece is replaced by its hash, which compares as well and keeps the answer small.
const LONGEST_PIECE: usize = 1024;

/// Applies the `severity` setting, and cuts a long list with a count, warnings first.
pub fn finish(mut findings: Vec<Finding>, severities: &Severities) -> Vec<Finding> {
    findings.retain_mut(|finding| match severities.get(finding.code) {
        Some(setting) => setting.map(|severity| finding.severity = severity).is_some(),
        None => true,
    });
    if findings.len() > MOST_FINDINGS {
        findings.sort_by_key(|finding| finding.severity);
        let cut = findings.split_off(MOST_FINDINGS);
        findings.extend(summary(&cut));
    }
    for piece in findings.iter_mut().filter_map(|finding| finding.value.as_mut()) {
        if piece.len() > LONGEST_PIECE {
            *piece = digest(&*piece);
        }
    }
    findings
}

/// One finding for all that were cut. It differs whenever their errors do, so a new one is never taken for an old one.
fn summary(cut: &[Finding]) -> Option<Finding> {
    let errors: Vec<_> = (cut.iter().filter(|finding| finding.is_error()))
        .map(|finding| {
            let (Subject::Annotation(subject) | Subject::Field(subject)) = &finding.subject;
            (finding.code, subject, finding.value.as_ref().unwrap_or(&finding.message))
        })
        .collect();
    let first = cut.first()?;
    let mut summary = TOO_MANY_FINDINGS.on(first.subject.clone(), format!("{} more findings are not shown", cut.len()));
    summary.severity = first.severity;
    Some(summary.value(digest(&errors)).help("fix the ones above and try again"))
}

fn digest(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish().to_string()
}

#[cfg(test)]
mod tests {
    use hypervisor_annotations::{Code, Severity};

    use super::*;

    fn many(code: Code, count: usize) -> Vec<Finding> {
        (0..count).map(|n| code.on_annotation("key", "wrong").value(n)).collect()
    }

    const BAD: Code = Code::error("bad", "");
    const ODD: Code = Code::warning("odd", "");

    #[test]
    fn a_setting_changes_a_severity_or_drops_the_finding() {
        let severities = Severities::from([("bad".into(), None), ("odd".into(), Some(Severity::Error))]);
        let findings = finish([many(BAD, 1), many(ODD, 1)].concat(), &severities);
        assert_eq!(findings.iter().map(|f| (f.code, f.severity)).collect::<Vec<_>>(), [("odd", Severity::Error)]);
    }

    #[test]
    fn warnings_never_crowd_out_an_error() {
        let findings = finish([many(ODD, 150), many(BAD, 1)].concat(), &Severities::new());
        assert_eq!((findings.len(), findings[0].code), (101, "bad"));
        assert_eq!(findings[100].message, "51 more findings are not shown");
        assert!(!findings[100].is_error());
    }

    #[test]
    fn a_new_error_among_the_cut_ones_changes_the_summary() {
        let summary = |findings| finish(findings, &Severities::new()).pop().unwrap();
        let mut changed = many(BAD, 150);
        changed[149].value = Some("new".into());
        assert!(summary(many(BAD, 150)).is_error());
        assert_eq!(summary(many(BAD, 150)).value, summary([many(BAD, 150), many(ODD, 1)].concat()).value);
        assert_ne!(summary(many(BAD, 150)).value, summary(changed).value);
    }
}
