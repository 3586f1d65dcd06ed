//! The Services and namespaces that policies can look up.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use parking_lot::RwLock;

use super::{
    Map,
    index::{Index, Term},
    trim::{trim, weight},
};
use crate::contract::Service;

/// How much of one Service is kept. It is room for several hundred routing rules beside a certificate chain.
const SERVICE_BYTES: usize = 64 << 10;
/// Once a namespace's Services weigh this much, only [`CROWDED_SERVICE_BYTES`] of each further one is kept.
const NAMESPACE_BYTES: usize = 32 << 20;
const CROWDED_SERVICE_BYTES: usize = 2 << 10;

/// The most names that [`Cluster::service_names_near`] returns.
const SMALL_NAMESPACE: usize = 256;
/// How many names it takes from each side in a larger namespace.
const NEIGHBOURS: usize = 32;

/// Filled once from files or a listing, or kept current by watches.
#[derive(Debug, Default)]
pub struct Cluster {
    services: RwLock<Services>,
    namespaces: RwLock<BTreeMap<String, Arc<Map>>>,
}

/// The index always holds exactly the Services that `by_namespace` holds.
#[derive(Debug, Default)]
struct Services {
    by_namespace: BTreeMap<String, Neighbours>,
    index: Index,
}

#[derive(Debug, Default)]
struct Neighbours {
    by_name: BTreeMap<String, Arc<Service>>,
    /// The sum of their weights.
    bytes: usize,
}

impl Cluster {
    /// Adds a Service, or replaces the one of its name. Returns whether anything changed.
    pub fn put_service(&self, mut service: Service) -> bool {
        // This may be slow, so it is done before lookups are locked out.
        trim(&mut service, SERVICE_BYTES);
        let Services { by_namespace, index } = &mut *self.services.write();
        let neighbours = by_namespace.entry(service.namespace.clone()).or_default();
        let old = neighbours.by_name.get(&service.name);
        if old.is_some_and(|old| **old == service) {
            return false;
        }
        if let Some(old) = old {
            neighbours.bytes -= weight(old);
            index.remove(old);
        }
        if neighbours.bytes > NAMESPACE_BYTES {
            trim(&mut service, CROWDED_SERVICE_BYTES);
        }
        let service = Arc::new(service);
        neighbours.bytes += weight(&service);
        index.insert(&service);
        neighbours.by_name.insert(service.name.clone(), service);
        true
    }

