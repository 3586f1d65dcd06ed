//! Finds a Service's load balancer in the panel, and decides what a 404 means.
//!
//! **A 404 is believed only with a witness.** A wrong URL or a proxy answers 404 to everything, or to every route of
//! load balancers. So after a 404 something else is looked up that should be there: another load balancer if there is
//! one, or else a Node's instance. If that is found, the first question is asked again, in case an outage has just ended.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::{Action, Step};
use crate::controller::{Goal, goal_of};
use crate::panel::{Failure, FailureKind, LoadBalancer};
use crate::service::ConditionStatus;
use crate::{Problem, Service};

/// How many witnesses of each sort are tried.
const TRIES: usize = 2;

#[derive(Default)]
pub(super) enum Lookup {
    #[default]
    Asking,
    /// The panel has answered 404, and the witnesses have yet to be chosen.
    NotFound,
    /// The witnesses that are left, the next one last.
    Witnessing(Vec<Witness>),
    AskingAgain(Evidence),
    Done(Result<Presence, Failure>),
}

#[derive(Clone, Debug)]
pub(super) enum Presence {
    Present(LoadBalancer),
    Absent(Evidence),
}

/// What shows that a 404 was meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    /// Another load balancer was found, or we never had this one.
    Conclusive,
    /// Only an instance was found, so the routes of load balancers may be out of order.
    InstanceOnly,
}

pub(super) enum Witness {
    LoadBalancer { uid: String },
    Instance { provider_id: String },
}

/// Whether a 404 needs a witness.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnNotFound {
    Believe,
    FindWitness,
}

impl Lookup {
    pub fn run(
        &mut self,
        uid: &str,
        on_not_found: OnNotFound,
        step: &Step,
    ) -> ControlFlow<Action, Result<Presence, Failure>> {
        if matches!(self, Self::NotFound) {
            *self = match on_not_found {
                OnNotFound::Believe => Self::Done(Ok(Presence::Absent(Evidence::Conclusive))),
                OnNotFound::FindWitness => Self::Witnessing(witnesses(step)),
            };
        }
        match self {
            Self::Done(result) => Continue(result.clone()),
            Self::Witnessing(left) => match left.last() {
                Some(Witness::LoadBalancer { uid }) => Break(Action::GetLoadBalancer { uid: uid.clone() }),
                Some(Witness::Instance { provider_id }) => {
                    Break(Action::GetInstance { provider_id: provider_id.clone() })
                }
                None => Continue(Err(unconfirmed())),
            },
            _ => Break(Action::GetLoadBalancer { uid: uid.to_owned() }),
        }
    }

    /// `Ok(None)` is an instance.
    pub fn receive(&mut self, result: Result<Option<LoadBalancer>, Failure>) {
        *self = match (std::mem::take(self), result) {
            (_, Err(failure)) if failure.kind != FailureKind::NotFound => Self::Done(Err(failure)),
            (Self::Witnessing(_), Ok(Some(_))) => Self::AskingAgain(Evidence::Conclusive),
            (Self::Witnessing(_), Ok(None)) => Self::AskingAgain(Evidence::InstanceOnly),
            (Self::Witnessing(mut left), Err(_)) => {
                left.pop();
                Self::Witnessing(left)
            }
            (_, Ok(Some(found))) => Self::Done(Ok(Presence::Present(found))),
            (Self::AskingAgain(evidence), _) => Self::Done(Ok(Presence::Absent(evidence))),
            _ => Self::NotFound,
        };
    }

    pub fn found(load_balancer: LoadBalancer) -> Self {
        Self::Done(Ok(Presence::Present(load_balancer)))
    }

    pub fn load_balancer(&mut self) -> Option<&mut LoadBalancer> {
        match self {
            Self::Done(Ok(Presence::Present(found))) => Some(found),
            _ => None,
        }
    }
}

/// Which other Services have load balancers that the panel should show.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Peer {
    /// It is meant to stay, and is made again if it is lost. So it is not missing for long unless the routes fail.
    Dependable,
    /// It is being deleted or is in trouble, so it may be gone for good.
    Doubtful,
}

/// The other Services that have a load balancer, the dependable ones first.
pub(super) fn peers(step: &Step) -> Vec<(Peer, Arc<Service>)> {
    let peer = |service: &Arc<Service>| {
        let goal = goal_of(service, step.config).filter(|_| {
            step.service.is_none_or(|own| own.id.uid != service.id.uid) && !service.status.ingress.is_empty()
        })?;
        let is_failing =
            service.status.load_balancer_ready.as_ref().is_none_or(|ready| ready.status == ConditionStatus::False);
        let sort = if goal == Goal::Ensure && !is_failing { Peer::Dependable } else { Peer::Doubtful };
        Some((sort, service.clone()))
    };
    let mut peers: Vec<_> = step.cluster.services().iter().filter_map(peer).collect();
    shuffle(&mut peers, step);
    peers.sort_by_key(|(sort, _)| *sort);
    peers
}

fn witnesses(step: &Step) -> Vec<Witness> {
    let mut nodes = step.cluster.nodes();
    shuffle(&mut nodes, step);
    let mut witnesses: Vec<_> =
        peers(step).into_iter().take(TRIES).map(|(_, peer)| Witness::LoadBalancer { uid: peer.panel_uid() }).collect();
    for ready in [true, false] {
        let instances = nodes.iter().filter(|node| node.ready == ready).filter_map(|node| node.instance());
        witnesses.extend(instances.take(TRIES).map(|id| Witness::Instance { provider_id: id.to_owned() }));
    }
    witnesses.reverse();
    witnesses
}

/// Rotates by the time, so that a retry does not ask the same dead witnesses.
fn shuffle<T>(items: &mut [T], step: &Step) {
    let places = usize::try_from(step.now.0 % 1_000_003).unwrap_or_default();
    items.rotate_left(places.checked_rem(items.len()).unwrap_or_default());
}

pub(super) const UNCONFIRMED: &str = "NotFoundUnconfirmed";

fn unconfirmed() -> Failure {
    let message = "the panel answered 404, and no lookup of a Node's instance or of another load balancer succeeded to \
                   show that it is reachable, so nothing is taken to be gone; check api-url and cluster-id";
    Failure { kind: FailureKind::NotFound, problem: Problem::new(UNCONFIRMED, message) }
}
