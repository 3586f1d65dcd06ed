//! The parts of a Kubernetes Service that annotations are read against.

use std::collections::BTreeMap;

/// A Service, with the API server's defaults filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// `ClusterIP`, `NodePort`, `LoadBalancer` or `ExternalName`.
    pub service_type: String,
    pub ports: Vec<Port>,
    pub load_balancer_class: Option<String>,
    pub load_balancer_ip: Option<String>,
    pub load_balancer_source_ranges: Vec<String>,
    pub allocate_load_balancer_node_ports: bool,
    /// `Cluster` or `Local`.
    pub external_traffic_policy: String,
    /// The IP addresses and host names in the status.
    pub addresses: Vec<String>,
    /// Whether the status has an address, or the applied record has an ID.
    pub has_load_balancer: bool,
    /// A policy gets these for the Service under review only.
    pub options: SpecOptions,
}

/// Fields of the spec that configure no load balancer, but tell what the Service's owner expects of it. The default
/// asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SpecOptions {
    /// Whether `spec.selector` gives the Service pods of its own.
    pub has_selector: bool,
    /// `IPv4`, `IPv6` or both.
    pub ip_families: Vec<String>,
    /// `SingleStack`, `PreferDualStack` or `RequireDualStack`.
    pub ip_family_policy: Option<String>,
    /// `None` or `ClientIP`.
    pub session_affinity: Option<String>,
    pub external_ips: Vec<String>,
    pub external_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// Empty for an unnamed port.
    pub name: String,
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: String,
    pub port: u16,
    pub target_port: TargetPort,
    /// Absent in a manifest that has not been applied, and a dummy in a dry run.
    pub node_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TargetPort {
    Number(u16),
    Name(String),
}

impl Service {
    /// A Service of type LoadBalancer with TCP port 80, for tests to build on.
    pub fn load_balancer(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            service_type: "LoadBalancer".to_owned(),
            ports: vec![Port::tcp(80)],
            allocate_load_balancer_node_ports: true,
            external_traffic_policy: "Cluster".to_owned(),
            ..Self::default()
        }
    }

    /// Sets an annotation, by its full key.
    #[must_use]
    pub fn annotate(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(key.to_owned(), value.to_owned());
        self
    }

    /// An annotation by its full key, without the white space around it.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| value.trim())
    }

    pub fn is_load_balancer(&self) -> bool {
        self.service_type == "LoadBalancer"
    }

    /// Whether the controller that serves `class`, and Services with no class, acts on this one.
    pub fn is_served_by(&self, class: &str) -> bool {
        self.is_load_balancer() && self.load_balancer_class.as_deref().is_none_or(|own| own == class)
    }

    /// Whether `port` has a NodePort, or gets one when the Service is applied.
    pub fn gets_node_port(&self, port: &Port) -> bool {
        port.node_port.is_some()
            || self.service_type == "NodePort"
            || (self.is_load_balancer() && self.allocate_load_balancer_node_ports)
    }

    /// The ports that carry traffic.
    pub fn tcp_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.protocol == "TCP")
    }
}

impl Port {
    /// An unnamed TCP port that targets the same number.
    pub fn tcp(port: u16) -> Self {
        Self {
            name: String::new(),
            protocol: "TCP".to_owned(),
            port,
            target_port: TargetPort::Number(port),
            node_port: None,
        }
    }

    /// The port among a child's that takes this port's share of a split.
    pub fn counterpart<'a>(&self, child: &'a [Port]) -> Option<&'a Port> {
        let usable = || child.iter().filter(|port| port.protocol == self.protocol);
        let same_target = || usable().filter(|port| port.target_port == self.target_port);
        // Several ports can share a target, and then each should keep to its own number.
        (same_target().find(|port| port.port == self.port))
            .or_else(|| same_target().next())
            .or_else(|| usable().find(|port| TargetPort::Number(port.port) == self.target_port))
            .or_else(|| usable().find(|port| port.port == self.port))
            .or_else(|| usable().find(|port| !port.name.is_empty() && port.name == self.name))
            .or_else(|| usable().next().filter(|_| usable().count() == 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(name: &str, port: u16, target: u16) -> Port {
        Port { name: name.into(), target_port: TargetPort::Number(target), ..Port::tcp(port) }
    }

    #[test]
    fn a_port_maps_by_target_then_target_as_port_then_number_then_name() {
        let parent = port("http", 80, 8080);
        let mut child = vec![
            port("other", 1, 1),
            port("another", 2, 2),
            port("http", 3, 3),
            port("number", 80, 4),
            port("target-as-port", 8080, 5),
            port("target", 6, 8080),
        ];
        for expected in ["target", "target-as-port", "number", "http"] {
            assert_eq!(parent.counterpart(&child).unwrap().name, expected);
            child.pop();
        }
        assert_eq!(parent.counterpart(&child), None);
        child.pop();
        assert_eq!(parent.counterpart(&child).unwrap().name, "other");
    }

    #[test]
    fn ports_that_share_a_target_keep_to_their_numbers() {
        let child = [port("http", 80, 8080), port("https", 443, 8080)];
        assert_eq!(port("", 443, 8080).counterpart(&child).unwrap().port, 443);
    }

    #[test]
    fn tcp_never_maps_to_udp() {
        assert_eq!(Port::tcp(53).counterpart(&[Port { protocol: "UDP".into(), ..Port::tcp(53) }]), None);
    }
}
