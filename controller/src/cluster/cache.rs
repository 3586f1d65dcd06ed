//! A copy of one kind of object, kept current by listing and watching.
//!
//! kube's watcher puts no deadline on a list and resumes a silent watch without listing, so this loop is our own.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Resource;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::ListMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::{ApiError, Cluster, Identity, Object, requests, within};

/// A page of full Nodes is the controller's largest allocation.
const PAGE: u32 = 100;
/// How late the API server may be in ending a watch.
const WATCH_GRACE: Duration = Duration::from_secs(5);
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Which objects to follow. The default is all of them.
#[derive(Default)]
pub struct Scope {
    pub namespace: String,
    pub fields: Option<String>,
}

pub enum Change<'a, T> {
    Added(&'a Arc<T>),
    /// Both have the same UID.
    Updated {
        old: &'a Arc<T>,
        new: &'a Arc<T>,
    },
    /// A watch event showed the deletion.
    Deleted(&'a Arc<T>),
    /// It is missing from a list, or its name now has another UID. It may have been deleted, but an API server that
    /// has lost its data or was restored looks the same.
    Vanished(&'a Arc<T>),
}

pub struct Cache<T> {
    slots: Mutex<BTreeMap<Name, Slot<T>>>,
    filled: SetOnce<()>,
}

type Name = (String, String);

struct Slot<T> {
    watched: Arc<T>,
    /// The reply to our own last write, until the watch has caught up with it.
    written: Option<(Arc<T>, Instant)>,
}

impl<T> Slot<T> {
    fn newest(&self) -> Arc<T> {
        self.written.as_ref().map_or(&self.watched, |(written, _)| written).clone()
    }
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Vec<T>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { slots: Mutex::default(), filled: SetOnce::new() }
    }
}

impl<T: Object> Cache<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.slots.lock().get(&(namespace.to_owned(), name.to_owned())).map(Slot::newest)
    }

    /// In the order of their namespaces and names.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.slots.lock().values().map(Slot::newest).collect()
    }

    /// Waits for the first complete list. Until then, an empty cache says nothing.
    pub async fn filled(&self) {
        self.filled.wait().await;
    }

    /// Takes in the reply to a write, so that the next pass cannot see the object as it was before.
    pub fn absorb(&self, written: T) -> Arc<T> {
        let written = Arc::new(written);
        if let Some(slot) = self.slots.lock().get_mut(&name(&*written))
            && supersedes(written.id(), slot.newest().id())
        {
            slot.written = Some((written.clone(), Instant::now()));
        }
        written
    }

    /// Keeps the cache current, for ever, and reports each change once it can be read from the cache.
    pub async fn follow(&self, cluster: &Cluster, scope: &Scope, changed: impl Fn(Change<T>)) {
        let mut wait = FIRST_WAIT;
        loop {
            let started = Instant::now();
            let error = match self.list(cluster, scope, &changed).await {
                Ok(version) => self.watch(cluster, scope, version, &changed).await,
                Err(error) => error,
            };
            warn!(%error, "will list again");
            if started.elapsed() > 3 * LONGEST_WAIT {
                wait = FIRST_WAIT;
            }
            sleep(wait.mul_f64(1.0 - fastrand::f64() / 4.0)).await;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
    }

    /// Replaces the content, but only once every page has arrived. Returns the version to watch from.
    pub async fn list(
        &self,
        cluster: &Cluster,
        scope: &Scope,
        changed: impl Fn(Change<T>),
    ) -> Result<String, ApiError> {
        let started = Instant::now();
        let mut params = ListParams { field_selector: scope.fields.clone(), ..ListParams::default().limit(PAGE) };
        let mut listed = BTreeMap::new();
        let version = loop {
            let page: Page<T> = cluster.send::<T, _>("list", requests::<T>(&scope.namespace).list(&params)).await?;
            listed.extend(page.items.into_iter().map(|object| (name(&object), Arc::new(object))));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break page.metadata.resource_version.unwrap_or_default();
            }
        };

        let mut pairs = Vec::new();
        {
            let mut slots = self.slots.lock();
            let mut before = std::mem::take(&mut *slots);
            for (name, new) in listed {
                let (old, written) = before.remove(&name).map(|slot| (slot.watched, slot.written)).unzip();
                // A list outranks what was written before it began, since restoring etcd turns versions back.
                let written = written.flatten().filter(|(ours, at)| *at > started && supersedes(ours.id(), new.id()));
                slots.insert(name, Slot { watched: new.clone(), written });
                pairs.push((old, Some(new)));
            }
            pairs.extend(before.into_values().map(|slot| (Some(slot.newest()), None)));
        }
        for (old, new) in pairs {
            report(old.as_ref(), new.as_ref(), &changed);
        }
        self.filled.set(()).ok();
        Ok(version)
    }

    /// Runs one watch after another, until one fails.
    async fn watch(
        &self,
        cluster: &Cluster,
        scope: &Scope,
        mut version: String,
        changed: impl Fn(Change<T>),
    ) -> ApiError {
        // kube refuses a timeout of 295 seconds or more.
        let seconds = u32::try_from(cluster.watch_timeout.as_secs()).unwrap_or(u32::MAX).clamp(1, 290);
        let params = WatchParams { field_selector: scope.fields.clone(), ..WatchParams::default().timeout(seconds) };
        let action = format!("watch {}", T::Kind::plural(&()));
        loop {
            let started = Instant::now();
            let one_watch = async {
                let request = requests::<T>(&scope.namespace).watch(&params, &version);
                let events = cluster.client.request_events::<T>(request.map_err(kube::Error::BuildRequest)?).await?;
                let mut events = pin!(events);
                while let Some(event) = events.next().await {
                    version = match event? {
                        WatchEvent::Added(object) | WatchEvent::Modified(object) => self.put(object, &changed),
                        WatchEvent::Deleted(object) => self.remove(&object, &changed),
                        WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                        WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                    };
                }
                Ok(())
            };
            if let Err(error) = within(Duration::from_secs(seconds.into()) + WATCH_GRACE, &action, one_watch).await {
                return error;
            }
            // A server that ends each watch at once must not make this spin.
            sleep_until(started + FIRST_WAIT).await;
        }
    }

    fn put(&self, object: T, changed: impl Fn(Change<T>)) -> String {
        let new = Arc::new(object);
        let old = {
            let mut slots = self.slots.lock();
            let (old, written) = slots.remove(&name(&*new)).map(|slot| (slot.watched, slot.written)).unzip();
            let written = written.flatten().filter(|(ours, _)| supersedes(ours.id(), new.id()));
            slots.insert(name(&*new), Slot { watched: new.clone(), written });
            old
        };
        report(old.as_ref(), Some(&new), changed);
        new.id().resource_version.clone()
    }

    fn remove(&self, object: &T, changed: impl Fn(Change<T>)) -> String {
        let old = self.slots.lock().remove(&name(object));
        match old.map(|slot| slot.newest()) {
            Some(old) if old.id().uid == object.id().uid => changed(Change::Deleted(&old)),
            old => report(old.as_ref(), None, changed),
        }
        object.id().resource_version.clone()
    }
}

