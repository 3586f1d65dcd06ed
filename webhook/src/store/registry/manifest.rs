//! The parts of an OCI manifest or index that we read.

use std::collections::BTreeMap;

use serde::Deserialize;

/// An image manifest has layers, and an index has manifests.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub artifact_type: Option<String>,
    pub digest: String,
    pub size: usize,
    /// Where else a layer may be found, if the registry lacks it.
    pub urls: Option<Vec<String>>,
    pub annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Platform {
    architecture: String,
    os: String,
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(bytes)
    }

    pub fn layers(&self) -> &[Descriptor] {
        self.layers.as_deref().unwrap_or_default()
    }

    pub fn manifests(&self) -> &[Descriptor] {
        self.manifests.as_deref().unwrap_or_default()
    }

    /// Other tools name the layer's type differently, or not at all, so a layer that is alone is taken as it is.
    pub fn module_layer(&self) -> Option<&Descriptor> {
        if let [only] = self.layers() {
            return Some(only);
        }
        let mut modules = self.layers().iter().filter(|layer| layer.media_type.contains("wasm"));
        modules.next().filter(|_| modules.next().is_none())
    }

    /// The entry of an index that holds the module. Every replica picks the same one, whatever its own platform.
    pub fn module_manifest(&self) -> Option<&Descriptor> {
        let find = |wanted: fn(&Platform) -> bool| {
            self.manifests().iter().find(|entry| entry.platform.as_ref().is_some_and(wanted))
        };
        find(|platform| platform.architecture == "wasm")
            .or_else(|| find(|platform| platform.os == "linux"))
            .or_else(|| self.manifests().first())
    }
}
