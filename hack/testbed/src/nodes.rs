//! Nodes as a kubelet registers them, each with its instance in the panel.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Node;
use panel_sim::Instance;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{Api, Bed, eventually};

/// The taint that a kubelet with `--cloud-provider=external` registers with.
pub const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// A Node and its instance, to be changed at will before [`Bed::register`].
#[derive(Clone, Debug)]
pub struct NodeSpec {
    pub instance: Instance,
    pub manifest: Value,
}

impl NodeSpec {
    /// Leaves out a field of its spec: `providerID` or `taints`.
    #[must_use]
    pub fn without(mut self, field: &str) -> Self {
        self.manifest["spec"][field] = Value::Null;
        self
    }

    #[must_use]
    pub fn not_ready(mut self) -> Self {
        self.manifest["status"]["conditions"] = conditions(false);
        self
    }
}

impl Bed {
    /// A Ready Node with a provider ID and the uninitialised taint, at a loopback address of its own.
    pub fn node_spec(&self, name: &str) -> NodeSpec {
        let mut nodes = self.nodes.lock();
        let address = self.network.node(nodes.len().try_into().unwrap_or(u16::MAX));
        nodes.push(address);
        let instance = Instance::new(name, address);
        let taint = json!({"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"});
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "spec": {"providerID": instance.provider_id(), "taints": [taint]},
            "status": {"conditions": conditions(true), "addresses": [{"type": "Hostname", "address": name}]},
        });
        NodeSpec { instance, manifest }
    }

    /// Adds the instance to the panel, then the Node to the cluster. Returns the provider ID.
    pub async fn register(&self, node: NodeSpec) -> Result<String> {
        let provider_id = self.panel.edit(|state| state.add_instance(node.instance));
        self.request(Method::POST, "/api/v1/nodes", "application/json", &node.manifest).await?.object::<Value>()?;
        Ok(provider_id)
    }

    /// Registers a [`Self::node_spec`] as it is. Returns the provider ID.
    pub async fn add_node(&self, name: &str) -> Result<String> {
        self.register(self.node_spec(name)).await
    }
}

impl Api {
    pub async fn node(&self, name: &str) -> Result<Node> {
        self.get(&format!("/api/v1/nodes/{name}")).await
    }

    /// The keys of a Node's taints.
    pub async fn taints(&self, name: &str) -> Result<Vec<String>> {
        let taints = self.node(name).await?.spec.and_then(|spec| spec.taints).unwrap_or_default();
        Ok(taints.into_iter().map(|taint| taint.key).collect())
    }

    /// Waits until a Node has lost the uninitialised taint and has an internal address.
    pub async fn initialised(&self, name: &str) -> Result<Node> {
        eventually(&format!("{name} to be initialised"), async || {
            ensure!(!self.taints(name).await?.iter().any(|key| key == UNINITIALIZED), "it is still tainted");
            let node = self.node(name).await?;
            let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
            ensure!(addresses.any(|address| address.type_ == "InternalIP"), "it has no internal address");
            Ok(node)
        })
        .await
    }

    /// Posts its status, as a kubelet does. Each call is a change, even if readiness stays as it was.
    pub async fn set_ready(&self, name: &str, ready: bool) -> Result<()> {
        let patch = json!({"status": {"conditions": conditions(ready)}});
        self.patch(&format!("/api/v1/nodes/{name}/status"), &patch).await?.object::<Value>().map(drop)
    }
}

fn conditions(ready: bool) -> Value {
    let status = if ready { "True" } else { "False" };
    json!([{"type": "Ready", "status": status, "message": format!("heartbeat {}", uuid::Uuid::new_v4())}])
}
