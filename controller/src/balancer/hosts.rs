//! Which Nodes the load balancers send traffic to.

use std::collections::BTreeSet;
use std::sync::Arc;

use hypervisor_panel::controller::PROVIDER_ID_PREFIX;

use crate::cluster::Node;
use crate::problem::Problem;

/// Provider IDs. Every load balancer that is in step shares one copy.
pub type HostSet = Arc<BTreeSet<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts {
    pub ids: HostSet,
    /// Why there are none.
    pub lack: Option<Lack>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    NoNodes,
    NoProviderIds,
    AllExcluded,
}

impl Hosts {
    /// A NotReady Node stays in: the load balancer's health check notices sooner than Kubernetes does.
    pub fn of(nodes: &[Arc<Node>]) -> Self {
        let ids: BTreeSet<_> = nodes.iter().filter_map(|node| host(node).map(str::to_owned)).collect();
        let lack = if nodes.is_empty() {
            Lack::NoNodes
        } else if nodes.iter().all(|node| node.excluded) {
            Lack::AllExcluded
        } else {
            Lack::NoProviderIds
        };
        Self { lack: ids.is_empty().then_some(lack), ids: Arc::new(ids) }
    }

    /// Whether `ids` is what somebody meant. If not, a load balancer keeps the hosts that it has.
    pub fn is_meant(&self) -> bool {
        matches!(self.lack, None | Some(Lack::AllExcluded))
    }

    pub fn problem(&self) -> Option<Problem> {
        let cause = match self.lack? {
            Lack::NoNodes => "the cluster has no Nodes, so the load balancer keeps the hosts that it has",
            Lack::NoProviderIds => {
                "no Node has a provider ID of the form hypervisor:///UUID, so the load balancer keeps the hosts that it \
                 has; start the kubelets with --cloud-provider=external and --provider-id"
            }
            Lack::AllExcluded => {
                "every Node is being removed or has the label node.kubernetes.io/exclude-from-external-load-balancers, \
                 so the load balancer has no hosts; remove the label from one"
            }
        };
        Some(Problem::new("UnAvailableLoadBalancer", cause))
    }
}

fn host(node: &Node) -> Option<&str> {
    node.provider_id.as_deref().filter(|id| !node.excluded && id.starts_with(PROVIDER_ID_PREFIX))
}
