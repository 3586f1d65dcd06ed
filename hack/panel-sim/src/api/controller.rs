//! The controller API: load balancers and instances of one cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Instant,
};

use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Reply, Request};
use crate::{
    Entry, LoadBalancer, Match, Network, Port, Refusal, Route, Settings, State, rules::MAX_WEIGHT, settings::bare,
};

type Outcome = Result<Reply, Reply>;

/// The body of a create or an update.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    service_uid: Option<String>,
    service_namespace: Option<String>,
    service_name: Option<String>,
    annotations: Option<BTreeMap<String, String>>,
    ports: Option<Vec<Port>>,
    node_provider_ids: Option<Vec<String>>,
    external_traffic_policy: Option<String>,
    health_check_node_port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HostChange {
    assign: Option<Vec<String>>,
    remove: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Split {
    frontend_port: u16,
    entries: Vec<Entry>,
    #[serde(rename = "match")]
    matches: Option<Match>,
}

pub fn answer(state: &mut State, network: &Network, request: &Request) -> Outcome {
    let named = || state.load_balancers.get(request.id(0)).cloned().ok_or_else(Reply::not_found);
    match request.call.route {
        Route::Lookup => {
            let balancer = find(state, request.query("uid")).ok_or_else(Reply::not_found)?;
            Ok(Reply::new(200, &describe(state, balancer)))
        }
        Route::Create => create(state, network, request),
        Route::Update => {
            let balancer = update(state, named()?, request.body()?)?;
            Ok(store(state, balancer, 200))
        }
        Route::Hosts => {
            let (mut balancer, change) = (named()?, request.body::<HostChange>()?);
            balancer.hosts.extend(known_hosts(state, change.assign.unwrap_or_default())?);
            balancer.hosts.retain(|host| !change.remove.iter().flatten().any(|removed| removed == host));
            let reply = Reply::new(200, &json!({"hosts": hosts(state, &balancer)}));
            state.load_balancers.insert(balancer.id.clone(), balancer);
            Ok(reply)
        }
        Route::Split if state.old_panel => Err(Reply::error(501, "Not Implemented")),
        Route::Split => {
            let balancer = named()?;
            split(state, balancer, request.body()?)
        }
        Route::Delete => {
            let balancer = state.load_balancers.remove(request.id(0)).ok_or_else(Reply::not_found)?;
            if !state.assumptions.static_ip_returns {
                state.static_ips.retain(|owned| balancer.public_ip != Some(owned.ip.into()));
            }
            Ok(Reply { status: 204, body: String::new() })
        }
        _ => instance(state, request.query("provider_id")),
    }
}

/// Checks the body of a create as the panel would, leaving out what depends on the account: which plans, addresses
/// and instances exist. An update that sends everything has the same body, less the Service's identity.
pub fn validate_body(body: &Value) -> Result<Settings, Refusal> {
    let change: Change = super::parse(body)?;
    let annotations = bare(&change.annotations.unwrap_or_default(), crate::PREFIX);
    let settings = read(&annotations, &change.ports.unwrap_or_default())?;
    settings.rules(&annotations)?;
    known_hosts(&State::default(), change.node_provider_ids.unwrap_or_default())?;
    change.external_traffic_policy.as_deref().map(is_local).transpose()?;
    Ok(settings)
}

fn is_local(policy: &str) -> Result<bool, Refusal> {
    match policy {
        "Local" | "Cluster" => Ok(policy == "Local"),
        other => Err(Refusal::invalid("external_traffic_policy", other, "must be Cluster or Local")),
    }
}

fn find<'a>(state: &'a State, uid: &str) -> Option<&'a LoadBalancer> {
    state.load_balancers.values().find(|balancer| balancer.service_uid == uid)
}

fn store(state: &mut State, balancer: LoadBalancer, status: u16) -> Reply {
    let id = balancer.id.clone();
    state.load_balancers.insert(id.clone(), balancer);
    state.finish_provisioning();
    Reply::new(status, &describe(state, &state.load_balancers[&id]))
}

