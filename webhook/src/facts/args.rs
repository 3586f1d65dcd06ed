//! The flags from which `serve` and `check` both get their facts.

use std::{net::IpAddr, path::PathBuf};

use hypervisor_panel::{ClientOptions, CloudConfig, ConfigError};
use ipnet::IpNet;

use super::{Account, Facts, Installation, Map};
use crate::contract::Controller;

#[derive(Clone, Debug, clap::Args)]
pub struct InstallationArgs {
    /// The controller's cloud config, for the annotation prefix, default annotations and the account token
    #[arg(long, value_name = "FILE")]
    pub cloud_config: Option<PathBuf>,

    /// A public address or range that the account owns. Repeat it, or separate them with commas
    #[arg(long, value_name = "IP_OR_CIDR", value_delimiter = ',', value_parser = range)]
    pub owned_ip: Vec<IpNet>,

    /// The spec.loadBalancerClass that the controller serves, besides none
    #[arg(long, value_name = "CLASS", default_value_t = Installation::default().load_balancer_class)]
    pub load_balancer_class: String,

    /// The controller runs with --tls-secrets, so `ssl-mode: secret` is allowed
    #[arg(long)]
    pub tls_secrets: bool,

    /// Allow `ssl-mode: secret` only in this namespace. Repeat it, or separate them with commas
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',', requires = "tls_secrets")]
    pub tls_secrets_namespace: Vec<String>,

    /// The controller runs with --http-routes, so `http-route` is allowed
    #[arg(long)]
    pub http_routes: bool,

    /// Refuse what the panel's stock controller would ignore, whoever holds the controller's Lease
    #[arg(long)]
    pub stock_controller: bool,
}

/// What the flags lead to.
pub struct Loaded {
    /// With no Services yet, and nothing read from the account.
    pub facts: Facts,
    /// Present if there is an account token.
    pub account: Option<Account>,
    /// About the cloud config, for the caller to show once.
    pub warnings: Vec<String>,
}

impl InstallationArgs {
    /// Reads the cloud config. It makes no call.
    pub fn load(&self, options: ClientOptions) -> Result<Loaded, ConfigError> {
        let config = CloudConfig::load(self.cloud_config.as_deref())?;
        let account = Account::new(&config, options)?;
        let mut known = Map::from([
            ("account-api".to_owned(), account.is_some().to_string()),
            ("tls-secrets".to_owned(), self.tls_secrets.to_string()),
            ("http-routes".to_owned(), self.http_routes.to_string()),
        ]);
        known.extend(config.region.map(|region| ("region".to_owned(), region)));
        let mut facts = Facts::new(Installation {
            panel_prefix: config.annotation_prefix,
            load_balancer_class: self.load_balancer_class.clone(),
            defaults: config.defaults,
            classes: config.classes,
            owned: self.owned_ip.clone(),
            facts: known,
            tls_secret_namespaces: self.tls_secrets_namespace.clone(),
            ..Installation::default()
        });
        if self.stock_controller {
            facts.controller = Controller::Stock;
        }
        Ok(Loaded { facts, account, warnings: config.warnings })
    }
}

fn range(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    parsed.map_err(|_| "give an address such as 203.0.113.10, or a range such as 203.0.113.0/28")
}
