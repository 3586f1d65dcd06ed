//! Facts that a server keeps current.

mod listing;
mod services;

use std::{collections::HashSet, sync::Arc, time::Duration};

use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace};
use kube::{
    Api, Client, ResourceExt,
    core::PartialObjectMeta,
    runtime::watcher::{Config, Event},
};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use self::listing::Cached;
use super::{Account, Addresses, CONTROLLER_LEASE, Facts, Plans, acting_controller};
use crate::{host::contract::Controller, metrics::Metrics, watch::follow};

const NAMESPACE_DEADLINE: Duration = Duration::from_millis(500);
const NAMESPACE_PAUSE: Duration = Duration::from_secs(10);

pub struct LiveFacts {
    fixed: Facts,
    controller: Mutex<Controller>,
    account: Option<(Cached<Addresses>, Cached<Plans>)>,
    namespaces: Api<PartialObjectMeta<Namespace>>,
    /// When asking for a namespace last came to nothing.
    asked_in_vain: Mutex<Option<Instant>>,
    changes: watch::Sender<()>,
}

impl LiveFacts {
    /// Starts the tasks that follow the cluster and the account, and returns once the cluster has been read.
    pub async fn start(fixed: Facts, account: Option<Account>, client: &Client, metrics: &Arc<Metrics>) -> Arc<Self> {
        let account = account.map(|account| {
            let again = account.clone();
            let addresses = move || {
                let account = account.clone();
                async move { account.addresses().await }
            };
            let plans = move || {
                let account = again.clone();
                async move { account.plans().await }
            };
            (Cached::start("addresses", addresses, metrics.clone()), Cached::start("plans", plans, metrics.clone()))
        });
        let live = Arc::new(Self {
            controller: Mutex::new(fixed.controller),
            fixed,
            account,
            namespaces: Api::all(client.clone()),
            asked_in_vain: Mutex::default(),
            changes: watch::Sender::default(),
        });
        let [services, namespaces, lease] = [(); 3].map(|()| CancellationToken::new());
        tokio::spawn(services::keep_current(live.clone(), client.clone(), services.clone()));
        tokio::spawn(live.clone().follow_namespaces(namespaces.clone()));
        tokio::spawn(live.clone().follow_lease(client.clone(), metrics.clone(), lease.clone()));
        let mut first_reading = live.snapshot();
        tokio::join!(
            services.cancelled(),
            namespaces.cancelled(),
            lease.cancelled(),
            live.refresh(&mut first_reading, true, true)
        );
        live
    }

    pub fn snapshot(&self) -> Facts {
        let mut facts = Facts { controller: *self.controller.lock(), ..self.fixed.clone() };
        if let Some((addresses, plans)) = &self.account {
            (facts.addresses, facts.plans) = (addresses.last_good(), plans.last_good());
        }
        facts
    }

    /// Replaces the named listings with ones that are recent enough to deny on, or else with unreadable ones, which
    /// deny nothing. Returns whether `facts` changed.
    pub async fn refresh(&self, facts: &mut Facts, addresses: bool, plans: bool) -> bool {
        let Some(account) = &self.account else { return false };
        let changed = tokio::join!(async { addresses && account.0.refresh(&mut facts.addresses).await }, async {
            plans && account.1.refresh(&mut facts.plans).await
        });
        changed.0 || changed.1
    }

    /// Marked whenever a Service, a namespace or the acting controller changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Fetches a namespace that is so new that the watch has not brought it, since its labels select policies.
    pub async fn await_namespace(&self, name: &str) {
        let cluster = &self.fixed.cluster;
        // The API server reviews nothing in a namespace that does not exist, so only a stranger asks in vain.
        let paused = || self.asked_in_vain.lock().is_some_and(|at| at.elapsed() < NAMESPACE_PAUSE);
        if cluster.namespace_labels(name).is_some() || paused() {
            return;
        }
        match timeout(NAMESPACE_DEADLINE, self.namespaces.get(name)).await {
            Ok(Ok(_)) if cluster.namespace_labels(name).is_some() => {}
            Ok(Ok(namespace)) => cluster.put_namespace(name, namespace.labels().clone()),
            _ => *self.asked_in_vain.lock() = Some(Instant::now()),
        }
    }

    async fn follow_namespaces(self: Arc<Self>, read: CancellationToken) {
        let cluster = &self.fixed.cluster;
        let mut listed = HashSet::new();
        follow(self.namespaces.clone(), Config::default(), |event| {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(namespace)) => {
                    cluster.put_namespace(&namespace.name_any(), namespace.labels().clone());
                    listed.insert(namespace.name_any());
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    cluster.retain_namespaces(|name| listed.contains(name));
                    read.cancel();
                }
                Ok(Event::Apply(namespace)) => cluster.put_namespace(&namespace.name_any(), namespace.labels().clone()),
                Ok(Event::Delete(namespace)) => {
                    let gone = namespace.name_any();
                    cluster.retain_namespaces(|name| name != gone);
                }
                Err(_) => return,
            }
            self.changes.send_replace(());
        })
        .await;
    }

    async fn follow_lease(self: Arc<Self>, client: Client, metrics: Arc<Metrics>, read: CancellationToken) {
        if self.fixed.controller == Controller::Stock {
            metrics.stock_controller.set(1);
            return read.cancel();
        }
        let (namespace, name) = CONTROLLER_LEASE;
        let config = Config::default().fields(&format!("metadata.name={name}"));
        let mut listed = Controller::Unknown;
        follow(Api::<Lease>::namespaced(client, namespace), config, |event| {
            let controller = match event {
                Ok(Event::Init) => return listed = Controller::Unknown,
                Ok(Event::InitApply(lease)) => return listed = acting_controller(&lease),
                Ok(Event::InitDone) => listed,
                Ok(Event::Apply(lease)) => acting_controller(&lease),
                Ok(Event::Delete(_)) => Controller::Unknown,
                // Policies are told that it is unknown, which is no reason to stay out of service.
                Err(_) => return read.cancel(),
            };
            if std::mem::replace(&mut *self.controller.lock(), controller) != controller {
                let acting = match controller {
                    Controller::Ours => "ours",
                    Controller::Stock => "stock",
                    Controller::Unknown => "none",
                };
                tracing::info!(acting, "the controller's Lease changed hands");
                metrics.stock_controller.set((controller == Controller::Stock).into());
                self.changes.send_replace(());
            }
            read.cancel();
        })
        .await;
    }
}
