//! Follows the controller's Lease. A holder that dies leaves its name there, so a Lease that is not renewed has none.

use std::{sync::Arc, time::Duration};

use hypervisor_process::watch::{Event, Monitor, Watcher};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{LiveFacts, Metrics};
use crate::{
    contract::Controller,
    facts::lease::{CONTROLLER_LEASE, acting_controller, holder, term},
    watch::call,
};

/// Added to the Lease's term, so that a controller that only restarts does not change the rules twice.
const GRACE: Duration = Duration::from_secs(5);

pub(super) async fn keep_current(
    live: Arc<LiveFacts>,
    client: Client,
    metrics: Metrics,
    watches: Monitor,
    read: CancellationToken,
) {
    if live.fixed.controller == Controller::Stock {
        metrics.stock_controller.set(1);
        return read.cancel();
    }
    let (namespace, name) = CONTROLLER_LEASE;
    let api = Api::namespaced(client.clone(), namespace);
    let latest = watch::Sender::new(None::<Lease>);
    let watching = Watcher::namespaced::<Lease>(client, &watches, namespace).named(name).follow(|event| {
        let lease = match event {
            Event::InitApply(lease) | Event::Apply(lease) => Some(lease),
            Event::InitDone(listing) if !listing.contains(namespace, name) => None,
            Event::Delete { .. } => None,
            Event::Init => return,
            // Policies are told what was last known, or that it is unknown. Neither is a reason to stay unready.
            Event::InitDone(_) | Event::Unreadable(_) | Event::Failed(_) => return read.cancel(),
        };
        let controller = match (&*latest.borrow(), &lease) {
            (_, None) => Some(Controller::Unknown),
            (None, Some(first)) => Some(acting_controller(first)),
            (Some(before), Some(now)) if before.spec == now.spec => None,
            // A renewal that we see shows that the holder lives, whatever its clock says.
            (Some(_), Some(renewed)) => Some(holder(renewed)),
        };
        if let Some(controller) = controller {
            publish(&live, &metrics, controller);
            latest.send_replace(lease);
        }
        read.cancel();
    });
    let expiring = async {
        let mut renewals = latest.subscribe();
        loop {
            let lease = renewals.borrow_and_update().clone();
            tokio::select! {
                biased;
                _ = renewals.changed() => continue,
                () = expiry(&api, lease) => publish(&live, &metrics, Controller::Unknown),
            }
            let _ = renewals.changed().await;
        }
    };
    tokio::join!(watching, expiring);
}

/// Ends once `lease` has gone a whole term without a renewal, on our own clock, as client-go judges it.
async fn expiry(api: &Api<Lease>, lease: Option<Lease>) {
    let Some(lease) = lease else { return std::future::pending().await };
    loop {
        sleep(term(&lease) + GRACE).await;
        // A watch that is down or silent shows no renewal either, so the API server has to confirm it.
        if call(api.get(CONTROLLER_LEASE.1)).await.is_ok_and(|now| now.spec == lease.spec) {
            return;
        }
    }
}

fn publish(live: &LiveFacts, metrics: &Metrics, controller: Controller) {
    if std::mem::replace(&mut *live.controller.lock(), controller) == controller {
        return;
    }
    let acting = match controller {
        Controller::Ours => "ours",
        Controller::Stock => "stock",
        Controller::Unknown => "none",
    };
    tracing::info!(acting, "the controller's Lease changed hands");
    metrics.stock_controller.set((controller == Controller::Stock).into());
    live.changes.send_replace(());
}
