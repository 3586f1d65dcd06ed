//! A module with the evidence of where it came from, all as it was fetched, so that it can be verified again later.

use serde::{Deserialize, Serialize};

use super::{
    Binary, Signature,
    binary::has_digest,
    registry::{Manifest, parse_reference},
    signature::Subject,
};
use crate::crd::ModuleSource;

/// Signatures beyond the first are kept, for a change of keys, only as far as a last good copy has room for them.
const MAX_SPARE_SIGNATURE_BYTES: usize = 16 << 10;

/// Nothing in it has been checked.
#[derive(Clone)]
pub struct Package {
    pub binary: Binary,
    pub proofs: Proofs,
}

/// This is stored in last good copies, so every later release must read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Proofs {
    /// From a registry: the manifest that the reference names and, if that is an index, the module's manifest.
    pub manifests: Vec<String>,
    pub signatures: Vec<Signature>,
}

impl Proofs {
    pub(super) fn drop_spare_signatures(&mut self) {
        let mut bytes = 0;
        let spare = self.signatures.iter().skip(1).take_while(|signature| {
            bytes += signature.size();
            bytes <= MAX_SPARE_SIGNATURE_BYTES
        });
        let kept = 1 + spare.count();
        self.signatures.truncate(kept);
    }
}

/// How a package compares with the digests in a policy's spec.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Pin {
    /// The spec has no digest, only a tag.
    Absent,
    Holds,
    /// Holds the reason.
    Broken(String),
}

impl Package {
    pub(super) fn pin(&self, source: &ModuleSource) -> Pin {
        let mut pin = Pin::Absent;
        if let Some(expected) = &source.sha256 {
            if !self.binary.has_digest(expected) {
                let actual = self.binary.sha256();
                return Pin::Broken(format!(
                    "the module's SHA-256 is {actual}, not {expected}; it is cut short, or another build"
                ));
            }
            pin = Pin::Holds;
        }
        // A copy from the first release has no manifest, and can be pinned only by the module's own digest.
        if pin == Pin::Holds && self.proofs.manifests.is_empty() {
            return pin;
        }
        let reference = source.oci.as_ref().and_then(|oci| parse_reference(&oci.reference).ok());
        match reference.as_ref().and_then(|reference| reference.digest()) {
            None => pin,
            Some(expected) if self.manifests().iter().any(|manifest| has_digest(manifest, expected)) => Pin::Holds,
            Some(expected) => Pin::Broken(format!("the module is not the one in the manifest {expected}")),
        }
    }

    /// Everything that a signature of this module can be of.
    pub(super) fn subject(&self) -> Subject<'_> {
        Subject { module: self.binary.forms().collect(), manifests: self.manifests() }
    }

    /// The manifests that lead to this very module by digests. One that does not is no evidence, whoever signed it.
    fn manifests(&self) -> Vec<&[u8]> {
        let mut linked = Vec::<&[u8]>::new();
        for text in self.proofs.manifests.iter().rev() {
            let Ok(manifest) = Manifest::parse(text.as_bytes()) else { break };
            let leads_here = match linked.last() {
                None => manifest.module_layer().is_some_and(|layer| self.binary.has_digest(&layer.digest)),
                Some(inner) => manifest.module_manifest().is_some_and(|entry| has_digest(inner, &entry.digest)),
            };
            if !leads_here {
                break;
            }
            linked.push(text.as_bytes());
        }
        linked
    }
}