fn create(state: &mut State, network: &Network, request: &Request) -> Outcome {
    let change: Change = request.body()?;
    let required = |field: &str, value: &Option<String>| {
        value.clone().filter(|value| !value.is_empty()).ok_or_else(|| Refusal::invalid(field, "", "is required"))
    };
    let service_uid = required("service_uid", &change.service_uid)?;
    let mut balancer = match find(state, &service_uid) {
        Some(known)
            if state.assumptions.repeated_create_dropped && known.create_bodies.contains(&request.call.body) =>
        {
            return Ok(Reply::new(201, &describe(state, known)));
        }
        Some(known) => update(state, known.clone(), change)?,
        None => {
            let annotations = bare(&change.annotations.clone().unwrap_or_default(), &state.annotation_prefix);
            let settings = read(&annotations, change.ports.as_deref().unwrap_or_default())?;
            let mut new = LoadBalancer {
                id: Uuid::new_v4().to_string(),
                instance_id: Uuid::new_v4().to_string(),
                status: "provisioning".into(),
                service_uid,
                service_namespace: required("service_namespace", &change.service_namespace)?,
                service_name: required("service_name", &change.service_name)?,
                plan: String::new(),
                public_ip: None,
                private_ips: state.free_private_ips().take(1).collect(),
                annotations,
                settings,
                rules: Vec::new(),
                ports: Vec::new(),
                hosts: known_hosts(state, change.node_provider_ids.clone().unwrap_or_default())?,
                external_traffic_policy: "Cluster".into(),
                health_check_node_port: None,
                splits: BTreeMap::new(),
                split_hosts: BTreeMap::new(),
                loopback: network.load_balancer(state.created),
                created: Instant::now(),
                create_bodies: Vec::new(),
            };
            provision(state, &mut new)?;
            let new = update(state, new, change)?;
            state.created = state.created.wrapping_add(1);
            new
        }
    };
    balancer.create_bodies.push(request.call.body.clone());
    Ok(store(state, balancer, 201))
}

fn read(annotations: &BTreeMap<String, String>, ports: &[Port]) -> Result<Settings, Refusal> {
    let usable =
        |port: &Port| port.port > 0 && port.target_port > 0 && ["TCP", "UDP", "SCTP"].contains(&&*port.protocol);
    if ports.is_empty() || !ports.iter().all(usable) {
        return Err(Refusal::invalid("ports", "", "each needs a port, a target_port and a protocol"));
    }
    Settings::read(annotations, &ports.iter().map(|port| port.port).collect::<Vec<_>>())
}

/// Gives it the plan and the public address that its settings ask for.
fn provision(state: &State, balancer: &mut LoadBalancer) -> Result<(), Reply> {
    let Settings { plan, public, public_ip, .. } = &balancer.settings;
    let known = state.plans.iter().find(|known| known.name == *plan);
    if let Some(code) = known.map_or(Some("unknown_lb_plan"), |known| known.refused_with) {
        return Err(Refusal::new(code, "plan", plan, "this plan cannot be used").into());
    }
    let is_free = |ip: IpAddr| {
        state
            .static_ips
            .iter()
            .any(|owned| ip == owned.ip && owned.region == crate::REGION && !state.is_attached(owned))
    };
    balancer.public_ip = match *public_ip {
        _ if !public => None,
        Some(ip) if balancer.public_ip == Some(ip) || is_free(ip) => Some(ip),
        Some(ip) => {
            return Err(Refusal::invalid("public-ip", &ip.to_string(), "not a free address of the account").into());
        }
        None if balancer.public_ip.is_none() && state.pool_exhausted => return Err(Reply::not_found()),
        None => balancer.public_ip.or(Some(balancer.loopback.into())),
    };
    balancer.plan.clone_from(plan);
    Ok(())
}

/// Works on a copy, so that a refusal changes nothing.
fn update(state: &State, mut balancer: LoadBalancer, change: Change) -> Result<LoadBalancer, Reply> {
    let assumed = state.assumptions;
    let sent = change.annotations.map(|annotations| bare(&annotations, &state.annotation_prefix));
    if let Some(sent) = sent.clone() {
        if assumed.annotations_replace {
            balancer.annotations.clear();
        }
        balancer.annotations.extend(sent);
    }
    balancer.ports = change.ports.unwrap_or(balancer.ports);
    balancer.settings = read(&balancer.annotations, &balancer.ports)?;
    balancer.rules = balancer.settings.rules(&sent.unwrap_or_default())?.unwrap_or(balancer.rules);
    balancer.rules.retain(|rule| balancer.settings.can_serve(rule));
    if !assumed.fixed_at_creation {
        provision(state, &mut balancer)?;
    }
    if let Some(hosts) = change.node_provider_ids.filter(|_| assumed.hosts_replace) {
        balancer.hosts = known_hosts(state, hosts)?;
    }
    balancer.external_traffic_policy = change.external_traffic_policy.unwrap_or(balancer.external_traffic_policy);
    let local = is_local(&balancer.external_traffic_policy)?;
    balancer.health_check_node_port =
        change.health_check_node_port.or(balancer.health_check_node_port).filter(|_| local);
    let splits = std::mem::take(&mut balancer.splits).into_iter();
    balancer.splits = splits.filter(|(target, _)| !assumed.update_wipes_splits && balancer.has(target)).collect();
    Ok(balancer)
}

