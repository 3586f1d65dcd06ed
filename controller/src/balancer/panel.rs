//! Turns the core's reads and writes into calls to the panel, and the replies into the core's types.

use std::sync::Arc;
use std::time::Duration;

use hypervisor_core::panel::{Failure, LoadBalancer, Vm, Write};
use hypervisor_core::queue::Priority;
use hypervisor_core::settings::Settings;
use hypervisor_core::split::{Share, Target};
use hypervisor_core::{HostSet, ServiceKey, Written};
use hypervisor_panel::controller::{self as model, Annotations, Create, Host, Match, Port, Split, SplitEntry, Update};
use hypervisor_panel::{ControllerApi, Error};

use super::private_address;
use crate::context::Context;
use crate::problem::failure;

/// How often a wait for the rate limit looks whether the panel has asked for a pause.
const PAUSE_CHECK: Duration = Duration::from_millis(500);

/// The calls of one reconcile.
pub struct PanelCalls<'a> {
    context: &'a Context,
    service: &'a ServiceKey,
    priority: Priority,
    /// A client whose next call need not wait.
    turn: Option<ControllerApi>,
}

impl<'a> PanelCalls<'a> {
    pub fn new(context: &'a Context, service: &'a ServiceKey, priority: Priority) -> Self {
        Self { context, service, priority, turn: None }
    }

    /// Waits for the rate limit. It gives up if the panel asks for a pause, which can last minutes and must be told.
    pub async fn await_turn(&mut self, priority: Priority) {
        let api = self.context.panel.lane(priority).api;
        let paused = async {
            while api.paused_for().is_none() {
                tokio::time::sleep(PAUSE_CHECK).await;
            }
        };
        self.turn = tokio::select! {
            biased;
            () = paused => None,
            turn = api.reserve() => Some(turn),
        };
    }

    pub async fn load_balancer(&mut self, uid: &str) -> Result<LoadBalancer, Failure> {
        self.for_read().await?.load_balancer(uid).await.map(shown).map_err(failure)
    }

    pub async fn instance(&mut self, provider_id: &str) -> Result<(), Failure> {
        self.for_read().await?.instance(provider_id).await.map(drop).map_err(failure)
    }

    pub async fn vm(&self, id: &str) -> Result<Option<Vm>, Failure> {
        private_address::read(&self.context.panel.lane(self.priority), id).await
    }

    pub async fn write(&mut self, id: &str, write: &Write) -> Result<Written, Failure> {
        let nothing = |()| Written::Nothing;
        let result = match write {
            Write::AddAddress(address) => {
                return private_address::add(&self.context.panel.lane(self.priority), id, *address).await.map(nothing);
            }
            Write::ReleaseAddress(address) => {
                return private_address::release(&self.context.panel.lane(self.priority), id, *address)
                    .await
                    .map(nothing);
            }
            Write::Create { uid, settings, hosts, replaces } => {
                let body = self.create(uid, settings, hosts, replaces.as_deref());
                self.take_turn()?.create(&body).await.map(shown).map(Written::LoadBalancer)
            }
            Write::Update(settings) => {
                let body = self.update(settings);
                self.take_turn()?.update(id, &body).await.map(shown).map(Written::LoadBalancer)
            }
            Write::Hosts { assign, remove } => {
                self.take_turn()?.change_hosts(id, assign, remove).await.map(|hosts| Written::Hosts(host_set(&hosts)))
            }
            Write::Split { target, shares } => {
                self.take_turn()?.set_split(id, &self.split(target, shares)).await.map(nothing)
            }
            Write::ClearUnlisted(target) => {
                self.take_turn()?.set_split(id, &self.split(target, &[])).await.map(nothing)
            }
            Write::Delete => self.take_turn()?.delete(id).await.map(nothing),
        };
        result.map_err(failure)
    }

    async fn for_read(&mut self) -> Result<ControllerApi, Failure> {
        if self.turn.is_none() {
            self.await_turn(self.priority).await;
        }
        self.take_turn()
    }

    fn take_turn(&mut self) -> Result<ControllerApi, Failure> {
        self.turn.take().ok_or_else(|| {
            let left = self.context.panel.api.paused_for().unwrap_or_default();
            failure(Error::Throttled { retry_after: Duration::from_secs(left.as_secs() + 1) })
        })
    }

    fn create(&self, uid: &str, settings: &Settings, hosts: &HostSet, replaces: Option<&str>) -> Create {
        Create {
            service_uid: uid.to_owned(),
            service_namespace: self.service.namespace.clone(),
            service_name: self.service.name.clone(),
            annotations: self.annotations(settings, replaces),
            ports: ports(settings),
            node_provider_ids: hosts.iter().cloned().collect(),
            external_traffic_policy: Some(settings.traffic_policy.clone()),
            health_check_node_port: settings.health_check_port,
        }
    }

    fn update(&self, settings: &Settings) -> Update {
        Update {
            annotations: Some(self.annotations(settings, None)),
            ports: Some(ports(settings)),
            node_provider_ids: None,
            external_traffic_policy: Some(settings.traffic_policy.clone()),
            health_check_node_port: settings.health_check_port,
        }
    }

    fn annotations(&self, settings: &Settings, replaces: Option<&str>) -> Annotations {
        let prefix = &self.context.balancing.prefixes.panel;
        Annotations(
            settings.annotations(replaces).into_iter().map(|(key, value)| (format!("{prefix}{key}"), value)).collect(),
        )
    }

    fn split(&self, target: &Target, shares: &[Share]) -> Split {
        let entry = |share: &Share| SplitEntry {
            ref_name: share.service.clone(),
            ref_namespace: self.service.namespace.clone(),
            weight: share.weight,
            node_port: share.node_port,
            health_check_node_port: share.health_check_port,
        };
        Split {
            frontend_port: target.port,
            entries: shares.iter().map(entry).collect(),
            rule: target.rule.clone().map(|(kind, value)| Match { kind, value }),
        }
    }
}

fn ports(settings: &Settings) -> Vec<Port> {
    let ports = settings.ports.iter();
    ports.map(|own| Port { port: own.port, target_port: own.node_port, protocol: own.protocol.clone() }).collect()
}

fn shown(reply: model::LoadBalancer) -> LoadBalancer {
    let is_tcp = |port: &&Port| port.protocol.is_empty() || port.protocol.eq_ignore_ascii_case("tcp");
    LoadBalancer {
        public_ip: reply.public_ip.and_then(|ip| ip.parse().ok()),
        ports: reply.ports.iter().filter(is_tcp).map(|port| (port.port, port.target_port)).collect(),
        hosts: host_set(&reply.hosts),
        owner: if reply.service_name.is_empty() {
            String::new()
        } else {
            format!("{}/{}", reply.service_namespace, reply.service_name)
        },
        id: reply.id,
        status: reply.status,
        plan: reply.plan_name,
    }
}

fn host_set(hosts: &[Host]) -> HostSet {
    Arc::new(hosts.iter().map(Host::provider_id).collect())
}
