//! Reads addresses and plans from the panel's account API.

use std::sync::Arc;

use hypervisor_panel::{AccountApi, ClientOptions, CloudConfig, ConfigError, Error, account::StaticIp};

use super::{Addresses, Facts, Listing, Plans};
use crate::{contract::OwnedAddress, text::one_line};

#[derive(Clone, Debug)]
pub struct Account {
    api: AccountApi,
    region: Option<String>,
}

impl Account {
    pub(super) fn new(config: &CloudConfig, options: ClientOptions) -> Result<Option<Self>, ConfigError> {
        Ok(AccountApi::new(config, options)?.map(|api| Self { api, region: config.region.clone() }))
    }

    /// Reads both listings into `facts`. One that fails becomes [`Listing::Unreadable`], which refuses nothing.
    pub async fn read_into(&self, facts: &mut Facts) {
        (facts.addresses, facts.plans) = tokio::join!(self.addresses(), self.plans());
    }

    pub async fn addresses(&self) -> Listing<Addresses> {
        let describe = |row: StaticIp| {
            Some((row.ip?, OwnedAddress { attached: row.is_attached(), other_region: self.other_region(&row) }))
        };
        listing(self.api.static_ips().await.map(|rows| rows.into_iter().filter_map(describe).collect()))
    }

    pub async fn plans(&self) -> Listing<Plans> {
        listing(self.api.plans().await.map(|mut plans| {
            plans.sort();
            plans
        }))
    }

    /// A row with only a `location_id` cannot be compared with a region's name, so it is not known to differ.
    fn other_region(&self, row: &StaticIp) -> Option<String> {
        let (own, group) = (self.region.as_deref()?, row.hypervisor_group.as_ref()?);
        // The cloud config may hold the name as a label would: `frankfurt-de-1` for `Frankfurt (DE) 1`.
        let letters = |name: &str| name.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
        let same = [&group.name, &group.id].into_iter().any(|name| letters(name) == letters(own));
        (!same && !group.name.is_empty()).then(|| group.name.clone())
    }
}

fn listing<T>(read: Result<T, Error>) -> Listing<T> {
    match read {
        Ok(listed) => Listing::Known(Arc::new(listed)),
        Err(error) => {
            Listing::Unreadable(format!("the account API failed: {}", one_line(&error.to_string(), 200)).into())
        }
    }
}
