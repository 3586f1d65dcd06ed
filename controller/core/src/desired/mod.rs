//! Parses a Service into what its load balancer should be.
//!
//! Settings, splits and addresses fail apart: a mistake in one holds up neither of the others.

mod certificates;
mod lost_config;
mod resets;
mod settings;
mod splits;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use hypervisor_annotations::{Annotations, Entry, Key};

pub use self::certificates::{Certificate, Certificates, KeyPair};
use self::lost_config::DefaultsInEffect;
pub(crate) use self::lost_config::foreign_prefixes;
pub use self::lost_config::unconfigured_prefix;
pub(crate) use self::settings::{DesiredSettings, OpenPorts};
pub(crate) use self::splits::DesiredSplits;
use crate::{Config, Problem, Record, Service};

/// What can be told from the Service and its record, before any call is made.
#[derive(Clone, Debug)]
pub(crate) struct Desired {
    pub paused: bool,
    /// The names of the TLS Secrets that it uses.
    pub secrets: BTreeSet<String>,
    pub splits: DesiredSplits,
    /// `None` if a mistake hides how the load balancer is to be reached.
    pub addressing: Option<Addressing>,
    /// Part of the configuration has gone missing, so the Service cannot be read as it was meant.
    pub lost_config: Option<Problem>,
}

/// How clients are to reach the load balancer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Addressing {
    pub internal: bool,
    pub private_address: Option<IpAddr>,
    pub hostname: Option<String>,
}

impl Desired {
    pub fn read(service: &Service, config: &Config, record: &Record) -> Self {
        let defaults = DefaultsInEffect::new(service, config, record);
        let annotations = defaults.annotations(service, config, record);
        let mut desired = Self {
            paused: annotations.flag(Key::Paused) == Some(true),
            secrets: annotations.tls_secrets().into_iter().map(|used| used.name).collect(),
            splits: DesiredSplits::read(service, &annotations, record),
            addressing: Addressing::read(&annotations),
            lost_config: lost_config::find(service, config, record, &annotations, &defaults),
        };
        if let Some(problem) = &desired.lost_config {
            desired.splits = DesiredSplits::unreadable(problem, record);
            desired.addressing = None;
        }
        desired
    }
}

impl Addressing {
    fn read(annotations: &Annotations) -> Option<Self> {
        let is_readable = |key| annotations.get(key).is_none_or(Entry::is_valid);
        if !is_readable(Key::Hostname) || !is_readable(Key::PrivateIpv4) || annotations.lacks_class() {
            return None;
        }
        Some(Self {
            internal: !annotations.is_public(),
            private_address: annotations.address(Key::PrivateIpv4),
            hostname: annotations.text(Key::Hostname).map(str::to_owned),
        })
    }

    /// Whether only the account API can tell what to publish. `shown` is the address that the controller API gives.
    pub fn needs_vm(&self, shown: Option<IpAddr>) -> bool {
        self.private_address.is_some() || (self.internal && self.hostname.is_none() && shown.is_none())
    }
}

/// The create-only keys of a load balancer that somebody else made. Our defaults had no part in it.
pub(crate) fn adopted_keys(service: &Service, config: &Config, plan: &str) -> BTreeMap<String, String> {
    let annotations = Annotations::read(&service.spec, &config.prefixes, &config.defaults);
    let own = annotations.entries().filter(|entry| entry.is_own() && is_create_only(entry));
    let mut keys: BTreeMap<_, _> = own.filter_map(|entry| Some((entry.bare.to_owned(), entry.canonical()?))).collect();
    if !plan.is_empty() {
        keys.entry(Key::Plan.name().to_owned()).or_insert_with(|| plan.to_owned());
    }
    keys
}

fn is_create_only(entry: &Entry) -> bool {
    entry.name.is_some_and(|name| name.key.spec().create_only)
}
