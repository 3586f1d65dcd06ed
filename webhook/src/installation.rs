//! How this installation is set up.

use std::collections::BTreeMap;

use ipnet::IpNet;

pub type Map = BTreeMap<String, String>;

/// What flags and the cloud config say.
#[derive(Clone, Debug)]
pub struct Installation {
    pub own_prefix: String,
    pub panel_prefix: String,
    pub load_balancer_class: String,
    /// Default annotations, by bare key.
    pub defaults: Map,
    pub classes: BTreeMap<String, Map>,
    /// The public addresses that the operator declares to be the account's.
    pub owned: Vec<IpNet>,
    /// The answers to the `installation` lookup.
    pub facts: Map,
    /// The namespaces in which the controller may read Secrets. If there is none, `tls-secrets` holds for all.
    pub tls_secret_namespaces: Vec<String>,
}

impl Default for Installation {
    fn default() -> Self {
        Self {
            own_prefix: "lb.hypervisor.io/".into(),
            panel_prefix: "service.beta.kubernetes.io/managed-loadbalancer-".into(),
            load_balancer_class: "lb.hypervisor.io/haproxy".into(),
            defaults: Map::new(),
            classes: BTreeMap::new(),
            owned: Vec::new(),
            facts: Map::new(),
            tls_secret_namespaces: Vec::new(),
        }
    }
}

impl Installation {
    /// The answer to the `installation` lookup, for a Service in `namespace`.
    pub fn fact(&self, name: &str, namespace: &str) -> Option<String> {
        if name == "tls-secrets" && !self.tls_secret_namespaces.is_empty() {
            return Some(self.tls_secret_namespaces.iter().any(|listed| listed == namespace).to_string());
        }
        self.facts.get(name).cloned()
    }
}
