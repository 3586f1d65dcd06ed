//! Reads an installation's settings back from the Deployment that the chart made.

use anyhow::Context;
use hypervisor_panel::CloudConfig;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::PodSpec};
use kube::ResourceExt;

use super::settings::{Settings, owned_range};

pub const SELECTOR: &str = "app.kubernetes.io/name=hypervisor-ccm,app.kubernetes.io/component in (webhook,controller)";
/// The name of both the volume and each ConfigMap's key.
pub const CLOUD_CONFIG: &str = "cloud-config";

/// The one that serves the cluster that it runs in: the webhook's if there is one, since only that knows the owned
/// addresses.
pub fn choose(deployments: Vec<Deployment>) -> Option<Deployment> {
    let is_webhook =
        |own: &Deployment| own.labels().get("app.kubernetes.io/component").is_some_and(|name| name == "webhook");
    deployments.into_iter().filter(|own| values_of(own, "--kubeconfig").is_empty()).max_by_key(is_webhook)
}

/// The ConfigMaps that make up its cloud config. A later one is laid over an earlier one.
pub fn config_maps(deployment: &Deployment) -> Vec<&str> {
    let volumes = pod(deployment).into_iter().flat_map(|pod| pod.volumes.iter().flatten());
    let sources =
        volumes.filter(|volume| volume.name == CLOUD_CONFIG).filter_map(|own| own.projected.as_ref()?.sources.as_ref());
    sources.flatten().filter_map(|source| Some(source.config_map.as_ref()?.name.as_str())).collect()
}

pub fn settings(deployment: &Deployment, cloud_config: &str) -> anyhow::Result<Settings> {
    let variable = |name: &str| {
        let variables = pod(deployment)?.containers.first()?.env.as_ref()?;
        variables.iter().rfind(|variable| variable.name == name)?.value.clone()
    };
    let config = CloudConfig::parse("the installation's cloud config", cloud_config.as_bytes(), variable)?;
    let ranges = values_of(deployment, "--owned-ip").into_iter().flat_map(|list| list.split(','));
    let namespaces = values_of(deployment, "--tls-secrets-namespace").into_iter().flat_map(|list| list.split(','));
    Ok(Settings {
        panel_prefix: Some(config.annotation_prefix),
        load_balancer_class: values_of(deployment, "--load-balancer-class").pop().map(str::to_owned),
        defaults: config.defaults,
        classes: config.classes,
        owned: ranges.map(owned_range).collect::<Result<_, _>>().context("the webhook's --owned-ip")?,
        tls_secrets: args(deployment).iter().any(|arg| arg == "--tls-secrets"),
        tls_secret_namespaces: namespaces.map(str::to_owned).collect(),
        http_routes: args(deployment).iter().any(|arg| arg == "--http-routes"),
        stock_controller: args(deployment).iter().any(|arg| arg == "--stock-controller"),
        account_token: config.account_token.is_some(),
    })
}

fn pod(deployment: &Deployment) -> Option<&PodSpec> {
    deployment.spec.as_ref()?.template.spec.as_ref()
}

fn args(deployment: &Deployment) -> &[String] {
    pod(deployment).and_then(|pod| pod.containers.first()?.args.as_deref()).unwrap_or_default()
}

/// The chart writes `--flag=value`, and `extraArgs` may hold `--flag`, `value`.
fn values_of<'a>(deployment: &'a Deployment, flag: &str) -> Vec<&'a str> {
    let args = args(deployment);
    let value = |(index, arg): (usize, &'a String)| match arg.strip_prefix(flag)? {
        "" => args.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    };
    args.iter().enumerate().filter_map(value).collect()
}
