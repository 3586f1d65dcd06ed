//! Guards another provider's Services: Hetzner's `private-ipv4` must be a free address of the configured network.

use std::net::Ipv4Addr;

use hypervisor_policy::text::quote;
use hypervisor_policy::{Code, Finding, Policy, Request};
use ipnet::Ipv4Net;

const KEY: &str = "load-balancer.hetzner.cloud/private-ipv4";

const NOT_AN_ADDRESS: Code = Code::error("not-an-address", "The value is not an IPv4 address.");
const OUTSIDE_NETWORK: Code = Code::error("outside-network", "The address is no host of the configured network.");
const ALREADY_CLAIMED: Code = Code::error("already-claimed", "Another Service asks for the address, or has it.");

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct PrivateIpv4 {
    network: Ipv4Net,
}

impl Policy for PrivateIpv4 {
    const CODES: &[Code] = &[NOT_AN_ADDRESS, OUTSIDE_NETWORK, ALREADY_CLAIMED];

    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        // As typed: Hetzner's controller is not known to trim it.
        let Some(typed) = request.service.annotations.get(KEY) else { return Vec::new() };
        let network = self.network;
        let finding = |code: Code, message| {
            vec![code.on_annotation(KEY, message).help(format!("use a free address in {network}"))]
        };
        let Ok(address) = typed.parse::<Ipv4Addr>() else {
            return finding(NOT_AN_ADDRESS, format!("{} is not an IPv4 address", quote(typed)));
        };
        if !network.contains(&address) || [network.network(), network.broadcast()].contains(&address) {
            return finding(OUTSIDE_NETWORK, format!("{address} is no host of {network}"));
        }
        let asking =
            request.lookup.services_with_annotation(KEY).into_iter().filter(|(_, value)| value.trim() == typed);
        let mut rivals = asking.map(|(name, _)| name).chain(request.lookup.services_with_address(address.into()));
        rivals
            .next()
            .map(|rival| finding(ALREADY_CLAIMED, format!("{address} is claimed by {rival}")))
            .unwrap_or_default()
    }
}

hypervisor_policy::export!(PrivateIpv4);
