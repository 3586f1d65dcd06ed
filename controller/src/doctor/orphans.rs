//! This cluster's load balancers that no Service owns. They are only reported, and nothing deletes them.

use std::sync::Arc;

use hypervisor_core::{Config, Record};
use hypervisor_panel::account::AccountLoadBalancer;
use hypervisor_panel::{AccountApi, ControllerApi};

use super::{Grade, Report};
use crate::cluster::{Cluster, Scope, Service};
use crate::context::service_cache;

const SUBJECT: &str = "account's load balancers";

impl Report {
    pub(super) async fn orphans(
        &mut self,
        cluster: &Cluster,
        api: &ControllerApi,
        account: &AccountApi,
        config: &Arc<Config>,
    ) {
        let rows = match account.load_balancers().await {
            Ok(rows) => rows,
            Err(error) => return self.add(Grade::Warn, SUBJECT, format!("cannot look for orphans: {error}")),
        };
        if !rows.is_empty() && rows.iter().all(|row| row.cluster_id.is_none()) {
            return self.add(Grade::Warn, SUBJECT, "cannot look for orphans: the list names no cluster");
        }
        // Services are listed second, so that one which is created meanwhile does not make its load balancer an orphan.
        let cache = service_cache(config.clone());
        if cache.list(cluster, &Scope::default(), |_| {}).await.is_err() || !cache.unreadable().is_empty() {
            return self.add(Grade::Warn, SUBJECT, "cannot look for orphans: not every Service could be read");
        }
        let services = cache.all();
        let is_ours = |row: &&AccountLoadBalancer| {
            row.cluster_id.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(&self.cluster_id))
        };
        let ours: Vec<_> = rows.iter().filter(is_ours).collect();
        self.add(Grade::Ok, SUBJECT, format!("{} listed, {} of them in this cluster", rows.len(), ours.len()));
        for row in ours {
            // One with no UID, such as that of the control plane, was never a Service's.
            let Some(uid) = &row.service_uid else { continue };
            if !services.iter().any(|service| owns(service, &row.id, uid)) {
                self.add(Grade::Warn, &format!("orphan {}", row.id), describe(api, uid).await);
            }
        }
    }
}

fn owns(service: &Service, id: &str, uid: &str) -> bool {
    match service.status.record.as_deref().map(Record::decode) {
        Some(record) => service.panel_uid() == uid || record.id.as_deref() == Some(id),
        None => service.id.uid == uid && service.spec.is_load_balancer(),
    }
}

/// The account's list has neither the Service's name nor the address, so the controller API is asked for them.
async fn describe(api: &ControllerApi, uid: &str) -> String {
    let (service, address) = match api.load_balancer(uid).await {
        Ok(shown) => (
            format!("Service {}/{}", shown.service_namespace, shown.service_name),
            shown.public_ip.map(|address| format!(" at {address}")).unwrap_or_default(),
        ),
        Err(_) => ("a Service".to_owned(), String::new()),
    };
    format!(
        "no Service owns the load balancer{address} that was made for {service}; create that Service with \
         lb.hypervisor.io/service-uid={uid} to take it over, or delete it in the panel"
    )
}
