//! Helm with no cluster, and what it renders.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;
use testbed::{Output, Shell, tools};

pub fn chart() -> String {
    tools::root().join("charts/hypervisor-ccm").display().to_string()
}

/// The programs of Helm 3 and Helm 4.
pub fn versions() -> Result<[PathBuf; 2]> {
    Ok([tools::folder("kubernetes-1.29")?.join("helm"), tools::folder("kubernetes")?.join("helm")])
}

/// A shell in an empty folder, with a kubeconfig that does not exist.
pub struct Desk {
    pub shell: Shell,
    pub folder: TempDir,
    helm: PathBuf,
}

impl Desk {
    pub fn new() -> Result<Self> {
        Self::with_helm("helm".into())
    }

    pub fn with_helm(helm: PathBuf) -> Result<Self> {
        let folder = TempDir::new()?;
        Ok(Self { shell: Shell::new(&folder.path().join("no-cluster"), folder.path())?, folder, helm })
    }

    pub async fn template(&self, namespace: &str, values: &Value) -> Result<Output> {
        fs::write(self.folder.path().join("values.yaml"), values.to_string())?;
        let args = ["template", "ccm", &chart(), "--namespace", namespace, "--values", "values.yaml"];
        self.shell.run(&self.helm.to_string_lossy(), &args, "").await
    }

    pub async fn render(&self, namespace: &str, values: &Value) -> Result<Manifest> {
        Manifest::parse(&self.template(namespace, values).await?.success()?)
    }
}

#[derive(Debug, PartialEq)]
pub struct Manifest(pub Vec<Value>);

impl Manifest {
    /// Sorted by kind, since Helm 3 and 4 put custom resources in different orders.
    pub fn parse(yaml: &str) -> Result<Self> {
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
        objects.sort_by_key(|object| object["kind"].to_string());
        Ok(Self(objects))
    }

    /// Those that an install creates, which leaves out the objects of `helm test`.
    pub fn all(&self, kind: &str) -> Vec<&Value> {
        let installed = self.0.iter().filter(|object| object["metadata"]["annotations"]["helm.sh/hook"].is_null());
        installed.filter(|object| object["kind"] == kind).collect()
    }

    pub fn names(&self, kind: &str) -> Vec<&str> {
        self.all(kind).into_iter().filter_map(|object| object["metadata"]["name"].as_str()).collect()
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<&Value> {
        let found = self.all(kind).into_iter().find(|object| object["metadata"]["name"] == name);
        found.with_context(|| format!("no {kind} {name} among {:?}", self.names(kind)))
    }

    /// The pod template of `controller` or `webhook`.
    pub fn pod(&self, component: &str) -> Result<&Value> {
        Ok(&self.get("Deployment", &format!("hypervisor-ccm-{component}"))?["spec"]["template"])
    }
}

/// The items of a list, or none if it is absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
