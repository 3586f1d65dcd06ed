//! Certificates and private keys, which no finding may quote.

use base64::prelude::{BASE64_STANDARD, Engine};
use hypervisor_annotations::tls::{Error, check_pair};

use crate::{outcome, parse};

/// A self-signed certificate and its key, as PEM.
fn pair() -> Result<(String, String), rcgen::Error> {
    let made = rcgen::generate_simple_self_signed(["shop.example.com".to_owned()])?;
    Ok((made.cert.pem(), made.signing_key.serialize_pem()))
}

#[test]
fn a_key_must_belong_to_the_first_certificate() {
    let ((cert, key), (other_cert, other_key)) = (pair().unwrap(), pair().unwrap());
    let (leaf_first, leaf_last) = (format!("{cert}{other_cert}"), format!("{other_cert}{cert}"));
    for (chain, key, expected) in [
        (&*leaf_first, &*key, Ok(())),
        (&leaf_last, &key, Err(Error::LeafNotFirst)),
        (&cert, &other_key, Err(Error::Mismatch)),
        (&key, &key, Err(Error::NoCertificate)),
        (&cert, &cert, Err(Error::NoKey)),
        (&cert[..200], &key, Err(Error::DamagedCertificate)),
        (&cert, &key[..100], Err(Error::DamagedKey)),
    ] {
        assert_eq!(check_pair(chain, key), expected);
    }
}

#[test]
fn a_key_is_base64_of_pem_and_is_never_quoted() {
    let (_, key) = pair().unwrap();
    let encoded = BASE64_STANDARD.encode(&key);
    let wrapped = format!("{}\n{}", &encoded[..64], encoded[64..].trim_end_matches('='));
    assert_eq!(outcome("ssl-key", &wrapped), (Some(encoded.clone()), vec![]));

    for (text, message) in [
        (key, "the value is PEM that is not base64-encoded"),
        (BASE64_STANDARD.encode(&encoded), "the value is base64-encoded twice"),
        (format!("{encoded}!"), "the value is not base64"),
        (BASE64_STANDARD.encode("hunter2"), "the value is base64, but not of PEM"),
    ] {
        assert_eq!(parse("ssl-key", &text, |entry| entry.findings()[0].message.clone()), message);
    }
}
