//! Which Nodes the load balancers send traffic to.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Problem;

/// What stands before an instance's UUID in a provider ID.
pub const PROVIDER_ID_PREFIX: &str = "hypervisor:///";

/// Provider IDs. Every load balancer that is in step shares one copy.
pub type HostSet = Arc<BTreeSet<String>>;

/// A Node, as far as load balancers care.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub provider_id: Option<String>,
    pub ready: bool,
    /// Whether it is to get no traffic from load balancers.
    pub excluded: bool,
}

/// The hosts that a load balancer should have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hosts {
    pub ids: HostSet,
    why_none: Option<WhyNone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum WhyNone {
    NoNodes,
    NoProviderIds,
    AllExcluded,
}

impl Node {
    /// Its provider ID, if that names an instance of the panel.
    pub(crate) fn instance(&self) -> Option<&str> {
        self.provider_id.as_deref().filter(|id| id.starts_with(PROVIDER_ID_PREFIX))
    }
}

impl Hosts {
    /// A NotReady Node stays in: the load balancer's health check notices sooner than Kubernetes does.
    pub fn of(nodes: &[Node]) -> Self {
        let included = nodes.iter().filter(|node| !node.excluded);
        let ids: BTreeSet<_> = included.filter_map(Node::instance).map(str::to_owned).collect();
        let why_none = if !ids.is_empty() {
            None
        } else if nodes.is_empty() {
            Some(WhyNone::NoNodes)
        } else if nodes.iter().all(|node| node.excluded) {
            Some(WhyNone::AllExcluded)
        } else {
            Some(WhyNone::NoProviderIds)
        };
        Self { ids: Arc::new(ids), why_none }
    }

    /// Whether `ids` is what somebody meant. If it is not, a load balancer keeps the hosts that it has.
    pub fn is_intended(&self) -> bool {
        matches!(self.why_none, None | Some(WhyNone::AllExcluded))
    }

    pub fn problem(&self) -> Option<Problem> {
        let cause = match self.why_none? {
            WhyNone::NoNodes => "the cluster has no Nodes, so the load balancer keeps the hosts that it has",
            WhyNone::NoProviderIds => {
                "no Node has a provider ID of the form hypervisor:///UUID, so the load balancer keeps the hosts that it \
                 has; start the kubelets with --cloud-provider=external and --provider-id"
            }
            WhyNone::AllExcluded => {
                "every Node is being removed or has the label node.kubernetes.io/exclude-from-external-load-balancers, \
                 so the load balancer has no hosts; remove the label from one"
            }
        };
        Some(Problem::new("UnAvailableLoadBalancer", cause))
    }
}
