//! What both binaries need as processes: logs, health, metrics, shutdown, the Kubernetes client and its watches.

pub mod admin;
pub mod health;
pub mod kubernetes;
pub mod logging;
pub mod shutdown;
pub mod trust;
pub mod watch;

pub use hypervisor_core::text;

use std::error::Error;

/// How the Lease identities of our controller begin, which tells them from the stock controller's.
pub const LEASE_IDENTITY_PREFIX: &str = "hypervisor-ccm/";

/// The cryptography behind every TLS connection.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube builds with")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Makes [`crypto_provider`] the one that libraries use. Call it first in `main`; a second call does nothing.
pub fn install_crypto_provider() {
    let _already_installed = crypto_provider().install_default();
}

/// An error and its causes on one line, without the causes that an outer message already quotes.
pub fn one_line(error: &(dyn Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
