//! The Service's ports, and the keys that refer to them.

use hypervisor_policy::annotations::codes::UNKNOWN_PORT;
use hypervisor_policy::annotations::{HTTPS_PORT, Rule};
use hypervisor_policy::{Annotations, Code, Entry, Finding, Key, Service, text};

pub const NO_NODE_PORT: Code = Code::error("no-node-port", "A port gets no NodePort, so HAProxy cannot reach it.");
pub const REDIRECT_NEEDS_LAYER_7: Code =
    Code::error("redirect-needs-layer-7", "`ssl-redirect` is on, but no port other than 443 speaks HTTP.");

pub const REDIRECT_WITHOUT_TLS: Code =
    Code::warning("redirect-without-tls", "`ssl-redirect` sends clients to port 443, which is missing or has no TLS.");

pub fn check(service: &Service, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    let unreachable: Vec<u16> = service.ports.iter().filter(|p| !service.gets_node_port(p)).map(|p| p.port).collect();
    if !unreachable.is_empty() {
        let ports = text::list(&unreachable);
        let message = format!("HAProxy sends traffic to NodePorts, and none is allocated for port {ports}");
        let finding =
            NO_NODE_PORT.on_field("spec.allocateLoadBalancerNodePorts", message).value(format!("{unreachable:?}"));
        findings.push(finding.help("remove allocateLoadBalancerNodePorts: false, or give each port a nodePort"));
    }
    let stray = annotations.entries().filter_map(|entry| {
        let port = entry.name?.port.filter(|&port| !service.ports.iter().any(|own| own.port == port))?;
        Some((entry, port))
    });
    let mut help = None;
    for (entry, port) in stray {
        let finding = entry.finding(UNKNOWN_PORT, format!("the Service has no port {port}")).value(port);
        findings.push(finding.help(help.get_or_insert_with(|| annotations.port_help()).as_str()));
    }
    if let (Some(entry), Some(true)) = (annotations.get(Key::SslRedirect), annotations.flag(Key::SslRedirect)) {
        findings.extend(
            redirect_source(service, annotations, entry).or_else(|| redirect_target(service, annotations, entry)),
        );
    }
}

fn redirect_target(service: &Service, annotations: &Annotations<'_>, entry: &Entry<'_>) -> Option<Finding> {
    let (lack, help) = if !service.tcp_ports().any(|port| port.port == HTTPS_PORT) {
        ("the Service has no such port", "add port 443 to spec.ports, with a certificate")
    } else if serves_plain_http(annotations, HTTPS_PORT) {
        (
            "that port has no certificate",
            "set port-443-ssl-mode; if the pods serve TLS, set port-443-backend-protocol to tcp",
        )
    } else {
        return None;
    };
    Some(entry.finding(REDIRECT_WITHOUT_TLS, format!("clients are sent to HTTPS on port 443, but {lack}")).help(help))
}

/// At layer 4 the pods may serve TLS themselves. A value that cannot be read has a finding of its own.
fn serves_plain_http(annotations: &Annotations<'_>, port: u16) -> bool {
    let has_mode = annotations.for_port(Key::SslMode, port).is_some_and(|mode| mode.text() != Some("none"));
    let adds_certificate = |rule: &Rule| rule.ssl_domain.is_some() && rule.port.is_some_and(|own| own.value == port);
    annotations.is_layer_7(port) == Some(true)
        && !has_mode
        && !annotations.rules_with_certificates().iter().any(adds_certificate)
}

fn redirect_source(service: &Service, annotations: &Annotations<'_>, entry: &Entry<'_>) -> Option<Finding> {
    let plain = || service.tcp_ports().map(|port| port.port).filter(|&port| port != HTTPS_PORT);
    if plain().any(|port| annotations.is_layer_7(port) != Some(false)) {
        return None;
    }
    let help = match plain().next() {
        Some(port) => format!("set backend-protocol or port-{port}-backend-protocol to http"),
        None => "add port 80 to spec.ports, with backend-protocol http".to_owned(),
    };
    let finding = entry.finding(REDIRECT_NEEDS_LAYER_7, "a redirect needs a layer-7 port other than 443");
    Some(finding.value(true).help(help))
}
