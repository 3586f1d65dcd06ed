//! Modules in an OCI registry, in the CNCF's layout for WebAssembly artifacts.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use futures::TryStreamExt;
use oci_client::{
    Client, Reference,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol, Config, ImageLayer},
    errors::OciDistributionError,
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest},
    secrets::RegistryAuth,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;
use serde_json::json;

use super::resource::{DEFAULT_MODULE_KEY, OciSource};
use crate::{
    host::{Binary, LoadError, MAX_MODULE_BYTES, contract::Metadata},
    text::one_line,
};

pub const CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";
pub const LAYER_MEDIA_TYPE: &str = "application/wasm";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("`{0}` is not an OCI reference ({1}); write it as registry.example.com/name:tag or with @sha256:...")]
    Reference(String, String),
    #[error("the CA bundle holds no PEM certificate")]
    CaBundle,
    // The parser's own message could quote a password.
    #[error("the registry credentials are not a Docker config.json")]
    Credentials,
    #[error("{reference}: {cause}")]
    Request { reference: String, cause: String },
    #[error("{0} has no single WebAssembly layer; upload it with `hypervisor-webhook policy push`")]
    Layout(String),
    #[error(transparent)]
    Module(#[from] LoadError),
}

/// One reference, and a client for its registry.
pub struct Artifact {
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
}

