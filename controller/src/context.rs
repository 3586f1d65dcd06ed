//! What the Node and load balancer controllers share.

use std::sync::{Arc, OnceLock};

use hypervisor_annotations::{Defaults, Prefixes};
use hypervisor_core::queue::Priority;
use hypervisor_panel::{AccountApi, ClientOptions, CloudConfig, ConfigError, ControllerApi};
use prometheus_client::registry::Registry;

use crate::cluster::{ApiError, Cache, Cluster, Node, Route, Scope, Service};
use crate::election::Term;
use crate::events::Events;
use crate::flags::Flags;
use crate::metrics::Metrics;

pub struct Context {
    pub flags: Flags,
    pub config: CloudConfig,
    /// What the decisions about load balancers depend on.
    pub balancing: Arc<hypervisor_core::Config>,
    pub cluster: Cluster,
    pub panel: Panel,
    pub nodes: Cache<Node>,
    pub services: Cache<Service>,
    /// Empty without `--http-routes`.
    pub routes: Cache<Route>,
    /// Empty until the election is won, and for ever if there is none.
    pub term: OnceLock<Term>,
    pub events: Events,
    pub metrics: Metrics,
}

impl Context {
    /// Reads the config and reaches the API server. The future sends the Events.
    pub async fn connect(
        flags: Flags,
        registry: &mut Registry,
    ) -> anyhow::Result<(Self, impl Future<Output = ()> + use<>)> {
        let config = CloudConfig::load(flags.cloud_config.as_deref())?;
        config.log_warnings();
        let panel = Panel::new(&config, &flags, hypervisor_panel::Metrics::register(registry))?;
        let cluster = Cluster::connect(&flags).await?;
        cluster.watches.register(registry);
        let (events, sending) = Events::new(cluster.client.clone());
        let balancing = balancing(&config, &flags);
        let context = Self {
            nodes: Cache::default(),
            services: service_cache(balancing.clone()),
            routes: Cache::default(),
            balancing,
            term: OnceLock::new(),
            metrics: Metrics::register(registry),
            flags,
            config,
            cluster,
            panel,
            events,
        };
        Ok((context, sending))
    }

    /// Fills the caches once.
    pub async fn list(&self) -> Result<(), ApiError> {
        self.nodes.list(&self.cluster, &Scope::default(), |_| {}).await?;
        if self.flags.http_routes {
            match self.routes.list(&self.cluster, &Scope::default(), |_| {}).await {
                Err(error) if !error.is_not_found() => return Err(error),
                _ => {}
            }
        }
        self.services.list(&self.cluster, &Scope::default(), |_| {}).await
    }

    /// Never returns once the term is over, which leaves the election to end the process.
    pub async fn while_leading(&self) {
        if self.term.get().is_some_and(Term::is_over) {
            std::future::pending::<()>().await;
        }
    }
}

pub fn balancing(config: &CloudConfig, flags: &Flags) -> Arc<hypervisor_core::Config> {
    Arc::new(hypervisor_core::Config {
        class: flags.load_balancer_class.clone(),
        prefixes: Prefixes::new(&config.annotation_prefix),
        defaults: Defaults { base: config.defaults.clone(), classes: config.classes.clone() },
        tls_secrets: flags.tls_secrets,
        http_routes: flags.http_routes,
        has_account: config.account_token.is_some(),
        panel_timeout: flags.pace.panel_timeout,
        resync_period: flags.pace.resync_period,
        resend_period: Some(flags.pace.resend_period).filter(|period| !period.is_zero()),
    })
}

pub fn service_cache(config: Arc<hypervisor_core::Config>) -> Cache<Service> {
    Cache::trimming(move |service| hypervisor_core::trim(service, &config))
}

/// The panel's two APIs.
#[derive(Clone)]
pub struct Panel {
    pub api: ControllerApi,
    pub account: Option<AccountApi>,
}

impl Panel {
    pub fn new(config: &CloudConfig, flags: &Flags, metrics: hypervisor_panel::Metrics) -> Result<Self, ConfigError> {
        let options = ClientOptions { timeout: flags.pace.panel_timeout, qps: flags.pace.panel_qps.into(), metrics };
        Ok(Self { api: ControllerApi::new(config, options.clone())?, account: AccountApi::new(config, options)? })
    }

    /// Clients whose calls wait for the rate limit with this priority.
    pub fn lane(&self, priority: Priority) -> Self {
        self.with_priority(match priority {
            Priority::Weights => hypervisor_panel::Priority::Weights,
            Priority::Edit => hypervisor_panel::Priority::Interactive,
            Priority::Hosts => hypervisor_panel::Priority::Nodes,
            Priority::Normal | Priority::Background => hypervisor_panel::Priority::Background,
        })
    }

    pub fn with_priority(&self, lane: hypervisor_panel::Priority) -> Self {
        Self { api: self.api.with_priority(lane), account: self.account.as_ref().map(|api| api.with_priority(lane)) }
    }
}
