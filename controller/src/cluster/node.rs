//! What the controller keeps of a Node.

use std::collections::BTreeMap;

use hypervisor_core::Labels;
use k8s_openapi::api::core::v1 as core;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Identity, Object};

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub id: Identity,
    pub provider_id: Option<String>,
    pub taints: Vec<Taint>,
    pub addresses: Vec<Address>,
    pub ready: bool,
    /// Whether it is to get no traffic from load balancers.
    pub excluded: bool,
    /// The kubelet's `--node-ip`.
    pub provided_ip: Option<String>,
    /// The label that names its instance.
    pub instance_label: Option<String>,
    pub cloud_labels: CloudLabels,
    pub labels: Labels,
}

/// The labels that a cloud controller sets, under their stable names.
#[derive(Clone, Debug, Default)]
pub struct CloudLabels {
    pub instance_type: Option<String>,
    pub region: Option<String>,
    pub zone: Option<String>,
}

/// Taints are written back as a whole list, so all but the key is kept as it came. That includes a `timeAdded` that
/// Go can store and jiff cannot hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Taint {
    #[serde(default)]
    pub key: String,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(rename = "type")]
    pub kind: String,
    pub address: String,
}

impl Node {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }
}

impl Object for Node {
    type Kind = core::Node;

    fn id(&self) -> &Identity {
        &self.id
    }
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let is_false = |value: &str| matches!(value, "false" | "False" | "FALSE" | "f" | "F" | "0");
        let Metadata { name, uid, resource_version, deletion_timestamp, labels, annotations } = metadata;
        let label = |key: &str| labels.get(key).cloned();
        Self {
            id: Identity { namespace: String::new(), name, uid, resource_version },
            provider_id: Some(spec.provider_id).filter(|id| !id.is_empty()),
            excluded: label("node.kubernetes.io/exclude-from-external-load-balancers")
                .is_some_and(|value| !is_false(&value))
                || deletion_timestamp.is_some()
                || spec.taints.iter().any(|taint| taint.key == AUTOSCALER_TAINT),
            taints: spec.taints,
            addresses: status.addresses,
            ready: status.conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "True"),
            provided_ip: annotations.provided_ip.filter(|ip| !ip.is_empty()),
            instance_label: label("hypervisor.io/instance").filter(|name| !name.is_empty()),
            cloud_labels: CloudLabels {
                instance_type: label("node.kubernetes.io/instance-type"),
                region: label("topology.kubernetes.io/region"),
                zone: label("topology.kubernetes.io/zone"),
            },
            labels: Labels::new(labels.iter().map(|(key, value)| (key.as_str(), value.as_str()))),
        }
    }
}

/// The API's JSON. Images, managed fields and all else that is not named here is skipped without being allocated.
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
    name: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<IgnoredAny>,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "alpha.kubernetes.io/provided-node-ip")]
    provided_ip: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Vec<Address>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}