impl Artifact {
    /// `docker_config` is the content of a Docker `config.json`. The caller has seen to `source.pull_secret`.
    pub async fn open(source: &OciSource, docker_config: Option<&[u8]>) -> Result<Self, RegistryError> {
        let reference: Reference = (source.reference.trim().trim_start_matches("oci://").parse()).map_err(
            |error: oci_client::ParseError| RegistryError::Reference(source.reference.clone(), error.to_string()),
        )?;
        let auth = docker_config.map_or(Ok(RegistryAuth::Anonymous), |config| login(config, reference.registry()))?;
        let plain = match source.plain_http {
            Some(plain) => plain,
            None => is_plain_loopback(reference.registry()).await,
        };
        let config = ClientConfig {
            protocol: if plain { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: source.ca_bundle.as_deref().map_or(Ok(Vec::new()), authorities)?,
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            user_agent: concat!("hypervisor-webhook/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| failed(&reference, &error))?;
        Ok(Self { client, reference, auth })
    }

    /// The client checks the manifest against the reference's digest, and the layer against the manifest's.
    pub async fn pull(&self) -> Result<Binary, RegistryError> {
        let Self { client, reference, auth } = self;
        let (manifest, _) =
            client.pull_image_manifest(reference, auth).await.map_err(|error| failed(reference, &error))?;
        // Other tools name the layer's type differently, or not at all.
        let only = manifest.layers.len() == 1;
        let mut layers = manifest.layers.iter().filter(|layer| only || layer.media_type.contains("wasm"));
        let (Some(layer), None) = (layers.next(), layers.next()) else {
            return Err(RegistryError::Layout(reference.whole()));
        };
        let mut blob = client.pull_blob_stream(reference, layer).await.map_err(|error| failed(reference, &error))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = blob.try_next().await.map_err(|error| failed(reference, &error.into()))? {
            if bytes.len() + chunk.len() > MAX_MODULE_BYTES {
                return Err(LoadError::TooLarge.into());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Binary::new(bytes)?)
    }

    /// Uploads a module, and returns a reference to it by digest.
    pub async fn push(&self, binary: &Binary, metadata: &Metadata) -> Result<String, RegistryError> {
        let Self { client, reference, auth } = self;
        let annotations = |pairs: &[(&str, &str)]| {
            Some(
                pairs
                    .iter()
                    .map(|(key, value)| (format!("org.opencontainers.image.{key}"), (*value).to_owned()))
                    .collect(),
            )
        };
        let title = annotations(&[("title", DEFAULT_MODULE_KEY)]);
        let layers = [ImageLayer::new(binary.wasm().to_vec(), LAYER_MEDIA_TYPE.into(), title)];
        // The layout calls every component `wasip2`. There is no date, so that one module always has one digest.
        let config = json!({
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [format!("sha256:{}", binary.sha256())],
            "component": {
                "exports": ["describe", "check-settings", "validate"],
                "imports": ["hypervisor:policy/types@1.0.0", "hypervisor:policy/lookup@1.0.0"],
                "target": "hypervisor:policy/policy@1.0.0",
            },
        });
        let config = Config::new(config.to_string().into_bytes(), CONFIG_MEDIA_TYPE.into(), None);
        let about = annotations(&[("version", &metadata.version), ("description", &metadata.description)]);
        let mut manifest = OciImageManifest::build(&layers, &config, about);
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
        let pushed = async {
            client.push(reference, &layers, config, auth, Some(manifest)).await?;
            client.fetch_manifest_digest(reference, auth).await
        };
        let digest = pushed.await.map_err(|error| failed(reference, &error))?;
        Ok(format!("{}/{}@{digest}", reference.registry(), reference.repository()))
    }
}

fn failed(reference: &Reference, error: &OciDistributionError) -> RegistryError {
    let cause = match error {
        OciDistributionError::UnauthorizedError { .. } | OciDistributionError::AuthenticationFailure(_) => {
            "the registry refused access; check the credentials for it".to_owned()
        }
        OciDistributionError::RequestError(error) => {
            let root = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
            format!("the registry cannot be reached: {}", root.unwrap_or(error))
        }
        other => other.to_string(),
    };
    RegistryError::Request { reference: reference.whole(), cause: one_line(&cause, 300) }
}

fn authorities(pem: &str) -> Result<Vec<Certificate>, RegistryError> {
    let certificates = CertificateDer::pem_slice_iter(pem.as_bytes())
        .map(|der| der.map(|der| Certificate { encoding: CertificateEncoding::Der, data: der.to_vec() }))
        .collect::<Result<Vec<_>, _>>();
    certificates.ok().filter(|certificates| !certificates.is_empty()).ok_or(RegistryError::CaBundle)
}

/// As with Docker, a registry on this machine may do without TLS. One that has it answers plain HTTP with 400 or not
/// at all.
async fn is_plain_loopback(registry: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(&format!("http://{registry}/v2/")) else { return false };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host != "localhost" && !host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        return false;
    }
    let Ok(client) = reqwest::Client::builder().no_proxy().timeout(CONNECT_TIMEOUT).build() else { return false };
    client.get(url).send().await.is_ok_and(|reply| reply.status() != reqwest::StatusCode::BAD_REQUEST)
}

fn login(docker_config: &[u8], registry: &str) -> Result<RegistryAuth, RegistryError> {
    #[derive(Deserialize)]
    struct DockerConfig {
        #[serde(default)]
        auths: BTreeMap<String, Login>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Login {
        auth: String,
        username: String,
        password: String,
    }

    let config: DockerConfig = serde_json::from_slice(docker_config).map_err(|_| RegistryError::Credentials)?;
    let Some((_, login)) = config.auths.into_iter().find(|(server, _)| host_of(server) == host_of(registry)) else {
        return Ok(RegistryAuth::Anonymous);
    };
    if login.auth.is_empty() {
        let named = !login.username.is_empty();
        return Ok(if named { RegistryAuth::Basic(login.username, login.password) } else { RegistryAuth::Anonymous });
    }
    let decoded = BASE64_STANDARD.decode(login.auth.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let (user, password) =
        decoded.as_deref().and_then(|text| text.split_once(':')).ok_or(RegistryError::Credentials)?;
    Ok(RegistryAuth::Basic(user.into(), password.into()))
}

/// A server in a Docker config may be written as a URL.
fn host_of(server: &str) -> &str {
    let server = server.split_once("://").map_or(server, |(_, rest)| rest);
    server.split_once('/').map_or(server, |(host, _)| host).trim_start_matches("index.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_registrys_own_login_is_used() {
        let config = json!({"auths": {
            "https://one.example.com/v1/": {"auth": BASE64_STANDARD.encode("first:pass:word")},
            "two.example.com:5000": {"username": "second", "password": "secret"},
        }});
        let login = |registry| login(config.to_string().as_bytes(), registry).unwrap();
        assert_eq!(login("one.example.com"), RegistryAuth::Basic("first".into(), "pass:word".into()));
        assert_eq!(login("two.example.com:5000"), RegistryAuth::Basic("second".into(), "secret".into()));
        assert_eq!(login("two.example.com"), RegistryAuth::Anonymous);
    }
}
