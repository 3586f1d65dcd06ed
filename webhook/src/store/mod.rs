//! The one way in for a policy's code.
//!
//! The sandbox loads only a [`Verified`] module, and only this module can make one. A module is therefore held to the
//! same rules whether it comes from its source, from a last good copy or from the command line.

mod binary;
mod package;
pub mod registry;
mod signature;
#[cfg(test)]
mod tests;
mod trusted_key;

use std::{
    fs,
    path::{Path, PathBuf},
};

use k8s_openapi::api::core::v1::ConfigMap;

pub use self::{
    binary::{Binary, BinaryError},
    package::{Package, Proofs},
    signature::{Signature, SignatureError},
    trusted_key::TrustedKey,
};
use self::{
    package::Pin,
    registry::{AllowList, Keychain, Prefix, Registry, RegistryError},
};
use crate::crd::{ConfigMapSource, ModuleSource, OciSource};

/// What is added to a module's file name, or to its key in a ConfigMap, to name its signature.
pub const SIGNATURE_SUFFIX: &str = ".sig";

/// The flags that say which modules may run.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct TrustArgs {
    /// Run only modules that this cosign public key has signed. May be repeated, and any one key will do
    #[arg(long, value_name = "FILE")]
    trusted_key: Vec<PathBuf>,

    /// Pull only from this registry, or from this path of it. May be repeated [default: any registry]
    #[arg(long, value_name = "PREFIX")]
    allowed_registry: Vec<Prefix>,
}

impl TrustArgs {
    pub fn store(&self) -> anyhow::Result<Store> {
        let keys = self.trusted_key.iter().map(|path| TrustedKey::read(path)).collect::<Result<_, _>>()?;
        Ok(Store { keys, registries: AllowList::new(self.allowed_registry.clone()) })
    }
}

/// Why there is no module to run.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error("{0}")]
    DigestMismatch(String),
    #[error(transparent)]
    Signature(#[from] SignatureError),
}

/// Where the objects that a policy names are found: in the webhook's namespace, or among the inputs of `check`.
pub trait Objects {
    fn config_map(&self, name: &str) -> impl Future<Output = Result<ConfigMap, String>>;

    /// The logins that may be used to pull `source`.
    fn keychain(&self, source: &OciSource) -> impl Future<Output = Result<Keychain, String>>;
}

/// A module that may be run.
#[derive(Clone)]
pub struct Verified {
    package: Package,
    signed_by: Option<String>,
}

impl Verified {
    /// A module that is compiled into this program, and so is trusted as far as the program is.
    pub fn embedded(bytes: &'static [u8]) -> Result<Self, BinaryError> {
        Ok(Self { package: Package { binary: Binary::new(bytes)?, proofs: Proofs::default() }, signed_by: None })
    }

    pub fn package(&self) -> &Package {
        &self.package
    }

    pub fn binary(&self) -> &Binary {
        &self.package.binary
    }

    /// The name of the trusted key that signed it. Absent if no signature was required.
    pub fn signed_by(&self) -> Option<&str> {
        self.signed_by.as_deref()
    }
}

/// The default store asks for no signature and pulls from any registry.
#[derive(Default)]
pub struct Store {
    keys: Vec<TrustedKey>,
    registries: AllowList,
}

impl Store {
    /// Fetches the module that `source` names.
    pub async fn fetch(&self, source: &ModuleSource, objects: &impl Objects) -> Result<Verified, StoreError> {
        let package = match (&source.config_map, &source.oci) {
            (Some(named), _) => unpack(objects.config_map(&named.name).await.map_err(StoreError::Unavailable)?, named)?,
            (None, Some(oci)) => self.pull(oci, objects).await?,
            (None, None) => return Err(StoreError::Unavailable("spec.module has neither configMap nor oci".into())),
        };
        if let Pin::Broken(cause) = package.pin(source) {
            return Err(StoreError::DigestMismatch(cause));
        }
        self.verify(package)
    }

