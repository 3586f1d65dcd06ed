//! Facts that a server keeps current.

mod lease;
mod listing;
mod metrics;
mod services;

use std::{sync::Arc, time::Duration};

use hypervisor_process::watch::{Event, Monitor, Watcher};
use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use self::listing::Cached;
pub use self::metrics::Metrics;
use super::{Account, Addresses, Facts, Plans};
use crate::contract::Controller;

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
    pub async fn start(
        fixed: Facts,
        account: Option<Account>,
        client: &Client,
        metrics: &Metrics,
        watches: &Monitor,
    ) -> Arc<Self> {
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
        let all_services = Watcher::all::<Service>(client.clone(), watches);
        let all_namespaces = Watcher::all::<Namespace>(client.clone(), watches);
        tokio::spawn(services::keep_current(live.clone(), all_services, services.clone()));
        tokio::spawn(live.clone().follow_namespaces(all_namespaces, namespaces.clone()));
        tokio::spawn(lease::keep_current(
            live.clone(),
            client.clone(),
            metrics.clone(),
            watches.clone(),
            lease.clone(),
        ));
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

    async fn follow_namespaces(self: Arc<Self>, watcher: Watcher, read: CancellationToken) {
        let cluster = &self.fixed.cluster;
        watcher
            .follow(|event: Event<PartialObjectMeta<Namespace>>| {
                match event {
                    Event::InitApply(namespace) | Event::Apply(namespace) => {
                        cluster.put_namespace(&namespace.name_any(), namespace.labels().clone());
                    }
                    Event::InitDone(listing) => {
                        cluster.retain_namespaces(|name| listing.contains("", name));
                        read.cancel();
                    }
                    Event::Delete { name: gone, .. } => cluster.retain_namespaces(|name| name != gone.name),
                    Event::Init | Event::Unreadable(_) | Event::Failed(_) => return,
                }
                self.changes.send_replace(());
            })
            .await;
    }
}
