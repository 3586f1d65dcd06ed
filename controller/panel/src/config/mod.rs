//! The cloud config: the stock controller's INI file with our additions, and the variables that override it.

mod global;
mod ini;
mod reader;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use url::Url;

use crate::token::TokenSource;

/// The annotation prefix of a panel that is not white-labelled.
pub const DEFAULT_ANNOTATION_PREFIX: &str = "service.beta.kubernetes.io/managed-loadbalancer-";

/// Where the controller API lives under a panel's root.
pub const CONTROLLER_API_PATH: &str = "/api/internal/cluster-controller/v1";

/// Annotation values by bare key, in lower case. The values are as typed.
pub type Defaults = BTreeMap<String, String>;

/// Everything is optional here, so that `check` and the webhook work without credentials. A client says what it lacks.
#[derive(Clone)]
pub struct CloudConfig {
    pub api_url: Option<Url>,
    pub cluster_id: Option<String>,
    pub region: Option<String>,
    /// The region, unless `zone` is set.
    pub zone: Option<String>,
    pub token: Option<TokenSource>,
    pub account_token: Option<TokenSource>,
    pub ca_file: Option<PathBuf>,
    pub ssl_no_verify: bool,
    /// The prefix that the panel reads.
    pub annotation_prefix: String,
    pub address_family: AddressFamily,
    /// `[LoadBalancer]`.
    pub defaults: Defaults,
    /// Each `[LoadBalancerClass "NAME"]`, without what `[LoadBalancer]` adds.
    pub classes: BTreeMap<String, Defaults>,
    /// What was ignored or is unsafe, for the caller to show once.
    pub warnings: Vec<String>,
}

/// Which of an instance's addresses a Node gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressFamily {
    Ipv4,
    Ipv6,
    #[default]
    DualStack,
}

impl AddressFamily {
    pub fn includes(self, address: IpAddr) -> bool {
        match self {
            Self::Ipv4 => address.is_ipv4(),
            Self::Ipv6 => address.is_ipv6(),
            Self::DualStack => true,
        }
    }
}

/// Each message is one line with the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the cloud config {}: {cause}; give --cloud-config the path of a readable file", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: String },
    #[error("{key} is not set; add it to [Global] in the file given by --cloud-config, or set {variable}")]
    Missing { key: &'static str, variable: &'static str },
    #[error("{0}")]
    Token(String),
    #[error("cannot use the ca-file {}: {cause}; point it at the panel's CA certificates in PEM", path.display())]
    CaFile { path: PathBuf, cause: String },
    #[error("cannot set up TLS toward the panel: {0}; install the system's CA certificates, or set ca-file")]
    Tls(String),
}

impl CloudConfig {
    /// Reads `FILE`, if there is one, then each `FILE.d/*.ini` in name order, then this process's environment. It
    /// opens no token or CA file.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        if let Some(path) = path.filter(|path| !path.as_os_str().is_empty()) {
            for path in std::iter::once(path.to_owned()).chain(drop_ins(path)?) {
                let name = path.display().to_string();
                let bytes = std::fs::read(&path).map_err(|cause| ConfigError::Unreadable { path, cause })?;
                config = reader::read(config, &name, &crate::text::decode(&bytes))?;
            }
        }
        Self::finish(config, |name| std::env::var(name).ok())
    }

    /// Reads a file's content. `name` stands for the file in messages.
    pub fn parse(name: &str, bytes: &[u8], environment: impl Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        Self::finish(reader::read(Self::default(), name, &crate::text::decode(bytes))?, environment)
    }

    fn finish(mut config: Self, environment: impl Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        global::apply_environment(&mut config, environment)?;
        config.zone = config.zone.take().or_else(|| config.region.clone());
        if config.api_url.as_ref().is_some_and(|url| url.scheme() == "http" && !is_loopback(url)) {
            config.warnings.push("api-url is plain http://, so tokens travel unencrypted; use https://".into());
        }
        if config.ssl_no_verify {
            let warning = "ssl-no-verify is on, so anyone on the path can pose as the panel; set ca-file instead";
            config.warnings.push(warning.into());
        }
        Ok(config)
    }

    pub fn log_warnings(&self) {
        for warning in &self.warnings {
            tracing::warn!(problem = %warning, "check the cloud config");
        }
    }

    pub(crate) fn required_api_url(&self) -> Result<&Url, ConfigError> {
        self.api_url.as_ref().ok_or(ConfigError::Missing { key: "api-url", variable: "HYPERVISOR_API_URL" })
    }
}

impl Default for CloudConfig {
    fn default() -> Self {
        Self {
            api_url: None,
            cluster_id: None,
            region: None,
            zone: None,
            token: None,
            account_token: None,
            ca_file: None,
            ssl_no_verify: false,
            annotation_prefix: DEFAULT_ANNOTATION_PREFIX.into(),
            address_family: AddressFamily::default(),
            defaults: Defaults::new(),
            classes: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }
}

/// Shows only the keys of defaults, since one may be `ssl-key`.
impl std::fmt::Debug for CloudConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CloudConfig")
            .field("api_url", &self.api_url.as_ref().map(Url::as_str))
            .field("cluster_id", &self.cluster_id)
            .field("region", &self.region)
            .field("defaults", &self.defaults.keys())
            .field("classes", &self.classes.keys())
            .finish_non_exhaustive()
    }
}

/// The files that add to a cloud config which its user cannot edit, such as the one that the panel installs.
fn drop_ins(config: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let folder = config.with_added_extension("d");
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let listed = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listed.map_err(|cause| ConfigError::Unreadable { path: folder, cause })?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "ini"));
    files.sort();
    Ok(files)
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
