//! Follows the cluster's Services, keeping only what policies can look up.

use std::sync::Arc;

use hypervisor_process::watch::{Event, Watcher};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::LiveFacts;
use crate::{
    contract::Service,
    service::{DecodeError, Manifest},
};

pub(super) async fn keep_current(live: Arc<LiveFacts>, watcher: Watcher, read: CancellationToken) {
    let cluster = &live.fixed.cluster;
    let listener = |event| {
        let changed = match event {
            Event::InitApply(Watched(service)) | Event::Apply(Watched(service)) => cluster.put_service(service),
            Event::InitDone(listing) => {
                let mut gone = cluster.all_services();
                gone.retain(|service| !listing.contains(&service.namespace, &service.name));
                for service in &gone {
                    cluster.remove_service(&service.namespace, &service.name);
                }
                read.cancel();
                !gone.is_empty()
            }
            Event::Delete { name, .. } => {
                cluster.remove_service(&name.namespace, &name.name);
                true
            }
            Event::Init | Event::Unreadable(_) | Event::Failed(_) => false,
        };
        if changed {
            live.changes.send_replace(());
        }
    };
    watcher.follow(listener).await;
}

/// A Service decoded straight into the contract's record, so that `managedFields` and the like are never built.
#[derive(Deserialize)]
#[serde(try_from = "Manifest")]
struct Watched(Service);

impl TryFrom<Manifest> for Watched {
    type Error = DecodeError;

    fn try_from(manifest: Manifest) -> Result<Self, DecodeError> {
        manifest.decode("").map(|object| Self(object.service))
    }
}
