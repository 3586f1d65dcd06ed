//! A serving certificate with a CA of its own. The CA's key signs once and is dropped, so it can never leak.

use std::{collections::BTreeSet, time::Duration};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyUsagePurpose,
};
use rustls::{client::verify_server_name, pki_types::ServerName, server::ParsedCertificate};
use time::OffsetDateTime;

use super::KeyPair;

/// How far behind ours the API server's clock may be.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

/// Host names and IP addresses.
pub(super) type Names = BTreeSet<String>;

/// Holds a private key, and so is not `Debug`.
#[derive(Clone)]
pub(super) struct Identity {
    /// In PEM, as are `certificate` and `key`.
    pub ca: String,
    pub certificate: String,
    pub key: String,
    pub pair: KeyPair,
}

impl Identity {
    pub fn issue(names: &Names, now: i64, validity: Duration) -> anyhow::Result<Self> {
        let start = OffsetDateTime::from_unix_timestamp(now)?;
        let params = |names: Vec<String>, common_name: String| {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::CommonName, common_name);
            (params.not_before, params.not_after) = (start - CLOCK_SKEW, start + validity);
            anyhow::Ok(params)
        };

        let mut ca = params(Vec::new(), format!("hypervisor-webhook CA {now}"))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate()?)?;

        let mut leaf = params(names.iter().cloned().collect(), "hypervisor-webhook".into())?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = rcgen::KeyPair::generate()?;
        Self::from_pem(ca.pem(), leaf.signed_by(&key, &ca)?.pem(), key.serialize_pem())
    }

    pub fn from_pem(ca: String, certificate: String, key: String) -> anyhow::Result<Self> {
        let pair = KeyPair::from_pem(certificate.as_bytes(), key.as_bytes())?;
        let (_, authority) = x509_parser::pem::parse_x509_pem(ca.as_bytes())?;
        let (_, leaf) = x509_parser::parse_x509_certificate(pair.key.end_entity_cert()?)?;
        leaf.verify_signature(Some(authority.parse_x509()?.public_key()))?;
        Ok(Self { ca, certificate, key, pair })
    }

    /// Whether a client that trusts the CA would accept this now, under each of these names.
    pub fn serves(&self, names: &Names, now: i64) -> bool {
        let Ok(leaf) = self.pair.key.end_entity_cert().and_then(ParsedCertificate::try_from) else { return false };
        // A name that no certificate can match is passed over, since issuing again would not help.
        let mut names = names.iter().filter_map(|name| ServerName::try_from(name.as_str()).ok());
        (self.pair.not_before..self.pair.not_after).contains(&now)
            && names.all(|name| verify_server_name(&leaf, &name).is_ok())
    }

    pub fn remaining(&self, now: i64) -> Duration {
        Duration::from_secs(u64::try_from(self.pair.not_after.saturating_sub(now)).unwrap_or(0))
    }
}
