//! Everything that a policy can learn beyond the request. It is all in memory, so a lookup never waits.

mod account;
mod args;
mod cluster;
mod index;
mod lease;
mod live;
mod trim;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use jiff::Timestamp;

pub use self::{
    account::Account,
    args::{InstallationArgs, Loaded},
    cluster::Cluster,
    index::Term,
    lease::{CONTROLLER_LEASE, acting_controller},
    live::{LiveFacts, Metrics as LiveMetrics},
};
use crate::contract::{Controller, OwnedAddress, Ownership, PlanAvailability};
pub use crate::installation::{Installation, Map};

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Facts {
    pub installation: Arc<Installation>,
    pub cluster: Arc<Cluster>,
    pub addresses: Listing<Addresses>,
    pub plans: Listing<Plans>,
    pub controller: Controller,
    /// The time that a test case sets. Otherwise policies are told the clock's.
    pub fixed_time: Option<Timestamp>,
}

/// The account's static addresses.
pub type Addresses = BTreeMap<IpAddr, OwnedAddress>;
/// The names of the plans that the panel offers, sorted.
pub type Plans = Vec<String>;

/// Something that the account API lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing<T> {
    /// There is no account token.
    Absent,
    /// Holds the reason.
    Unreadable(Arc<str>),
    Known(Arc<T>),
}

impl Facts {
    /// Facts with no Services, no account API and no word of which controller acts.
    pub fn new(installation: Installation) -> Self {
        Self {
            installation: Arc::new(installation),
            cluster: Arc::default(),
            addresses: Listing::Absent,
            plans: Listing::Absent,
            controller: Controller::Unknown,
            fixed_time: None,
        }
    }

    pub fn time(&self) -> Timestamp {
        self.fixed_time.unwrap_or_else(Timestamp::now)
    }

    /// In seconds since 1970.
    pub fn now(&self) -> u64 {
        self.time().as_second().try_into().unwrap_or(0)
    }

    /// An address is not owned only if there is a source, and every source could be read and lacks it.
    pub fn ownership(&self, address: &str) -> Ownership {
        let Ok(address) = address.trim().parse::<IpAddr>() else { return Ownership::NotOwned };
        if let Listing::Known(listed) = &self.addresses
            && let Some(owned) = listed.get(&address)
        {
            return Ownership::Owned(owned.clone());
        }
        let declared = &self.installation.owned;
        if declared.iter().any(|range| range.contains(&address)) {
            return Ownership::Owned(OwnedAddress { attached: false, other_region: None });
        }
        match &self.addresses {
            Listing::Unreadable(reason) => Ownership::Unknown(reason.to_string()),
            Listing::Absent if declared.is_empty() => {
                Ownership::Unknown("no owned addresses are declared, and there is no account token".into())
            }
            Listing::Known(_) if declared.is_empty() && address.is_ipv6() => {
                Ownership::Unknown("the account API lists only IPv4 addresses".into())
            }
            Listing::Absent | Listing::Known(_) => Ownership::NotOwned,
        }
    }

    pub fn plan(&self, name: &str) -> PlanAvailability {
        match &self.plans {
            Listing::Known(plans) if plans.iter().any(|plan| plan == name) => PlanAvailability::Offered,
            // An empty list more likely comes from a token that may not see plans than from a panel with none.
            Listing::Known(plans) if !plans.is_empty() => PlanAvailability::NotOffered(plans.to_vec()),
            _ => PlanAvailability::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_refused_only_on_evidence() {
        let listed = OwnedAddress { attached: true, other_region: None };
        let known = Listing::Known(Arc::new(Addresses::from([("203.0.113.1".parse().unwrap(), listed)])));
        let down = Listing::Unreadable("down".into());
        for (declared, addresses, address, expected) in [
            (None, &Listing::Absent, "203.0.113.1", "unknown"),
            (Some("203.0.113.0/28"), &Listing::Absent, "203.0.113.1", "owned"),
            (Some("203.0.113.0/28"), &Listing::Absent, "203.0.113.99", "not owned"),
            (Some("203.0.113.0/28"), &down, "203.0.113.1", "owned"),
            (Some("203.0.113.0/28"), &down, "203.0.113.99", "unknown"),
            (Some("203.0.113.0/28"), &known, "203.0.113.1", "attached"),
            (None, &known, "203.0.113.99", "not owned"),
            (None, &known, "2001:db8::1", "unknown"),
        ] {
            let owned = declared.iter().map(|range| range.parse().unwrap()).collect();
            let facts = Facts::new(Installation { owned, ..Installation::default() });
            let answer = match (Facts { addresses: addresses.clone(), ..facts }).ownership(address) {
                Ownership::Owned(OwnedAddress { attached: true, .. }) => "attached",
                Ownership::Owned(_) => "owned",
                Ownership::NotOwned => "not owned",
                Ownership::Unknown(_) => "unknown",
            };
            assert_eq!(answer, expected, "{address} with {declared:?} and {addresses:?}");
        }
    }
}
