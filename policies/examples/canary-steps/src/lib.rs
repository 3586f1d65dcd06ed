//! A team rule: in one change, a canary may gain only so many points of the traffic. A rollback is always allowed.

use std::collections::BTreeMap;

use hypervisor_policy::annotations::Split;
use hypervisor_policy::{Code, Finding, Key, Policy, Request};

const STEP_TOO_LARGE: Code = Code::error("step-too-large", "A canary gains too much of the traffic in one change.");

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CanarySteps {
    /// In percentage points.
    max_step: u8,
}

impl Default for CanarySteps {
    fn default() -> Self {
        Self { max_step: 20 }
    }
}

impl Policy for CanarySteps {
    const CODES: &[Code] = &[STEP_TOO_LARGE];

    fn check_settings(&self) -> Result<(), String> {
        if (1..=100).contains(&self.max_step) { Ok(()) } else { Err("maxStep must be from 1 to 100".into()) }
    }

    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        let Some(old) = request.old_annotations().filter(|_| request.is_ours()) else { return Vec::new() };
        let (annotations, old_splits) = (request.annotations(), old.splits().sound);
        let mut findings = Vec::new();
        for split in annotations.splits().sound {
            let earlier = old_splits.iter().find(|old| (old.port, &old.matcher) == (split.port, &split.matcher));
            // With no split, the Service's own pods had it all.
            let before = earlier.map_or_else(|| BTreeMap::from([(request.service.name.as_str(), 100.0)]), percentages);
            // The first child is the stable one, so whatever it gains is a rollback.
            let stable = earlier
                .map_or(split.children.first(), |earlier| earlier.children.first())
                .map(|child| child.service.as_str());
            let key = if split.matcher.is_some() { Key::RoutingRules } else { Key::TrafficSplit };
            for (child, now) in percentages(&split).into_iter().filter(|(child, _)| Some(*child) != stable) {
                let was = before.get(child).copied().unwrap_or_default();
                let most = was + f64::from(self.max_step);
                if let Some(entry) = annotations.get(key).filter(|_| now > most + 1e-9) {
                    let finding =
                        entry.finding(STEP_TOO_LARGE, format!("{child} would go from {was:.0}% to {now:.0}%"));
                    findings.push(finding.help(format!("give it at most {most:.0}% in this step")));
                }
            }
        }
        // `traffic-split` is one split for each port.
        findings.dedup();
        findings
    }
}

fn percentages(split: &Split) -> BTreeMap<&str, f64> {
    let total: f64 = split.children.iter().map(|child| f64::from(child.weight)).sum();
    split.children.iter().map(|child| (child.service.as_str(), 100.0 * f64::from(child.weight) / total)).collect()
}

hypervisor_policy::export!(CanarySteps);
