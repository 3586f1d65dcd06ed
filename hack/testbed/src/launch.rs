//! Runs our binaries as the chart's Deployments would: with their arguments, cloud config and ServiceAccount.

use std::{ffi::OsString, net::SocketAddr, ops::Deref, sync::atomic::Ordering};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    Api, Bed, NAMESPACE, Output, Process, RELEASE, Relay, Svc, front::Endpoints, process::Spec, secrecy, tools, traffic,
};

type ConfigEdit = Box<dyn FnOnce(String) -> String + Send>;

/// One of our binaries, about to be started.
#[must_use]
pub struct Launch<'a> {
    bed: &'a Bed,
    component: &'static str,
    program: &'static str,
    server: String,
    /// Each replaces the chart's argument of the same name.
    extra: Spec,
    dropped: Vec<String>,
    bare: bool,
    config_edits: Vec<ConfigEdit>,
}

impl Bed {
    pub fn controller(&self) -> Launch<'_> {
        self.launch("controller", "hypervisor-ccm")
    }

    pub fn webhook(&self) -> Launch<'_> {
        self.launch("webhook", "hypervisor-webhook")
    }

    fn launch(&self, component: &'static str, program: &'static str) -> Launch<'_> {
        let (server, extra) = (self.url.clone(), Spec::default());
        Launch { bed: self, component, program, server, extra, dropped: vec![], bare: false, config_edits: vec![] }
    }
}

