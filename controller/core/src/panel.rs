//! What the panel shows, what it can be asked to change, and how a call can fail.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::Problem;
use crate::hosts::HostSet;
use crate::settings::Settings;
use crate::split::{Share, Target, weights};

/// A load balancer as the panel shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoadBalancer {
    pub id: String,
    /// Kept as text, because the list of words is not certain.
    pub status: String,
    pub plan: String,
    /// The Service that it was made for, as `namespace/name`. Empty if the panel does not say.
    pub owner: String,
    /// An internal load balancer may have its address in the VPC here.
    pub public_ip: Option<IpAddr>,
    /// The NodePort of each TCP port. The panel may leave other ports out, which must not look like drift.
    pub ports: BTreeMap<u16, u16>,
    pub hosts: HostSet,
}

/// The VM that a load balancer runs on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vm {
    /// The address in the VPC that the panel gave it.
    pub primary: Option<IpAddr>,
    /// All of its addresses in the VPC.
    pub addresses: BTreeSet<IpAddr>,
}

/// One write to the panel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Create {
        /// The UID that the panel is to know it by.
        uid: String,
        settings: Arc<Settings>,
        hosts: HostSet,
        /// The ID of a load balancer that the panel has lost.
        replaces: Option<String>,
    },
    Update(Arc<Settings>),
    Hosts {
        assign: Vec<String>,
        remove: Vec<String>,
    },
    /// Replaces one split. An empty list of shares removes it.
    Split {
        target: Target,
        shares: Vec<Share>,
    },
    /// Removes a split that the record does not list, in case somebody else has made one there.
    ClearUnlisted(Target),
    AddAddress(IpAddr),
    ReleaseAddress(IpAddr),
    Delete,
}

/// A call to the panel that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// A 404, which proves nothing by itself.
    NotFound,
    /// The panel will not take this request.
    Refused,
    /// The panel is too old to have this route.
    Unsupported,
    /// The panel takes no calls for this long.
    Throttled(Duration),
    /// The call had no effect, through no fault of its own.
    NotSent,
    /// No usable reply came. A write may have taken effect, or may yet do so.
    Unanswered,
}

impl LoadBalancer {
    /// Whether the status is a word known to mean that it does not serve yet.
    pub fn is_provisioning(&self) -> bool {
        self.status_is_any_of(&["provisioning", "deploying", "configuring"])
    }

    /// Whether the status is a word known to mean that it exists and carries no traffic.
    pub fn is_broken(&self) -> bool {
        self.status_is_any_of(&["error", "suspended", "deleting"])
    }

    pub(crate) fn status_is_any_of(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.status.eq_ignore_ascii_case(word))
    }
}

/// Completes "cannot ..." and "would ...".
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create { .. } => f.write_str("create the load balancer"),
            Self::Update(_) => f.write_str("send the settings"),
            Self::Hosts { assign, remove } => write!(f, "change the hosts ({} in, {} out)", assign.len(), remove.len()),
            Self::Split { target, shares } if shares.is_empty() => write!(f, "clear the split of {target}"),
            Self::Split { target, shares } => {
                write!(f, "split {target} as {}", weights(shares.iter().map(|share| (&share.service, share.weight))))
            }
            Self::ClearUnlisted(target) => write!(f, "clear any split of {target}"),
            Self::AddAddress(address) => write!(f, "add the private address {address}"),
            Self::ReleaseAddress(address) => write!(f, "release the private address {address}"),
            Self::Delete => f.write_str("delete the load balancer"),
        }
    }
}
