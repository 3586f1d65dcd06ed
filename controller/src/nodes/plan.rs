//! Compares a Node with its instance. It has no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use hypervisor_panel::controller::Instance;
use hypervisor_panel::{AddressFamily, CloudConfig};

use crate::cluster::{Address, Node, SHUTDOWN_TAINT, UNINITIALIZED_TAINT};
use crate::events::Notice;
use crate::flags::Controllers;
use crate::problem::Problem;

const LONGEST_LABEL: usize = 63;
const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const REGION: &str = "topology.kubernetes.io/region";
const ZONE: &str = "topology.kubernetes.io/zone";

/// What the panel says of a Node's instance. A failed read never gets here.
pub enum Seen {
    NotAsked,
    Instance { id: String, instance: Instance },
    Gone { id: String },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    SetAddresses(Vec<Address>),
    Initialise { provider_id: String, labels: BTreeMap<&'static str, String> },
    MarkShutDown,
    MarkRunning,
    Delete,
}

pub fn plan(node: &Node, seen: &Seen, config: &CloudConfig, parts: Controllers) -> Result<Vec<Step>, Problem> {
    let is_marked = node.has_taint(SHUTDOWN_TAINT);
    let may_retire = parts.node_lifecycle && !node.ready;
    let mut steps = Vec::from_iter((parts.node_lifecycle && node.ready && is_marked).then_some(Step::MarkRunning));
    match seen {
        // An instance that we only matched to the Node proves nothing by its absence.
        Seen::Gone { id } if may_retire && node.provider_id.as_ref() == Some(id) => steps.push(Step::Delete),
        Seen::Gone { id } => {
            let message =
                format!("the panel has no instance {id} in this cluster; check the Node's provider ID and cluster-id");
            return Err(Problem::new("InstanceNotFound", message));
        }
        Seen::Instance { instance, .. } if may_retire && instance.shutdown => {
            steps.extend((!is_marked).then_some(Step::MarkShutDown));
        }
        Seen::Instance { id, instance } if parts.node => {
            // Addresses go first, so that no pod lands on a Node that has none.
            steps.extend(addresses(node, instance, config.address_family)?.map(Step::SetAddresses));
            if node.has_taint(UNINITIALIZED_TAINT) || node.provider_id.is_none() {
                steps.push(Step::Initialise { provider_id: id.clone(), labels: labels(instance, config) });
            }
        }
        Seen::Instance { .. } | Seen::NotAsked => {}
    }
    Ok(steps)
}

/// `None` if the Node has them already, in any order.
fn addresses(node: &Node, instance: &Instance, family: AddressFamily) -> Result<Option<Vec<Address>>, Problem> {
    let ip = |address: &Address| address.address.parse::<IpAddr>().ok();
    let mut wanted = Vec::new();
    for shown in &instance.addresses {
        let address = Address { kind: shown.kind.clone(), address: shown.address.clone() };
        if is_well_formed(&address) && ip(&address).is_none_or(|ip| family.includes(ip)) && !wanted.contains(&address) {
            wanted.push(address);
        }
    }
    if wanted.is_empty() {
        return Ok(None);
    }

    let mut chosen = Vec::new();
    for provided in node.provided_ip.iter().flat_map(|list| list.split(',')).map(str::trim) {
        let provided_ip = provided.parse::<IpAddr>().ok();
        let before = chosen.len();
        chosen.extend(wanted.iter().filter(|address| provided_ip.is_some() && ip(address) == provided_ip).cloned());
        // `0.0.0.0` and `::` only name a family.
        if chosen.len() == before && !provided_ip.is_some_and(|ip| ip.is_unspecified()) {
            let message = format!(
                "the kubelet's --node-ip {provided} is not among the instance's addresses ({}); correct or remove it",
                list(&wanted)
            );
            return Err(Problem::new("InvalidNodeIP", message));
        }
    }
    wanted.retain(|address| !chosen.iter().any(|chosen: &Address| chosen.kind == address.kind));
    chosen.extend(wanted);
    if !chosen.iter().any(|address| address.kind == "Hostname") {
        chosen.extend(node.addresses.iter().find(|address| address.kind == "Hostname").cloned());
    }
    Ok((BTreeSet::from_iter(&chosen) != BTreeSet::from_iter(&node.addresses)).then_some(chosen))
}

/// The API server stores any text as a Node's address, and kubectl and network plugins use it as it is.
fn is_well_formed(Address { kind, address }: &Address) -> bool {
    let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_ip = address.parse::<IpAddr>().is_ok();
    match kind.as_str() {
        "InternalIP" | "ExternalIP" => is_ip,
        _ => is_name(kind) && (is_ip || is_name(address)),
    }
}

/// Each label that initialising the Node would change, as `key: old -> new`. Labels are set only then, so on a Node
/// that the stock controller initialised these show how its successor will differ: the stock controller sets no zone.
pub fn label_changes(node: &Node, instance: &Instance, config: &CloudConfig) -> Vec<String> {
    let (have, wanted) = (&node.cloud_labels, labels(instance, config));
    let mut changes = Vec::new();
    for (key, old) in [(INSTANCE_TYPE, &have.instance_type), (REGION, &have.region), (ZONE, &have.zone)] {
        if let Some(new) = wanted.get(key)
            && old.as_ref() != Some(new)
        {
            changes.push(format!("{key}: {} -> {new}", old.as_deref().unwrap_or("(none)")));
        }
    }
    changes
}

fn labels(instance: &Instance, config: &CloudConfig) -> BTreeMap<&'static str, String> {
    let region = Some(&instance.region).filter(|region| !region.is_empty()).or(config.region.as_ref());
    let zone = config.zone.as_ref().filter(|_| config.zone != config.region).or(region);
    let values = [
        ([INSTANCE_TYPE, "beta.kubernetes.io/instance-type"], Some(&instance.instance_type)),
        ([REGION, "failure-domain.beta.kubernetes.io/region"], region),
        ([ZONE, "failure-domain.beta.kubernetes.io/zone"], zone),
    ];
    let labels = values
        .into_iter()
        .flat_map(|(keys, value)| keys.map(|key| (key, label_value(value.map_or("", String::as_str)))));
    labels.filter(|(_, value)| !value.is_empty()).collect()
}

