//! A policy's bytes as they are shipped: plain or gzipped, and known by their digest.

use std::{
    borrow::Cow,
    io::{Read, Write},
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use sha2::{Digest, Sha256};

use super::LoadError;

/// The largest module, once unpacked.
pub const MAX_MODULE_BYTES: usize = 8 << 20;
/// The largest module after gzip. A ConfigMap holds 1 MiB, and the last good copy keeps the settings there too.
pub const MAX_GZIPPED_BYTES: usize = 960 << 10;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const WASM_MAGIC: &[u8] = b"\0asm";
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// The bytes of a WebAssembly component.
#[derive(Clone)]
pub struct Binary {
    wasm: Cow<'static, [u8]>,
    sha256: String,
    /// The digest of the gzip that it came in.
    packed_sha256: Option<String>,
}

impl Binary {
    /// Unpacks `bytes` if they are gzipped.
    pub fn new(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self, LoadError> {
        let bytes = bytes.into();
        let (wasm, packed_sha256) = if bytes.starts_with(GZIP_MAGIC) {
            let mut wasm = Vec::new();
            let mut unpacker = MultiGzDecoder::new(&*bytes).take(MAX_MODULE_BYTES as u64 + 1);
            unpacker.read_to_end(&mut wasm).map_err(LoadError::Gzip)?;
            (Cow::Owned(wasm), Some(sha256(&bytes)))
        } else {
            (bytes, None)
        };
        if wasm.len() > MAX_MODULE_BYTES {
            Err(LoadError::TooLarge)
        } else if !wasm.starts_with(WASM_MAGIC) {
            Err(LoadError::NotWasm)
        } else if wasm.starts_with(CORE_MODULE_HEADER) {
            Err(LoadError::CoreModule)
        } else {
            Ok(Self { sha256: sha256(&wasm), wasm, packed_sha256 })
        }
    }

    pub fn wasm(&self) -> &[u8] {
        &self.wasm
    }

    /// The digest of the unpacked module, in lower-case hex.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// Whether `expected` is the digest of the module or of the gzip that it came in. Either pins the same code.
    pub fn has_digest(&self, expected: &str) -> bool {
        let expected = expected.strip_prefix("sha256:").unwrap_or(expected);
        [Some(&self.sha256), self.packed_sha256.as_ref()]
            .into_iter()
            .flatten()
            .any(|own| own.eq_ignore_ascii_case(expected))
    }

    /// The module as it goes into a ConfigMap. Fails if it would not fit.
    pub fn gzipped(&self) -> Result<Vec<u8>, LoadError> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        let packed = gzip.write_all(&self.wasm).and_then(|()| gzip.finish()).map_err(LoadError::Gzip)?;
        if packed.len() > MAX_GZIPPED_BYTES { Err(LoadError::TooLargeToStore(packed.len())) } else { Ok(packed) }
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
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
        assert!(matches!(Binary::new(packed[..packed.len() - 5].to_vec()), Err(LoadError::Gzip(_))));
        assert!(matches!(Binary::new(CORE_MODULE_HEADER), Err(LoadError::CoreModule)));
        assert!(matches!(Binary::new(&b"<html>"[..]), Err(LoadError::NotWasm)));
        assert!(matches!(Binary::new(Vec::new()), Err(LoadError::NotWasm)));
    }

    #[test]
    fn unpacking_stops_at_the_size_limit() {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(&vec![0; MAX_MODULE_BYTES + 1]).unwrap();
        assert!(matches!(Binary::new(packer.finish().unwrap()), Err(LoadError::TooLarge)));
    }
}
