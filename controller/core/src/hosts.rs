//! Which Nodes the load balancers send traffic to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hypervisor_annotations::Selector;

use crate::{Cluster, Problem};

/// What stands before an instance's UUID in a provider ID.
pub const PROVIDER_ID_PREFIX: &str = "hypervisor:///";

/// How many selections the cache holds. Tenants choose them.
const MOST_SELECTIONS: usize = 256;

/// Provider IDs. Every load balancer that is in step shares one copy.
pub type HostSet = Arc<BTreeSet<String>>;

/// A Node, as far as load balancers care.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub provider_id: Option<String>,
    pub ready: bool,
    /// Whether it is to get no traffic from load balancers.
    pub excluded: bool,
    pub labels: Labels,
}

/// A Node's labels in one allocation, as lines of `key=value`. Neither part can hold those two characters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Arc<str>);

/// Which Nodes a Service's load balancer is to use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Selection {
    All,
    Matching(Selector),
    /// A mistake hides it.
    Unclear,
}

/// The hosts for each selection that has been asked for since the Nodes last changed, so that a list of many Nodes costs
/// one computation, and load balancers with the same selection share the result.
#[derive(Default)]
pub(crate) struct HostCache(BTreeMap<Selection, Hosts>);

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
    NoneMatches,
    UnclearSelector,
}

impl Labels {
    pub fn new<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(labels.into_iter().flat_map(|(key, value)| [key, "=", value, "\n"]).collect::<String>().into())
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }
}

impl HostCache {
    pub fn get(&mut self, selection: &Selection, cluster: &dyn Cluster) -> Hosts {
        if let Some(hosts) = self.0.get(selection) {
            return hosts.clone();
        }
        if self.0.len() >= MOST_SELECTIONS {
            self.0.pop_last();
        }
        let hosts = Hosts::select(cluster.nodes(), selection);
        self.0.insert(selection.clone(), hosts.clone());
        hosts
    }

    /// Forgets what depends on labels.
    pub fn clear_selections(&mut self) {
        self.0.retain(|selection, _| *selection == Selection::All);
    }

    /// Returns whether anything had been worked out.
    pub fn clear(&mut self) -> bool {
        !std::mem::take(&mut self.0).is_empty()
    }
}

impl Node {
    /// Its provider ID, if that names an instance of the panel.
    pub(crate) fn instance(&self) -> Option<&str> {
        self.provider_id.as_deref().filter(|id| id.starts_with(PROVIDER_ID_PREFIX))
    }
}

impl Hosts {
    fn select(mut nodes: Vec<Node>, selection: &Selection) -> Self {
        let none = |why| Self { ids: HostSet::default(), why_none: Some(why) };
        match selection {
            Selection::Unclear => none(WhyNone::UnclearSelector),
            Selection::Matching(selector) if !nodes.is_empty() => {
                nodes.retain(|node| selector.matches(|key| node.labels.get(key)));
                if nodes.is_empty() { none(WhyNone::NoneMatches) } else { Self::of(&nodes) }
            }
            _ => Self::of(&nodes),
        }
    }

    /// A NotReady Node stays in: the load balancer's health check notices sooner than Kubernetes does.
    fn of(nodes: &[Node]) -> Self {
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
            WhyNone::NoneMatches => {
                let cause = "no Node matches node-selector, so the load balancer keeps the hosts that it has; label a \
                             Node, or change the selector";
                return Some(Problem::new("NoMatchingNodes", cause));
            }
            WhyNone::UnclearSelector => {
                let cause =
                    "node-selector cannot be read, so the load balancer keeps the hosts that it has; correct it";
                return Some(Problem::new("InvalidService", cause));
            }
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
