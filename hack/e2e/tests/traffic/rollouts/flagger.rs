//! The reads and writes of Flagger 1.44's `gatewayapi:v1` provider, for the Canary in the manual.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use testbed::{Api, Bed};

use super::{ROUTES, Tool, items, update};

pub struct Flagger {
    /// The Canary's `spec.service`.
    service: Value,
}

impl Flagger {
    pub async fn start(bed: &Bed) -> Result<Self> {
        let manifests = super::apply_example(bed, "kind: Canary").await?;
        let canary = manifests.iter().find(|manifest| manifest["kind"] == "Canary").context("no Canary")?;
        let flagger = Self { service: canary["spec"]["service"].clone() };
        flagger.rewrite_backend(bed, Self::CANARY, "web").await?;
        flagger.rewrite_backend(bed, Self::STABLE, "web-primary").await?;
        let route = json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": {"name": Self::ROUTE},
            "spec": flagger.route_spec(0),
        });
        bed.request(Method::POST, ROUTES, "application/json", &route).await?.object::<Value>()?;
        Ok(flagger)
    }

    /// Flagger replaces an existing Service's selector and ports, and carries a NodePort over by the port's name.
    async fn rewrite_backend(&self, bed: &Bed, name: &str, app: &str) -> Result<()> {
        let mut service: Value = bed.get(&Api::service_path(name)).await?;
        let earlier = items(&service["spec"]["ports"]).find(|port| port["name"] == "http");
        service["spec"]["ports"] = json!([{
            "name": "http",
            "port": self.service["port"],
            "targetPort": self.service["targetPort"],
            "nodePort": earlier.map(|port| &port["nodePort"]),
        }]);
        service["spec"]["selector"] = json!({"app": app});
        update(bed, &Api::service_path(name), &service).await
    }

    fn route_spec(&self, canary_weight: u16) -> Value {
        let backend = |name: &str, weight: u16| json!({"group": "", "kind": "Service", "name": name, "port": self.service["port"], "weight": weight});
        json!({
            "parentRefs": self.service["gatewayRefs"],
            "rules": [{
                "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
                "backendRefs": [backend(Self::STABLE, 100 - canary_weight), backend(Self::CANARY, canary_weight)],
            }],
        })
    }

    /// What Flagger does first at every tick. An error ends the tick, with no step and no rollback.
    ///
    /// A status entry whose `parentRef` differs in any field is passed over, and so is a missing one.
    pub async fn read_weight(&self, bed: &Bed) -> Result<u16> {
        let route: Value = bed.get(&Self::route_path()).await?;
        let is_listed = |status: &&Value| items(&route["spec"]["parentRefs"]).any(|own| *own == status["parentRef"]);
        for status in items(&route["status"]["parents"]).filter(is_listed) {
            for accepted in items(&status["conditions"]).filter(|condition| condition["type"] == "Accepted") {
                let is_current = accepted["observedGeneration"].as_i64() >= route["metadata"]["generation"].as_i64();
                ensure!(accepted["status"] == "True" && is_current, "the parent is not ready: {accepted}");
            }
        }
        Ok(serde_json::from_value(route["spec"]["rules"][0]["backendRefs"][1]["weight"].clone())?)
    }
}

impl Tool for Flagger {
    const LOAD_BALANCER: &str = "web-lb";
    const ROUTE: &str = "web";
    const STABLE: &str = "web-primary";
    const CANARY: &str = "web-canary";

    /// Flagger writes the whole spec, and only in a tick in which it could read the weights.
    async fn set_weight(&self, bed: &Bed, weight: u16) -> Result<()> {
        self.read_weight(bed).await?;
        let mut route: Value = bed.get(&Self::route_path()).await?;
        route["spec"] = self.route_spec(weight);
        update(bed, &Self::route_path(), &route).await
    }

    async fn goes_on(&self, bed: &Bed, weight: u16) -> Result<()> {
        let read = self.read_weight(bed).await?;
        ensure!(read == weight, "the route has the weight {read}");
        Ok(())
    }
}
