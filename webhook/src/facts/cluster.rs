//! The Services and namespaces that policies can look up.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;

use super::Map;
use crate::host::contract::Service;

/// Filled once from files or a listing, or kept current by watches.
#[derive(Debug, Default)]
pub struct Cluster {
    /// By namespace, then name. Boxed because a tree's nodes are on average half empty.
    services: RwLock<BTreeMap<String, BTreeMap<String, Box<Service>>>>,
    namespaces: RwLock<BTreeMap<String, Arc<Map>>>,
}

impl Cluster {
    /// Adds a Service, or replaces the one of its name. Returns whether anything changed.
    pub fn put_service(&self, service: Service) -> bool {
        let mut services = self.services.write();
        let neighbours = services.entry(service.namespace.clone()).or_default();
        let changed = neighbours.get(&service.name).is_none_or(|stored| **stored != service);
        if changed {
            neighbours.insert(service.name.clone(), Box::new(service));
        }
        changed
    }

    pub fn remove_service(&self, namespace: &str, name: &str) {
        let mut services = self.services.write();
        if let Some(neighbours) = services.get_mut(namespace) {
            neighbours.remove(name);
            if neighbours.is_empty() {
                services.remove(namespace);
            }
        }
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<Service> {
        self.services.read().get(namespace)?.get(name).map(|service| Service::clone(service))
    }

    pub fn service_names(&self, namespace: &str) -> Vec<String> {
        self.services.read().get(namespace).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    /// What `pick` takes from each Service, in order of namespace and name.
    pub fn filter_services<T>(&self, mut pick: impl FnMut(&Service) -> Option<T>) -> Vec<T> {
        self.services.read().values().flat_map(BTreeMap::values).filter_map(|service| pick(service)).collect()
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
