//! What the Node and load balancer controllers share.

use std::sync::OnceLock;

use hypervisor_annotations::{Annotations, Defaults, Prefixes};
use hypervisor_panel::{AccountApi, ClientOptions, CloudConfig, ConfigError, ControllerApi};
use prometheus_client::registry::Registry;

use crate::cluster::{ApiError, Cache, Cluster, Node, Scope, Service};
use crate::election::Term;
use crate::events::Events;
use crate::flags::Flags;
use crate::metrics::Metrics;
use crate::queue::Priority;

pub struct Context {
    pub flags: Flags,
    pub config: CloudConfig,
    pub prefixes: Prefixes,
    pub defaults: Defaults,
    pub cluster: Cluster,
    pub panel: Panel,
    pub nodes: Cache<Node>,
    pub services: Cache<Service>,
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
        let context = Self {
            prefixes: Prefixes::new(&config.annotation_prefix),
            defaults: Defaults { base: config.defaults.clone(), classes: config.classes.clone() },
            nodes: Cache::default(),
            services: Cache::default(),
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

    /// Fills both caches once.
    pub async fn list(&self) -> Result<(), ApiError> {
        self.nodes.list(&self.cluster, &Scope::default(), |_| {}).await?;
        self.services.list(&self.cluster, &Scope::default(), |_| {}).await
    }

    pub fn annotations<'a>(&'a self, service: &'a Service) -> Annotations<'a> {
        Annotations::read(&service.spec, &self.prefixes, &self.defaults)
    }

    pub fn epoch(&self) -> Option<&str> {
        self.term.get().map(|term| term.epoch.as_str())
    }

    /// Never returns once the term is over, which leaves the election to end the process.
    pub async fn while_leading(&self) {
        if self.term.get().is_some_and(Term::is_over) {
            std::future::pending::<()>().await;
        }
    }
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
            Priority::Edit => hypervisor_panel::Priority::Interactive,
            Priority::Normal | Priority::Background => hypervisor_panel::Priority::Background,
        })
    }

    pub fn with_priority(&self, lane: hypervisor_panel::Priority) -> Self {
        Self { api: self.api.with_priority(lane), account: self.account.as_ref().map(|api| api.with_priority(lane)) }
    }
}
