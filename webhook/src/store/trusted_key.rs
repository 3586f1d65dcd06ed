//! A public key as `cosign generate-key-pair` or `cosign public-key` writes it.

use std::{fs, path::Path};

use anyhow::{Context, bail, ensure};
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use x509_parser::{prelude::FromDer, public_key::PublicKey, x509::SubjectPublicKeyInfo};

use super::binary::sha256;

type Algorithms = &'static [&'static dyn VerificationAlgorithm];

static P256: Algorithms = &[&signature::ECDSA_P256_SHA256_ASN1];
/// Which digest cosign uses with this curve depends on its version.
static P384: Algorithms = &[&signature::ECDSA_P384_SHA384_ASN1, &signature::ECDSA_P384_SHA256_ASN1];
static RSA: Algorithms = &[&signature::RSA_PKCS1_2048_8192_SHA256];

pub struct TrustedKey {
    name: String,
    algorithms: Algorithms,
    bytes: Vec<u8>,
}

impl TrustedKey {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || Self::from_pem(&path.file_name().unwrap_or_default().to_string_lossy(), &fs::read(path)?);
        read().with_context(|| format!("cannot use --trusted-key {}", path.display()))
    }

    pub(super) fn from_pem(file_name: &str, pem: &[u8]) -> anyhow::Result<Self> {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        // A PEM error can quote its input, which may be a private key, so none is passed on.
        let keys: Vec<_> = SubjectPublicKeyInfoDer::pem_slice_iter(pem).collect::<Result<_, _>>().unwrap_or_default();
        ensure!(keys.len() < 2, "it holds {} keys; give each in a file of its own", keys.len());
        let der = keys.first().context("it is not a public key in PEM; give cosign.pub, which has BEGIN PUBLIC KEY")?;
        let (_, info) = SubjectPublicKeyInfo::from_der(der).ok().context("the key is damaged")?;
        let curve = info.algorithm.parameters.as_ref().and_then(|parameters| parameters.as_oid().ok());
        let algorithms = match (info.parsed(), curve.map(|curve| curve.to_id_string()).as_deref()) {
            (Ok(PublicKey::EC(_)), Some("1.2.840.10045.3.1.7")) => P256,
            (Ok(PublicKey::EC(_)), Some("1.3.132.0.34")) => P384,
            (Ok(PublicKey::RSA(key)), _) if key.key_size() >= 2048 => RSA,
            _ => bail!("the key must be ECDSA on P-256 or P-384, or RSA of at least 2048 bits"),
        };
        let name = format!("{file_name} (sha256:{})", &sha256(der)[..16]);
        Ok(Self { name, algorithms, bytes: info.subject_public_key.data.to_vec() })
    }

    /// The file's name, and the start of the SHA-256 of the key in DER.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let verifies = |algorithm| UnparsedPublicKey::new(algorithm, &self.bytes).verify(message, signature).is_ok();
        self.algorithms.iter().copied().any(verifies)
    }
}
