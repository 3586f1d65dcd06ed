//! Policies that are shipped to a running cluster as AnnotationPolicy objects.
//!
//! Each object has a worker in every replica. It loads the newest generation, keeps a copy of it, swaps it in, and
//! says so in the status. There is no leader: replicas agree through the copy and the roll.

mod audit;
mod last_good;
mod loader;
pub mod registry;
pub mod resource;
mod roll;
mod status;
mod worker;

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use arc_swap::ArcSwap;
use hypervisor_process::watch::{Event, Listing, Watcher};
use kube::{Client, ResourceExt};
use tokio_util::sync::CancellationToken;

use self::{loader::Loader, resource::AnnotationPolicy, roll::Roll, worker::Worker};
use crate::{engine::Engine, facts::LiveFacts, host::Host, lane::SlowLane, metrics::Metrics};

pub(crate) struct Context {
    pub client: Client,
    pub namespace: String,
    /// This replica's name in the status.
    pub replica: String,
    pub host: Arc<Host>,
    pub engine: Arc<ArcSwap<Engine>>,
    pub facts: Arc<LiveFacts>,
    pub lane: Arc<SlowLane>,
    pub metrics: Arc<Metrics>,
}

/// The pod's name. Outside a pod, the port tells apart replicas on one machine.
pub(crate) fn replica_name(listening: SocketAddr) -> String {
    let host = || format!("{}-{}", rustix::system::uname().nodename().to_string_lossy(), listening.port());
    std::env::var("POD_NAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(host)
}

pub(crate) struct Shipping {
    roll: Roll,
}

impl Shipping {
    /// Returns once every policy that has ever loaded is in force.
    pub async fn start(context: Context) -> Self {
        // Joined first, so that no policy that we have yet to list can be called ready without us.
        let roll = Roll::join(&context).await;
        let (context, restored) = (Arc::new(context), CancellationToken::new());
        let mut workers = Workers {
            loader: Arc::new(Loader::new(context.clone())),
            members: roll.members(),
            by_name: HashMap::new(),
            restored: restored.clone(),
            context: context.clone(),
        };
        let watcher = Watcher::all::<AnnotationPolicy>(context.client.clone(), &context.metrics.watches);
        tokio::spawn(watcher.may_be_undefined().follow(move |event| workers.handle(event)));
        restored.cancelled().await;
        Self { roll }
    }

    /// Takes this replica off the roll, so that no status waits for it.
    pub async fn leave(self) {
        self.roll.leave().await;
    }
}

struct Workers {
    context: Arc<Context>,
    loader: Arc<Loader>,
    members: roll::Members,
    by_name: HashMap<String, Worker>,
    restored: CancellationToken,
}

impl Workers {
    fn handle(&mut self, event: Event<AnnotationPolicy>) {
        match event {
            Event::InitApply(policy) | Event::Apply(policy) => self.apply(policy),
            Event::InitDone(listing) => {
                self.by_name.retain(|name, _| listing.contains("", name));
                let (starts, restored): (Vec<_>, _) =
                    (self.by_name.values().map(Worker::started).collect(), self.restored.clone());
                tokio::spawn(async move {
                    futures::future::join_all(starts).await;
                    restored.cancel();
                });
            }
            Event::Delete { name, .. } => drop(self.by_name.remove(&name.name)),
            // Deleting the CRD deletes every policy.
            Event::Failed(error) if error.code() == Some(404) => self.handle(Event::InitDone(Listing::default())),
            // Waiting will not grant the right, and the built-ins are better than nothing.
            Event::Failed(error) if error.code() == Some(403) => self.restored.cancel(),
            Event::Init | Event::Unreadable(_) | Event::Failed(_) => {}
        }
    }

    fn apply(&mut self, policy: AnnotationPolicy) {
        let name = policy.name_any();
        if let Some(worker) = self.by_name.get(&name).filter(|worker| worker.uid() == policy.uid()) {
            return worker.update(policy);
        }
        // The worker of an earlier object with this name must be gone before its successor puts anything in force.
        self.by_name.remove(&name);
        self.by_name
            .insert(name, Worker::start(self.context.clone(), self.loader.clone(), self.members.clone(), policy));
    }
}
