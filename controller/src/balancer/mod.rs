//! The load balancer controller. This file decides which Service gets a pass, and when.
//!
//! A pass reads ([`survey`]), parses ([`desired`]), plans ([`plan`]), applies ([`apply`]) and reports ([`report`]).

mod apply;
mod certificates;
mod cleanup;
mod desired;
mod ensure;
mod hosts;
mod memory;
mod plan;
mod preview;
mod private_address;
#[cfg(test)]
mod properties;
mod record;
mod report;
mod secrets;
mod splits;
mod status;
mod survey;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info_span};

use self::hosts::Hosts;
use self::memory::{Key, Memories};
use self::record::Record;
use self::secrets::Secrets;
use self::status::StatusPatch;
use crate::cluster::{ApiError, Change, Node, Service};
use crate::context::{Context, Panel};
use crate::events::{Notice, Subject};
use crate::queue::{Next, Priority, Queue};

pub struct Balancers {
    context: Arc<Context>,
    queue: Arc<Queue<Key>>,
    memories: Arc<Memories>,
    /// Worked out when a pass first needs it, so that a list of many Nodes costs one computation.
    hosts: Mutex<Option<Hosts>>,
    secrets: Secrets,
}

/// What a Service needs of us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Duty {
    Ensure,
    CleanUp,
}

/// One pass over one Service.
struct Pass<'a> {
    owner: &'a Balancers,
    context: &'a Context,
    panel: Panel,
    key: &'a Key,
}

impl Balancers {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            queue: Arc::new(Queue::new(context.metrics.services.clone())),
            memories: Arc::new(Memories::new(context.metrics.clone())),
            hosts: Mutex::default(),
            secrets: Secrets::default(),
            context,
        })
    }

    pub async fn run(self: &Arc<Self>, stop: &CancellationToken) {
        let workers = self.context.flags.pace.concurrent_service_syncs.get();
        let pass = |key: Key, priority| {
            let (this, span) = (self.clone(), info_span!("service", namespace = key.namespace, name = key.name));
            async move { Box::pin(this.pass(&key, priority).run()).await }.instrument(span)
        };
        self.queue.run(workers, stop, pass).await;
    }

    pub fn service_changed(&self, change: &Change<Service>) {
        let (service, priority) = match change {
            Change::Added(new) => {
                let is_new = !Record::of(new, None).may_exist();
                if self.duty(new).is_some() {
                    self.memories.update(&Key::of(new), |memory| memory.may_exist = !is_new);
                }
                (new, if is_new { Priority::Normal } else { Priority::Background })
            }
            Change::Updated { old, new } if is_edit(old, new) => (new, Priority::Edit),
            Change::Updated { .. } | Change::Unreadable(_) | Change::Rewound => return,
            Change::Deleted(old) | Change::Vanished(old) => (old, Priority::Edit),
        };
        let key = Key::of(service);
        if self.memories.contains(&key) {
            let is_asked = matches!(change, Change::Deleted(_)) || !wants_load_balancer(service);
            self.memories.update(&key, |memory| memory.deletion_seen = is_asked);
        }
        if matches!(change, Change::Added(_)) {
            self.context.metrics.orphans.remove(&key.labels());
        }
        for parent in self.memories.parents_of(&key) {
            self.queue.push(parent, Priority::Edit);
        }
        if self.duty(service).is_some() || self.memories.contains(&key) {
            self.queue.push(key, priority);
        }
    }

    pub fn node_changed(&self, change: &Change<Node>) {
        if matches!(change, Change::Updated { old, new } if (&old.provider_id, old.excluded) == (&new.provider_id, new.excluded))
        {
            return;
        }
        // If they have not been worked out since the last change, no pass has used the old ones.
        if self.hosts.lock().take().is_some() {
            for key in self.memories.keys() {
                self.queue.push(key, Priority::Background);
            }
        }
    }

    fn duty(&self, service: &Service) -> Option<Duty> {
        let is_served = service.spec.is_served_by(&self.context.flags.load_balancer_class);
        if !is_served && wants_load_balancer(service) {
            return None;
        }
        // The controller of another class may use the same finalizer.
        let is_marked = service.condition(record::CONDITION).is_some()
            || (service.has_finalizer && (is_served || !service.spec.is_load_balancer()));
        let duty = if is_served && !service.deleting { Some(Duty::Ensure) } else { is_marked.then_some(Duty::CleanUp) };
        duty.filter(|_| self.context.flags.controllers.service)
    }

    fn hosts(&self) -> Hosts {
        self.hosts.lock().get_or_insert_with(|| Hosts::of(&self.context.nodes.all())).clone()
    }

    fn pass<'a>(&'a self, key: &'a Key, priority: Priority) -> Pass<'a> {
        Pass { owner: self, context: &self.context, panel: self.context.panel.lane(priority), key }
    }
}

/// A Service for which this holds never loses its load balancer, whichever class we serve. Its class cannot change
/// while its type stays, so if it has our record and another class, it is our flag that changed.
fn wants_load_balancer(service: &Service) -> bool {
    service.spec.is_load_balancer() && !service.deleting
}

/// Our own writes to the status must not bring about another pass, or a failing Service would never rest.
fn is_edit(old: &Service, new: &Service) -> bool {
    (&old.spec, old.health_check_node_port, old.deleting) != (&new.spec, new.health_check_node_port, new.deleting)
        || (old.has_finalizer && !new.has_finalizer)
        || (!old.ingress.is_empty() && new.ingress.is_empty())
}

impl Pass<'_> {
    async fn run(&self) -> Next {
        let service = self.context.services.get(&self.key.namespace, &self.key.name);
        let Some(service) = service.filter(|service| service.id.uid == self.key.uid) else {
            return self.clean_up_orphan().await;
        };
        match self.owner.duty(&service) {
            Some(Duty::Ensure) => self.ensure(service).await,
            Some(Duty::CleanUp) => self.clean_up(&service).await,
            None if wants_load_balancer(&service) => {
                self.owner.memories.forget(self.key);
                Next::Never
            }
            None => self.clean_up_orphan().await,
        }
    }

    /// Returns the Service as it then is, if the patch changed anything.
    async fn write(&self, patch: StatusPatch<'_>) -> Result<Option<Arc<Service>>, ApiError> {
        let id = &patch.service.id;
        let Some(patch) = patch.build() else { return Ok(None) };
        self.context.while_leading().await;
        Ok(Some(self.context.services.absorb(self.context.cluster.patch_status(id, &patch).await?)))
    }

    fn announce(&self, notice: Notice) {
        let Key { namespace, name, uid } = self.key.clone();
        let subject =
            Subject { component: "service-controller", kind: "Service", namespace: Some(namespace), name, uid };
        self.context.events.publish(subject, notice);
    }
}
