//! Each key and value taken alone, and keys that contradict or idle beside others.

use hypervisor_policy::annotations::codes::{TOO_MANY_FINDINGS, UNKNOWN_KEY};
use hypervisor_policy::annotations::{LEGACY_SOURCE_RANGES, Name, PANEL_PREFIX};
use hypervisor_policy::{Annotations, Code, Entry, Finding, Key, Request, text};

pub const MISSPELT_PREFIX: Code =
    Code::warning("misspelt-prefix", "A key is nearly under one of the two prefixes, and so is ignored.");
pub const NOT_A_LOAD_BALANCER: Code =
    Code::warning("not-a-load-balancer", "A Service of another type carries load balancer keys.");
pub const NO_EFFECT: Code = Code::warning("no-effect", "A key does nothing, given the other keys.");

/// Finding the nearest name is dear, and 256 KiB of annotations can hold over ten thousand keys.
const MOST_HINTS: usize = 50;

/// The one finding for a Service that the panel gets no load balancer for. Another controller's class gets none.
pub fn on_other_type(request: &Request<'_>) -> Option<Finding> {
    let service = &request.service;
    // The controller wrote `service-uid`, so it is no mistake of the user's.
    let is_setting = |key: &&String| request.prefixes.strip(key).is_some_and(|bare| bare != Key::ServiceUid.name());
    let mut keys = service.annotations.keys().filter(is_setting);
    let first = keys.next().filter(|_| !service.is_load_balancer())?;
    let others = match keys.count() {
        0 => String::new(),
        1 => ", nor does 1 more key".to_owned(),
        count => format!(", nor do {count} more keys"),
    };
    let message = format!("it has no effect on a Service of type {}{others}", service.service_type);
    Some(NOT_A_LOAD_BALANCER.on_annotation(first, message).help("set spec.type to LoadBalancer, or remove the keys"))
}

pub fn check(
    request: &Request<'_>,
    annotations: &Annotations<'_>,
    is_extra: impl Fn(&str) -> bool,
    findings: &mut Vec<Finding>,
) {
    let mut unknown = Vec::new();
    for entry in annotations.spellings() {
        match entry.name.map(|name| name.key) {
            // Each of these has a policy of its own.
            Some(Key::RoutingRules | Key::TrafficSplit | Key::PublicIp) => {}
            Some(_) => findings.extend_from_slice(entry.findings()),
            None if is_extra(entry.bare) => findings.extend(entry.unsafe_as_typed()),
            None => unknown.push(entry),
        }
    }
    unknown_keys(&unknown, findings);
    findings.extend(annotations.conflicts());
    findings.extend(annotations.ignored_defaults());
    let others = request.service.annotations.keys().filter(|key| request.prefixes.strip(key).is_none());
    findings.extend(others.filter_map(|key| misspelt_prefix(request, key)).take(MOST_HINTS));
    idle_keys(request, annotations, findings);
}

fn unknown_keys(unknown: &[&Entry<'_>], findings: &mut Vec<Finding>) {
    // The operator wrote a default, and it reaches the panel as typed. Users cannot remove it, so it must not stop them.
    let blame = |entry: &Entry<'_>, finding: Finding| if entry.is_own() { finding } else { finding.into_warning() };
    let (hinted, rest) = unknown.split_at(unknown.len().min(MOST_HINTS));
    for entry in hinted {
        findings.extend(entry.findings().iter().map(|finding| blame(entry, finding.clone())));
    }
    if let Some(first) = rest.first() {
        let names: Vec<&str> = rest.iter().map(|entry| entry.bare).collect();
        let cut = first.finding(TOO_MANY_FINDINGS, format!("{} more keys are not known", rest.len()));
        findings.push(cut.value(names.join(" ")).help(format!("fix each {} above and try again", UNKNOWN_KEY.name)));
    }
}

/// A key of ours under something close to a prefix, such as `lb.hypervisor.com/plan`.
fn misspelt_prefix(request: &Request<'_>, key: &str) -> Option<Finding> {
    let prefixes = &request.prefixes;
    let (domain, name) = key.split_once('/').unwrap_or(("", key));
    // Most annotations end in no key of ours, and this is much cheaper than comparing prefixes.
    let mut starts = [0].into_iter().chain(name.match_indices(['-', '.', '_']).map(|(at, _)| at + 1));
    let bare = starts.find_map(|start| name.get(start..).filter(|bare| Name::parse(bare).is_some()))?;
    let written = key.strip_suffix(bare).filter(|_| key != LEGACY_SOURCE_RANGES)?;
    let meant = match text::nearest(written, [prefixes.own.as_str(), prefixes.panel.as_str()]) {
        Some(near) => near,
        None if written == PANEL_PREFIX || written.ends_with("/managed-loadbalancer-") => &prefixes.panel,
        None if domain.split('.').any(|label| label == "hypervisor") => &prefixes.own,
        None => return None,
    };
    let message = format!("nothing reads keys under {}, so this one is ignored", text::quote(written));
    Some(MISSPELT_PREFIX.on_annotation(key, message).value(key).help(format!("did you mean {meant}{bare}?")))
}

/// A default that does not apply to this Service is no mistake, so only its own keys are looked at.
fn idle_keys(request: &Request<'_>, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    let service = &request.service;
    let is_off = |key: Key| match annotations.get(key) {
        Some(_) => annotations.flag(key) == Some(false),
        None => key.spec().default == Some("false"),
    };
    let probes_tcp = || match annotations.get(Key::HealthCheckProtocol) {
        Some(entry) => entry.text() == Some("tcp"),
        // Under `Local` the panel probes kube-proxy's HTTP endpoint, in a way that it does not document.
        None if service.external_traffic_policy == "Local" => false,
        None => service.tcp_ports().all(|port| annotations.is_layer_7(port.port) == Some(false)),
    };
    for entry in annotations.entries().filter(|entry| entry.is_own()) {
        let Some(Name { key, .. }) = entry.name else { continue };
        let is_probe = key != Key::HealthCheckEnabled && key.name().starts_with("health-check-");
        let (reason, help) = match key {
            _ if is_probe && is_off(Key::HealthCheckEnabled) => {
                ("health checks are off", "set health-check-enabled to true, or remove the key")
            }
            Key::HealthCheckPath | Key::HealthCheckExpect if probes_tcp() => {
                ("Nodes are probed over TCP", "set health-check-protocol to http, or remove the key")
            }
            Key::PassiveCheckErrorLimit | Key::PassiveCheckOnError if is_off(Key::PassiveCheckEnabled) => {
                ("passive checks are off", "set passive-check-enabled to true, or remove the key")
            }
            _ => continue,
        };
        findings.push(entry.finding(NO_EFFECT, format!("it has no effect, because {reason}")).help(help));
    }
}