/// The panel's names are free text, and one bad label would keep the Node tainted.
fn label_value(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).filter(|word| !word.is_empty());
    let mut value = words.collect::<Vec<_>>().join("-");
    value.truncate(LONGEST_LABEL);
    value.trim_matches(['-', '_', '.']).to_owned()
}

fn list(addresses: &[Address]) -> String {
    addresses.iter().map(|own| format!("{} {}", own.kind, own.address)).collect::<Vec<_>>().join(", ")
}

impl Step {
    pub fn notice(&self) -> Option<Notice> {
        match self {
            Self::Initialise { .. } => Some(Notice::normal("Synced", "Node synced successfully")),
            Self::MarkShutDown => Some(Notice::normal(
                "NodeShutDown",
                "The instance is shut down, so the Node is tainted until it is Ready",
            )),
            Self::Delete => {
                Some(Notice::normal("DeletingNode", "Deleting the Node, because its instance no longer exists"))
            }
            Self::SetAddresses(_) | Self::MarkRunning => None,
        }
    }
}

/// Completes "would ...".
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetAddresses(addresses) => write!(f, "set the addresses to {}", list(addresses)),
            Self::Initialise { provider_id, labels } => {
                write!(f, "initialise it as {provider_id}")?;
                labels
                    .iter()
                    .filter(|(key, _)| !key.contains("beta"))
                    .try_for_each(|(key, value)| write!(f, ", {key}={value}"))
            }
            Self::MarkShutDown => f.write_str("add the shutdown taint"),
            Self::MarkRunning => f.write_str("remove the shutdown taint"),
            Self::Delete => f.write_str("delete it, since its instance is gone"),
        }
    }
}

#[cfg(test)]
mod tests {
    use hypervisor_panel::controller;

    use super::*;

    const ALL: Controllers = Controllers { node: true, node_lifecycle: true, service: true };

    fn instance() -> Instance {
        let addresses = [
            ("InternalIP", "10.0.0.1"),
            ("InternalIP", "10.0.0.2"),
            ("InternalIP", "fd00::1"),
            ("ExternalIP", "203.0.113.1"),
        ];
        let addresses =
            addresses.map(|(kind, address)| controller::Address { kind: kind.into(), address: address.into() });
        Instance { addresses: addresses.into(), exists: true, ..Instance::default() }
    }

