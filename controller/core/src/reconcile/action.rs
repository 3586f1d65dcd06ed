//! What a reconcile asks of its caller, and what it is told back.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::panel::{Failure, LoadBalancer, Vm, Write};
use crate::queue::{Priority, Schedule};
use crate::route::Route;
use crate::service::Status;
use crate::{Certificates, HostSet, Problem, Service};

#[derive(Clone, Debug)]
pub enum Action {
    /// Read the Service from the API server into the cache.
    GetService,
    /// Give exactly this version of the Service this status, and put the result into the cache.
    WriteStatus {
        service: Arc<Service>,
        status: Status,
    },
    /// Give exactly this version of the route these `status.parents`, and put the result into the cache. A
    /// `lastTransitionTime` that is null means now.
    WriteRouteStatus {
        route: Arc<Route>,
        parents: Vec<serde_json::Value>,
    },
    /// Read these Secrets of the Service's namespace, and follow these and no others for it from now on.
    ReadSecrets(BTreeSet<String>),
    /// Find out which of these Services of its namespace have a ready pod.
    ListReadyPods(BTreeSet<String>),
    /// Ask the panel for the load balancer of the Service with this UID.
    GetLoadBalancer {
        uid: String,
    },
    GetInstance {
        provider_id: String,
    },
    /// Ask the account API for the VM of the load balancer with this ID.
    GetVm {
        id: String,
    },
    /// Wait until the rate limit lets the next call to the panel start at once.
    AwaitTurn(Priority),
    /// Send this to the panel without waiting. `id` is the load balancer's, and empty for a create.
    Write {
        id: String,
        write: Write,
    },
    Done(Schedule),
}

/// The outcome of the last [`Action`].
#[derive(Clone, Debug)]
pub enum Reply {
    Service(Result<(), ApiFailure>),
    Status(Result<(), ApiFailure>),
    RouteStatus(Result<(), ApiFailure>),
    Secrets(Certificates),
    ReadyPods(Result<BTreeSet<String>, Problem>),
    LoadBalancer(Result<LoadBalancer, Failure>),
    Instance(Result<(), Failure>),
    /// `None` until the VM exists and has an address.
    Vm(Result<Option<Vm>, Failure>),
    Turn,
    Write(Write, Result<Written, Failure>),
}

/// What the panel's answer to a write shows.
#[derive(Clone, Debug)]
pub enum Written {
    LoadBalancer(LoadBalancer),
    Hosts(HostSet),
    Nothing,
}

/// A call to the API server that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiFailure {
    /// The Service has changed since it was read.
    Conflict,
    /// Anything else. A write may have taken effect all the same.
    Other,
}

/// Something for the caller to pass on. Losing one is harmless.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// A Normal Event on the Service.
    Normal { reason: &'static str, message: String },
    /// A Warning Event on the Service, and a line in the log.
    Warning(Problem),
    /// A line in the log: the panel has carried this out.
    Wrote(Write),
    /// A change that was made in the panel has been undone. The kind is `recreated`, `ports` or `hosts`.
    DriftRepaired(&'static str),
    /// A 404 was not believed.
    UnconfirmedNotFound,
    /// A line in the log: the Service is gone, and its load balancer may not be.
    Orphaned(Problem),
}
