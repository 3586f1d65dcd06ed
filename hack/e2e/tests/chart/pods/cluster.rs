//! A cluster with a real kubelet, as the panel would have made it, and the release that goes onto it.

use std::{
    env, fs,
    io::{Write, stderr},
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use panel_sim::{CLUSTER_ID, Instance, Options, Panel, REGION, TOKEN};
use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{Shell, eventually, tools, traffic};
use tokio::sync::Mutex;

use crate::helm::Desk;

pub const IMAGE: &str = "localhost/cloud-controller-manager-hypervisor:0.0.0-test";
/// Set for the copy of a test that runs inside the cluster's namespaces.
const PACKAGES: &str = "POD_SUITE_PACKAGES";

static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// Runs `scenario` beside a new cluster. That cluster has a network of its own, so the calling test starts itself again
/// inside it.
pub async fn run(scenario: impl AsyncFnOnce(&PodCluster) -> Result<()>) -> Result<()> {
    if let Some(packages) = env::var_os(PACKAGES) {
        let cluster = PodCluster::join(Path::new(&packages)).await?;
        let outcome = scenario(&cluster).await;
        if outcome.is_err() {
            eprintln!("{}", cluster.shell.sh(include_str!("report.sh")).await?);
        }
        return outcome;
    }

    let test = std::thread::current().name().context("the test's thread has no name")?.to_owned();
    if !rustix::process::geteuid().is_root() {
        ensure!(!env::var("CI").is_ok_and(|ci| ci == "true"), "the pod suite must run in CI, and that needs root");
        // The harness hides what eprintln! prints in a test that passes.
        return Ok(writeln!(stderr(), "\n*** NOT RUN: {test}\n*** A kubelet needs root: sudo -E make test\n")?);
    }

    let _turn = ONE_AT_A_TIME.lock().await;
    let desk = Desk::new()?;
    let shell = desk.shell.cd(tools::root()).env(PACKAGES, desk.folder.path()).env("BINARIES", tools::binaries()?);
    let shell = shell.env("TEST", test).env("TESTS", env::current_exe()?);
    let said = shell.sh(include_str!("enter.sh")).await?.success()?;
    ensure!(said.contains("1 passed"), "{said}");
    Ok(())
}

pub struct PodCluster {
    pub panel: Panel,
    pub node: IpAddr,
    /// `$CHART` is the packaged chart.
    shell: Shell,
    _folder: TempDir,
}

impl PodCluster {
    async fn join(packages: &Path) -> Result<Self> {
        let node: IpAddr = env::var("NODE_ADDRESS")?.parse()?;
        let haproxy = Some(tools::program("haproxy")?);
        let panel = Panel::start(Options { listen: Some((node, 8443).into()), tls: true, haproxy, network: None })?;
        let instance = Instance { uuid: env::var("NODE_INSTANCE")?, ..Instance::new("worker", node) };
        panel.edit(|state| state.add_instance(instance));

        let folder = TempDir::new()?;
        fs::write(folder.path().join("panel-ca.crt"), panel.authority().pem())?;
        let shell = Shell::new(&PathBuf::from(env::var("KUBECONFIG")?), folder.path())?;
        let shell = shell.env("CHART", packages.join("hypervisor-ccm-0.0.0-test.tgz"));
        let cluster = Self { panel, node, shell, _folder: folder };

        let config = format!(
            "[Global]\napi-url = {}\ntoken-path = /etc/controller/token\ncluster-id = {CLUSTER_ID}\nregion = {REGION}\n\
             ssl-no-verify = true\n",
            cluster.panel.api_url()
        );
        cluster
            .sh(&format!(
                "kubectl -n kube-system create configmap cloud-controller-manager-config '--from-literal=cloud-config={config}'
                 kubectl -n kube-system create secret generic cluster-controller-token --from-literal=token={TOKEN}"
            ))
            .await?;
        Ok(cluster)
    }

    /// Runs a script, and returns its stdout if it succeeds.
    pub async fn sh(&self, script: &str) -> Result<String> {
        self.shell.sh(script).await?.success().with_context(|| script.to_owned())
    }

    pub async fn apply(&self, yaml: &str) -> Result<()> {
        self.shell.run("kubectl", &["apply", "-f", "-"], yaml).await?.success().map(drop)
    }

    /// What kubectl says when a load balancer with these annotations is refused.
    pub async fn refusal(&self, annotations: Value) -> Result<String> {
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "trial", "annotations": annotations},
            "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]},
        });
        self.shell.run("kubectl", &["create", "--dry-run=server", "-f", "-"], &service.to_string()).await?.failure()
    }

    /// Waits until a pod of the webhook refuses a mistake, which is once kube-proxy leads to one.
    pub async fn webhook_refuses_a_typo(&self) -> Result<()> {
        let typo = json!({"lb.hypervisor.io/plan": "std-1g", "lb.hypervisor.io/idle-timout": "60"});
        eventually("the webhook to refuse", async || {
            let said = self.refusal(typo.clone()).await?;
            ensure!(said.contains("is invalid") && said.contains("idle-timeout"), "{said}");
            Ok(())
        })
        .await
    }

    /// Starts blue and green pods behind the load balancer `web`, and waits until blue answers through it.
    pub async fn deploy_web(&self) -> Result<SocketAddr> {
        self.apply(include_str!("web.yaml")).await?;
        self.sh("kubectl wait pod/blue pod/green --for=condition=Ready --timeout=3m
                 kubectl wait service/web --for=jsonpath={.status.loadBalancer.ingress[0].ip} --timeout=3m")
            .await?;
        // kube-proxy learns of a pod after it is Ready, and HAProxy would take a refusal for a dead host.
        for colour in ["blue", "green"] {
            let port = self.sh(&format!("kubectl get service {colour} -o jsonpath={{..nodePort}}")).await?;
            answers((self.node, port.parse()?).into(), colour).await?;
        }
        let web = self.panel.load_balancer("web").context("web has no load balancer")?.endpoint(80);
        answers(web, "blue").await?;
        Ok(web)
    }

    pub async fn lease_holder(&self) -> Result<String> {
        self.sh("kubectl -n kube-system get lease cloud-controller-manager -o jsonpath={.spec.holderIdentity}").await
    }
}

/// Waits until one colour answers every request.
pub async fn answers(web: SocketAddr, colour: &str) -> Result<()> {
    eventually(&format!("{colour} to answer"), async || {
        let tally = traffic::tally(web, 10).await?;
        ensure!(tally.keys().eq([colour]), "{tally:?}");
        Ok(())
    })
    .await
}
