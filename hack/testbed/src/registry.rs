//! A real OCI registry on loopback.

use std::{fs, net::SocketAddr, ops::Deref};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Cluster, Process, process::Spec, tools, traffic};

/// bcrypt of [`Registry::PASSWORD`], at the lowest cost.
const PASSWORD_HASH: &str = "$2b$04$xJyq4TSH3cQTjKl1SYxmuuxNoJey0n/w/gS02xJFccZsKBRhRviQW";

/// It dereferences to its [`Process`]: `kill` takes it down, and [`Registry::restart`] brings it back with its content.
#[must_use = "dropping it stops the registry"]
pub struct Registry {
    process: Process,
    address: SocketAddr,
    url: String,
    client: reqwest::Client,
}

impl Deref for Registry {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Cluster {
    /// An open registry on plain HTTP.
    pub async fn registry(&self) -> Result<Registry> {
        Registry::start(self, false).await
    }

    /// A registry that asks for a password, on HTTPS under [`Cluster::authority`] (`ca.crt` in the cluster's folder).
    pub async fn private_registry(&self) -> Result<Registry> {
        Registry::start(self, true).await
    }
}

impl Registry {
    pub const USER: &str = "author";
    pub const PASSWORD: &str = "registry-password";

    async fn start(cluster: &Cluster, private: bool) -> Result<Self> {
        let address = cluster.network.free_address()?;
        let name = format!("registry-{}", address.port());
        let file = |suffix| cluster.folder().join(format!("{name}.{suffix}"));
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "warn"},
            "storage": {"filesystem": {"rootdirectory": file("data")}},
            "http": {"addr": address, "secret": name},
        });
        if private {
            fs::write(file("htpasswd"), format!("{}:{PASSWORD_HASH}\n", Self::USER))?;
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": file("htpasswd")}});
            let [certificate, key] = ["server.crt", "server.key"].map(|name| cluster.folder().join(name));
            config["http"]["tls"] = json!({"certificate": certificate, "key": key});
        }
        fs::write(file("yaml"), config.to_string())?;
        let spec = Spec::new(tools::program("docker-registry")?, ["serve", &file("yaml").to_string_lossy()]);
        let registry = Self {
            process: spec.start(cluster.folder().join(format!("logs/{name}.log")))?,
            address,
            url: format!("{}://{address}/", if private { "https" } else { "http" }),
            client: traffic::client(Some(&cluster.authority.pem()))?.build()?,
        };
        registry.answers(&registry.client, &registry.url).await?;
        Ok(registry)
    }

    /// `HOST:PORT`, which starts a reference.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its credentials as in `~/.docker/config.json`, or under `.dockerconfigjson` in a pull Secret.
    pub fn docker_config(&self) -> Value {
        let auth = BASE64_STANDARD.encode(format!("{}:{}", Self::USER, Self::PASSWORD));
        json!({"auths": {self.address.to_string(): {"auth": auth}}})
    }

    pub async fn restart(&self) -> Result<()> {
        self.respawn()?;
        self.answers(&self.client, &self.url).await
    }
}
