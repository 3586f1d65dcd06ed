//! What the core may ask of the cluster. Every answer comes from a cache, so none can fail or take time.

use std::sync::Arc;

use crate::route::Route;
use crate::{Node, Service};

pub trait Cluster {
    fn service(&self, namespace: &str, name: &str) -> Option<Arc<Service>>;

    /// Whether a Service of this name exists and could not be decoded. It must not be taken for a deleted one.
    fn is_unreadable(&self, namespace: &str, name: &str) -> bool;

    fn services(&self) -> Vec<Arc<Service>>;

    fn nodes(&self) -> Vec<Node>;

    fn routes(&self, namespace: &str) -> Vec<Arc<Route>>;
}
