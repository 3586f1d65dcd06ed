//! An AnnotationPolicy as the watch delivers it.

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    crd::{AnnotationPolicy, AnnotationPolicySpec},
    text::one_line,
};

/// A spec that this release cannot decode, such as one with a newer release's mode, fails only its own policy.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Undecoded")]
pub(super) struct Observed {
    pub policy: AnnotationPolicy,
    /// Why the spec cannot be decoded. The spec in `policy` is then the default one, and means nothing.
    pub unreadable: Option<String>,
}

#[derive(Deserialize)]
struct Undecoded {
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl From<Undecoded> for Observed {
    fn from(Undecoded { metadata, spec, status }: Undecoded) -> Self {
        let status = status.map(|status| serde_json::from_str(status.get()).unwrap_or_default());
        let (spec, unreadable) = match serde_json::from_str(spec.as_deref().map_or("{}", RawValue::get)) {
            Ok(spec) => (spec, None),
            Err(error) => (AnnotationPolicySpec::default(), Some(one_line(&error.to_string(), 300))),
        };
        Self { policy: AnnotationPolicy { metadata, spec, status }, unreadable }
    }
}

impl Observed {
    pub fn generation(&self) -> i64 {
        self.policy.metadata.generation.unwrap_or_default()
    }

    /// The generation and the module's digest of each version that the status says has run. Only a replica writes the
    /// status, so it can vouch for a copy in a ConfigMap.
    pub fn versions_run(&self) -> impl Iterator<Item = (i64, &str)> {
        self.policy.status.iter().flat_map(|status| {
            let replicas = status.replicas.iter();
            let running = replicas.filter_map(|replica| replica.running_generation.zip(replica.digest.as_deref()));
            running.chain(status.last_good.iter().map(|last| (last.generation, last.digest.as_str())))
        })
    }
}