impl Launch<'_> {
    /// Adds an argument. `--name=value` replaces the chart's `--name`.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.extra.args.push(arg.into());
        self
    }

    pub fn args(self, args: &[&str]) -> Self {
        args.iter().copied().fold(self, Self::arg)
    }

    /// Leaves out the argument that the chart or the bed would give for `--name`.
    pub fn without(mut self, name: &str) -> Self {
        self.dropped.push(name.into());
        self
    }

    /// Leaves out all of the chart's arguments. The bed's own stay: `--kubeconfig`, `--cloud-config` and addresses.
    pub fn bare(self) -> Self {
        Self { bare: true, ..self }
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.extra.env.insert(name.into(), value.into());
        self
    }

    /// Changes the text of the cloud config that the chart made.
    pub fn config(mut self, edit: impl FnOnce(String) -> String + Send + 'static) -> Self {
        self.config_edits.push(Box::new(edit));
        self
    }

    /// Sets a key under `[Global]` in the cloud config.
    pub fn global(self, key: &str, value: &str) -> Self {
        let (old, new) = (format!("{key} ="), format!("[Global]\n{key} = {value}"));
        self.config(move |text| {
            let lines: Vec<_> = text.lines().filter(|line| !line.starts_with(&old)).collect();
            lines.join("\n").replacen("[Global]", &new, 1) + "\n"
        })
    }

    /// Reaches the API server through a relay.
    pub fn via(self, relay: &Relay) -> Self {
        Self { server: relay.url(), ..self }
    }

    /// Starts it and waits until it is ready. For the webhook, that is when the API server can call it.
    pub async fn start(self) -> Result<Replica> {
        let replica = self.spawn().await?;
        replica.ready().await?;
        Ok(replica)
    }

    /// Starts it without waiting.
    pub async fn spawn(self) -> Result<Replica> {
        let bed = self.bed;
        let http = bed.network.free_address()?;
        let listen = (self.component == "webhook").then(|| bed.network.free_address()).transpose()?;
        let mut addresses = vec![format!("--http-address={http}")];
        addresses.extend(listen.map(|listen| format!("--listen={listen}")));
        let (name, spec) = self.prepare(addresses).await?;
        let process = spec.start(bed.folder().join(format!("logs/{name}.log")))?;
        let client = traffic::client(None)?.build()?;
        Ok(Replica { process, http, listen, client, api: Api::clone(bed), endpoints: bed.endpoints.clone() })
    }

    /// Runs it to its end, as for `--dry-run` or `doctor`.
    pub async fn output(self) -> Result<Output> {
        let bed = self.bed;
        let (_, spec) = self.prepare(Vec::new()).await?;
        let shell = spec.env.iter().fold(bed.shell.clone(), |shell, (name, value)| shell.env(name, value));
        shell.run(&spec.program.to_string_lossy(), &spec.args.iter().map(String::as_str).collect::<Vec<_>>(), "").await
    }

    async fn prepare(self, mut own: Vec<String>) -> Result<(String, Spec)> {
        let Self { bed, component, program, server, extra, dropped, bare, config_edits } = self;
        let name = format!("{program}-{}", bed.launched.fetch_add(1, Ordering::Relaxed));
        let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{RELEASE}-{component}");
        let pod = bed.get::<Value>(&path).await?["spec"]["template"]["spec"].take();
        let local = |text: &str| text.replace("/etc/", &format!("{}/etc/", bed.folder().display()));

        let config: Value = bed.get(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/{RELEASE}-config")).await?;
        let config = local(config["data"]["cloud-config"].as_str().context("the chart made no cloud config")?);
        let config = config_edits.into_iter().fold(config, |text, edit| edit(text));
        own.push(format!("--cloud-config={}", bed.mount(&format!("{name}/cloud-config"), &config)?.display()));

        let token = bed.token_of(NAMESPACE, pod["serviceAccountName"].as_str().context("no ServiceAccount")?).await?;
        let kubeconfig = bed.folder().join(format!("etc/{name}/kubeconfig"));
        bed.write_kubeconfig(&kubeconfig, &server, &token)?;
        own.push(format!("--kubeconfig={}", kubeconfig.display()));

        let charted = pod["containers"][0]["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut args: Vec<_> = charted.filter(|arg| !bare || !arg.starts_with('-')).map(local).collect();
        for layer in [own, extra.args] {
            args.retain(|arg| !layer.iter().any(|later| flag(later) == flag(arg)));
            args.extend(layer);
        }
        args.retain(|arg| !dropped.iter().any(|name| name == flag(arg)));
        // A subcommand goes before the flags.
        if let Some(at) = args.iter().position(|arg| arg == "doctor") {
            args[..=at].rotate_right(1);
        }
        let mut env = extra.env;
        env.entry("POD_NAME".into()).or_insert_with(|| name.clone().into());
        Ok((name, Spec { program: tools::binary(program)?, args, env }))
    }
}

fn flag(arg: &str) -> &str {
    arg.split_once('=').map_or(arg, |(name, _)| name)
}

/// A running controller or webhook. It dereferences to its [`Process`], and dropping it is `kill -9`.
#[must_use = "dropping it kills the process"]
pub struct Replica {
    process: Process,
    http: SocketAddr,
    listen: Option<SocketAddr>,
    client: reqwest::Client,
    api: Api,
    endpoints: Endpoints,
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Replica {
    /// Waits for `/readyz`. A webhook then gets its share of the API server's calls, and is tried with a dry run.
    pub async fn ready(&self) -> Result<()> {
        self.answers(&self.client, &self.http_url("/readyz")).await?;
        if self.listen.is_none() {
            return Ok(());
        }
        self.join_service();
        let probe = async || {
            let verdict = self.api.dry_run(&Svc::load_balancer("testbed-probe")).await?;
            ensure!(!verdict.status.is_server_error(), "{}", verdict.message());
            Ok(())
        };
        self.until("the API server to reach the webhook", probe).await
    }

    /// Kills it if it still runs, starts it as before, and waits until it is ready.
    pub async fn restart(&self) -> Result<()> {
        self.leave_service();
        self.respawn()?;
        self.ready().await
    }

    /// A webhook gets its share of the API server's new connections, ready or not.
    pub fn join_service(&self) {
        self.listen.inspect(|listen| self.endpoints.add(*listen));
    }

    /// A webhook gets no new connections from the API server, as when its pod begins to terminate.
    pub fn leave_service(&self) {
        self.listen.inspect(|listen| self.endpoints.remove(*listen));
    }

    /// The URL of `/healthz`, `/readyz` or `/metrics`.
    pub fn http_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.http)
    }

    /// The status of `/healthz` or `/readyz`.
    pub async fn probe(&self, path: &str) -> Result<u16> {
        Ok(self.client.get(self.http_url(path)).send().await?.status().as_u16())
    }

    /// The status of `/readyz`, and what it says.
    pub async fn readiness(&self) -> Result<(u16, String)> {
        let reply = self.client.get(self.http_url("/readyz")).send().await?;
        Ok((reply.status().as_u16(), reply.text().await?))
    }

    pub async fn metrics(&self) -> Result<String> {
        let text = self.client.get(self.http_url("/metrics")).send().await?.error_for_status()?.text().await?;
        match secrecy::leak(&text) {
            Some(secret) => bail!("the metrics hold {secret}"),
            None => Ok(text),
        }
    }

    /// The sum of a metric's series that have all of `labels`, each written as `name="value"`. 0 if there is none.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Result<f64> {
        let metrics = self.metrics().await?;
        let series =
            metrics.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with([' ', '{']));
        let chosen = series.filter(|rest| labels.iter().all(|label| rest.contains(label)));
        Ok(chosen.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>() + 0.0)
    }

    /// A request to this very webhook's `/validate`, from a client that trusts the current `caBundle`.
    pub async fn validate(&self) -> Result<reqwest::RequestBuilder> {
        let (client, url) = self.admission_client().await?;
        Ok(client.post(url).header("content-type", "application/json"))
    }

    /// That client and URL, for many requests.
    pub async fn admission_client(&self) -> Result<(reqwest::Client, String)> {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{RELEASE}");
        let configuration: Value = self.api.get(&path).await?;
        let bundle = configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().context("no caBundle")?;
        let client = traffic::client(Some(&String::from_utf8(BASE64_STANDARD.decode(bundle)?)?))?.build()?;
        Ok((client, format!("https://{}/validate", self.listen.context("this is no webhook")?)))
    }
}