fn report<T: Object>(old: Option<&Arc<T>>, new: Option<&Arc<T>>, changed: impl Fn(Change<T>)) {
    match (old, new) {
        (Some(old), Some(new)) if old.id().uid == new.id().uid => changed(Change::Updated { old, new }),
        _ => old.map(Change::Vanished).into_iter().chain(new.map(Change::Added)).for_each(changed),
    }
}

fn name(object: &impl Object) -> Name {
    (object.id().namespace.clone(), object.id().name.clone())
}

/// Versions are decimal numbers that grow, so the longer is the later.
fn supersedes(a: &Identity, b: &Identity) -> bool {
    let (a_version, b_version) = (&a.resource_version, &b.resource_version);
    a.uid == b.uid && (a_version.len(), a_version) > (b_version.len(), b_version)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Node;

    fn node(uid: &str, version: u32) -> Node {
        let metadata = serde_json::json!({"name": "a", "uid": uid, "resourceVersion": version.to_string()});
        serde_json::from_value(serde_json::json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_lagging_watch_does_not_hide_our_own_write() {
        let cache = Cache::default();
        let version = || cache.get("", "a").map(|node: Arc<Node>| node.id.resource_version.clone());
        cache.put(node("u", 8), |_| {});
        cache.absorb(node("u", 10));
        cache.put(node("u", 9), |_| {});
        assert_eq!(version().unwrap(), "10");
        cache.put(node("u", 11), |_| {});
        assert_eq!(version().unwrap(), "11");
        cache.remove(&node("u", 13), |_| {});
        cache.absorb(node("u", 12));
        assert_eq!(version(), None);
    }

    #[test]
    fn a_new_uid_under_the_same_name_is_a_removal_and_an_addition() {
        let (cache, seen) = (Cache::default(), Mutex::new(Vec::new()));
        cache.put(node("old", 1), |_| {});
        cache.put(node("new", 2), |change| match change {
            Change::Vanished(node) => seen.lock().push(format!("-{}", node.id.uid)),
            Change::Added(node) => seen.lock().push(format!("+{}", node.id.uid)),
            _ => panic!("neither an update nor a deletion"),
        });
        assert_eq!(*seen.lock(), ["-old", "+new"]);
    }
}
