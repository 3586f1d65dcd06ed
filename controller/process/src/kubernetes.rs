//! Connects to the API server, and explains its failures in one line.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use crate::one_line;
use crate::trust::Roots;

const FIRST_CALL_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {}: {cause}; pass a working one with --kubeconfig", path.display())]
    Kubeconfig { path: PathBuf, cause: String },
    #[error("found no usable kubeconfig, and this is not a pod; pass --kubeconfig FILE or set KUBECONFIG")]
    NoCluster,
    #[error("--master {0:?} is not a URL; write it as https://HOST:6443")]
    Master(String),
    #[error("cannot set up a client for the API server at {server}: {cause}; check the kubeconfig's credentials")]
    Client { server: String, cause: String },
    #[error("cannot reach the API server at {server}: {cause}; check that it runs and that this is its address")]
    Unreachable { server: String, cause: String },
    #[error("the API server at {server} refused our credentials; renew the kubeconfig's token or certificate")]
    Unauthorized { server: String },
}

/// A client from the given kubeconfig, else from `KUBECONFIG`, `~/.kube/config` or the pod's ServiceAccount, that has
/// reached the API server once. It never retries a call by itself, and calls have no deadline: callers add their own.
pub async fn connect(kubeconfig: Option<&Path>, master: Option<&str>) -> Result<Client, ConnectError> {
    let config = config(kubeconfig, master).await?;
    match greet(build(config.clone())?, server(&config)).await {
        Err(ConnectError::Unreachable { server, cause }) if cause.contains("CaUsedAsEndEntity") => {
            let Some(client) = build_for_self_signed(&config) else {
                return Err(ConnectError::Unreachable { server, cause });
            };
            greet(client, server).await
        }
        outcome => outcome,
    }
}

async fn greet(client: Client, server: String) -> Result<Client, ConnectError> {
    match tokio::time::timeout(FIRST_CALL_DEADLINE, client.apiserver_version()).await {
        Ok(Err(kube::Error::Api(status))) if status.code == 401 => Err(ConnectError::Unauthorized { server }),
        Ok(Ok(_)) => Ok(client),
        // Some clusters keep even their version from us. That is still an answer.
        Ok(Err(kube::Error::Api(status))) if status.code == 403 => Ok(client),
        Ok(Err(error)) => Err(ConnectError::Unreachable { server, cause: explain(&error) }),
        Err(_) => Err(ConnectError::Unreachable { server, cause: format!("no answer within {FIRST_CALL_DEADLINE:?}") }),
    }
}

/// What went wrong with a call, without the wrappers and dumps of kube's own messages.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 403 => format!("{}; grant that right with RBAC", status.message),
        kube::Error::Api(status) => {
            let message: String = status.message.lines().next().unwrap_or_default().chars().take(500).collect();
            format!("{message} (HTTP {})", status.code)
        }
        // serde quotes the value that it could not read, which may be part of a Secret.
        kube::Error::SerdeError(_) => "the reply is not the expected Kubernetes object".into(),
        other => {
            let outermost: &(dyn std::error::Error + 'static) = other;
            one_line(std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost))
        }
    }
}

async fn config(kubeconfig: Option<&Path>, master: Option<&str>) -> Result<Config, ConnectError> {
    let master = master.filter(|master| !master.is_empty()).map(master_url).transpose()?;
    let mut config = match kubeconfig.filter(|path| !path.as_os_str().is_empty()) {
        Some(path) => from_file(path, Kubeconfig::read_from(path)).await?,
        None => match std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
            Some(paths) => from_file(Path::new(&paths), Kubeconfig::read()).await?,
            None => {
                Config::infer().await.or_else(|_| master.clone().map(Config::new).ok_or(ConnectError::NoCluster))?
            }
        },
    };
    if let Some(master) = master {
        config.cluster_url = master;
    }
    // kube would retry for minutes inside one call, past any deadline that a Lease depends on.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    Ok(config)
}

async fn from_file(path: &Path, read: Result<Kubeconfig, KubeconfigError>) -> Result<Config, ConnectError> {
    let unusable = |error: KubeconfigError| {
        let cause = match error {
            KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
            // The parser's message shows the lines around the mistake, where the credentials are.
            KubeconfigError::Parse(_) => "it is not a kubeconfig in YAML".into(),
            other => one_line(&other),
        };
        ConnectError::Kubeconfig { path: path.into(), cause }
    };
    Config::from_custom_kubeconfig(read.map_err(unusable)?, &KubeConfigOptions::default()).await.map_err(unusable)
}

fn master_url(master: &str) -> Result<http::Uri, ConnectError> {
    let url = if master.contains("://") { master.to_owned() } else { format!("https://{master}") };
    url.parse().map_err(|_| ConnectError::Master(master.into()))
}

fn build(config: Config) -> Result<Client, ConnectError> {
    crate::install_crypto_provider();
    let server = server(&config);
    Client::try_from(config).map_err(|error| ConnectError::Client { server, cause: explain(&error) })
}

/// kube's own client cannot be given a verifier, so this one stands in where only [`Roots`] accepts the server.
fn build_for_self_signed(config: &Config) -> Option<Client> {
    let roots = config.root_cert.clone().filter(|_| config.proxy_url.is_none())?;
    let mut tls = config.rustls_client_config().ok()?;
    tls.dangerous().set_certificate_verifier(Arc::new(Roots::new(roots.into_iter().map(Into::into).collect())?));
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into().ok()?));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().ok()?)
        .layer(config.extra_headers_layer().ok()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(https.enable_http1().wrap_connector(tcp)));
    Some(Client::new(service, &config.default_namespace))
}

fn server(config: &Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').to_owned()
}
