//! Checks that a certificate chain and a private key can be read and belong together.
//!
//! This compares public parts and verifies no signature, so it needs no cryptography and runs in a policy.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::asn1::BitStringRef;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const EC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");

/// Why a chain or a key is of no use. No message holds any of either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    NoCertificate,
    DamagedCertificate,
    NoKey,
    DamagedKey,
    EncryptedKey,
    Mismatch,
    /// The key belongs to a certificate of the chain that is not the first.
    LeafNotFirst,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoCertificate => "the PEM holds no certificate",
            Self::DamagedCertificate => "a certificate in the PEM is cut off or damaged",
            Self::NoKey => "the PEM holds no private key",
            Self::DamagedKey => "the private key is cut off or damaged",
            Self::EncryptedKey => "the private key is protected by a passphrase",
            Self::Mismatch => "the private key does not belong to the certificate",
            Self::LeafNotFirst => "the private key's certificate is not the first of the chain",
        })
    }
}

impl std::error::Error for Error {}

impl Error {
    pub const fn help(self) -> &'static str {
        match self {
            Self::NoCertificate | Self::DamagedCertificate => "give the whole chain, from BEGIN CERTIFICATE to its END",
            Self::NoKey | Self::DamagedKey => "give the whole key, from BEGIN PRIVATE KEY to its END",
            Self::EncryptedKey => "decrypt it with `openssl pkey -in KEY`",
            Self::Mismatch => "give the key that this certificate was requested with",
            Self::LeafNotFirst => "put the server's certificate first and its issuers after it",
        }
    }
}

/// The public half of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    algorithm: ObjectIdentifier,
    /// RSA's modulus, a curve point's x, or the raw key. Some private keys do not carry it.
    identity: Option<Vec<u8>>,
}

impl PublicKey {
    fn new(algorithm: ObjectIdentifier, public: Option<&[u8]>) -> Self {
        let identity = public.and_then(|bytes| match (algorithm, bytes) {
            // A point may be compressed or not, and x is in both forms.
            (EC, [4, both @ ..]) => both.get(..both.len() / 2),
            (EC, [_, x @ ..]) => Some(x),
            _ => Some(bytes),
        });
        Self { algorithm, identity: identity.map(<[u8]>::to_vec) }
    }

    fn may_be(&self, other: &Self) -> bool {
        self.algorithm == other.algorithm && self.identity.iter().zip(&other.identity).all(|(one, other)| one == other)
    }
}

/// Checks a PEM chain and a PEM key, each alone and then together.
pub fn check_pair(chain: &str, key: &str) -> Result<(), Error> {
    check_match(&read_chain(chain)?, &read_key(key)?)
}

pub fn check_match(chain: &[PublicKey], key: &PublicKey) -> Result<(), Error> {
    match chain.iter().position(|certificate| certificate.may_be(key)) {
        Some(0) => Ok(()),
        Some(_) => Err(Error::LeafNotFirst),
        None => Err(Error::Mismatch),
    }
}

/// The public key of each certificate, in order.
pub fn read_chain(pem: &str) -> Result<Vec<PublicKey>, Error> {
    let public_key = |der: Option<Vec<u8>>| {
        let certificate = Certificate::from_der(&der?).ok()?;
        let info = certificate.tbs_certificate().subject_public_key_info();
        let bytes = info.subject_public_key.raw_bytes();
        Some(match info.algorithm.oid {
            RSA => PublicKey::new(RSA, Some(pkcs1::RsaPublicKeyRef::from_der(bytes).ok()?.modulus.as_bytes())),
            other => PublicKey::new(other, Some(bytes)),
        })
    };
    let certificates = blocks(pem).filter(|(label, _)| *label == "CERTIFICATE");
    let chain: Option<Vec<_>> = certificates.map(|(_, body)| public_key(decode(body))).collect();
    Some(chain.ok_or(Error::DamagedCertificate)?).filter(|chain| !chain.is_empty()).ok_or(Error::NoCertificate)
}

/// What clients check in the first certificate of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leaf {
    /// Its DNS names in lower case, or its common name if it has none.
    pub names: Vec<String>,
    /// In seconds since 1970.
    pub not_after: u64,
    /// The same time, for messages.
    pub expiry: String,
}

impl Leaf {
    pub fn read(pem: &str) -> Option<Self> {
        let (_, body) = blocks(pem).find(|(label, _)| *label == "CERTIFICATE")?;
        let certificate = Certificate::from_der(&decode(body)?).ok()?;
        let signed = certificate.tbs_certificate();
        let mut names = Vec::new();
        if let Some((_, SubjectAltName(alternatives))) = signed.get_extension().ok()? {
            for name in alternatives {
                if let GeneralName::DnsName(name) = name {
                    names.push(name.as_str().to_ascii_lowercase());
                }
            }
        }
        if names.is_empty() {
            names.extend(signed.subject().common_name().ok()?.map(|name| name.value().to_ascii_lowercase()));
        }
        let end = signed.validity().not_after;
        Some(Self { names, not_after: end.to_unix_duration().as_secs(), expiry: end.to_date_time().to_string() })
    }

    /// Whether it is valid for a host, given in lower case. A wildcard stands for exactly one label.
    pub fn covers(&self, host: &str) -> bool {
        let parent = host.split_once('.').map(|(_, parent)| parent);
        self.names.iter().any(|name| name == host || (parent.is_some() && name.strip_prefix("*.") == parent))
    }
}

/// The public half of the first private key, which may be PKCS #8, PKCS #1 or SEC 1.
pub fn read_key(pem: &str) -> Result<PublicKey, Error> {
    let rsa =
        |der: &[u8]| Some(PublicKey::new(RSA, Some(pkcs1::RsaPrivateKeyRef::from_der(der).ok()?.modulus.as_bytes())));
    let ec = |der: &[u8]| Some(PublicKey::new(EC, sec1::EcPrivateKey::from_der(der).ok()?.public_key));
    let wrapped = |der: &[u8]| {
        let info = pkcs8::PrivateKeyInfoRef::from_der(der).ok()?;
        match info.algorithm.oid {
            RSA => rsa(info.private_key.as_bytes()),
            EC => ec(info.private_key.as_bytes()),
            other => Some(PublicKey::new(other, info.public_key.as_ref().map(BitStringRef::raw_bytes))),
        }
    };
    let (label, body) = blocks(pem).find(|(label, _)| label.ends_with("PRIVATE KEY")).ok_or(Error::NoKey)?;
    if label.starts_with("ENCRYPTED") || body.is_some_and(|body| body.contains("Proc-Type:")) {
        return Err(Error::EncryptedKey);
    }
    let key = decode(body).and_then(|der| match label {
        "RSA PRIVATE KEY" => rsa(&der),
        "EC PRIVATE KEY" => ec(&der),
        _ => wrapped(&der),
    });
    key.ok_or(Error::DamagedKey)
}

/// Each block's label, and its body if it has an end. As in OpenSSL, text between blocks is passed over.
fn blocks(pem: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    pem.split("-----BEGIN ").skip(1).filter_map(|block| {
        let (label, rest) = block.split_once("-----")?;
        Some((label, rest.split_once("-----END ").map(|(body, _)| body)))
    })
}

fn decode(body: Option<&str>) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(body?.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>()).ok()
}
