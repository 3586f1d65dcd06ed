//! Downloads a module, and the signatures that cosign has attached to it.

use std::time::Duration;

use tokio::time::timeout;

use super::{
    Manifest, Registry, RegistryError,
    client::{DOCUMENT, Limit},
    manifest::Descriptor,
};
use crate::store::{
    Binary, Package, Proofs, Signature,
    binary::{MAX_MODULE_BYTES, has_digest, sha256},
};

const MODULE: Limit = Limit { bytes: MAX_MODULE_BYTES, time: Duration::from_mins(2) };
const ALL_SIGNATURES: Duration = Duration::from_mins(1);
/// For each layout. The newest are read.
const MAX_SIGNATURES: usize = 32;
const MAX_EXTERNAL_URLS: usize = 3;

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const EMPTY_TYPE: &str = "application/vnd.oci.empty.v1+json";

impl Registry {
    /// Whatever is named by a digest is checked against it.
    pub async fn pull(&mut self) -> Result<Package, RegistryError> {
        let name = self.reference.digest().or(self.reference.tag()).unwrap_or("latest").to_owned();
        let (text, mut manifest) = self.required_manifest(&name).await?;
        let mut manifests = vec![text];
        if let Some(entry) = manifest.module_manifest() {
            let (text, inner) = self.required_manifest(self.digest_of(entry)?).await?;
            manifests.push(text);
            manifest = inner;
        }
        let layer = manifest.module_layer().ok_or_else(|| RegistryError::Layout(self.reference.whole()))?;
        let binary = Binary::new(self.blob(layer, MODULE).await?)?;
        Ok(Package { binary, proofs: Proofs { manifests, signatures: Vec::new() } })
    }

    /// The signatures of the manifest that the reference named, in both of cosign's layouts.
    pub async fn signatures(&mut self, proofs: &Proofs) -> Result<Vec<Signature>, RegistryError> {
        let Some(manifest) = proofs.manifests.first() else { return Ok(Vec::new()) };
        let sha256 = sha256(manifest.as_bytes());
        let both = async { Ok([self.tagged_signatures(&sha256).await?, self.bundles(&sha256).await?].concat()) };
        let found = timeout(ALL_SIGNATURES, both).await;
        found.unwrap_or_else(|_| Err(self.failed(&"the registry did not send the signatures within a minute")))
    }

    /// Cosign 2 keeps one layer for each signature, under a tag that is made from the digest.
    async fn tagged_signatures(&mut self, sha256: &str) -> Result<Vec<Signature>, RegistryError> {
        let Some((_, manifest)) = self.manifest(&format!("sha256-{sha256}.sig")).await? else { return Ok(Vec::new()) };
        let mut signatures = Vec::new();
        for layer in manifest.layers().iter().rev().take(MAX_SIGNATURES) {
            if let Some(signature) = layer.annotations.as_ref().and_then(|all| all.get(SIGNATURE_ANNOTATION))
                && let Ok(payload) = String::from_utf8(self.blob(layer, DOCUMENT).await?)
            {
                signatures.push(Signature::SimpleSigning { payload, signature: signature.clone() });
            }
        }
        Ok(signatures)
    }

    /// Cosign 3 attaches each bundle as a referrer. A registry without that API has their index under a tag.
    async fn bundles(&mut self, sha256: &str) -> Result<Vec<Signature>, RegistryError> {
        // Registries that lack the API refuse it in many ways, so any failure leads on to the tag.
        let listed = self.get(&format!("referrers/sha256:{sha256}"), DOCUMENT).await.ok().flatten();
        let mut index = listed.and_then(|bytes| Manifest::parse(&bytes).ok()).unwrap_or_default();
        if index.manifests().is_empty() {
            index = self.manifest(&format!("sha256-{sha256}")).await?.map(|(_, index)| index).unwrap_or_default();
        }
        let mut signatures = Vec::new();
        for entry in candidates(&index) {
            let Some((_, manifest)) = self.manifest(self.digest_of(entry)?).await? else { continue };
            // A large bundle is an attestation, such as a bill of materials.
            let is_signature =
                |layer: &&Descriptor| layer.media_type.starts_with(BUNDLE_TYPE) && layer.size <= DOCUMENT.bytes;
            if let Some(layer) = manifest.layers().iter().find(is_signature) {
                signatures.push(Signature::from_file(&self.blob(layer, DOCUMENT).await?));
            }
        }
        Ok(signatures)
    }

    async fn required_manifest(&mut self, name: &str) -> Result<(String, Manifest), RegistryError> {
        let found = self.manifest(name).await?;
        found.ok_or_else(|| self.failed(&"the registry has no such manifest; check the repository and the tag"))
    }

    /// `name` is a tag or a digest.
    async fn manifest(&mut self, name: &str) -> Result<Option<(String, Manifest)>, RegistryError> {
        let Some(bytes) = self.get(&format!("manifests/{name}"), DOCUMENT).await? else { return Ok(None) };
        if name.contains(':') && !has_digest(&bytes, name) {
            return Err(self.failed(&format!("the registry sent another manifest than {name}")));
        }
        match (Manifest::parse(&bytes), String::from_utf8(bytes)) {
            (Ok(manifest), Ok(text)) => Ok(Some((text, manifest))),
            _ => Err(self.failed(&"the registry's answer is not an OCI manifest")),
        }
    }

    async fn blob(&mut self, layer: &Descriptor, limit: Limit) -> Result<Vec<u8>, RegistryError> {
        let digest = self.digest_of(layer)?;
        let mut found = self.get(&format!("blobs/{digest}"), limit).await?;
        for url in layer.urls.iter().flatten().take(MAX_EXTERNAL_URLS) {
            if found.is_none() {
                found = self.get_external(url, limit).await?;
            }
        }
        match found {
            Some(bytes) if has_digest(&bytes, digest) => Ok(bytes),
            Some(_) => Err(self.failed(&format!("the registry sent another layer than {digest}"))),
            None => Err(self.failed(&format!("the registry lacks the layer {digest}"))),
        }
    }

    /// A digest becomes part of a URL, so it must be nothing else.
    fn digest_of<'d>(&self, descriptor: &'d Descriptor) -> Result<&'d str, RegistryError> {
        match descriptor.digest.split_once(':') {
            Some(("sha256" | "sha384" | "sha512", digits)) if hex::decode(digits).is_ok() => Ok(&descriptor.digest),
            _ => Err(self.failed(&"the manifest holds a digest that is not valid")),
        }
    }
}

/// The entries of a referrers index that may be bundles. Under the tag, cosign lists one by the type of its empty config.
fn candidates(index: &Manifest) -> Vec<&Descriptor> {
    let may_be_bundle = |entry: &&Descriptor| {
        entry.artifact_type.as_ref().is_none_or(|kind| kind.starts_with(BUNDLE_TYPE) || kind == EMPTY_TYPE)
    };
    index.manifests().iter().rev().filter(may_be_bundle).take(MAX_SIGNATURES).collect()
}
