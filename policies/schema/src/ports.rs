//! The Service's ports, and the keys that refer to them.

use hypervisor_policy::annotations::codes::UNKNOWN_PORT;
use hypervisor_policy::{Annotations, Code, Finding, Key, Service, text};

pub const NO_NODE_PORT: Code = Code::error("no-node-port", "A port gets no NodePort, so HAProxy cannot reach it.");
pub const UNSUPPORTED_PROTOCOL: Code =
    Code::warning("unsupported-protocol", "A port is UDP or SCTP, which the panel may not carry.");
pub const REDIRECT_NEEDS_LAYER_7: Code =
    Code::error("redirect-needs-layer-7", "`ssl-redirect` is on, but no port other than 443 speaks HTTP.");

pub fn check(service: &Service, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    let unreachable: Vec<u16> = service.ports.iter().filter(|p| !service.gets_node_port(p)).map(|p| p.port).collect();
    if !unreachable.is_empty() {
        let ports = text::list(&unreachable);
        let message = format!("HAProxy sends traffic to NodePorts, and none is allocated for port {ports}");
        let finding =
            NO_NODE_PORT.on_field("spec.allocateLoadBalancerNodePorts", message).value(format!("{unreachable:?}"));
        findings.push(finding.help("remove allocateLoadBalancerNodePorts: false, or give each port a nodePort"));
    }
    for (index, port) in service.ports.iter().enumerate().filter(|(_, port)| port.protocol != "TCP") {
        let message = format!("{} port {} may carry no traffic, since HAProxy forwards TCP", port.protocol, port.port);
        let finding = UNSUPPORTED_PROTOCOL.on_field(format!("spec.ports[{index}].protocol"), message).value(port.port);
        findings.push(finding.help("serve this port through a Service of type NodePort"));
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
    findings.extend(redirect(service, annotations));
}

fn redirect(service: &Service, annotations: &Annotations<'_>) -> Option<Finding> {
    let entry = annotations.get(Key::SslRedirect).filter(|_| annotations.flag(Key::SslRedirect) == Some(true))?;
    let plain = || service.tcp_ports().map(|port| port.port).filter(|&port| port != 443);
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
