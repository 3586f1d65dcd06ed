//! Follows the cluster's Services, keeping only what policies can look up.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use k8s_openapi::{NamespaceResourceScope, api::core::v1};
use kube::{
    Api, Client, Resource,
    api::ObjectMeta,
    runtime::watcher::{Config, Event},
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::LiveFacts;
use crate::{host::contract::Service, service::Manifest, watch::follow};

pub(super) async fn keep_current(live: Arc<LiveFacts>, client: Client, read: CancellationToken) {
    let cluster = &live.fixed.cluster;
    let key = |service: &Service| (service.namespace.clone(), service.name.clone());
    let mut listed = HashSet::new();
    follow(Api::<Watched>::all(client), Config::default(), |event| {
        let changed = match event {
            Ok(Event::Init) => return listed.clear(),
            Ok(Event::InitApply(Watched { service: Some(service), .. })) => {
                listed.insert(key(&service));
                cluster.put_service(service)
            }
            Ok(Event::InitDone) => {
                let listed = std::mem::take(&mut listed);
                let gone = cluster.filter_services(|service| Some(key(service)).filter(|key| !listed.contains(key)));
                for (namespace, name) in &gone {
                    cluster.remove_service(namespace, name);
                }
                read.cancel();
                !gone.is_empty()
            }
            Ok(Event::Apply(Watched { service: Some(service), .. })) => cluster.put_service(service),
            Ok(Event::Delete(Watched { service: Some(service), .. })) => {
                cluster.remove_service(&service.namespace, &service.name);
                true
            }
            _ => false,
        };
        if changed {
            live.changes.send_replace(());
        }
    })
    .await;
}

/// A Service decoded straight into the contract's record, so that `managedFields` and the like are never built.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Manifest")]
struct Watched {
    /// Holds only the resource version.
    metadata: ObjectMeta,
    /// Absent if it cannot be decoded, which must not end the watch of all the others.
    service: Option<Service>,
}

impl From<Manifest> for Watched {
    fn from(mut manifest: Manifest) -> Self {
        let resource_version = manifest.metadata.as_mut().and_then(|metadata| metadata.resource_version.take());
        let metadata = ObjectMeta { resource_version, ..ObjectMeta::default() };
        Self { metadata, service: manifest.decode("").ok().map(|object| object.service) }
    }
}

impl Resource for Watched {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(dynamic: &()) -> Cow<'_, str> {
        v1::Service::kind(dynamic)
    }

    fn group(dynamic: &()) -> Cow<'_, str> {
        v1::Service::group(dynamic)
    }

    fn version(dynamic: &()) -> Cow<'_, str> {
        v1::Service::version(dynamic)
    }

    fn plural(dynamic: &()) -> Cow<'_, str> {
        v1::Service::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
