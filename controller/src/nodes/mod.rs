//! The Node controller: it initialises Nodes, refreshes their addresses, and retires those whose instance is gone.

mod matching;
mod plan;
mod witness;

use std::sync::Arc;

use hypervisor_core::backoff::Backoff;
use hypervisor_core::queue::{Priority, Requeue};
use hypervisor_panel::controller::PROVIDER_ID_PREFIX;
use hypervisor_process::text::printable;
use kube::api::Patch;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info, info_span, warn};

use self::matching::Directory;
use self::plan::{Seen, Step};
use crate::cluster::{ApiError, Change, Node, SHUTDOWN_TAINT, UNINITIALIZED_TAINT};
use crate::context::{Context, Panel};
use crate::events::{Notice, Subject};
use crate::problem::Problem;
use crate::queue::Queue;

/// A new Node is written by its kubelet and by several controllers at once.
const CONFLICT_RETRIES: usize = 5;
/// A line of the log or of a dry run quotes the Node and its instance, which may hold any text.
const LINE_BYTES: usize = 1024;

pub struct Nodes {
    context: Arc<Context>,
    queue: Queue<String>,
    directory: Directory,
}

impl Nodes {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let queue = Queue::new(context.flags.pace.concurrent_node_syncs.get(), context.metrics.nodes.clone());
        Arc::new(Self { queue, directory: Directory::default(), context })
    }

    pub async fn run(self: &Arc<Self>, stop: &CancellationToken) {
        let reconcile = |name: String, _| {
            let (this, span) = (self.clone(), info_span!("node", name));
            async move { Box::pin(this.reconcile(&name)).await.into() }.instrument(span)
        };
        self.queue.run(stop, reconcile).await;
    }

    pub fn changed(&self, change: &Change<Node>) {
        let (old, new) = match *change {
            Change::Added(new) => (None, Some(new)),
            Change::Updated { old, new } => (Some(old), Some(new)),
            Change::Deleted(old) | Change::Vanished(old) => (Some(old), None),
            Change::Unreadable(name) => {
                if let Some(node) = self.context.nodes.get("", &name.name) {
                    let note = "The controller cannot decode the Node, and goes by its last good version";
                    self.announce(&node, Notice::warning("NodeUnreadable", note));
                }
                return;
            }
            Change::Rewound => {
                // A restored Node may have addresses and taints that its instance has outlived.
                for node in self.context.nodes.all() {
                    self.queue.push(node.id.name.clone(), Priority::Background);
                }
                return;
            }
        };
        let is_waiting = |node: Option<&Arc<Node>>| node.is_some_and(|node| node.has_taint(UNINITIALIZED_TAINT));
        self.context.metrics.uninitialized_nodes.inc_by(i64::from(is_waiting(new)) - i64::from(is_waiting(old)));
        let Some(new) = new else { return };
        // A status that only says again what it said before costs no call to the panel.
        let is_news = old.is_none_or(|old| {
            (old.ready, &old.provider_id, &old.provided_ip, &old.instance_label)
                != (new.ready, &new.provider_id, &new.provided_ip, &new.instance_label)
                || (is_waiting(Some(new)) && !is_waiting(Some(old)))
        });
        if is_news {
            let is_urgent = is_waiting(Some(new)) || new.has_taint(SHUTDOWN_TAINT);
            self.queue.push(new.id.name.clone(), if is_urgent { Priority::Edit } else { Priority::Background });
        }
    }

    /// A line for each step that a reconcile would take, and for each label that we give another value than the Node has.
    pub async fn preview(&self, node: &Node) -> Result<Vec<String>, Problem> {
        let seen = self.look(node, &self.context.panel).await?;
        let steps = plan::plan(node, &seen, &self.context.config, self.context.flags.controllers)?;
        let mut lines: Vec<_> = steps.iter().map(|step| format!("would {step}")).collect();
        if let Seen::Instance { instance, .. } = &seen
            && self.context.flags.controllers.node
        {
            let changes = plan::label_changes(node, instance, &self.context.config);
            if !changes.is_empty() && !steps.iter().any(|step| matches!(step, Step::Initialise { .. })) {
                lines.push("warning: it keeps its labels, but a new Node like it would get others".into());
            }
            lines.extend(changes.iter().map(|change| format!("  {change}")));
        }
        Ok(lines.iter().map(|line| printable(line, LINE_BYTES)).collect())
    }

    async fn reconcile(&self, name: &str) -> Requeue {
        let Some(node) = self.context.nodes.get("", name) else { return Requeue::Never };
        let pace = &self.context.flags.pace;
        let watching = Requeue::Poll(Backoff { first: pace.node_monitor_period, limit: pace.node_monitor_period * 6 });
        match self.sync(node.clone(), &self.context.panel.with_priority(hypervisor_panel::Priority::Nodes)).await {
            Ok(()) if node.ready => {
                Requeue::Resync(pace.node_status_update_frequency.mul_f64(1.0 - fastrand::f64() / 4.0))
            }
            Ok(()) => watching,
            Err(problem) => {
                warn!(reason = problem.reason, %problem, "a Node needs attention");
                self.announce(&node, (&problem).into());
                Requeue::Retry
            }
        }
    }

    async fn sync(&self, mut node: Arc<Node>, panel: &Panel) -> Result<(), Problem> {
        // A Node that is back must take pods again even while the panel is down.
        if node.ready && node.has_taint(SHUTDOWN_TAINT) {
            node = self.settle(node, &Seen::NotAsked).await?;
        }
        let seen = self.look(&node, panel).await?;
        match self.context.nodes.get("", &node.id.name).filter(|now| now.id.uid == node.id.uid) {
            Some(now) => self.settle(now, &seen).await.map(drop),
            None => Ok(()),
        }
    }

    async fn look(&self, node: &Node, panel: &Panel) -> Result<Seen, Problem> {
        let parts = self.context.flags.controllers;
        let id = match &node.provider_id {
            _ if !parts.node && (node.ready || !parts.node_lifecycle) => return Ok(Seen::NotAsked),
            Some(id) if id.starts_with(PROVIDER_ID_PREFIX) => id.clone(),
            Some(id) if node.has_taint(UNINITIALIZED_TAINT) => {
                let message = format!(
                    "the provider ID {id} is not of the form {PROVIDER_ID_PREFIX}UUID; correct the kubelet's --provider-id"
                );
                return Err(Problem::new("ForeignProviderID", message));
            }
            None if parts.node => self.directory.provider_id(node, panel.account.as_ref()).await?,
            _ => return Ok(Seen::NotAsked),
        };
        let instance = witness::look_up(&self.context, &panel.api, &id).await;
        Ok(match instance.map_err(|problem| problem.during("look up the instance"))? {
            Some(instance) => Seen::Instance { id, instance },
            None => Seen::Gone { id },
        })
    }

    /// Plans and applies until nothing is left, and returns the Node as it then is.
    async fn settle(&self, mut node: Arc<Node>, seen: &Seen) -> Result<Arc<Node>, Problem> {
        let Context { config, flags, cluster, nodes, .. } = self.context.as_ref();
        let mut conflicts = 0;
        'plan: loop {
            for step in plan::plan(&node, seen, config, flags.controllers)? {
                self.context.while_leading().await;
                match self.apply(&step, &node).await {
                    Ok(written) => node = written.map_or(node, |written| nodes.absorb(written)),
                    Err(error) if error.is_not_found() => break,
                    Err(error) if error.is_conflict() && conflicts < CONFLICT_RETRIES => {
                        let now: Node = cluster.get(&node.id).await?;
                        if now.id.uid != node.id.uid {
                            break;
                        }
                        (node, conflicts) = (nodes.absorb(now), conflicts + 1);
                        continue 'plan;
                    }
                    Err(error) if step == Step::Delete => {
                        return Err(Problem::new("DeletingNodeFailed", error.to_string()));
                    }
                    Err(error) => return Err(error.into()),
                }
                info!(step = %printable(&step.to_string(), LINE_BYTES), "done");
                step.notice().into_iter().for_each(|notice| self.announce(&node, notice));
            }
            return Ok(node);
        }
    }

    async fn apply(&self, step: &Step, node: &Node) -> Result<Option<Node>, ApiError> {
        let (cluster, id) = (&self.context.cluster, &node.id);
        let without = |key: &str| {
            node.taints.iter().filter(|taint| taint.key != key).map(|taint| json!(taint)).collect::<Vec<_>>()
        };
        let mut patch = match step {
            Step::Delete => return cluster.delete::<Node>(id).await.map(|()| None),
            Step::SetAddresses(addresses) => {
                let patch = json!({"metadata": {"uid": id.uid}, "status": {"addresses": addresses}});
                return cluster.patch_status(id, &Patch::Merge(patch)).await.map(Some);
            }
            Step::Initialise { provider_id, labels } => {
                json!({"metadata": {"labels": labels}, "spec": {"providerID": provider_id, "taints": without(UNINITIALIZED_TAINT)}})
            }
            Step::MarkShutDown => {
                let taints = [without(SHUTDOWN_TAINT), vec![json!({"key": SHUTDOWN_TAINT, "effect": "NoSchedule"})]];
                json!({"spec": {"taints": taints.concat()}})
            }
            Step::MarkRunning => json!({"spec": {"taints": without(SHUTDOWN_TAINT)}}),
        };
        // The taints are replaced as a whole, so they must be those that were read.
        patch["metadata"]["resourceVersion"] = id.resource_version.clone().into();
        cluster.patch(id, &Patch::Merge(patch)).await.map(Some)
    }

    fn announce(&self, node: &Node, notice: Notice) {
        let is_lifecycle = notice.reason.starts_with("DeletingNode") || notice.reason == "NodeShutDown";
        let component = if is_lifecycle { "cloud-node-lifecycle-controller" } else { "cloud-node-controller" };
        let subject =
            Subject { component, kind: "Node", namespace: None, name: node.id.name.clone(), uid: node.id.uid.clone() };
        self.context.events.publish(subject, notice);
    }
}
