//! Modules and their signatures in an OCI registry.
//!
//! Pulls use a client of our own. A policy's author chooses the registry, and so every URL that its replies lead to;
//! `oci-client` follows those unasked and reads manifests of any size.

mod allow_list;
mod client;
mod keychain;
mod manifest;
mod pull;
mod push;
#[cfg(test)]
mod tests;

use oci_client::Reference;

pub(super) use self::manifest::Manifest;
pub use self::{
    allow_list::{AllowList, Prefix},
    client::Registry,
    keychain::Keychain,
};
use super::BinaryError;

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("`{0}` is not an OCI reference ({1}); write it as registry.example.com/name:tag or with @sha256:...")]
    Reference(String, String),
    #[error("the CA bundle holds no PEM certificate")]
    CaBundle,
    // The parser's own message could quote a password.
    #[error("the registry credentials are not a Docker config.json")]
    Credentials,
    #[error("the credential helper docker-credential-{name} {cause}")]
    Helper { name: String, cause: String },
    #[error("{0} is not an allowed registry; add it with --allowed-registry, the chart's webhook.trust.registries")]
    NotAllowed(String),
    #[error("{reference}: {cause}")]
    Request { reference: String, cause: String },
    #[error("{0} has no single WebAssembly layer; upload it with `hypervisor-webhook policy push`")]
    Layout(String),
    #[error(transparent)]
    Module(#[from] BinaryError),
}

pub(super) fn parse_reference(text: &str) -> Result<Reference, RegistryError> {
    let parsed = text.trim().trim_start_matches("oci://").parse();
    parsed.map_err(|error: oci_client::ParseError| RegistryError::Reference(text.to_owned(), error.to_string()))
}

/// Docker Hub has several names, which all mean `docker.io` in a reference.
fn canonical_host(host: &str) -> String {
    let host = host.to_ascii_lowercase();
    match host.as_str() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".into(),
        _ => host,
    }
}
