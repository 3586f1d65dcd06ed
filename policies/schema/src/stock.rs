//! What the panel's stock controller would silently ignore. An allow-list must never be admitted and not enforced.

use hypervisor_policy::annotations::{LEGACY_SOURCE_RANGES, Origin};
use hypervisor_policy::{Annotations, Code, Controller, Entry, Finding, Key, Request, Value, text};

pub const IGNORED_BY_STOCK: Code =
    Code::error("ignored-by-stock", "The stock controller acts, and it would ignore this key or field.");
pub const STOCK_CONTROLLER_ACTS: Code = Code::warning(
    "stock-controller-acts",
    "The stock controller acts, so a class is not served, a default is not applied, or a value is sent as typed.",
);
pub const TAKEN_OVER: Code = Code::warning(
    "taken-over",
    "The stock controller acts, and it cannot find a load balancer that this Service has from an earlier one.",
);

pub fn check(request: &Request<'_>, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    if request.lookup.controller() != Controller::Stock {
        return;
    }
    // The stock controller leaves a Service with a class alone, so nothing is half applied.
    if request.service.load_balancer_class.is_some() {
        let message = "the stock controller acts now, and it makes no load balancer for a Service with a class";
        let finding = STOCK_CONTROLLER_ACTS.on_field("spec.loadBalancerClass", message);
        findings.push(finding.help("leave the class out, or wait until hypervisor-ccm takes over"));
        return;
    }
    findings.extend(taken_over(request, annotations));
    let panel = &request.prefixes.panel;
    for entry in annotations.spellings() {
        let Some(name) = entry.name else { continue };
        let readable = format!("{panel}{}", entry.bare);
        let is_our_feature = name.is_ours() || (name.key == Key::SslMode && entry.text() == Some("secret"));
        match entry.origin {
            Origin::Record => {}
            // Our controller writes it on every Service, and it asks for nothing while it is the Service's own UID.
            _ if name.key == Key::ServiceUid => {}
            _ if is_our_feature && entry.is_own() => {
                let finding = ignored(entry, "it lacks this feature");
                findings.push(finding.help("remove it until hypervisor-ccm takes over"));
            }
            Origin::Annotation(key) if key == readable => findings.extend(sent_as_typed(entry)),
            // If the two differ, that is a conflict and has its own finding.
            _ if request.service.annotations.contains_key(&readable) => {}
            Origin::Annotation(LEGACY_SOURCE_RANGES) | Origin::Field(_) => {
                findings.push(ignored(entry, "it reads only the panel's annotations").help(format!("set {readable}")));
            }
            Origin::Annotation(_) => {
                findings.push(ignored(entry, "it reads only the panel's prefix").help(format!("write {readable}")));
            }
            Origin::Class(_) | Origin::Default if is_our_feature => {}
            Origin::Class(_) | Origin::Default => {
                // Without these, the load balancer would not be made or would be open to more clients than meant.
                let is_vital =
                    name.key.spec().create_only || matches!(name.key, Key::SourceRanges | Key::SecurityGroups);
                let code = if is_vital { IGNORED_BY_STOCK } else { STOCK_CONTROLLER_ACTS };
                let finding = entry.finding(code, "the stock controller acts now, and it applies no defaults");
                findings.push(finding.value(entry.bare).help(format!("set {readable}")));
            }
        }
    }
}

fn taken_over(request: &Request<'_>, annotations: &Annotations<'_>) -> Option<Finding> {
    let (entry, uid) = (annotations.get(Key::ServiceUid)?, request.earlier_uid()?);
    let message = format!(
        "the stock controller finds a load balancer only by the Service's own UID, so it would make a new one with \
         another address, and leave that of {uid} running"
    );
    Some(entry.finding(TAKEN_OVER, message).help("keep hypervisor-ccm for this Service, or plan for a new address"))
}

fn ignored(entry: &Entry<'_>, reason: &str) -> Finding {
    let message = format!("the stock controller acts now and would ignore this, because {reason}");
    entry.finding(IGNORED_BY_STOCK, message).value(entry.raw.trim())
}

/// The stock controller does not rewrite `5m` or `yes` to the form that the panel documents.
fn sent_as_typed(entry: &Entry<'_>) -> Option<Finding> {
    if matches!(entry.name?.key, Key::RoutingRules | Key::TrafficSplit) {
        return None;
    }
    let value = entry.value().filter(|value| matches!(value, Value::Bool(_) | Value::Number(_) | Value::Keyword(_)))?;
    let (typed, canonical) = (entry.raw.trim(), value.to_string());
    (typed != canonical).then(|| {
        let message = format!("the stock controller acts now, and the panel may not read {}", text::quote(typed));
        entry.finding(STOCK_CONTROLLER_ACTS, message).help(format!("write \"{canonical}\""))
    })
}
