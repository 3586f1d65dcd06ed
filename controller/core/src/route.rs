//! What the controller keeps of an HTTPRoute, which rollout tools write a split's weights into.
//!
//! **A route counts only if it and the Service name each other.** So a mesh's route never moves outside traffic, and the
//! right to write routes does not take over a load balancer.
//!
//! **A route is taken whole or not at all.** The panel cannot match headers or apply filters, and a route that was obeyed
//! in part would send traffic where its author did not mean it to go.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Service;
use crate::service::Identity;
use crate::split::Child;

/// Marks our entries in a route's `status.parents`.
pub const CONTROLLER_NAME: &str = "lb.hypervisor.io/hypervisor-ccm";

/// It deserializes from the API server's JSON.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Value")]
pub struct Route {
    pub id: Identity,
    pub generation: i64,
    /// The `parentRefs` that are Services of its namespace, exactly as written.
    pub parents: Vec<Value>,
    /// Its backends sorted by name, or what it asks for that a load balancer cannot do.
    pub backends: Result<Vec<Child>, String>,
    /// All of `status.parents`, other controllers' entries too.
    pub statuses: Vec<Value>,
}

impl Route {
    /// The `parentRefs` that name this Service.
    pub(crate) fn parents_naming<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a Value> {
        self.parents.iter().filter(move |parent| parent["name"] == service)
    }

    /// The Services that it has an entry of ours for.
    pub(crate) fn reported_services(&self) -> impl Iterator<Item = &str> {
        self.statuses.iter().filter_map(reported_service)
    }
}

/// The Service that an entry of `status.parents` is about, if the entry is ours.
pub(crate) fn reported_service(entry: &Value) -> Option<&str> {
    if entry["controllerName"] == CONTROLLER_NAME { entry["parentRef"]["name"].as_str() } else { None }
}

/// The Service's TCP ports that a `parentRef` picks.
pub(crate) fn ports_of<'a>(parent: &'a Value, service: &'a Service) -> impl Iterator<Item = u16> {
    let picked = service.spec.tcp_ports().filter(|port| {
        (parent["port"].is_null() || parent["port"] == port.port)
            && (parent["sectionName"].is_null() || parent["sectionName"] == port.name)
    });
    picked.map(|port| port.port)
}

impl From<Value> for Route {
    fn from(json: Value) -> Self {
        let id = Identity::deserialize(&json["metadata"]).unwrap_or_default();
        let is_service = |parent: &&Value| {
            parent["kind"] == "Service" && !parent["group"].is_null() && is_local_service(parent, &id.namespace)
        };
        let mut route = Self {
            generation: json["metadata"]["generation"].as_i64().unwrap_or_default(),
            parents: items(&json["spec"]["parentRefs"]).iter().filter(is_service).cloned().collect(),
            backends: backends(&json["spec"], &id.namespace),
            statuses: items(&json["status"]["parents"]).to_vec(),
            id,
        };
        // Most routes are a Gateway's, and need not be kept.
        if route.parents.is_empty() && route.reported_services().next().is_none() {
            route.backends = Ok(Vec::new());
            route.statuses = Vec::new();
        }
        route
    }
}

fn backends(spec: &Value, namespace: &str) -> Result<Vec<Child>, String> {
    only_fields(spec, "spec", &["parentRefs", "rules"])?;
    let [rule] = items(&spec["rules"]) else { return Err("it must have exactly one rule".into()) };
    only_fields(rule, "its rule", &["name", "matches", "backendRefs"])?;
    let matches_all = json!({"path": {"type": "PathPrefix", "value": "/"}});
    if items(&rule["matches"]).iter().any(|own| *own != matches_all) {
        return Err("its only match must be the PathPrefix /; use routing-rules for others".into());
    }

    let mut children = Vec::new();
    for backend in items(&rule["backendRefs"]) {
        only_fields(backend, "a backend", &["group", "kind", "namespace", "name", "port", "weight"])?;
        let name = backend["name"].as_str().filter(|_| is_local_service(backend, namespace));
        let port = backend["port"].as_u64().and_then(|port| port.try_into().ok());
        let weight = if backend["weight"].is_null() {
            Some(1)
        } else {
            backend["weight"].as_u64().and_then(|own| own.try_into().ok())
        };
        let (Some(name), Some(port), Some(weight)) = (name, port, weight) else {
            return Err("each backend must be a Service of its namespace, with a port and no negative weight".into());
        };
        children.push(Child { service: name.to_owned(), weight, port: Some(port) });
    }
    children.sort_by(|a, b| a.service.cmp(&b.service));
    if let Some(pair) = children.windows(2).find(|pair| pair[0].service == pair[1].service) {
        return Err(format!("it names the backend {} twice", pair[0].service));
    }
    if children.iter().all(|child| child.weight == 0) {
        return Err("some backend must have a weight above 0".into());
    }
    Ok(children)
}

