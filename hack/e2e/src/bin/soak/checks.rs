//! What must hold throughout a soak, and at its end.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    List,
    api::core::v1::{Node, Service, ServicePort},
};
use kube::ResourceExt;
use panel_sim::{LoadBalancer, PREFIX};
use serde::Deserialize;
use testbed::Bed;

use crate::actions::REFUSED_TIMEOUT;

#[derive(Default)]
pub struct Observer {
    /// By Service UID, while it is a load balancer.
    published: BTreeMap<String, String>,
    seen: usize,
    pub writes: usize,
}

impl Observer {
    pub fn addresses(&self) -> usize {
        self.seen
    }

    pub async fn look(&mut self, bed: &Bed, live_nodes: &BTreeMap<String, String>) -> Result<()> {
        let nodes = node_names(bed).await?;
        for name in live_nodes.keys() {
            ensure!(nodes.contains(name), "{name} was deleted, though its instance exists");
        }

        let before = std::mem::take(&mut self.published);
        for service in services(bed).await?.iter().filter(|service| wants_load_balancer(service)) {
            let (uid, now) = (service.uid().unwrap_or_default(), address(service));
            match before.get(&uid) {
                Some(old) => ensure!(now.as_ref() == Some(old), "{} went from {old} to {now:?}", service.name_any()),
                None => self.seen += usize::from(now.is_some()),
            }
            self.published.extend(now.map(|address| (uid, address)));
        }

        let key = format!("{PREFIX}idle-timeout");
        for call in bed.panel.take_answered_calls().iter().filter(|call| call.route.is_write()) {
            self.writes += 1;
            ensure!(call.body["annotations"][&key] != REFUSED_TIMEOUT, "a refused value was sent: {call}");
        }
        Ok(())
    }
}

/// The panel has what the cluster asks for, and nothing else.
pub async fn converged(bed: &Bed, live_nodes: &BTreeMap<String, String>) -> Result<()> {
    let nodes = node_names(bed).await?;
    ensure!(nodes.iter().eq(live_nodes.keys()), "the Nodes are {nodes:?}, and those with instances {live_nodes:?}");
    let hosts: BTreeSet<_> = live_nodes.values().cloned().collect();

    let (services, mut balancers) = (services(bed).await?, bed.panel.load_balancers());
    for service in &services {
        let name = service.name_any();
        if !wants_load_balancer(service) {
            ensure!(service.finalizers().is_empty(), "{name} still has its finalizer");
            continue;
        }
        let at = balancers.iter().position(|balancer| Some(&balancer.service_uid) == service.metadata.uid.as_ref());
        let balancer = balancers.swap_remove(at.with_context(|| format!("{name} has no load balancer"))?);
        ensure!(balancer.hosts == hosts, "{name} has the hosts {:?} in place of {hosts:?}", balancer.hosts);
        compare(service, &balancer, &services).with_context(|| format!("{service:?} differs from {balancer:?}"))?;
    }
    ensure!(balancers.is_empty(), "leaked: {balancers:?}");
    Ok(())
}

#[derive(Deserialize)]
struct Child {
    service: String,
    weight: u16,
}

fn compare(service: &Service, balancer: &LoadBalancer, all: &[Service]) -> Result<()> {
    let annotation = |key: &str| service.annotations().get(&format!("lb.hypervisor.io/{key}"));
    ensure!(address(service) == balancer.public_ip.map(|ip| ip.to_string()), "the address");
    ensure!(annotation("idle-timeout") == balancer.annotations.get("idle-timeout"), "idle-timeout");

    let wanted: BTreeSet<_> = ports(service).map(|port| (port.port, port.node_port)).collect();
    let present = balancer.ports.iter().map(|port| (port.port.into(), Some(port.target_port.into())));
    ensure!(wanted == present.collect(), "the ports");

    let children: Vec<Child> = serde_json::from_str(annotation("traffic-split").map_or("[]", String::as_str))?;
    let node_port = |child: &str, number: i32| {
        ports(all.iter().find(|other| other.name_any() == child)?).find(|port| port.port == number)?.node_port
    };
    let wanted: BTreeSet<_> = ports(service)
        .flat_map(|port| children.iter().map(|child| (port.port, child.weight, node_port(&child.service, port.port))))
        .collect();
    let present = balancer.splits.iter().flat_map(|((port, _), entries)| {
        entries.iter().map(|entry| (i32::from(*port), entry.weight, Some(entry.node_port.into())))
    });
    ensure!(wanted == present.collect(), "the splits");
    Ok(())
}

async fn node_names(bed: &Bed) -> Result<BTreeSet<String>> {
    Ok(bed.get::<List<Node>>("/api/v1/nodes").await?.items.iter().map(ResourceExt::name_any).collect())
}

async fn services(bed: &Bed) -> Result<Vec<Service>> {
    Ok(bed.get::<List<Service>>("/api/v1/namespaces/default/services").await?.items)
}

fn wants_load_balancer(service: &Service) -> bool {
    let kind = service.spec.as_ref().and_then(|spec| spec.type_.as_deref());
    kind == Some("LoadBalancer") && service.metadata.deletion_timestamp.is_none()
}

fn ports(service: &Service) -> impl Iterator<Item = &ServicePort> {
    service.spec.iter().flat_map(|spec| spec.ports.iter().flatten())
}

fn address(service: &Service) -> Option<String> {
    service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?.ip.clone()
}
