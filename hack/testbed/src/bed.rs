//! A cluster with the chart installed, beside a simulated panel.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    ops::Deref,
    path::PathBuf,
    sync::atomic::AtomicUsize,
};

use anyhow::{Context, Result, bail};
use panel_sim::{ACCOUNT_TOKEN, Assumptions, CLUSTER_ID, Options, Panel, REGION, TOKEN, background::Server};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Cluster,
    front::Endpoints,
    process::{read_lossy, tail},
    secrecy, services, tools,
};

/// The Helm release.
pub const RELEASE: &str = "hypervisor-ccm";
/// The release's namespace.
pub const NAMESPACE: &str = "kube-system";

/// Neither binary runs until a test starts it, with [`Bed::controller`] or [`Bed::webhook`]. A bed dereferences to its
/// [`Cluster`], and so to the administrator's [`Api`](crate::Api).
///
/// Dropping it prints the end of each log, which the test harness shows only if the test failed. It also fails the
/// test if a log or an Event holds a token, a password or a private key.
pub struct Bed {
    pub panel: Panel,
    pub(crate) endpoints: Endpoints,
    pub(crate) nodes: Mutex<Vec<Ipv4Addr>>,
    pub(crate) launched: AtomicUsize,
    front: Server,
    quiet: bool,
    cluster: Cluster,
}

#[derive(Default)]
#[must_use]
#[expect(clippy::struct_excessive_bools, reason = "independent options")]
pub struct Builder {
    values: Vec<(String, Value)>,
    assumptions: Assumptions,
    haproxy: bool,
    panel_tls: bool,
    quiet: bool,
    not_installed: bool,
}

impl Builder {
    /// Sets a chart value by its dotted path, as in `.value("defaults.plan", "std-1g")`.
    pub fn value(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.values.push((path.into(), value.into()));
        self
    }

    /// Installs no webhook configuration, so that any Service is admitted.
    pub fn without_webhook(self) -> Self {
        self.value("webhook.enabled", false)
    }

    /// Gives both binaries the account API's token.
    pub fn account_token(self) -> Self {
        self.value("panel.accountToken", ACCOUNT_TOKEN)
    }

    pub fn assumptions(self, assumptions: Assumptions) -> Self {
        Self { assumptions, ..self }
    }

    /// Load balancers carry traffic.
    pub fn haproxy(self) -> Self {
        Self { haproxy: true, ..self }
    }

    /// The panel serves HTTPS, and the chart is given its authority as `panel.caBundle`.
    pub fn panel_tls(self) -> Self {
        Self { panel_tls: true, ..self }
    }

    /// Neither prints nor checks the logs at the end.
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// Leaves `helm install` to the caller. The values are in `values.yaml` in the bed's folder.
    pub fn not_installed(self) -> Self {
        Self { not_installed: true, ..self }
    }

    pub async fn start(self) -> Result<Bed> {
        let haproxy = self.haproxy.then(|| tools::program("haproxy")).transpose()?;
        let cluster = Cluster::start().await?;
        let (listen, network) = (Some(cluster.network.free_address()?), Some(cluster.network.clone()));
        let panel = Panel::start(Options { listen, tls: self.panel_tls, haproxy, network })?;
        panel.edit(|state| state.assumptions = self.assumptions);
        let endpoints = Endpoints::default();
        let front = endpoints.serve(cluster.network.free_address()?)?;
        let (nodes, launched) = (Mutex::default(), AtomicUsize::new(1));
        let bed = Bed { panel, endpoints, nodes, launched, front, quiet: self.quiet, cluster };

        let mut values = json!({
            "panel": {"url": bed.panel.url(), "clusterID": CLUSTER_ID, "region": REGION, "token": TOKEN},
            "webhook": {"url": bed.webhook_url()},
        });
        if self.panel_tls {
            values["panel"]["caBundle"] = bed.panel.authority().pem().into();
        }
        for (path, value) in self.values {
            *path.split('.').fold(&mut values, |parent, key| &mut parent[key]) = value;
        }
        fs::write(bed.folder().join("values.yaml"), format!("{values:#}"))?;
        let text = |key: &str| values["panel"][key].as_str().unwrap_or_default();
        bed.mount("controller/token", text("token"))?;
        bed.mount("account/token", text("accountToken"))?;
        bed.mount("cloud-config/panel-ca.crt", text("caBundle"))?;
        if !self.not_installed {
            bed.helm_upgrade(&[]).await?;
        }
        Ok(bed)
    }
}

