//! Other Services that have or ask for the same address.

use std::net::IpAddr;

use hypervisor_policy::{Code, Entry, Finding, Key, Request, text};

pub const CLAIMED: Code =
    Code::error("address-claimed", "Another Service has or pins the same `public-ip` or `private-ipv4`.");

/// One rival is enough for the verdict, and a message has room for few.
const MOST_RIVALS: u32 = 10;

pub fn check(request: &Request<'_>, key: Key, entry: &Entry<'_>, address: IpAddr) -> Option<Finding> {
    let keys = [&request.prefixes.own, &request.prefixes.panel].map(|prefix| format!("{prefix}{}", key.name()));
    let rivals = request.lookup.address_claims(address, &keys, MOST_RIVALS);
    (!rivals.is_empty()).then(|| {
        let finding =
            entry.finding(CLAIMED, format!("{address} is already claimed by Service {}", text::list(&rivals)));
        finding.value(address).help("use another address, or delete that Service first")
    })
}
