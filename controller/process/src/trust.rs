//! Verifies servers against given roots, as Go programs such as kubectl and the stock controller do.
//!
//! `openssl req -x509` marks its certificate as a CA, and rustls refuses a CA as a server's own certificate. Go takes
//! one that is itself among the roots, and so do we.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl Roots {
    /// `None` if none of them can be a root.
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        let usual = WebPkiServerVerifier::builder_with_provider(store.into(), crate::crypto_provider().into());
        Some(Self { certificates, usual: usual.build().ok()? })
    }

    pub fn client_config(self) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(crate::crypto_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.dangerous();
        Ok(builder.with_custom_certificate_verifier(Arc::new(self)).with_no_client_auth())
    }
}

/// webpki says this only of a certificate that is within its dates.
fn is_ca_as_server(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}

impl ServerCertVerifier for Roots {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, intermediates, name, ocsp, now) {
            Err(error) if is_ca_as_server(&error) && self.certificates.iter().any(|root| root[..] == own[..]) => {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed_ca(last_year: i32) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["panel.example.com".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn a_ca_may_serve_only_if_it_is_a_root_with_the_name_and_within_its_dates() {
        let (trusted, expired, stranger) = (self_signed_ca(3000), self_signed_ca(2001), self_signed_ca(3000));
        let roots = Roots::new(vec![trusted.clone(), expired.clone()]).unwrap();
        let accepts = |own, name: &'static str| {
            roots.verify_server_cert(own, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
        };
        assert!(accepts(&trusted, "panel.example.com"));
        assert!(!accepts(&trusted, "other.example.com"));
        assert!(!accepts(&expired, "panel.example.com"));
        assert!(!accepts(&stranger, "panel.example.com"));
    }
}
