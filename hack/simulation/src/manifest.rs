//! A Service as its owner thinks of it. The checks read this, and the core reads the annotations made from it.

use std::collections::BTreeMap;

use hypervisor_annotations::{OWN_PREFIX, Port, Service};

pub const NAMESPACE: &str = "default";
pub const SECRET: &str = "web-tls";
/// The one HTTPRoute. Its parent is `web`.
pub const ROUTE: &str = "rollout";

/// Children in the order written, each with its weight.
pub type Weights = Vec<(&'static str, u16)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    LoadBalancer { class: Option<&'static str> },
    NodePort,
    ClusterIp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub kind: Kind,
    /// The NodePort of each port. The API server fills in those that are 0.
    pub ports: BTreeMap<u16, u16>,
    /// Whether `externalTrafficPolicy` is `Local`.
    pub local: bool,
    /// The prefix that its owner writes.
    pub prefix: &'static str,
    /// By bare key, or by full key if that has a slash. These win over `split` and `rules`.
    pub keys: BTreeMap<String, String>,
    pub split: Option<Weights>,
    /// The split of port 443 alone.
    pub https_split: Option<Weights>,
    /// Path rules on port 80, each with its backends. `None` leaves the annotation out.
    pub rules: Option<Vec<(&'static str, Weights)>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Set(&'static str, &'static str),
    Unset(&'static str),
    Split(Option<Weights>),
    HttpsSplit(Option<Weights>),
    /// Takes the default split from the HTTPRoute.
    FollowRoute,
    Rules(Vec<(&'static str, Weights)>),
    /// Opens or closes port 443.
    Https(bool),
    /// Whether port 443 takes its certificate from the Secret.
    Tls(bool),
    Local(bool),
    Type(Kind),
    NewNodePorts,
}

impl Manifest {
    pub fn load_balancer() -> Self {
        let node_port = Self { kind: Kind::LoadBalancer { class: None }, ..Self::node_port() };
        node_port.with(Edit::Https(false)).with(Edit::Set("plan", "std-1g"))
    }

    pub fn node_port() -> Self {
        Self {
            kind: Kind::NodePort,
            ports: BTreeMap::from([(80, 0), (443, 0)]),
            local: false,
            prefix: OWN_PREFIX,
            keys: BTreeMap::new(),
            split: None,
            https_split: None,
            rules: None,
        }
    }

    #[must_use]
    pub fn with(mut self, edit: Edit) -> Self {
        match edit {
            Edit::Set(key, value) => drop(self.keys.insert(key.into(), value.into())),
            Edit::Unset(key) => drop(self.keys.remove(key)),
            Edit::Split(split) => {
                self.keys.remove("traffic-split");
                self.keys.remove("http-route");
                self.split = split;
            }
            Edit::HttpsSplit(split) => self.https_split = split.filter(|_| self.ports.contains_key(&443)),
            Edit::FollowRoute => return self.with(Edit::Split(None)).with(Edit::Set("http-route", ROUTE)),
            Edit::Rules(rules) => self.rules = Some(rules),
            Edit::Https(true) => drop(self.ports.entry(443).or_default()),
            Edit::Https(false) => {
                self.ports.remove(&443);
                self.https_split = None;
                return self.with(Edit::Tls(false));
            }
            Edit::Tls(true) => {
                let secret = self.with(Edit::Https(true)).with(Edit::Set("port-443-ssl-mode", "secret"));
                return secret.with(Edit::Set("port-443-ssl-secret-name", SECRET));
            }
            Edit::Tls(false) => self.keys.retain(|key, _| !key.starts_with("port-443-")),
            Edit::Local(local) => self.local = local,
            // The class of a load balancer cannot be edited.
            Edit::Type(Kind::LoadBalancer { .. }) if self.is_load_balancer() => {}
            Edit::Type(kind) => self.kind = kind,
            Edit::NewNodePorts => self.ports.values_mut().for_each(|node_port| *node_port = 0),
        }
        self
    }

    pub fn is_load_balancer(&self) -> bool {
        matches!(self.kind, Kind::LoadBalancer { .. })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.keys.get(key).map(String::as_str)
    }

    pub fn is_protected(&self) -> bool {
        self.keys.contains_key("deletion-protection")
    }

    /// Every split that its annotations ask for.
    pub fn splits(&self) -> impl Iterator<Item = &Weights> {
        self.split.iter().chain(&self.https_split).chain(self.rules.iter().flatten().map(|(_, weights)| weights))
    }

    pub fn uses_secret(&self) -> bool {
        self.keys.contains_key("port-443-ssl-secret-name")
    }

    pub fn node_port_of(&self, port: u16) -> Option<u16> {
        self.ports.get(&port).copied().filter(|_| self.kind != Kind::ClusterIp)
    }

    pub fn health_check_port(&self) -> Option<u16> {
        self.ports.get(&80).filter(|_| self.local && self.is_load_balancer()).map(|node_port| node_port + 10_000)
    }

    /// What it asks for at a port's default backend, or at the rule for a path. No children means no split, and `None`
    /// that it cannot be told. `route` is what a route that names the Service asks for.
    pub fn weights_at<'a>(
        &'a self,
        port: u16,
        path: Option<&str>,
        route: Option<&'a Weights>,
    ) -> Option<&'a [(&'static str, u16)]> {
        let weights = match path {
            None if port == 443 && self.https_split.is_some() => self.https_split.as_ref(),
            None if self.keys.contains_key("traffic-split") => return None,
            None if !self.ports.contains_key(&port) => None,
            None if self.keys.contains_key("http-route") => Some(route?),
            None => self.split.as_ref(),
            Some(path) => self.rules.iter().flatten().find(|(own, _)| *own == path).map(|(_, weights)| weights),
        };
        Some(weights.map_or(&[], Vec::as_slice))
    }

    pub fn render(&self, name: &str) -> Service {
        let mut service = Service::load_balancer(NAMESPACE, name);
        service.ports =
            self.ports.keys().map(|&port| Port { node_port: self.node_port_of(port), ..Port::tcp(port) }).collect();
        service.external_traffic_policy = if self.local { "Local" } else { "Cluster" }.into();
        match self.kind {
            Kind::LoadBalancer { class } => service.load_balancer_class = class.map(str::to_owned),
            Kind::NodePort => service.service_type = "NodePort".into(),
            Kind::ClusterIp => service.service_type = "ClusterIP".into(),
        }

        let mut keys = BTreeMap::new();
        keys.extend(self.https_split.as_ref().map(|weights| ("port-443-traffic-split".to_owned(), json_of(weights))));
        keys.extend(self.split.as_ref().map(|weights| ("traffic-split".to_owned(), json_of(weights))));
        if let Some(rules) = &self.rules {
            let rule = |(path, weights): &(&str, Weights)| {
                let backends =
                    if weights.is_empty() { String::new() } else { format!(r#", "backends": {}"#, json_of(weights)) };
                format!(r#"{{"port": 80, "match": "path", "value": "{path}"{backends}}}"#)
            };
            keys.insert("routing-rules".into(), format!("[{}]", rules.iter().map(rule).collect::<Vec<_>>().join(", ")));
        }
        keys.extend(self.keys.clone());
        let full = |key: String| if key.contains('/') { key } else { format!("{}{key}", self.prefix) };
        service.annotations = keys.into_iter().map(|(key, value)| (full(key), value)).collect();
        service
    }
}

fn json_of(weights: &Weights) -> String {
    let items: Vec<_> =
        weights.iter().map(|(name, weight)| format!(r#"{{"service": "{name}", "weight": {weight}}}"#)).collect();
    format!("[{}]", items.join(", "))
}
