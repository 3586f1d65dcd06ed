//! The certificate that the webhook serves: from files, or under a CA of its own. Either way it changes with no restart.

mod callers;
mod files;
mod identity;
mod renewal;
mod rotation;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use arc_swap::ArcSwapOption;
use hypervisor_process::watch::Monitor;
use prometheus_client::{metrics::gauge::Gauge, registry::Registry};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

pub use self::callers::{CallerArgs, Callers};

/// Where the serving certificate comes from.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "certificates")]
pub struct Args {
    /// PEM certificate chain to serve, read again when it changes. Without it the webhook makes its own CA
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    pub tls_cert_file: Option<PathBuf>,

    /// PEM private key of --tls-cert-file
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub tls_key_file: Option<PathBuf>,

    /// Secret, in the webhook's namespace, through which replicas share the certificate that they make
    #[arg(long, value_name = "NAME", default_value = "hypervisor-ccm-webhook-tls")]
    pub tls_secret: String,

    /// How long a certificate that the webhook makes is valid. It is renewed half-way
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = validity)]
    pub tls_validity: Duration,

    /// Validating webhook configuration that gives that certificate its names, and gets its CA
    #[arg(long, value_name = "NAME", default_value = "hypervisor-ccm")]
    pub webhook_configuration: String,
}

fn validity(text: &str) -> Result<Duration, String> {
    let validity = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let accepted = Duration::from_secs(10)..=Duration::from_hours(10 * 366 * 24);
    if accepted.contains(&validity) { Ok(validity) } else { Err("give between 10s and 10 years, such as 90d".into()) }
}

/// Gets a certificate, and starts the task that keeps it current for the life of the runtime.
pub async fn resolver(
    args: &Args,
    client: kube::Client,
    namespace: &str,
    watches: &Monitor,
    registry: &mut Registry,
) -> anyhow::Result<Arc<dyn ResolvesServerCert>> {
    let served = Arc::new(Served::default());
    registry.register(
        "certificate_expiry_timestamp_seconds",
        "When the certificate being served expires",
        served.expiry.clone(),
    );
    match args.tls_cert_file.clone().zip(args.tls_key_file.clone()) {
        Some((certificate, key)) => files::follow(certificate, key, served.clone()).await?,
        None => renewal::start(args, client, namespace, watches, served.clone()).await?,
    }
    Ok(served)
}

/// A certificate chain with the key that is known to belong to it.
#[derive(Clone, Debug)]
struct KeyPair {
    key: Arc<CertifiedKey>,
    /// In Unix seconds, as is `not_after`.
    not_before: i64,
    not_after: i64,
}

impl KeyPair {
    fn from_pem(chain: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let [chain, key] = [chain, key].map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
        // A PEM error can quote its input, which may be a key, so none is passed on.
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().unwrap_or_default();
        let leaf = chain.first().context("the certificate is not PEM: it must start with BEGIN CERTIFICATE")?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf).context("the certificate is damaged")?;
        let (not_before, not_after) = (leaf.validity().not_before.timestamp(), leaf.validity().not_after.timestamp());
        let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not an unencrypted PEM private key")?;
        let key = CertifiedKey::from_der(chain, key, &hypervisor_process::crypto_provider())
            .context("the key does not belong to the first certificate, or is of an unsupported kind")?;
        Ok(Self { key: Arc::new(key), not_before, not_after })
    }
}

/// What new TLS connections are offered.
#[derive(Debug, Default)]
struct Served {
    key: ArcSwapOption<CertifiedKey>,
    expiry: Gauge,
}

impl Served {
    fn set(&self, pair: &KeyPair) {
        let before = self.key.swap(Some(pair.key.clone()));
        self.expiry.set(pair.not_after);
        if before.is_none_or(|before| before.cert != pair.key.cert) {
            let expires = jiff::Timestamp::from_second(pair.not_after).unwrap_or(jiff::Timestamp::MAX);
            tracing::info!(%expires, "serving a certificate");
        }
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.load_full()
    }
}
