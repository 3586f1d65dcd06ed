//! Rollouts steered through an HTTPRoute, on the manual's examples. Drivers stand in for the tools themselves.

mod argo;
mod flagger;

use anyhow::{Context, Result, ensure};
use panel_sim::Effect;
use reqwest::Method;
use serde_json::Value;
use testbed::{
    Bed, eventually, manual,
    traffic::{self, Load},
};

use self::{argo::Argo, flagger::Flagger};

const ROUTES: &str = "/apis/gateway.networking.k8s.io/v1/namespaces/default/httproutes";
const CRD: &str = include_str!("../../../fixtures/httproute-crd.yaml");
const REQUESTS: usize = 100;
/// HAProxy takes turns by weight, so a share is off by no more than the turn at which counting starts.
const TOLERANCE: usize = 4;

trait Tool {
    const LOAD_BALANCER: &str;
    const ROUTE: &str;
    const STABLE: &str;
    const CANARY: &str;

    /// One try at giving the canary this percentage. Both tools try again after a conflict.
    async fn set_weight(&self, bed: &Bed, weight: u16) -> Result<()>;

    /// Fails while the tool would still wait for this percentage.
    async fn goes_on(&self, bed: &Bed, weight: u16) -> Result<()>;

    fn route_path() -> String {
        format!("{ROUTES}/{}", Self::ROUTE)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn flagger_and_argo_rollouts_steer_and_no_request_fails() -> Result<()> {
    let bed = Bed::builder().haproxy().value("httpRoutes", true).start().await?;
    let (_controller, _webhook) = (bed.controller().start().await?, bed.webhook().start().await?);
    bed.add_node("node-1").await?;
    bed.initialised("node-1").await?;
    // The CRD arrives after the controller has started.
    bed.apply_yaml(CRD).await?;
    eventually("the CRD to be served", async || bed.get::<Value>(ROUTES).await).await?;

    roll_out(&bed, &Flagger::start(&bed).await?).await.context("Flagger")?;
    roll_out(&bed, &Argo::start(&bed).await?).await.context("Argo Rollouts")
}

async fn roll_out<T: Tool>(bed: &Bed, tool: &T) -> Result<()> {
    let (_stable, canary) = (bed.pods(T::STABLE).await?, bed.pods(T::CANARY).await?);
    route_condition::<T>(bed, "Programmed", "True", "").await?;
    has_share::<T>(bed, 0).await?;

    // A promotion, after which the stable Service has the new version and gets everything back; then an abort.
    for weight in [10, 50, 100, 0, 10, 0] {
        step(bed, tool, weight).await.with_context(|| format!("at {weight}%"))?;
    }
    the_panel_goes_down_halfway(bed, tool).await.context("with the panel down")?;

    drop(canary);
    bed.set_endpoint(T::CANARY, false).await?;
    the_canary_never_gets_ready(bed, tool).await.context("with a canary that is not ready")
}

/// The share must be right as soon as the tool goes on, so nothing else is waited for.
async fn step<T: Tool>(bed: &Bed, tool: &T, weight: u16) -> Result<()> {
    let load = Load::start(bed.endpoint(T::LOAD_BALANCER, 80).await?);
    eventually("the tool to write the route", async || tool.set_weight(bed, weight).await).await?;
    eventually("the tool to go on", async || tool.goes_on(bed, weight).await).await?;
    load.finish().await?;
    has_share::<T>(bed, weight).await
}

async fn the_panel_goes_down_halfway<T: Tool>(bed: &Bed, tool: &T) -> Result<()> {
    step(bed, tool, 10).await?;
    let endpoint = bed.endpoint(T::LOAD_BALANCER, 80).await?;
    bed.panel.inject(Effect::Html(502));
    let load = Load::start(endpoint);
    eventually("the tool to write the route", async || tool.set_weight(bed, 50).await).await?;
    route_condition::<T>(bed, "Accepted", "Unknown", "Pending").await?;
    ensure!(tool.goes_on(bed, 50).await.is_err(), "the tool went on");
    load.finish().await?;
    has_share::<T>(bed, 10).await?;

    let load = Load::start(endpoint);
    bed.panel.heal();
    eventually("the tool to go on", async || tool.goes_on(bed, 50).await).await?;
    load.finish().await?;
    has_share::<T>(bed, 50).await?;
    step(bed, tool, 0).await
}

/// A promotion is held, and the tool can still roll it back.
async fn the_canary_never_gets_ready<T: Tool>(bed: &Bed, tool: &T) -> Result<()> {
    let load = Load::start(bed.endpoint(T::LOAD_BALANCER, 80).await?);
    eventually("the tool to write the route", async || tool.set_weight(bed, 100).await).await?;
    route_condition::<T>(bed, "Programmed", "False", "NoReadyPods").await?;
    route_condition::<T>(bed, "Accepted", "True", "").await?;
    has_share::<T>(bed, 0).await?;
    step(bed, tool, 0).await?;
    route_condition::<T>(bed, "Programmed", "True", "").await?;
    load.finish().await.map(drop)
}

async fn has_share<T: Tool>(bed: &Bed, weight: u16) -> Result<()> {
    let tally = traffic::tally(bed.endpoint(T::LOAD_BALANCER, 80).await?, REQUESTS).await?;
    let count = |service: &str| tally.get(service).copied().unwrap_or_default();
    let tolerance = if weight == 0 || weight == 100 { 0 } else { TOLERANCE };
    let is_right = count(T::CANARY).abs_diff(REQUESTS * usize::from(weight) / 100) <= tolerance;
    ensure!(is_right && count(T::CANARY) + count(T::STABLE) == REQUESTS, "expected {weight}% of {tally:?}");
    Ok(())
}

/// Waits for a condition of the route's newest generation, whose reason starts with `reason`.
async fn route_condition<T: Tool>(bed: &Bed, kind: &str, status: &str, reason: &str) -> Result<()> {
    eventually(&format!("{kind}={status} {reason} on the route"), async || {
        let route: Value = bed.get(&T::route_path()).await?;
        let is_wanted = |condition: &Value| {
            condition["type"] == kind
                && condition["status"] == status
                && condition["reason"].as_str().is_some_and(|own| own.starts_with(reason))
                && condition["observedGeneration"] == route["metadata"]["generation"]
        };
        ensure!(items(&route["status"]["parents"][0]["conditions"]).any(is_wanted), "{}", route["status"]);
        Ok(())
    })
    .await
}

/// Applies the manual's block that holds `text`, but for the tools' own kinds, and returns all of it.
async fn apply_example(bed: &Bed, text: &str) -> Result<Vec<Value>> {
    let manifests: Vec<Value> = serde_saphyr::from_multiple(&manual::block("docs/rollouts.md", text)?)?;
    let is_of_tool =
        |manifest: &Value| ["Canary", "Rollout", "AnalysisTemplate"].iter().any(|kind| manifest["kind"] == *kind);
    for manifest in manifests.iter().filter(|manifest| !is_of_tool(manifest)) {
        bed.apply(manifest).await?;
    }
    Ok(manifests)
}

/// Writes a whole object back, as client-go's `Update` does.
async fn update(bed: &Bed, path: &str, object: &Value) -> Result<()> {
    bed.request(Method::PUT, path, "application/json", object).await?.object::<Value>().map(drop)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
