//! A load balancer as the panel keeps it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Instant,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Match, MatchKind, Rule, Settings};

#[derive(Clone, Debug)]
pub struct LoadBalancer {
    pub id: String,
    /// The VM that it runs on.
    pub instance_id: String,
    /// `provisioning`, then `running`. Any other word that a test puts here stays.
    pub status: String,
    pub service_uid: String,
    pub service_namespace: String,
    pub service_name: String,
    pub plan: String,
    /// None if it is internal.
    pub public_ip: Option<IpAddr>,
    /// The VM's addresses in the VPC, starting with the one that the panel gave it.
    pub private_ips: Vec<Ipv4Addr>,
    /// What it was sent under the panel's prefix, by bare key.
    pub annotations: BTreeMap<String, String>,
    /// What those annotations mean.
    pub settings: Settings,
    /// These outlive their annotation.
    pub rules: Vec<Rule>,
    pub ports: Vec<Port>,
    /// Provider IDs.
    pub hosts: BTreeSet<String>,
    /// `Cluster` or `Local`.
    pub external_traffic_policy: String,
    /// Set only under `Local`.
    pub health_check_node_port: Option<u16>,
    pub splits: BTreeMap<Target, Vec<Entry>>,
    /// The hosts at the time that each split was sent, if later changes of hosts do not reach it.
    pub(crate) split_hosts: BTreeMap<Target, BTreeSet<String>>,
    pub(crate) loopback: Ipv4Addr,
    pub(crate) created: Instant,
    pub(crate) create_bodies: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Port {
    pub port: u16,
    /// The NodePort.
    pub target_port: u16,
    pub protocol: String,
}

/// What a split divides: a port's default backend, or one rule's.
pub type Target = (u16, Option<Match>);

/// One child's share of a split.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub ref_name: String,
    pub ref_namespace: String,
    pub weight: u16,
    #[serde(default)]
    pub node_port: u16,
    pub health_check_node_port: Option<u16>,
}

impl LoadBalancer {
    /// Where its HAProxy takes connections for a port.
    ///
    /// The address is on loopback, and is the public one unless that was pinned. Only root may listen below 1024,
    /// so those ports are moved up by 10000 for everyone: 80 is at 10080, and 443 at 10443.
    pub fn endpoint(&self, port: u16) -> SocketAddr {
        (self.loopback, if port < 1024 { port + 10000 } else { port }).into()
    }

    /// The children and weights of a port's default split, in the order sent. Empty if it has none.
    pub fn weights(&self, port: u16) -> Vec<(&str, u16)> {
        self.weights_of(&(port, None))
    }

    /// The same for one rule's split.
    pub fn rule_weights(&self, port: u16, kind: MatchKind, value: &str) -> Vec<(&str, u16)> {
        self.weights_of(&(port, Some(Match { kind, value: value.into() })))
    }

    /// The hosts that get the traffic of a port, as in `&(80, None)`, or of one rule.
    pub fn backend_hosts(&self, target: &Target) -> &BTreeSet<String> {
        match self.split_hosts.get(target) {
            Some(hosts) if self.splits.contains_key(target) => hosts,
            _ => &self.hosts,
        }
    }

    /// Whether some split has a weight above 256, which HAProxy refuses.
    pub fn has_oversized_weight(&self) -> bool {
        self.splits.values().flatten().any(|entry| entry.weight > 256)
    }

    fn weights_of(&self, target: &Target) -> Vec<(&str, u16)> {
        self.splits.get(target).into_iter().flatten().map(|entry| (entry.ref_name.as_str(), entry.weight)).collect()
    }

    pub(crate) fn has(&self, (port, matches): &Target) -> bool {
        match matches {
            None => self.ports.iter().any(|own| own.port == *port),
            Some(matches) => self.rules.iter().any(|rule| rule.port == *port && rule.matches == *matches),
        }
    }
}