impl Deref for Bed {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Bed {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// With the chart's defaults and no HAProxy.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    /// `helm upgrade --install` with the bed's values and further arguments, such as `--set`.
    pub async fn helm_upgrade(&self, args: &[&str]) -> Result<String> {
        let chart = tools::root().join("charts/hypervisor-ccm");
        let chart = chart.to_string_lossy();
        // The API server checks each object anyway, and reading its whole schema is most of an install's work.
        let install = ["upgrade", "--install", "--disable-openapi-validation", RELEASE, &chart];
        self.shell.helm(&[&install, &["-n", NAMESPACE, "-f", "values.yaml"][..], args].concat()).await
    }

    /// The chart's `webhook.url`. Connections to it go to the ready replicas in turn.
    pub fn webhook_url(&self) -> String {
        format!("https://{}/validate", self.front.address())
    }

    /// The file that the controller reads its token from.
    pub fn token_file(&self) -> PathBuf {
        self.folder().join("etc/controller/token")
    }

    /// Writes a file that a pod would find at `/etc/{path}`, all at once as the kubelet does.
    pub fn mount(&self, path: &str, text: &str) -> Result<PathBuf> {
        let file = self.folder().join("etc").join(path);
        fs::create_dir_all(file.parent().context("no folder")?)?;
        let draft = file.with_extension("new");
        fs::write(&draft, text)?;
        fs::rename(draft, &file)?;
        Ok(file)
    }

    /// Waits for a Service's address, then says where its HAProxy takes connections for one of its ports.
    pub async fn endpoint(&self, service: &str, port: u16) -> Result<SocketAddr> {
        self.address(service).await?;
        let balancer = self.panel.load_balancer(services::split(service).1);
        Ok(balancer.with_context(|| format!("{service} has no load balancer"))?.endpoint(port))
    }

    /// The name and text of each process's log.
    pub fn logs(&self) -> Vec<(String, String)> {
        let files = fs::read_dir(self.folder().join("logs")).into_iter().flatten().flatten();
        let mut logs: Vec<(String, _)> =
            files.map(|file| (file.file_name().to_string_lossy().into(), read_lossy(&file.path()))).collect();
        logs.sort();
        logs
    }

    /// Copies the logs to a folder that outlasts the bed.
    pub fn keep_logs(&self) -> Result<PathBuf> {
        let folder = tempfile::TempDir::with_prefix("testbed-logs-")?.keep();
        self.logs().into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        Ok(folder)
    }

    /// Fails if a log or an Event holds a token, a password or a private key, or if the Events cannot be read.
    pub fn check_secrecy(&self) -> Result<()> {
        for (name, text) in self.logs().into_iter().chain([("an Event".into(), secrecy::events(&self.cluster)?)]) {
            if let Some(secret) = secrecy::leak(&text) {
                bail!("{name} holds {secret}");
            }
        }
        Ok(())
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        if self.quiet {
            return;
        }
        for (name, text) in self.logs().iter().filter(|(name, _)| name != "etcd.log") {
            eprintln!("\n--- {name}\n{}", tail(text, if name.starts_with("hypervisor-") { 50 } else { 3 }));
        }
        let calls: Vec<_> = self.panel.calls().iter().map(ToString::to_string).collect();
        eprintln!("\n--- calls to the panel\n{}\n", tail(&calls.join("\n"), 25));
        if !std::thread::panicking() {
            assert_eq!(self.check_secrecy().map_err(|error| format!("{error:#}")), Ok(()));
        }
    }
}
