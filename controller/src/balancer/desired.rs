//! Parses a Service, its children, its certificates and the Nodes into what its load balancer should be.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use hypervisor_annotations::{Annotations, Entry, Key, Match, Outgoing};
use hypervisor_panel::controller::Port;
use sha2::{Digest, Sha256};

use super::certificates::{self, Certificates};
use super::hosts::Hosts;
use super::plan::Observed;
use super::record::Record;
use super::splits::{Splits, Target};
use crate::cluster::Service;
use crate::problem::Problem;

/// Settings, hosts and splits fail apart: a mistake in one holds up neither of the others.
#[derive(Clone, Debug)]
pub struct Desired {
    pub settings: Result<Arc<Settings>, Problem>,
    pub hosts: Hosts,
    pub splits: Splits,
    /// `None` if a mistake hides how the load balancer is to be reached.
    pub reach: Option<Reach>,
    /// What the load balancer has to do without.
    pub shortfalls: Vec<Problem>,
    /// Worth a Warning, and no more.
    pub doubts: Vec<Problem>,
}

/// What one create or update carries.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// By bare key.
    pub keys: BTreeMap<String, String>,
    /// Defaults for keys that have been removed, in case the panel merges.
    pub resets: BTreeMap<String, String>,
    pub fixed: BTreeMap<String, String>,
    pub ports: Vec<Port>,
    pub traffic_policy: String,
    pub health_check_port: Option<u16>,
    /// The routing rules that the panel has afterwards. `None` if it keeps those that it had.
    pub rules: Option<BTreeSet<Target>>,
    /// Of all the above but resets and the weights of splits.
    pub fingerprint: String,
}

#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub internal: bool,
    pub private_address: Option<IpAddr>,
    pub hostname: Option<String>,
}

/// All that is read, apart from the children.
pub struct Inputs<'a> {
    pub service: &'a Service,
    pub annotations: &'a Annotations<'a>,
    pub record: &'a Record,
    pub observed: Option<&'a Observed>,
    pub hosts: Hosts,
    pub certificates: &'a Certificates,
}

impl Desired {
    pub fn parse(inputs: Inputs, find_child: impl FnMut(&str) -> Option<Arc<Service>>) -> Self {
        let Inputs { service, annotations, record, observed, hosts, certificates } = inputs;
        let mut outgoing = annotations.outgoing();
        let mut splits = Splits::read(service, annotations, record, find_child);
        let tls = certificates::attach(&mut outgoing, service, annotations, certificates);
        splits.wanted.retain(|target, _| !tls.withheld.contains(&target.port));

        let unserved = service.spec.ports.iter().filter(|port| port.node_port.is_none()).map(|port| {
            format!(
                "port {} has no NodePort; set its nodePort, or remove allocateLoadBalancerNodePorts: false",
                port.port
            )
        });
        let refusal =
            Problem::listing("InvalidService", outgoing.refused.iter().map(ToString::to_string).chain(unserved));
        // Leaving a port out is fine until it has a certificate, but must not take away one that is serving.
        let is_served = |port: &u16| observed.is_some_and(|have| have.ports.iter().any(|(served, _)| served == port));
        let must_wait = tls.withheld.iter().any(is_served)
            || service.spec.ports.iter().all(|port| tls.withheld.contains(&port.port));
        let settings = match refusal.or_else(|| tls.problem.clone().filter(|_| must_wait)) {
            Some(problem) => Err(problem),
            None => Ok(Arc::new(Settings::new(service, annotations, record, &outgoing, &tls.withheld))),
        };

        let odd = outgoing.odd.iter().map(|finding| Problem::new("DoubtfulAnnotation", finding.to_string()));
        let doubts = odd.chain(unsupported_ports(service)).chain(changed_fixed_keys(&outgoing, record)).collect();
        Self {
            settings,
            shortfalls: tls.problem.into_iter().chain(hosts.problem()).collect(),
            hosts,
            splits,
            reach: Reach::read(annotations),
            doubts,
        }
    }
}