    pub fn remove_service(&self, namespace: &str, name: &str) {
        let Services { by_namespace, index } = &mut *self.services.write();
        let Some(neighbours) = by_namespace.get_mut(namespace) else { return };
        if let Some(old) = neighbours.by_name.remove(name) {
            neighbours.bytes -= weight(&old);
            index.remove(&old);
        }
        if neighbours.by_name.is_empty() {
            by_namespace.remove(namespace);
        }
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<Service> {
        self.services.read().by_namespace.get(namespace)?.by_name.get(name).map(|service| Service::clone(service))
    }

    pub fn service_names(&self, namespace: &str) -> Vec<String> {
        let services = self.services.read();
        services.by_namespace.get(namespace).into_iter().flat_map(|own| own.by_name.keys()).cloned().collect()
    }

    /// Every name of a small namespace, and of a large one those that sort next to `name`.
    pub fn service_names_near(&self, namespace: &str, name: &str) -> Vec<String> {
        let services = self.services.read();
        let Some(Neighbours { by_name: all, .. }) = services.by_namespace.get(namespace) else { return Vec::new() };
        if all.len() <= SMALL_NAMESPACE {
            return all.keys().cloned().collect();
        }
        let before = all.range::<str, _>((Bound::Unbounded, Bound::Excluded(name))).rev().take(NEIGHBOURS);
        let after = all.range::<str, _>((Bound::Included(name), Bound::Unbounded)).take(NEIGHBOURS);
        let mut names: Vec<String> = before.chain(after).map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    }

    /// The first `limit` Services that any of `terms` finds, in order of namespace and name.
    pub fn find(&self, terms: &[Term], limit: usize) -> Vec<Arc<Service>> {
        self.services.read().index.find(terms, limit)
    }

    pub fn all_services(&self) -> Vec<Arc<Service>> {
        self.services.read().by_namespace.values().flat_map(|own| own.by_name.values()).cloned().collect()
    }

    pub fn put_namespace(&self, name: &str, mut labels: Map) {
        labels.extend(implicit_labels(name));
        self.namespaces.write().insert(name.to_owned(), Arc::new(labels));
    }

    pub fn retain_namespaces(&self, mut keep: impl FnMut(&str) -> bool) {
        self.namespaces.write().retain(|name, _| keep(name));
    }

    pub fn namespace_labels(&self, name: &str) -> Option<Arc<Map>> {
        self.namespaces.read().get(name).cloned()
    }

    /// The labels that a selector is matched against, also for a namespace that we have not seen.
    pub fn selectable_labels(&self, name: &str) -> Arc<Map> {
        self.namespace_labels(name).unwrap_or_else(|| Arc::new(implicit_labels(name)))
    }
}

/// What the API server puts on every namespace.
fn implicit_labels(name: &str) -> Map {
    Map::from([("kubernetes.io/metadata.name".to_owned(), name.to_owned())])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::service::Object;

    const KEY: &str = "example.com/ip";

    fn service(name: &str, annotations: &Value, spec: &Value) -> Service {
        let manifest = json!({"metadata": {"name": name, "annotations": annotations}, "spec": spec});
        Object::from_json(manifest.to_string(), "shop").unwrap().service
    }

    fn names(cluster: &Cluster, terms: &[Term]) -> Vec<String> {
        cluster.find(terms, usize::MAX).iter().map(|service| service.name.clone()).collect()
    }

    #[test]
    fn the_index_follows_edits_and_deletions() {
        let cluster = Cluster::default();
        let (annotated, holding) = ([Term::Annotation(KEY.into())], [Term::address("2001:db8::1")]);
        for name in ["b", "a"] {
            cluster.put_service(service(name, &json!({KEY: "x"}), &json!({"loadBalancerIP": " 2001:DB8:0::1"})));
        }
        assert_eq!([names(&cluster, &annotated), names(&cluster, &holding)], [["a", "b"], ["a", "b"]]);

        assert!(cluster.put_service(service("a", &json!({KEY: "y"}), &json!({}))));
        assert!(!cluster.put_service(service("a", &json!({KEY: "y"}), &json!({}))));
        assert_eq!(cluster.find(&annotated, 1)[0].annotation(KEY), Some("y"));
        assert_eq!(names(&cluster, &holding), ["b"]);

        cluster.remove_service("shop", "a");
        cluster.remove_service("shop", "b");
        assert_eq!(format!("{cluster:?}"), format!("{:?}", Cluster::default()));
    }

    #[test]
    fn an_address_is_claimed_by_its_holder_and_by_our_load_balancers_that_ask_for_it() {
        let cluster = Cluster::default();
        let (pin, none) = (json!({KEY: " ::ffff:192.0.2.1"}), json!({}));
        for (name, annotations, spec) in [
            ("annotated", &pin, json!({"type": "LoadBalancer"})),
            ("both", &pin, json!({"type": "LoadBalancer", "loadBalancerClass": "ours", "loadBalancerIP": "192.0.2.1"})),
            ("field", &none, json!({"type": "LoadBalancer", "loadBalancerIP": "192.0.2.1"})),
            ("cluster-ip", &pin, json!({"loadBalancerIP": "192.0.2.1"})),
            ("other-class", &pin, json!({"type": "LoadBalancer", "loadBalancerClass": "theirs"})),
            ("other-key", &json!({"example.com/dns": "192.0.2.1"}), json!({"type": "LoadBalancer"})),
        ] {
            cluster.put_service(service(name, annotations, &spec));
        }
        cluster.put_service(Service { addresses: vec!["192.0.2.1".into()], ..service("holder", &none, &none) });
        let claims = Term::claims([192, 0, 2, 1].into(), &[KEY.into()], "ours");
        assert_eq!(names(&cluster, &claims), ["annotated", "both", "field", "holder"]);
    }

    #[test]
    fn a_crowded_namespace_keeps_less_of_its_own_services_and_of_no_other() {
        let cluster = Cluster::default();
        let large = service("", &json!({KEY: "192.0.2.1", "rules": "x".repeat(60_000)}), &json!({}));
        for number in 0..1000 {
            cluster.put_service(Service { name: number.to_string(), ..large.clone() });
        }
        let kept: usize = cluster.all_services().iter().map(|service| weight(service)).sum();
        assert!(kept < NAMESPACE_BYTES + SERVICE_BYTES + 1000 * CROWDED_SERVICE_BYTES, "{kept}");
        assert_eq!(cluster.find(&[Term::Annotation(KEY.into())], usize::MAX).len(), 1000);

        let other = Service { namespace: "other".into(), ..large };
        cluster.put_service(other.clone());
        assert_eq!(cluster.service("other", ""), Some(other));
    }
}
