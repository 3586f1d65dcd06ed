//! Services: writing them briefly, and reading what became of them.
//!
//! A Service is named `NAME` in the namespace `default`, or `NAMESPACE/NAME`.

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::Service, apimachinery::pkg::apis::meta::v1::Condition};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Api, eventually};

/// A Service's manifest, for [`Api::apply`].
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Svc(pub Value);

impl Svc {
    /// Of type LoadBalancer, with port 80 and the plan `std-1g`.
    pub fn load_balancer(name: &str) -> Self {
        Self::of_type(name, "LoadBalancer").set("plan", "std-1g")
    }

    /// Of type NodePort, with port 80.
    pub fn node_port(name: &str) -> Self {
        Self::of_type(name, "NodePort")
    }

    fn of_type(name: &str, kind: &str) -> Self {
        let (namespace, name) = split(name);
        let metadata = json!({"name": name, "namespace": namespace, "annotations": {}});
        Self(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"type": kind}})).ports(&[80])
    }

    /// Replaces its ports with these TCP ports, named `p80`, `p443` and so on.
    pub fn ports(self, ports: &[u16]) -> Self {
        self.spec(
            "ports",
            ports.iter().map(|port| json!({"name": format!("p{port}"), "port": port})).collect::<Value>(),
        )
    }

    /// Sets a field of its spec.
    pub fn spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }

    /// Sets an annotation. A key with no slash goes under `lb.hypervisor.io/`.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][full_key(key)] = value.into();
        self
    }

    /// Removes an annotation.
    pub fn unset(mut self, key: &str) -> Self {
        self.0["metadata"]["annotations"].as_object_mut().map(|annotations| annotations.remove(&full_key(key)));
        self
    }

    /// Sets `traffic-split` to these children and weights.
    pub fn split(self, weights: &[(&str, u16)]) -> Self {
        let children = weights.iter().map(|(service, weight)| json!({"service": service, "weight": weight}));
        self.set("traffic-split", &children.collect::<Value>().to_string())
    }
}

impl Api {
    /// The API path of a Service.
    pub fn service_path(name: &str) -> String {
        let (namespace, name) = split(name);
        format!("/api/v1/namespaces/{namespace}/services/{name}")
    }

    pub async fn service(&self, name: &str) -> Result<Service> {
        self.get(&Self::service_path(name)).await
    }

    /// Sets an annotation, or with None removes it. A key with no slash goes under `lb.hypervisor.io/`.
    pub async fn annotate(&self, name: &str, key: &str, value: impl Into<Option<&str>>) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {full_key(key): value.into()}}});
        self.patch(&Self::service_path(name), &patch).await?.object::<Value>().map(drop)
    }

    /// Deletes a Service and waits until it is gone.
    pub async fn delete_service(&self, name: &str) -> Result<()> {
        self.delete(&Self::service_path(name)).await?;
        self.gone(&Self::service_path(name)).await
    }

    /// Waits until there is no object at a path.
    pub async fn gone(&self, path: &str) -> Result<()> {
        eventually(&format!("{path} to go"), async || {
            let found = self.find::<Value>(path).await?;
            ensure!(found.is_none(), "its finalizers are {}", found.unwrap_or_default()["metadata"]["finalizers"]);
            Ok(())
        })
        .await
    }

    /// The NodePort behind one of its ports.
    pub async fn node_port(&self, name: &str, port: u16) -> Result<u16> {
        let ports = self.service(name).await?.spec.and_then(|spec| spec.ports).unwrap_or_default();
        let found = ports.iter().find(|own| own.port == i32::from(port)).and_then(|own| own.node_port);
        Ok(found.with_context(|| format!("{name} has no NodePort for port {port}"))?.try_into()?)
    }

    /// Waits for the address or hostname in its status.
    pub async fn address(&self, name: &str) -> Result<String> {
        eventually(&format!("an address for {name}"), async || {
            let status = self.service(name).await?.status.unwrap_or_default();
            let ingress = status.load_balancer.and_then(|own| own.ingress?.into_iter().next());
            ingress.and_then(|own| own.ip.or(own.hostname)).with_context(|| format!("{:#?}", status.conditions))
        })
        .await
    }

    /// Waits until a condition has this status, and `text` in its `Reason: message`.
    pub async fn condition(&self, name: &str, kind: &str, status: bool, text: &str) -> Result<Condition> {
        self.condition_is(name, kind, if status { "True" } else { "False" }, text).await
    }

    /// The same for a condition that is `Unknown`.
    pub async fn unknown(&self, name: &str, kind: &str, text: &str) -> Result<Condition> {
        self.condition_is(name, kind, "Unknown", text).await
    }

    async fn condition_is(&self, name: &str, kind: &str, status: &str, text: &str) -> Result<Condition> {
        eventually(&format!("{kind}={status} with {text:?} on {name}"), async || {
            let conditions = self.service(name).await?.status.and_then(|own| own.conditions).unwrap_or_default();
            let found = conditions.into_iter().find(|own| own.type_ == kind).context("there is no such condition")?;
            let said = format!("{}: {}", found.reason, found.message);
            ensure!(found.status == status && said.contains(text), "{}, {said}", found.status);
            Ok(found)
        })
        .await
    }
}

/// Namespace and name.
pub(crate) fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("default", name))
}

fn full_key(key: &str) -> String {
    if key.contains('/') { key.into() } else { format!("lb.hypervisor.io/{key}") }
}
