//! Who may call `/validate`. An answer can name Services of any namespace, so it is not for everybody to ask.

use std::{fs, path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

#[derive(Clone, Debug, clap::Args)]
pub struct CallerArgs {
    /// Answer only callers with a client certificate that one of these PEM certificates signed
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,

    /// The common name that this certificate must have. May be repeated [default: any name]
    #[arg(long, value_name = "NAME", requires = "client_ca_file")]
    client_name: Vec<String>,
}

pub struct Callers(Arc<dyn ClientCertVerifier>);

impl CallerArgs {
    pub fn load(&self) -> anyhow::Result<Callers> {
        let Some(path) = &self.client_ca_file else { return Ok(Callers(WebPkiClientVerifier::no_client_auth())) };
        let load = || {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&fs::read(path)?).flatten());
            ensure!(!roots.is_empty(), "it holds no PEM certificate");
            let provider = hypervisor_process::crypto_provider().into();
            Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
        };
        let chain = load().with_context(|| format!("cannot use --client-ca-file {}", path.display()))?;
        Ok(Callers(Arc::new(Named { chain, names: self.client_name.clone() })))
    }
}

impl Callers {
    pub fn verifier(&self) -> Arc<dyn ClientCertVerifier> {
        self.0.clone()
    }
}

/// Checks the name as well as the chain, because a cluster's CA also signs for its kubelets and its users.
#[derive(Debug)]
struct Named {
    chain: Arc<dyn ClientCertVerifier>,
    names: Vec<String>,
}

impl ClientCertVerifier for Named {
    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verified = self.chain.verify_client_cert(own, intermediates, now)?;
        let (_, certificate) = x509_parser::parse_x509_certificate(own).map_err(|_| CertificateError::BadEncoding)?;
        // Of several common names, Kubernetes takes the last.
        let name = certificate.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        if self.names.is_empty() || self.names.iter().any(|allowed| Some(allowed.as_str()) == name) {
            Ok(verified)
        } else {
            Err(CertificateError::ApplicationVerificationFailure.into())
        }
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chain.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain.supported_verify_schemes()
    }
}
