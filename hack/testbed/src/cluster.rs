//! etcd and kube-apiserver. There is no kubelet and no kube-controller-manager.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use panel_sim::{Authority, Network};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Process, Shell, process::Spec, tools};

/// Each group that is served costs time at every start. Flow control must stay, or 1.29 never becomes ready.
const UNUSED_GROUPS: [&str; 5] =
    ["autoscaling/v1", "autoscaling/v2", "batch/v1", "certificates.k8s.io/v1", "node.k8s.io/v1"];

/// An empty cluster. It dereferences to its administrator's [`Api`].
pub struct Cluster {
    pub api_server: Process,
    etcd: Process,
    etcd_url: String,
    pub shell: Shell,
    pub network: Arc<Network>,
    /// Signs the API server's certificate and the registry's.
    pub authority: Authority,
    api: Api,
    folder: TempDir,
}

/// All that etcd held at one moment.
pub struct Snapshot(String);

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Cluster {
    pub async fn start() -> Result<Self> {
        let programs = tools::kubernetes()?;
        let (folder, network, authority) = (TempDir::with_prefix("testbed-")?, Network::claim()?, Authority::new()?);
        let (client, peer, address) = (network.free_address()?, network.free_address()?, network.free_address()?);
        let (host, here) = (network.host(), folder.path().display());
        let token = uuid::Uuid::new_v4().to_string();
        let pair = authority.issue(&host.to_string())?;
        let write = |name, text: &str| fs::write(folder.path().join(name), text);
        write("ca.crt", &authority.pem())?;
        write("server.crt", &pair.cert)?;
        write("server.key", &pair.key)?;
        write("accounts.pub", &rcgen::KeyPair::from_pem(&pair.key)?.public_key_pem())?;
        write("tokens.csv", &format!("{token},admin,admin,system:masters\n"))?;
        fs::create_dir(folder.path().join("logs"))?;

        let start = |name: &str, args: &[String]| {
            let mut spec = Spec::new(programs.join(name), args);
            // Memory is plentiful where processors are not.
            spec.env.insert("GOGC".into(), "400".into());
            spec.start(folder.path().join(format!("logs/{name}.log")))
        };
        let etcd = start(
            "etcd",
            &[
                format!("--data-dir={here}/etcd"),
                format!("--listen-client-urls=http://{client}"),
                format!("--advertise-client-urls=http://{client}"),
                format!("--listen-peer-urls=http://{peer}"),
                "--unsafe-no-fsync".into(),
                "--heartbeat-interval=40".into(),
                "--election-timeout=200".into(),
            ],
        )?;
        let api = Api::new(format!("https://{address}"), token, &authority.pem())?;
        etcd.answers(&api.http, &format!("http://{client}/health")).await?;
        let (mut groups, mut gates) = (UNUSED_GROUPS.map(|group| format!("{group}=false")).to_vec(), "");
        // Rules are compared with ValidatingAdmissionPolicy, which is on by default only from 1.30.
        if std::env::var("KUBERNETES").is_ok_and(|version| version == "1.29") {
            groups.push("admissionregistration.k8s.io/v1beta1=true".into());
            gates = "ValidatingAdmissionPolicy=true";
        }
        let api_server = start(
            "kube-apiserver",
            &[
                format!("--etcd-servers=http://{client}"),
                format!("--bind-address={host}"),
                format!("--advertise-address={host}"),
                format!("--secure-port={}", address.port()),
                format!("--tls-cert-file={here}/server.crt"),
                format!("--tls-private-key-file={here}/server.key"),
                format!("--token-auth-file={here}/tokens.csv"),
                format!("--service-account-key-file={here}/accounts.pub"),
                format!("--service-account-signing-key-file={here}/server.key"),
                format!("--runtime-config={}", groups.join(",")),
                format!("--feature-gates={gates}"),
                "--service-account-issuer=https://kubernetes.default.svc".into(),
                "--service-cluster-ip-range=10.96.0.0/16".into(),
                "--authorization-mode=RBAC".into(),
                "--endpoint-reconciler-type=none".into(),
                "--enable-priority-and-fairness=false".into(),
                "--profiling=false".into(),
                // These need controllers, or groups, that are not here.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,RuntimeClass".into(),
            ],
        )?;
        let shell = Shell::new(&folder.path().join("admin.kubeconfig"), folder.path())?;
        let etcd_url = format!("http://{client}");
        let cluster = Self { api_server, etcd, etcd_url, shell, network: network.into(), authority, api, folder };
        cluster.write_kubeconfig(&cluster.kubeconfig(), &cluster.api.url, &cluster.api.token)?;
        cluster.ready().await?;
        Ok(cluster)
    }

    /// A folder that goes with the cluster. [`Self::shell`] runs in it, and `logs/` has every process's output.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("admin.kubeconfig")
    }

    /// The administrator's client.
    pub async fn client(&self) -> Result<kube::Client> {
        let file = Kubeconfig::read_from(self.kubeconfig())?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(config.try_into()?)
    }

    /// Kills the API server if it runs, starts it again, and waits until it is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.api_server.respawn()?;
        self.ready().await
    }

    /// Backs etcd up, as an operator does.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let file = format!("snapshot-{}.db", uuid::Uuid::new_v4());
        self.etcdctl(&["--endpoints", &self.etcd_url, "snapshot", "save", &file]).await?;
        Ok(Snapshot(file))
    }

    /// Stops the API server and etcd, puts the snapshot in place of etcd's data, and waits until both are ready again.
    /// Resource versions go back to what they were.
    pub async fn restore(&self, Snapshot(file): &Snapshot) -> Result<()> {
        self.api_server.kill();
        self.etcd.kill();
        fs::remove_dir_all(self.folder().join("etcd"))?;
        self.etcdctl(&["snapshot", "restore", file, "--data-dir=etcd"]).await?;
        self.etcd.respawn()?;
        self.etcd.answers(&self.api.http, &format!("{}/health", self.etcd_url)).await?;
        self.restart_api_server().await
    }

    async fn etcdctl(&self, args: &[&str]) -> Result<()> {
        let program = tools::kubernetes()?.join("etcdctl");
        self.shell.run(&program.to_string_lossy(), args, "").await?.success().map(drop)
    }

    /// A token of a ServiceAccount, good for a day.
    pub async fn token_of(&self, namespace: &str, account: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 86400}});
        let issued: Value = self.request(Method::POST, &path, "application/json", &request).await?.object()?;
        Ok(issued["status"]["token"].as_str().context("no token was issued")?.into())
    }

    pub(crate) fn write_kubeconfig(&self, file: &Path, server: &str, token: &str) -> Result<()> {
        let authority = self.folder().join("ca.crt");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": {"server": server, "certificate-authority": authority}}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
            "current-context": "testbed",
        });
        fs::write(file, config.to_string())?;
        // Helm warns of a kubeconfig that others can read.
        Ok(fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o600))?)
    }

    async fn ready(&self) -> Result<()> {
        self.api_server.answers(&self.api.http, &format!("{}/readyz", self.api.url)).await?;
        for namespace in ["default", "kube-system"] {
            let path = format!("/api/v1/namespaces/{namespace}");
            self.api_server.until(&path, async || self.get::<Value>(&path).await).await?;
        }
        Ok(())
    }
}
