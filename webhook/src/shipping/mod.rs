//! Policies that are shipped to a running cluster as AnnotationPolicy objects.
//!
//! Each object has a worker in every replica. It loads the newest generation, keeps a copy of it, swaps it in, and
//! says so in the status. There is no leader: replicas agree through the copy, the status and a Lease.

mod audit;
mod crd_check;
mod last_good;
mod loader;
mod observed;
mod problem;
mod replicas;
mod report;
mod status;
mod worker;

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use arc_swap::ArcSwap;
use hypervisor_process::watch::{Event, Listing, Watcher};
use kube::{Client, Resource, ResourceExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::{
    crd_check::CrdCheck,
    loader::Loader,
    observed::Observed,
    replicas::{Members, Membership},
    worker::Worker,
};
use crate::{
    crd::AnnotationPolicy, engine::Engine, facts::LiveFacts, host::Host, lane::SlowLane, metrics::Metrics,
    store::Store, watch::call,
};

/// How many lists in a row must end in 404 before the CRD can be taken as absent. An API server that is starting
/// answers 404 for custom resources that it has yet to learn of.
const NOT_FOUND_TO_BELIEVE: u32 = 3;

pub(crate) struct Context {
    pub client: Client,
    /// Where modules and pull Secrets are.
    pub namespace: String,
    /// Where last good copies are written, if it exists.
    pub state_namespace: String,
    /// This replica's name in the status.
    pub replica: String,
    pub store: Store,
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
    membership: Membership,
}

impl Shipping {
    /// Returns once the policies have been listed and each that has a last good copy is in force. A list that is
    /// refused says nothing of which policies exist, so until one succeeds this does not return.
    pub async fn start(context: Context) -> Self {
        // Joined first, so that no policy that we have yet to list can be called ready without us.
        let membership = Membership::join(&context).await;
        let (context, restored) = (Arc::new(context), CancellationToken::new());
        let mut workers = Workers {
            loader: Arc::new(Loader::new(context.clone())),
            members: membership.members(),
            crd: CrdCheck::start(context.client.clone()),
            by_name: HashMap::new(),
            not_found: 0,
            restored: restored.clone(),
            context: context.clone(),
        };
        let (sender, mut events) = mpsc::unbounded_channel();
        let watcher = Watcher::all::<AnnotationPolicy>(context.client.clone(), &context.metrics.watches);
        tokio::spawn(watcher.may_be_undefined().follow(move |event| drop(sender.send(event))));
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                workers.handle(event).await;
            }
        });
        restored.cancelled().await;
        Self { membership }
    }

    /// Tells the other replicas that this one is going, so that no status waits for it.
    pub async fn leave(self) {
        self.membership.leave().await;
    }
}

struct Workers {
    context: Arc<Context>,
    loader: Arc<Loader>,
    members: watch::Receiver<Members>,
    crd: CrdCheck,
    by_name: HashMap<String, Worker>,
    /// The 404s since the last list that succeeded.
    not_found: u32,
    restored: CancellationToken,
}

impl Workers {
    async fn handle(&mut self, event: Event<Observed>) {
        match event {
            Event::InitApply(observed) | Event::Apply(observed) => self.apply(observed),
            Event::InitDone(listing) => {
                self.not_found = 0;
                self.keep_only(&listing);
            }
            Event::Delete { name, .. } => drop(self.by_name.remove(&name.name)),
            Event::Failed(error) if error.code() == Some(404) => {
                self.not_found = self.not_found.saturating_add(1);
                let matters = !self.by_name.is_empty() || !self.restored.is_cancelled();
                if matters && self.not_found >= NOT_FOUND_TO_BELIEVE && is_crd_absent(&self.context.client).await {
                    self.keep_only(&Listing::default());
                }
            }
            Event::Init | Event::Unreadable(_) | Event::Failed(_) => {}
        }
    }

    fn keep_only(&mut self, listing: &Listing) {
        self.by_name.retain(|name, _| listing.contains("", name));
        let starts: Vec<_> = self.by_name.values().map(Worker::started).collect();
        let restored = self.restored.clone();
        tokio::spawn(async move {
            futures::future::join_all(starts).await;
            restored.cancel();
        });
    }

    fn apply(&mut self, observed: Observed) {
        let name = observed.policy.name_any();
        if let Some(worker) = self.by_name.get(&name).filter(|worker| worker.uid() == observed.policy.uid()) {
            return worker.update(observed);
        }
        // The worker of an earlier object with this name must be gone before its successor puts anything in force.
        self.by_name.remove(&name);
        let worker =
            Worker::start(self.context.clone(), self.loader.clone(), self.members.clone(), self.crd.clone(), observed);
        self.by_name.insert(name, worker);
    }
}

/// Asks discovery, as a second witness. If that cannot be asked, the CRD may well exist.
async fn is_crd_absent(client: &Client) -> bool {
    match call(client.list_api_group_resources(&AnnotationPolicy::api_version(&()))).await {
        Ok(served) => served.resources.iter().all(|resource| resource.name != AnnotationPolicy::plural(&())),
        Err(error) => error.is_not_found(),
    }
}
