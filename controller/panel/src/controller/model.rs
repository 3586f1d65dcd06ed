//! What the controller API takes and returns.

use std::collections::BTreeMap;
use std::fmt;

pub use hypervisor_core::PROVIDER_ID_PREFIX;
use serde::{Deserialize, Serialize};

use crate::lenient;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct LoadBalancer {
    #[serde(deserialize_with = "lenient::exact_id")]
    pub id: String,
    /// Kept as text, because the list of words is not certain.
    #[serde(default, deserialize_with = "lenient::text")]
    pub status: String,
    #[serde(default, deserialize_with = "lenient::optional_text")]
    pub public_ip: Option<String>,
    #[serde(default, deserialize_with = "lenient::nullable")]
    pub ports: Vec<Port>,
    #[serde(default, deserialize_with = "lenient::nullable")]
    pub hosts: Vec<Host>,
    #[serde(default, deserialize_with = "lenient::text")]
    pub plan_name: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub service_uid: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub service_namespace: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub service_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Port {
    pub port: u16,
    /// The Service's NodePort.
    pub target_port: u16,
    #[serde(default, deserialize_with = "lenient::text")]
    pub protocol: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Host {
    /// The provider ID without its scheme.
    #[serde(deserialize_with = "lenient::id")]
    pub uuid: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub instance_id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub internal_ip: String,
}

impl Host {
    pub fn provider_id(&self) -> String {
        format!("{PROVIDER_ID_PREFIX}{}", self.uuid)
    }
}

/// Annotations by full key under the panel's prefix. `Debug` shows only the keys, since a value may be a private key.
#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Annotations(pub BTreeMap<String, String>);

impl fmt::Debug for Annotations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Create {
    pub service_uid: String,
    pub service_namespace: String,
    pub service_name: String,
    pub annotations: Annotations,
    pub ports: Vec<Port>,
    pub node_provider_ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_node_port: Option<u16>,
}

/// What is `None` is not sent, and stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Update {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<Annotations>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ports: Option<Vec<Port>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_provider_ids: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_node_port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Split {
    pub frontend_port: u16,
    pub entries: Vec<SplitEntry>,
    /// The routing rule, or `None` for the port's default backend.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub rule: Option<Match>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SplitEntry {
    pub ref_name: String,
    pub ref_namespace: String,
    pub weight: u16,
    pub node_port: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_node_port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Match {
    /// `sni`, `host` or `path`.
    #[serde(rename = "type")]
    pub kind: String,
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Instance {
    #[serde(default, deserialize_with = "lenient::text")]
    pub provider_id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub instance_type: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub region: String,
    #[serde(default, deserialize_with = "lenient::nullable")]
    pub addresses: Vec<Address>,
    /// A reply without it is an error, so that no stray JSON object can pass for a deleted instance.
    #[serde(deserialize_with = "lenient::flag")]
    pub exists: bool,
    #[serde(default, deserialize_with = "lenient::optional_flag")]
    pub shutdown: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Address {
    /// As on a Node: `InternalIP`, `ExternalIP` or `Hostname`.
    #[serde(rename = "type", deserialize_with = "lenient::text")]
    pub kind: String,
    #[serde(deserialize_with = "lenient::text")]
    pub address: String,
}
