//! Other Services that have or ask for the same address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use hypervisor_policy::{Code, Entry, Finding, Key, Request, ServiceName, text};

pub const CLAIMED: Code =
    Code::error("address-claimed", "Another Service has or pins the same `public-ip` or `private-ipv4`.");

pub fn check(request: &Request<'_>, key: Key, entry: &Entry<'_>, address: IpAddr) -> Option<Finding> {
    let (lookup, prefixes) = (request.lookup, &request.prefixes);
    let pinning = [&prefixes.own, &prefixes.panel]
        .into_iter()
        .flat_map(|prefix| lookup.services_with_annotation(&format!("{prefix}{}", key.name())))
        .filter(|(_, value)| value.trim().parse::<IpAddr>().is_ok_and(|pin| pin.to_canonical() == address))
        .map(|(name, _)| name);
    let mut rivals: BTreeSet<ServiceName> = pinning.chain(lookup.services_with_address(address)).collect();
    // A key that is left on a Service of another type holds nothing, and neither does another controller's wish.
    rivals.retain(|rival| {
        lookup.service(&rival.namespace, &rival.name).is_some_and(|rival| {
            rival.is_served_by(&request.load_balancer_class) || rival.addresses.iter().any(|a| a.parse() == Ok(address))
        })
    });
    (!rivals.is_empty()).then(|| {
        let finding =
            entry.finding(CLAIMED, format!("{address} is already claimed by Service {}", text::list(&rivals)));
        finding.value(address).help("use another address, or delete that Service first")
    })
}
