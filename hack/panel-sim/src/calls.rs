//! The routes of both APIs, and the record of a call to one.

use std::{fmt, time::Instant};

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Route {
    /// `GET /lb/service?uid=`
    Lookup,
    /// `POST /lb/service`
    Create,
    /// `PATCH /lb/service/{id}`
    Update,
    /// `PATCH /lb/service/{id}/hosts`
    Hosts,
    /// `PATCH /lb/service/{id}/traffic-split`
    Split,
    /// `DELETE /lb/service/{id}`
    Delete,
    /// `GET /instance?provider_id=`
    Instance,
    /// `GET /static-ips`, the first of the account API's routes.
    StaticIps,
    /// `GET /kubernetes/search/lb-plans`
    Plans,
    /// `GET /instances`
    Instances,
    /// `GET /load-balancers`
    LoadBalancers,
    /// `GET /load-balancer/{id}`
    LoadBalancerVm,
    /// `GET /instance/{id}/vpc/ips`
    PrivateIps,
    /// `GET /instance/{id}/vpc/available-ips`
    AvailableIps,
    /// `GET /vpc/{vpc}/subnet/{subnet}`
    Subnet,
    /// `POST /instance/{id}/vpc/ip/add`
    AddIp,
    /// `DELETE /instance/{id}/vpc/ip/{ip_id}`
    RemoveIp,
    /// Anything else, another cluster's URL included.
    Unknown,
}

impl Route {
    pub fn is_write(self) -> bool {
        use Route::{AddIp, Create, Delete, Hosts, RemoveIp, Split, Update};
        matches!(self, Create | Update | Hosts | Split | Delete | AddIp | RemoveIp)
    }

    /// Whether its path is under `/lb/`. `Effect::Status(404).when(|call| call.route.is_load_balancer())` is a panel
    /// that has lost those routes and still knows its instances.
    pub fn is_load_balancer(self) -> bool {
        (Self::Lookup..=Self::Delete).contains(&self)
    }

    pub fn is_account(self) -> bool {
        (Self::StaticIps..=Self::RemoveIp).contains(&self)
    }

    /// The route of a request, and the IDs in its path.
    pub(crate) fn of<'a>(method: &str, path: &'a str) -> (Self, Vec<&'a str>) {
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        match segments[..] {
            ["api", "internal", "cluster-controller", "v1", "cluster", crate::CLUSTER_ID, ref rest @ ..] => {
                match (method, rest) {
                    ("GET", ["lb", "service"]) => (Self::Lookup, vec![]),
                    ("POST", ["lb", "service"]) => (Self::Create, vec![]),
                    ("PATCH", ["lb", "service", id]) => (Self::Update, vec![id]),
                    ("PATCH", ["lb", "service", id, "hosts"]) => (Self::Hosts, vec![id]),
                    ("PATCH", ["lb", "service", id, "traffic-split"]) => (Self::Split, vec![id]),
                    ("DELETE", ["lb", "service", id]) => (Self::Delete, vec![id]),
                    ("GET", ["instance"]) => (Self::Instance, vec![]),
                    _ => (Self::Unknown, vec![]),
                }
            }
            ["api", ref rest @ ..] => match (method, rest) {
                ("GET", ["static-ips"]) => (Self::StaticIps, vec![]),
                ("GET", ["kubernetes", "search", "lb-plans"]) => (Self::Plans, vec![]),
                ("GET", ["instances"]) => (Self::Instances, vec![]),
                ("GET", ["load-balancers"]) => (Self::LoadBalancers, vec![]),
                ("GET", ["load-balancer", id]) => (Self::LoadBalancerVm, vec![id]),
                ("GET", ["instance", id, "vpc", "ips"]) => (Self::PrivateIps, vec![id]),
                ("GET", ["instance", id, "vpc", "available-ips"]) => (Self::AvailableIps, vec![id]),
                ("GET", ["vpc", vpc, "subnet", subnet]) => (Self::Subnet, vec![vpc, subnet]),
                ("POST", ["instance", id, "vpc", "ip", "add"]) => (Self::AddIp, vec![id]),
                ("DELETE", ["instance", id, "vpc", "ip", ip]) => (Self::RemoveIp, vec![id, ip]),
                _ => (Self::Unknown, vec![]),
            },
            _ => (Self::Unknown, vec![]),
        }
    }
}

/// One request, logged as it arrives.
#[derive(Clone, Debug)]
pub struct Call {
    pub route: Route,
    pub method: String,
    /// The path, with its query.
    pub path: String,
    /// The name of the Service concerned, once a create has told the panel.
    pub service: Option<String>,
    /// The body, or null.
    pub body: Value,
    pub idempotency_key: Option<String>,
    pub bearer: Option<String>,
    pub at: Instant,
    /// Whether the panel has acted on it. It may have, though no reply was sent.
    pub handled: bool,
    /// The reply's status, once there is one.
    pub status: Option<u16>,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.service.as_deref().or(self.path.rsplit('/').next()).unwrap_or_default();
        let status = self.status.map_or("no reply".into(), |status| status.to_string());
        write!(f, "{:?} {subject} -> {status}", self.route)?;
        if self.body.is_null() { Ok(()) } else { write!(f, " {:.400}", self.body.to_string()) }
    }
}
