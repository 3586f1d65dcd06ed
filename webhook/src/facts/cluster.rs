//! The Services and namespaces that policies can look up.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    ops::Bound,
    sync::Arc,
};

use parking_lot::RwLock;

use super::Map;
use crate::host::contract::Service;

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

#[derive(Debug, Default)]
struct Services {
    /// By namespace, then name. Boxed because a tree's nodes are on average half empty.
    by_name: BTreeMap<String, BTreeMap<String, Box<Service>>>,
    /// Holds the [`index_entries`] of every Service in `by_name`, and nothing else. It lets a policy find the claims
    /// on one address without reading every Service.
    by_address: BTreeSet<IndexEntry>,
}

/// An address, and the namespace and name of a Service that names it.
type IndexEntry = (IpAddr, Box<str>, Box<str>);

/// The address that `text` spells, however it is spaced or, for IPv6, written.
pub fn address_in(text: &str) -> Option<IpAddr> {
    Some(text.trim().parse::<IpAddr>().ok()?.to_canonical())
}

/// One for each address in the status, in `spec.loadBalancerIP`, or that is the whole value of an annotation.
fn index_entries(service: &Service) -> impl Iterator<Item = IndexEntry> {
    let values = service.annotations.iter().map(|(_, value)| value);
    let addresses =
        values.chain(&service.addresses).chain(&service.load_balancer_ip).filter_map(|text| address_in(text));
    addresses.map(|address| (address, service.namespace.as_str().into(), service.name.as_str().into()))
}

impl Services {
    fn get(&self, namespace: &str, name: &str) -> Option<&Service> {
        Some(self.by_name.get(namespace)?.get(name)?)
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        let Some(neighbours) = self.by_name.get_mut(namespace) else { return };
        let Some(removed) = neighbours.remove(name) else { return };
        if neighbours.is_empty() {
            self.by_name.remove(namespace);
        }
        for entry in index_entries(&removed) {
            self.by_address.remove(&entry);
        }
    }
}

impl Cluster {
    /// Adds a Service, or replaces the one of its name. Returns whether anything changed.
    pub fn put_service(&self, service: Service) -> bool {
        let mut services = self.services.write();
        if services.get(&service.namespace, &service.name) == Some(&service) {
            return false;
        }
        services.remove(&service.namespace, &service.name);
        services.by_address.extend(index_entries(&service));
        services.by_name.entry(service.namespace.clone()).or_default().insert(service.name.clone(), Box::new(service));
        true
    }

    pub fn remove_service(&self, namespace: &str, name: &str) {
        self.services.write().remove(namespace, name);
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<Service> {
        self.services.read().get(namespace, name).cloned()
    }

    pub fn service_names(&self, namespace: &str) -> Vec<String> {
        self.services.read().by_name.get(namespace).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// Every name of a small namespace, and of a large one those that sort next to `name`.
    pub fn service_names_near(&self, namespace: &str, name: &str) -> Vec<String> {
        let services = self.services.read();
        let Some(all) = services.by_name.get(namespace) else { return Vec::new() };
        if all.len() <= SMALL_NAMESPACE {
            return all.keys().cloned().collect();
        }
        let before = all.range::<str, _>((Bound::Unbounded, Bound::Excluded(name))).rev().take(NEIGHBOURS);
        let after = all.range::<str, _>((Bound::Included(name), Bound::Unbounded)).take(NEIGHBOURS);
        let mut names: Vec<String> = before.chain(after).map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    }

    /// What `pick` takes from each Service, in order of namespace and name.
    pub fn filter_services<T>(&self, mut pick: impl FnMut(&Service) -> Option<T>) -> Vec<T> {
        self.services.read().by_name.values().flat_map(BTreeMap::values).filter_map(|service| pick(service)).collect()
    }

    /// The first `limit` things that `pick` takes from the Services that name `address` anywhere.
    pub fn filter_services_naming<T>(
        &self,
        address: IpAddr,
        limit: usize,
        pick: impl FnMut(&Service) -> Option<T>,
    ) -> Vec<T> {
        let services = self.services.read();
        let entries =
            services.by_address.range((address, "".into(), "".into())..).take_while(|entry| entry.0 == address);
        entries.filter_map(|(_, namespace, name)| services.get(namespace, name)).filter_map(pick).take(limit).collect()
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
    use serde_json::json;

    use super::*;
    use crate::service::Object;

    fn pinning(name: &str, address: &str) -> Service {
        let manifest = json!({"metadata": {"name": name, "annotations": {"pin": address}}});
        Object::from_json(manifest.to_string(), "shop").unwrap().service
    }

    #[test]
    fn the_address_index_follows_edits_and_deletions() {
        let cluster = Cluster::default();
        let naming = |address: &str| {
            cluster.filter_services_naming(address.parse().unwrap(), 10, |service| Some(service.name.clone()))
        };
        cluster.put_service(pinning("a", " 2001:DB8::1\n"));
        cluster.put_service(pinning("b", "2001:db8:0::1"));
        assert_eq!(naming("2001:db8::1"), ["a", "b"]);

        cluster.put_service(pinning("a", "192.0.2.1"));
        cluster.remove_service("shop", "b");
        assert_eq!((naming("2001:db8::1"), naming("192.0.2.1")), (vec![], vec!["a".to_owned()]));
        assert_eq!(cluster.services.read().by_address.len(), 1);
    }

    #[test]
    fn a_large_namespace_gives_only_the_names_next_to_one() {
        let cluster = Cluster::default();
        for number in 0..1000 {
            cluster.put_service(pinning(&format!("web-{number}"), ""));
        }
        let near = cluster.service_names_near("shop", "web-512x");
        assert!(near.len() == 2 * NEIGHBOURS && near.contains(&"web-512".to_owned()), "{near:?}");
    }
}
