//! Splits that give a child another share of the traffic than their weights suggest.

use std::ops::RangeInclusive;

use hypervisor_policy::annotations::{Backend, MAX_HAPROXY_WEIGHT, haproxy_weights};
use hypervisor_policy::{Code, Entry, Finding, Service};

pub const LONE_CANARY: Code = Code::warning(
    "lone-canary",
    "A split's only child has a weight that reads as a percentage, and takes all traffic from the Service's own pods.",
);
pub const WEIGHT_RATIO: Code = Code::warning(
    "weight-ratio",
    "Within HAProxy's 256, a child gets over 1.5 times the share that its weight asks for.",
);

/// A lone weight of 1 or of 100 is how people write "everything".
const PERCENTAGES: RangeInclusive<u16> = 2..=99;
/// Rounding moves every share a little, and only a change beyond this factor is worth a warning.
const TOLERANCE: f64 = 1.5;

pub fn lone_canary(entry: &Entry<'_>, parent: &Service, backends: &[Backend]) -> Option<Finding> {
    let [Backend { service: Some(child), weight: Some(weight), .. }] = backends else { return None };
    let (own, child, percent) = (&parent.name, &child.value, weight.value);
    if !parent.options.has_selector || child == own || !PERCENTAGES.contains(&percent) {
        return None;
    }
    let message = format!(
        "weights are relative, so \"{child}\" gets 100% of the traffic, not {percent}%, and this Service's own pods get 0%"
    );
    let rest = 100 - percent;
    let help = format!(
        r#"for {percent}%, write [{{"service": "{own}", "weight": {rest}}}, {{"service": "{child}", "weight": {percent}}}]; for all of it, use the weight 100"#
    );
    Some(entry.finding_at(weight.place, LONE_CANARY, message).value(child).help(help))
}

/// A warning for the first child whose share grows too much. Rounding down never costs a child that much.
pub fn weight_ratio(entry: &Entry<'_>, backends: &[Backend]) -> Option<Finding> {
    let asked: Vec<u16> = backends.iter().map(|backend| Some(backend.weight?.value)).collect::<Option<_>>()?;
    if asked.iter().all(|&weight| weight <= MAX_HAPROXY_WEIGHT) {
        return None;
    }
    let shares = percentages(&asked).into_iter().zip(percentages(&haproxy_weights(&asked)));
    let (backend, (asked, given)) =
        backends.iter().zip(shares).find(|(_, (asked, given))| *given > asked * TOLERANCE)?;
    let child = &backend.service.as_ref()?.value;
    let message = format!(
        "HAProxy's weights end at {MAX_HAPROXY_WEIGHT}, so \"{child}\" gets {given:.2}% of the traffic, not {asked:.2}%"
    );
    let finding = entry.finding_at(backend.weight?.place, WEIGHT_RATIO, message).value(child);
    Some(finding.help(format!("keep the largest weight within {MAX_HAPROXY_WEIGHT} times the smallest")))
}

fn percentages(weights: &[u16]) -> Vec<f64> {
    let total: f64 = weights.iter().copied().map(f64::from).sum();
    weights.iter().map(|&weight| 100.0 * f64::from(weight) / total).collect()
}
