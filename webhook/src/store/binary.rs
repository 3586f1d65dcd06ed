//! A policy's bytes as they are shipped: plain or gzipped, and known by their digest.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use sha2::{Digest, Sha256, Sha384, Sha512};

/// The largest module, once unpacked.
pub const MAX_MODULE_BYTES: usize = 8 << 20;
/// The largest module after gzip. A ConfigMap holds 1 MiB, and the last good copy keeps settings and proofs there too.
const MAX_GZIPPED_BYTES: usize = 960 << 10;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const WASM_MAGIC: &[u8] = b"\0asm";
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// Why some bytes are no usable module.
#[derive(Debug, thiserror::Error)]
pub enum BinaryError {
    #[error("the module's gzip is damaged or cut short ({0}); pack it again")]
    Gzip(io::Error),
    #[error("the module is larger than the limit of {} MiB", MAX_MODULE_BYTES >> 20)]
    TooLarge,
    #[error(
        "the module is {} KiB after gzip, and a ConfigMap has room for {} KiB; make it smaller",
        .0 >> 10, MAX_GZIPPED_BYTES >> 10
    )]
    TooLargeToStore(usize),
    #[error("this is not WebAssembly; use the policy.wasm that `hypervisor-webhook policy build` leaves")]
    NotWasm,
    #[error("this is a core module, not a component; build it with `hypervisor-webhook policy build`")]
    CoreModule,
}

/// The bytes of a WebAssembly component.
#[derive(Clone)]
pub struct Binary {
    wasm: Cow<'static, [u8]>,
    sha256: String,
    /// The gzip that it came in. It is kept because a digest or a signature may be of these very bytes.
    packed: Option<Vec<u8>>,
}

impl Binary {
    /// Unpacks `bytes` if they are gzipped.
    pub fn new(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self, BinaryError> {
        let bytes = bytes.into();
        let (wasm, packed) = if bytes.starts_with(GZIP_MAGIC) {
            let mut wasm = Vec::new();
            let mut unpacker = MultiGzDecoder::new(&*bytes).take(MAX_MODULE_BYTES as u64 + 1);
            unpacker.read_to_end(&mut wasm).map_err(BinaryError::Gzip)?;
            (Cow::Owned(wasm), Some(bytes.into_owned()))
        } else {
            (bytes, None)
        };
        if wasm.len() > MAX_MODULE_BYTES {
            Err(BinaryError::TooLarge)
        } else if !wasm.starts_with(WASM_MAGIC) {
            Err(BinaryError::NotWasm)
        } else if wasm.starts_with(CORE_MODULE_HEADER) {
            Err(BinaryError::CoreModule)
        } else {
            Ok(Self { sha256: sha256(&wasm), wasm, packed })
        }
    }

    pub fn wasm(&self) -> &[u8] {
        &self.wasm
    }

    /// The digest of the unpacked module, in lower-case hex.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// The module, and the gzip that it came in. A digest or a signature of either is one of the same code.
    pub(super) fn forms(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(self.wasm()).chain(self.packed.as_deref())
    }

    /// Whether `expected` is the digest of the module or of the gzip that it came in.
    pub fn has_digest(&self, expected: &str) -> bool {
        self.forms().any(|bytes| has_digest(bytes, expected))
    }

    /// The module as it goes into a ConfigMap, which is as it came if that was a gzip. Fails if it would not fit.
    pub fn gzipped(&self) -> Result<Vec<u8>, BinaryError> {
        if let Some(packed) = self.packed.as_ref().filter(|packed| packed.len() <= MAX_GZIPPED_BYTES) {
            return Ok(packed.clone());
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        let packed = gzip.write_all(&self.wasm).and_then(|()| gzip.finish()).map_err(BinaryError::Gzip)?;
        if packed.len() > MAX_GZIPPED_BYTES { Err(BinaryError::TooLargeToStore(packed.len())) } else { Ok(packed) }
    }
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// `expected` is written as in OCI, `ALGORITHM:HEX`, or is a bare SHA-256.
pub(super) fn has_digest(bytes: &[u8], expected: &str) -> bool {
    let (algorithm, expected) = expected.split_once(':').unwrap_or(("sha256", expected));
    let actual = match algorithm {
        "sha256" => sha256(bytes),
        "sha384" => hex::encode(Sha384::digest(bytes)),
        "sha512" => hex::encode(Sha512::digest(bytes)),
        _ => return false,
    };
    actual.eq_ignore_ascii_case(expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn a_gzipped_module_answers_to_both_digests() {
        let plain = Binary::new(EMPTY_COMPONENT).unwrap();
        let packed = plain.gzipped().unwrap();
        let unpacked = Binary::new(packed.clone()).unwrap();
        assert_eq!(unpacked.wasm(), EMPTY_COMPONENT);
        assert!(unpacked.has_digest(&format!("sha256:{}", plain.sha256().to_uppercase())));
        assert!(unpacked.has_digest(&sha256(&packed)));
        assert!(!plain.has_digest(&sha256(&packed)));
    }

    #[test]
    fn what_is_no_component_is_named() {
        let packed = Binary::new(EMPTY_COMPONENT).unwrap().gzipped().unwrap();
        assert!(matches!(Binary::new(packed[..packed.len() - 5].to_vec()), Err(BinaryError::Gzip(_))));
        assert!(matches!(Binary::new(CORE_MODULE_HEADER), Err(BinaryError::CoreModule)));
        assert!(matches!(Binary::new(&b"<html>"[..]), Err(BinaryError::NotWasm)));
        assert!(matches!(Binary::new(Vec::new()), Err(BinaryError::NotWasm)));
    }

    #[test]
    fn unpacking_stops_at_the_size_limit() {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(&vec![0; MAX_MODULE_BYTES + 1]).unwrap();
        assert!(matches!(Binary::new(packer.finish().unwrap()), Err(BinaryError::TooLarge)));
    }
}
