//! Decides whether to believe the panel when it says that an instance is gone.
//!
//! A wrong URL answers 404 to everything, and a panel that has lost sight of its hypervisors may say `exists: false` of
//! every instance. Believing either would delete every Node that is not Ready. So the panel must first show another
//! instance as existing. A load balancer is no witness, since its routes can work while those of instances do not.

use std::sync::Arc;

use hypervisor_panel::controller::{Instance, PROVIDER_ID_PREFIX};
use hypervisor_panel::{ControllerApi, Error};

use crate::cluster::Node;
use crate::context::Context;
use crate::problem::{Problem, failure};

/// How many witnesses are asked in one reconcile.
const TRIES: usize = 2;

/// The instance with this provider ID. `None` means that it is certainly gone.
pub async fn look_up(context: &Context, api: &ControllerApi, id: &str) -> Result<Option<Instance>, Problem> {
    if let Some(instance) = existing(api, id).await? {
        return Ok(Some(instance));
    }
    let nodes = context.nodes.all();
    // They are chosen at random, so that a retry does not ask the same dead ones.
    for witness in fastrand::choose_multiple(witnesses(&nodes, id), TRIES) {
        if existing(api, witness).await?.is_some() {
            // The first answer may have been the last of an outage that ended just before the witness was asked.
            return existing(api, id).await;
        }
    }
    context.metrics.unwitnessed.inc();
    Err(Problem::new(
        "NotFoundUnconfirmed",
        "the panel answered 404 or that the instance does not exist, and it shows no other Node's instance either, so \
         nothing is taken to be gone; check api-url and cluster-id, or delete the Node if its instance is gone",
    ))
}

/// `None` for both of the panel's ways to say that an instance is gone.
async fn existing(api: &ControllerApi, id: &str) -> Result<Option<Instance>, Problem> {
    match api.instance(id).await {
        Ok(instance) if instance.exists => Ok(Some(instance)),
        Ok(_) | Err(Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(failure(error).problem),
    }
}

/// The provider IDs that can vouch for the panel. The instance of a Ready Node certainly exists, so while there is
/// such a Node, a panel that denies those instances is wrong, whatever it says of the others.
fn witnesses<'a>(nodes: &'a [Arc<Node>], doubted: &str) -> Vec<&'a str> {
    let (mut ready, mut not_ready) = (Vec::new(), Vec::new());
    for node in nodes {
        match node.provider_id.as_deref() {
            Some(id) if id == doubted || !id.starts_with(PROVIDER_ID_PREFIX) => {}
            Some(id) if node.ready => ready.push(id),
            Some(id) => not_ready.push(id),
            None => {}
        }
    }
    if ready.is_empty() { not_ready } else { ready }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn witnesses_are_other_instances_and_of_ready_nodes_if_there_are_any() {
        let node = |id: &str, ready| Arc::new(Node { provider_id: Some(id.into()), ready, ..Node::default() });
        let nodes = [
            node("hypervisor:///doubted", true),
            node("aws:///foreign", true),
            Arc::new(Node { ready: true, ..Node::default() }),
            node("hypervisor:///sick", false),
            node("hypervisor:///well", true),
        ];
        assert_eq!(witnesses(&nodes, "hypervisor:///doubted"), ["hypervisor:///well"]);
        assert_eq!(witnesses(&nodes[..4], "hypervisor:///doubted"), ["hypervisor:///sick"]);
        assert!(witnesses(&nodes[..3], "hypervisor:///doubted").is_empty());
    }
}