/// A field that is null or an empty list asks for nothing.
fn only_fields(object: &Value, place: &str, known: &[&str]) -> Result<(), String> {
    let is_set = |value: &Value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty());
    match object
        .as_object()
        .into_iter()
        .flatten()
        .find(|(field, value)| !known.contains(&field.as_str()) && is_set(value))
    {
        Some((field, _)) => Err(format!("{place} has {field}, which a load balancer cannot apply; remove it")),
        None => Ok(()),
    }
}

fn is_local_service(reference: &Value, namespace: &str) -> bool {
    matches!(reference["group"].as_str(), None | Some("" | "core"))
        && matches!(reference["kind"].as_str(), None | Some("Service"))
        && reference["namespace"].as_str().is_none_or(|own| own == namespace)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(change: impl FnOnce(&mut Value)) -> Route {
        let mut json = json!({
            "metadata": {"namespace": "shop", "name": "web", "generation": 3},
            "spec": {
                "parentRefs": [{"group": "", "kind": "Service", "name": "web-lb"}],
                "hostnames": [],
                "rules": [{
                    "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
                    "backendRefs": [
                        {"group": "", "kind": "Service", "name": "stable", "port": 80, "weight": 900_000},
                        {"name": "canary", "namespace": "shop", "port": 8080},
                    ],
                }],
            },
            "status": {"parents": [{"controllerName": "example.com/mesh"}]},
        });
        change(&mut json["spec"]);
        json.into()
    }

    #[test]
    fn backends_are_sorted_and_a_missing_weight_is_one() {
        let route = route(|_| {});
        let backends: Vec<_> =
            route.backends.iter().flatten().map(|own| (&*own.service, own.weight, own.port)).collect();
        assert_eq!(backends, [("canary", 1, Some(8080)), ("stable", 900_000, Some(80))]);
        assert_eq!((route.generation, route.parents_naming("web-lb").count(), route.statuses.len()), (3, 1, 1));
    }

    #[test]
    fn only_a_service_of_its_own_namespace_is_a_parent() {
        for (field, value, counts) in [
            ("group", json!("core"), true),
            ("namespace", json!("shop"), true),
            ("namespace", json!("other"), false),
            ("group", json!("gateway.networking.k8s.io"), false),
            ("group", json!(null), false),
            ("kind", json!("Gateway"), false),
        ] {
            let route = route(|spec| spec["parentRefs"][0][field] = value.clone());
            assert_eq!((route.parents.len(), route.statuses.len()), (counts.into(), counts.into()), "{field}: {value}");
        }
    }

    #[test]
    fn anything_else_refuses_the_route_whole() {
        for (pointer, field, value, said) in [
            ("", "hostnames", json!(["a.example.com"]), "spec has hostnames"),
            ("", "rules", json!([{}, {}]), "exactly one rule"),
            ("/rules/0", "filters", json!([{}]), "its rule has filters"),
            ("/rules/0", "timeouts", json!({"request": "1s"}), "its rule has timeouts"),
            ("/rules/0", "backendRefs", json!([{"name": "a", "port": 80, "weight": 0}]), "above 0"),
            ("/rules/0/matches/0", "method", json!("GET"), "PathPrefix /"),
            ("/rules/0/backendRefs/0", "filters", json!([{}]), "a backend has filters"),
            ("/rules/0/backendRefs/0", "name", json!("canary"), "canary twice"),
            ("/rules/0/backendRefs/0", "namespace", json!("other"), "of its namespace"),
            ("/rules/0/backendRefs/0", "kind", json!("Bucket"), "must be a Service"),
            ("/rules/0/backendRefs/0", "port", json!(null), "with a port"),
            ("/rules/0/backendRefs/0", "weight", json!(-1), "negative"),
        ] {
            let error = route(|spec| spec.pointer_mut(pointer).unwrap()[field] = value).backends.unwrap_err();
            assert!(error.contains(said), "{error}");
        }
    }
}