    /// Accepts a package that was kept from an earlier fetch.
    ///
    /// Whoever could write the package could have forged all of it, so something else must vouch for the module:
    /// either `source` pins it by digest, or its SHA-256 is among `known`. The caller must take both from where that
    /// writer cannot reach.
    pub fn restore(
        &self,
        package: Package,
        source: Option<&ModuleSource>,
        known: &[&str],
    ) -> Result<Verified, StoreError> {
        let sha256 = package.binary.sha256();
        let is_pinned = source.is_some_and(|source| package.pin(source) == Pin::Holds);
        if !is_pinned && !known.contains(&sha256) {
            return Err(StoreError::DigestMismatch(format!(
                "its module has the SHA-256 {sha256}, which neither the policy's spec nor its status names"
            )));
        }
        self.verify(package)
    }

    /// Reads a module that the user names. Its signature, if one is required, is in the file beside it.
    pub fn read_file(&self, path: &Path) -> Result<Verified, StoreError> {
        let name = path.display();
        let bytes = fs::read(path).map_err(|cause| {
            StoreError::Unavailable(format!(
                "cannot read the module {name}: {cause}; `hypervisor-webhook policy build DIR` makes DIR/policy.wasm"
            ))
        })?;
        let binary = Binary::new(bytes).map_err(|cause| StoreError::Unavailable(format!("{name}: {cause}")))?;
        let mut proofs = Proofs::default();
        if !self.keys.is_empty() {
            let mut beside = path.as_os_str().to_owned();
            beside.push(SIGNATURE_SUFFIX);
            let signature = fs::read(&beside).map_err(|cause| {
                let beside = beside.display();
                StoreError::Unavailable(format!("{name} is not signed: cannot read {beside}: {cause}"))
            })?;
            proofs.signatures.push(Signature::from_file(&signature));
        }
        self.verify(Package { binary, proofs })
    }

    async fn pull(&self, source: &OciSource, objects: &impl Objects) -> Result<Package, StoreError> {
        let reference = registry::parse_reference(&source.reference)?;
        self.registries.check(&reference)?;
        let keychain = objects.keychain(source).await.map_err(StoreError::Unavailable)?;
        let mut registry = Registry::connect(source, &keychain, self.registries.clone()).await?;
        let mut package = registry.pull().await?;
        if !self.keys.is_empty() {
            package.proofs.signatures = registry.signatures(&package.proofs).await?;
        }
        Ok(package)
    }

    fn verify(&self, mut package: Package) -> Result<Verified, StoreError> {
        let mut signed_by = None;
        if !self.keys.is_empty() {
            let (index, key) = signature::verify(&package.proofs.signatures, &package.subject(), &self.keys)?;
            package.proofs.signatures.swap(0, index);
            signed_by = Some(key.name().to_owned());
        }
        package.proofs.drop_spare_signatures();
        Ok(Verified { package, signed_by })
    }
}

/// What a ConfigMap holds can be corrected with no new generation, so a module that is unusable is only unavailable.
fn unpack(config_map: ConfigMap, ConfigMapSource { name, key }: &ConfigMapSource) -> Result<Package, StoreError> {
    let place = config_map.metadata.namespace.map_or_else(|| name.clone(), |namespace| format!("{namespace}/{name}"));
    let unavailable = |cause| StoreError::Unavailable(format!("the ConfigMap {place} {cause}"));
    let mut binary_data = config_map.binary_data.unwrap_or_default();
    let bytes = binary_data.remove(key).ok_or_else(|| unavailable(format!("has no {key} in its binaryData")))?;
    let binary = Binary::new(bytes.0).map_err(|error| unavailable(format!("cannot be used: {error}")))?;

    // `kubectl create configmap --from-file` puts a file that is text in `data`, and any other in `binaryData`.
    let signature_key = format!("{key}{SIGNATURE_SUFFIX}");
    let as_text = config_map.data.and_then(|mut data| data.remove(&signature_key)).map(String::into_bytes);
    let signature = as_text.or_else(|| binary_data.remove(&signature_key).map(|bytes| bytes.0));
    let signatures = signature.iter().map(|file| Signature::from_file(file)).collect();
    Ok(Package { binary, proofs: Proofs { manifests: Vec::new(), signatures } })
}
