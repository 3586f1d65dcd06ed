//! Annotations that a Service gets without carrying them.

use std::collections::BTreeMap;

use crate::codes::IGNORED_DEFAULT;
use crate::{Entry, Finding, Key, Origin};

/// Default annotations from the cloud config, by bare key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Defaults {
    /// `[LoadBalancer]`.
    pub base: BTreeMap<String, String>,
    /// Each `[LoadBalancerClass "NAME"]`. A class adds to `base` and wins over it.
    pub classes: BTreeMap<String, BTreeMap<String, String>>,
}

impl Defaults {
    /// A finding for each default, in any class, of a key that only a Service can set.
    pub fn ignored(&self) -> Vec<Finding> {
        let classes = self.classes.iter().map(|(class, keys)| (Origin::Class(class), keys));
        let mut findings = Vec::new();
        for (origin, keys) in [(Origin::Default, &self.base)].into_iter().chain(classes) {
            let entries = keys.iter().map(|(bare, value)| Entry::new(bare, origin, value.as_str(), ""));
            findings.extend(entries.filter(Entry::is_service_only).map(|entry| entry.ignored_default()));
        }
        findings
    }
}

impl Entry<'_> {
    pub(crate) fn is_service_only(&self) -> bool {
        self.name.is_some_and(|name| name.key.spec().service_only)
    }

    pub(crate) fn ignored_default(&self) -> Finding {
        let help = if self.bare == Key::DeletionProtection.name() {
            "set it on each Service, where the API server can see it, and remove it from the cloud config"
        } else {
            "remove it from the cloud config"
        };
        self.finding(IGNORED_DEFAULT, "this is ignored, because only a Service itself can set it").help(help)
    }
}
