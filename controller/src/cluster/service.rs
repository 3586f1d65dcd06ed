//! What the controller keeps of a Service.
//!
//! The API server validates less than its schema says: a condition may lack any field, and an `ExternalName` Service
//! may have any number as a NodePort. Whatever it can store must decode here.

use std::collections::BTreeMap;
use std::net::IpAddr;

use hypervisor_annotations::{Port, TargetPort};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Identity, Object};

/// The one that every cloud controller manager uses, so that each can clean up after the other.
pub const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Service {
    pub id: Identity,
    /// What its owner wrote. Labels and status are left out, and so are the annotations of other types of Service.
    pub spec: hypervisor_annotations::Service,
    pub health_check_node_port: Option<u16>,
    pub deleting: bool,
    pub has_finalizer: bool,
    pub ingress: Vec<Ingress>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
}

impl Ingress {
    /// HAProxy ends each connection, so kube-proxy must not take a short cut past it.
    pub fn proxy(address: IpAddr) -> Self {
        Self { ip: Some(address.to_string()), ip_mode: Some("Proxy".into()), hostname: None }
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.ip.as_ref()?.parse().ok()
    }
}

impl Service {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}

impl Object for Service {
    type Kind = core::Service;

    fn id(&self) -> &Identity {
        &self.id
    }
}

impl From<Wire> for Service {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let Metadata { namespace, name, uid, resource_version, deletion_timestamp, finalizers, annotations } = metadata;
        let is_read = |(key, _): &(String, String)| {
            spec.kind == "LoadBalancer" && key != "kubectl.kubernetes.io/last-applied-configuration"
        };
        let annotations = annotations.into_iter().filter(is_read).collect();
        Self {
            spec: hypervisor_annotations::Service {
                namespace: namespace.clone(),
                name: name.clone(),
                annotations,
                service_type: spec.kind,
                ports: spec.ports.into_iter().map(Port::from).collect(),
                load_balancer_class: spec.load_balancer_class,
                load_balancer_ip: spec.load_balancer_ip,
                load_balancer_source_ranges: spec.load_balancer_source_ranges,
                allocate_load_balancer_node_ports: spec.allocate_load_balancer_node_ports.unwrap_or(true),
                external_traffic_policy: spec.external_traffic_policy,
                ..Default::default()
            },
            id: Identity { namespace, name, uid, resource_version },
            health_check_node_port: spec.health_check_node_port.and_then(port_number),
            deleting: deletion_timestamp.is_some(),
            has_finalizer: finalizers.iter().any(|finalizer| finalizer == FINALIZER),
            ingress: status.load_balancer.ingress,
            conditions: status.conditions.into_iter().map(Condition::from).collect(),
        }
    }
}

impl From<WirePort> for Port {
    fn from(WirePort { name, protocol, port, target_port, node_port }: WirePort) -> Self {
        let port = port_number(port).unwrap_or_default();
        let target_port = match target_port {
            Some(IntOrString::String(name)) => TargetPort::Name(name),
            Some(IntOrString::Int(number)) => TargetPort::Number(number.try_into().unwrap_or(port)),
            None => TargetPort::Number(port),
        };
        Self { name, protocol, port, target_port, node_port: node_port.and_then(port_number) }
    }
}

fn port_number(number: i32) -> Option<u16> {
    number.try_into().ok()
}

impl From<WireCondition> for Condition {
    fn from(WireCondition { kind, status, reason, message, last_transition_time }: WireCondition) -> Self {
        let since = last_transition_time.and_then(|time| time.parse().ok()).unwrap_or(jiff::Timestamp::UNIX_EPOCH);
        Self { type_: kind, status, reason, message, last_transition_time: Time(since), observed_generation: None }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Vec<String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(rename = "type")]
    kind: String,
    ports: Vec<WirePort>,
    load_balancer_class: Option<String>,
    #[serde(rename = "loadBalancerIP")]
    load_balancer_ip: Option<String>,
    load_balancer_source_ranges: Vec<String>,
    allocate_load_balancer_node_ports: Option<bool>,
    external_traffic_policy: String,
    health_check_node_port: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePort {
    name: String,
    protocol: String,
    port: i32,
    target_port: Option<IntOrString>,
    node_port: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancerStatus,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    /// Text, because Go stores times that jiff cannot hold, such as the last day of the year 9999.
    last_transition_time: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancerStatus {
    ingress: Vec<Ingress>,
}