/// Those that are instances of this cluster.
fn known_hosts(state: &State, provider_ids: Vec<String>) -> Result<BTreeSet<String>, Refusal> {
    match provider_ids.iter().find(|id| id.strip_prefix("hypervisor:///").is_none_or(str::is_empty)) {
        Some(odd) => Err(Refusal::invalid("node_provider_ids", odd, "not a provider ID")),
        None => Ok(provider_ids.into_iter().filter(|id| state.instances.contains_key(id)).collect()),
    }
}

fn split(state: &mut State, mut balancer: LoadBalancer, Split { frontend_port, entries, matches }: Split) -> Outcome {
    let assumed = state.assumptions;
    let target = (frontend_port, matches);
    let refuse = |why| Err(Refusal::invalid("entries", "", why).into());
    let unresolved = |entry: &&Entry| entry.ref_namespace != balancer.service_namespace || entry.node_port == 0;
    if let Some(Entry { ref_name, .. }) = entries.iter().find(unresolved) {
        let why = "a child needs a NodePort and the parent's namespace";
        return Err(Refusal::new("unresolved_service", "entries", ref_name, why).into());
    }
    if assumed.hosts_reach_splits {
        balancer.split_hosts.remove(&target);
    } else {
        balancer.split_hosts.insert(target.clone(), balancer.hosts.clone());
    }
    let backend_ids: Vec<_> = entries.iter().map(|_| Uuid::new_v4()).collect();
    let replaced = match entries.iter().map(|entry| entry.weight).max() {
        None if target.1.is_some() && !assumed.rule_split_clears => return refuse("a rule's split needs entries"),
        None => balancer.splits.remove(&target),
        Some(_) if !balancer.has(&target) => return refuse("there is no such port or rule"),
        Some(0) if !assumed.all_zero_split_accepted => return refuse("some weight must be above 0"),
        Some(weight) if weight > MAX_WEIGHT => return refuse("weights are from 0 to 1000"),
        Some(_) => balancer.splits.insert(target, entries),
    };
    state.load_balancers.insert(balancer.id.clone(), balancer);
    let stale_removed = replaced.map_or(0, |entries| entries.len());
    Ok(Reply::new(200, &json!({"rule_id": Uuid::new_v4(), "backend_ids": backend_ids, "stale_removed": stale_removed})))
}

fn instance(state: &State, provider_id: &str) -> Outcome {
    let instance = state.instances.get(provider_id).ok_or_else(Reply::not_found)?;
    let addresses: Vec<_> = instance.addresses.iter().map(|(kind, ip)| json!({"type": kind, "address": ip})).collect();
    let described = json!({
        "provider_id": provider_id,
        "instance_type": instance.instance_type,
        "region": instance.region,
        "addresses": addresses,
        "exists": instance.exists,
        "shutdown": instance.shutdown,
    });
    Ok(Reply::new(200, &described))
}

/// What the route says of an object other than the one that `request` names, if the panel has one.
pub fn about_another(state: &State, request: &Request) -> Option<Value> {
    let asked = [request.id(0), request.query("uid"), request.call.body["service_uid"].as_str().unwrap_or_default()];
    let is_another = |own: &&LoadBalancer| !asked.contains(&&*own.id) && !asked.contains(&&*own.service_uid);
    let balancer = state.load_balancers.values().find(is_another);
    match request.call.route {
        Route::Lookup | Route::Create | Route::Update => Some(describe(state, balancer?)),
        Route::Hosts => Some(json!({"hosts": hosts(state, balancer?)})),
        Route::LoadBalancerVm => Some(super::account::load_balancer_vm(balancer?)),
        Route::Instance => {
            let other = state.instances.keys().find(|id| *id != request.query("provider_id"))?;
            serde_json::from_str(&instance(state, other).ok()?.body).ok()
        }
        _ => None,
    }
}

fn describe(state: &State, balancer: &LoadBalancer) -> Value {
    let address = match balancer.public_ip {
        None if state.assumptions.internal_address_shown => balancer.private_ips.first().map(|ip| IpAddr::from(*ip)),
        public => public,
    };
    json!({
        "id": balancer.id,
        "status": balancer.status,
        "public_ip": address.filter(|_| balancer.status != "provisioning" || state.early_address),
        "ports": balancer.ports,
        "hosts": hosts(state, balancer),
        "plan_name": balancer.plan,
        "service_uid": balancer.service_uid,
        "service_namespace": balancer.service_namespace,
        "service_name": balancer.service_name,
    })
}

/// In reverse, since nothing says that the panel keeps the order that it was given.
fn hosts(state: &State, balancer: &LoadBalancer) -> Vec<Value> {
    let host = |provider_id: &String| {
        let uuid = provider_id.trim_start_matches("hypervisor:///");
        let internal_ip = state.instances.get(provider_id).and_then(|instance| instance.address("InternalIP"));
        json!({"uuid": uuid, "instance_id": uuid, "internal_ip": internal_ip.unwrap_or_default()})
    };
    balancer.hosts.iter().rev().map(host).collect()
}
