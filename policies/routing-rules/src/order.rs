//! Rules that an earlier rule keeps from ever matching.

use std::collections::BTreeMap;

use hypervisor_policy::annotations::{MatchKind, Rule, duplicate_rule};
use hypervisor_policy::text::quote;
use hypervisor_policy::{Code, Entry, Finding};

/// A warning, since the panel does not document that rules match in the order given.
pub const UNREACHABLE_RULE: Code =
    Code::warning("unreachable-rule", "An earlier `path` rule takes every request that this one would.");

/// One rule's port, match and value.
type Matcher<'a> = (u16, MatchKind, &'a str);

pub fn check(entry: &Entry<'_>, rules: &[Rule], findings: &mut Vec<Finding>) {
    fn matcher(rule: &Rule) -> Option<Matcher<'_>> {
        Some((rule.port?.value, rule.kind?.value, &rule.value.as_ref()?.value))
    }
    let mut sorted: Vec<(Matcher<'_>, usize, &Rule)> =
        rules.iter().enumerate().filter_map(|(index, rule)| Some((matcher(rule)?, index, rule))).collect();
    sorted.sort_unstable_by_key(|&(matcher, index, _)| (matcher, index));

    // In sorted order a rule comes right after its twins and below all of its prefixes. The stack holds those
    // prefixes, each with the earliest rule among itself and the ones beneath it.
    let mut stack: Vec<(Matcher<'_>, (usize, &str))> = Vec::new();
    let mut found = BTreeMap::new();
    for (matcher, index, rule) in sorted {
        while stack.pop_if(|(earlier, _)| !covers(*earlier, matcher)).is_some() {}
        match stack.last() {
            Some(&(twin, _)) if twin == matcher => {
                found.extend(duplicate_rule(entry, rule).map(|twice| (index, twice)));
            }
            Some(&(_, earliest)) if earliest.0 < index => {
                found.extend(unreachable(entry, rule, earliest.1).map(|hidden| (index, hidden)));
                stack.push((matcher, earliest));
            }
            _ => stack.push((matcher, (index, matcher.2))),
        }
    }
    findings.extend(found.into_values());
}

fn covers((port, kind, value): Matcher<'_>, other: Matcher<'_>) -> bool {
    (port, kind) == (other.0, other.1)
        && if kind == MatchKind::Path { other.2.starts_with(value) } else { value == other.2 }
}

fn unreachable(entry: &Entry<'_>, rule: &Rule, prefix: &str) -> Option<Finding> {
    let path = rule.value.as_ref()?;
    let message = format!("{} can never match, because the rule for {} comes first", quote(&path.value), quote(prefix));
    Some(entry.finding_at(path.place, UNREACHABLE_RULE, message).value(&path.value).help("put the longer path first"))
}
