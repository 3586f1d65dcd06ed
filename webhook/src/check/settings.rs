//! How the chart is installed, as its values or a live cluster tell it.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use anyhow::anyhow;
use ipnet::IpNet;

use crate::{
    contract::Controller,
    facts::{Facts, Installation, Listing, Map},
};

/// The default says nothing.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent settings")]
pub struct Settings {
    pub panel_prefix: Option<String>,
    pub load_balancer_class: Option<String>,
    pub defaults: Map,
    pub classes: BTreeMap<String, Map>,
    pub owned: Vec<IpNet>,
    pub tls_secrets: bool,
    /// Empty if `tls_secrets` holds for all namespaces.
    pub tls_secret_namespaces: Vec<String>,
    pub http_routes: bool,
    pub stock_controller: bool,
    pub account_token: bool,
}

impl Settings {
    /// Lays these over the cloud config, as the chart does. What a flag has set stays.
    pub fn apply(self, facts: &mut Facts) {
        let installation = Arc::make_mut(&mut facts.installation);
        if let Some(prefix) = self.panel_prefix {
            installation.panel_prefix = prefix;
        }
        if let Some(class) = self.load_balancer_class
            && installation.load_balancer_class == Installation::default().load_balancer_class
        {
            installation.load_balancer_class = class;
        }
        installation.defaults.extend(self.defaults);
        for (name, keys) in self.classes {
            installation.classes.entry(name).or_default().extend(keys);
        }
        installation.owned.extend(self.owned);
        if self.tls_secrets {
            installation.facts.insert("tls-secrets".into(), "true".into());
            installation.tls_secret_namespaces.extend(self.tls_secret_namespaces);
        }
        if self.http_routes {
            installation.facts.insert("http-routes".into(), "true".into());
        }
        if self.account_token {
            installation.facts.insert("account-api".into(), "true".into());
            // The webhook would ask the account, so an address that is not declared may still be owned.
            if facts.addresses == Listing::Absent {
                facts.addresses = Listing::Unreadable("the installation's account token is not used here".into());
            }
        }
        if self.stock_controller {
            facts.controller = Controller::Stock;
        }
    }
}

pub fn owned_range(text: &str) -> anyhow::Result<IpNet> {
    let text = text.trim();
    let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    parsed.map_err(|_| anyhow!("`{text}` is not an address or a range"))
}
