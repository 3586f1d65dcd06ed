//! Which namespaces may pin which addresses.

use std::collections::BTreeMap;
use std::net::IpAddr;

use hypervisor_policy::{Code, Entry, Finding, text};
use ipnet::IpNet;

pub const NOT_GRANTED: Code =
    Code::error("address-not-granted", "The `grants` setting does not give the namespace this address.");

/// The addresses of each namespace, and under `*` those of all. Once there is any grant, nothing else may be pinned.
#[derive(Default, serde::Deserialize)]
pub struct Grants(BTreeMap<String, Vec<Range>>);

#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
struct Range(IpNet);

impl TryFrom<String> for Range {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = text.trim().parse::<IpAddr>().map(IpNet::from).or_else(|_| text.trim().parse());
        range.map(Self).map_err(|_| format!("grants: {} is not an address or a CIDR range", text::quote(&text)))
    }
}

impl Grants {
    pub fn check(&self, entry: &Entry<'_>, address: IpAddr, namespace: &str) -> Option<Finding> {
        let granted =
            || [namespace, "*"].into_iter().filter_map(|name| self.0.get(name)).flatten().map(|range| range.0);
        if self.0.is_empty() || granted().any(|range| range.contains(&address)) {
            return None;
        }
        let help = match text::list(granted()) {
            none if none.is_empty() => "it has no grant; ask the cluster's operator for one".to_owned(),
            ranges => format!("it may use {ranges}"),
        };
        let finding = entry.finding(NOT_GRANTED, format!("namespace {namespace} may not use {address}"));
        Some(finding.value(address).help(help))
    }
}