    #[test]
    fn addresses_follow_the_kubelets_node_ip_and_the_family() {
        for (provided, family, expected) in [
            (None, AddressFamily::DualStack, "10.0.0.1 10.0.0.2 fd00::1 203.0.113.1"),
            (None, AddressFamily::Ipv4, "10.0.0.1 10.0.0.2 203.0.113.1"),
            (None, AddressFamily::Ipv6, "fd00::1"),
            (Some("10.0.0.2"), AddressFamily::DualStack, "10.0.0.2 203.0.113.1"),
            (Some("fd00:0::1,10.0.0.2"), AddressFamily::DualStack, "fd00::1 10.0.0.2 203.0.113.1"),
            (Some("0.0.0.0"), AddressFamily::Ipv4, "10.0.0.1 10.0.0.2 203.0.113.1"),
        ] {
            let node = Node { provided_ip: provided.map(String::from), ..Node::default() };
            let chosen = addresses(&node, &instance(), family).unwrap().unwrap();
            assert_eq!(chosen.iter().map(|own| own.address.as_str()).collect::<Vec<_>>().join(" "), expected);
        }
        for wrong in ["10.9.9.9", "eth0"] {
            let node = Node { provided_ip: Some(wrong.into()), ..Node::default() };
            assert_eq!(addresses(&node, &instance(), AddressFamily::DualStack).unwrap_err().reason, "InvalidNodeIP");
        }
    }

    #[test]
    fn reordered_or_missing_addresses_change_nothing() {
        let mut node = Node::default();
        node.addresses = addresses(&node, &instance(), AddressFamily::DualStack).unwrap().unwrap();
        node.addresses.reverse();
        assert_eq!(addresses(&node, &instance(), AddressFamily::DualStack), Ok(None));
        assert_eq!(addresses(&node, &Instance::default(), AddressFamily::DualStack), Ok(None));
    }

    #[test]
    fn only_a_node_that_is_not_ready_and_names_the_missing_instance_is_deleted() {
        let gone = Seen::Gone { id: "hypervisor:///a".into() };
        let node = |ready, id: Option<&str>| Node { ready, provider_id: id.map(String::from), ..Node::default() };
        let plan = |node: Node, parts| plan(&node, &gone, &CloudConfig::default(), parts).ok();
        assert_eq!(plan(node(false, Some("hypervisor:///a")), ALL), Some(vec![Step::Delete]));
        assert_eq!(plan(node(true, Some("hypervisor:///a")), ALL), None);
        assert_eq!(plan(node(false, None), ALL), None);
        assert_eq!(plan(node(false, Some("hypervisor:///a")), Controllers { node_lifecycle: false, ..ALL }), None);
    }

    #[test]
    fn an_address_that_is_not_one_is_left_out() {
        let shown = [
            ("InternalIP", "10.0.0.1 INFO forged"),
            ("ExternalIP", "example.com"),
            ("Hostname", "two words"),
            ("Odd kind", "10.0.0.3"),
            ("InternalDNS", "node-1.internal"),
        ];
        let shown = shown.map(|(kind, address)| controller::Address { kind: kind.into(), address: address.into() });
        let instance = Instance { addresses: shown.into(), ..instance() };
        let chosen = addresses(&Node::default(), &instance, AddressFamily::DualStack).unwrap().unwrap();
        assert_eq!(list(&chosen), "InternalDNS node-1.internal");
    }

    #[test]
    fn only_labels_that_would_get_another_value_are_changes() {
        let instance = Instance { region: "fra1".into(), instance_type: "std-4g".into(), ..instance() };
        let mut node = Node::default();
        node.cloud_labels.region = Some("fra1".into());
        node.cloud_labels.instance_type = Some("big".into());
        assert_eq!(
            label_changes(&node, &instance, &CloudConfig::default()),
            ["node.kubernetes.io/instance-type: big -> std-4g", "topology.kubernetes.io/zone: (none) -> fra1"]
        );
        assert!(label_changes(&node, &Instance::default(), &CloudConfig::default()).is_empty());
    }

    #[test]
    fn free_text_becomes_a_valid_label() {
        for (text, expected) in
            [("Frankfurt (DE) 1", "Frankfurt-DE-1"), ("std_4.g", "std_4.g"), ("-Zürich-", "Z-rich"), ("東京", "")]
        {
            assert_eq!(label_value(text), expected);
        }
        assert_eq!(label_value(&format!("{} b", "a".repeat(62))), "a".repeat(62));
    }
}