impl Settings {
    fn new(
        service: &Service,
        annotations: &Annotations,
        record: &Record,
        outgoing: &Outgoing,
        withheld: &BTreeSet<u16>,
    ) -> Self {
        let served = service.spec.ports.iter().filter(|port| !withheld.contains(&port.port));
        let ports: Vec<_> = served
            .filter_map(|port| {
                Some(Port { port: port.port, target_port: port.node_port?, protocol: port.protocol.clone() })
            })
            .collect();
        let (traffic_policy, health_check_port) =
            (&service.spec.external_traffic_policy, service.health_check_node_port);
        let unordered: BTreeSet<_> = ports.iter().map(|port| (port.port, port.target_port, &port.protocol)).collect();
        let content = serde_json::to_vec(&(outgoing.without_weights(), unordered, traffic_policy, health_check_port));

        let removed = record.keys.iter().filter(|key| !outgoing.keys.contains_key(*key));
        let rules = annotations.rules().iter().filter_map(|rule| {
            let matcher = Match { kind: rule.kind?.value, value: rule.value.as_ref()?.value.clone() };
            Some(Target::new(rule.port?.value, Some(&matcher)))
        });
        let sets_rules = outgoing.keys.contains_key(Key::RoutingRules.name())
            && annotations.get(Key::RoutingRules).is_some_and(Entry::is_valid);
        Self {
            keys: outgoing.keys.clone(),
            resets: removed.filter_map(|key| Some((key.clone(), annotations.reset_value(key)?))).collect(),
            fixed: outgoing.create_only(),
            traffic_policy: traffic_policy.clone(),
            health_check_port,
            rules: sets_rules.then(|| rules.collect()),
            fingerprint: hex::encode(&Sha256::digest(content.unwrap_or_default())[..12]),
            ports,
        }
    }

    /// Whether traffic can reach `target` once these settings are in force.
    pub fn routes_to(&self, target: &Target) -> bool {
        let has_rule = target.rule.is_none() || self.rules.as_ref().is_none_or(|rules| rules.contains(target));
        has_rule && self.ports.iter().any(|port| port.port == target.port && port.protocol == "TCP")
    }
}

/// Leaves out the values, since one may be a private key.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings").field("keys", &self.keys.keys()).field("ports", &self.ports).finish_non_exhaustive()
    }
}

impl Reach {
    fn read(annotations: &Annotations) -> Option<Self> {
        let is_readable = |key| annotations.get(key).is_none_or(Entry::is_valid);
        let is_clear = is_readable(Key::Hostname) && is_readable(Key::PrivateIpv4) && !annotations.lacks_class();
        is_clear.then(|| Self {
            internal: !annotations.is_public(),
            private_address: annotations.address(Key::PrivateIpv4),
            hostname: annotations.text(Key::Hostname).map(str::to_owned),
        })
    }
}

/// The create-only keys of a load balancer that somebody else made. Our defaults had no part in it.
pub fn adopted_keys(annotations: &Annotations, plan: &str) -> BTreeMap<String, String> {
    let own = annotations
        .entries()
        .filter(|entry| entry.is_own() && entry.name.is_some_and(|name| name.key.spec().create_only));
    let mut keys: BTreeMap<_, _> = own.filter_map(|entry| Some((entry.bare.to_owned(), entry.canonical()?))).collect();
    if !plan.is_empty() {
        keys.entry(Key::Plan.name().to_owned()).or_insert_with(|| plan.to_owned());
    }
    keys
}

fn unsupported_ports(service: &Service) -> impl Iterator<Item = Problem> {
    service.spec.ports.iter().filter(|port| port.protocol != "TCP").map(|port| {
        let message =
            format!("port {} is {}, and may carry no traffic: HAProxy forwards TCP", port.port, port.protocol);
        Problem::new("UnsupportedProtocol", message)
    })
}

fn changed_fixed_keys(outgoing: &Outgoing, record: &Record) -> impl Iterator<Item = Problem> {
    record.fixed.iter().filter(|_| record.id.is_some()).filter_map(|(key, created)| {
        let now = outgoing.keys.get(key).filter(|now| *now != created)?;
        let message =
            format!("{key} was {created} at creation and cannot become {now}; make a new Service to change it");
        Some(Problem::new("CreateOnlyKeyChanged", message))
    })
}
