//! Annotations that a Service gets without carrying them.

use std::collections::BTreeMap;

/// Default annotations from the cloud config, by bare key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Defaults {
    /// `[LoadBalancer]`.
    pub base: BTreeMap<String, String>,
    /// Each `[LoadBalancerClass "NAME"]`. A class adds to `base` and wins over it.
    pub classes: BTreeMap<String, BTreeMap<String, String>>,
}
