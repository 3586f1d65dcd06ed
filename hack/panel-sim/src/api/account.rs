//! The account API: static addresses, plans, instances, load balancers, and the private addresses of a load balancer's VM.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Reply, Request};
use crate::{Instance, LoadBalancer, Route, State, StaticIp};

const VPC: &str = "5d0c1c1e-8a57-4c0b-b1de-0f3a7e6c2b90";
const SUBNET: &str = "b6a4f0d3-27c9-4e51-8c7a-91d25e3f4a68";
const PAGE: usize = 12;

pub fn answer(state: &mut State, request: &Request) -> Result<Reply, Reply> {
    let number = request.query("page").parse().unwrap_or(1).max(1);
    let body = match request.call.route {
        Route::StaticIps if !state.billing => return Err(Reply::error(403, "Billing is not enabled.")),
        Route::StaticIps => page(state.static_ips.iter().map(|owned| static_ip(state, owned)), number, PAGE),
        Route::Plans => {
            let plans = state.plans.iter().zip(1..).skip((number - 1).saturating_mul(PAGE)).take(PAGE);
            let results = plans.map(|(plan, id)| {
                json!({"id": Uuid::from_u128(id), "text": format!("{} (load balancer)", plan.name), "name": plan.name})
            });
            let more = state.plans.len().div_ceil(PAGE) > number;
            json!({"results": results.collect::<Vec<_>>(), "pagination": {"more": more}})
        }
        Route::Instances => page(state.instances.values().filter(|known| known.exists).map(instance), number, PAGE),
        Route::LoadBalancers => json!({"success": true, "load_balancers": page(load_balancers(state), number, PAGE)}),
        Route::LoadBalancerVm => {
            let balancer = state.load_balancers.get(request.id(0)).filter(|_| state.assumptions.shared_ids);
            load_balancer_vm(balancer.ok_or_else(Reply::not_found)?)
        }
        Route::Subnet if request.ids != [VPC, SUBNET] => return Err(Reply::not_found()),
        Route::Subnet => {
            let ips: Vec<_> = state.subnet.hosts().skip(1).map(offered).collect();
            json!({"subnet": {"id": SUBNET, "cidr": state.subnet, "ips": ips}})
        }
        _ => private_addresses(state, request, number)?,
    };
    Ok(Reply::new(200, &body))
}

/// Other clusters' come first, so that this one's can be on a later page.
fn load_balancers(state: &State) -> impl Iterator<Item = Value> {
    let row = |id: &str, cluster: &str, uid: &str| {
        if state.assumptions.list_names_services {
            json!({"id": id, "kubernetes_cluster_id": cluster, "service_uid": uid})
        } else {
            json!({"id": id})
        }
    };
    let foreign = (1..=state.foreign_load_balancers).map(|number| Uuid::from_u128(number.into()).to_string());
    let own = state.load_balancers.values().map(move |own| row(&own.id, crate::CLUSTER_ID, &own.service_uid));
    foreign.map(move |id| row(&id, "another-cluster", &id)).chain(own)
}

pub fn load_balancer_vm(balancer: &LoadBalancer) -> Value {
    let status = match &*balancer.status {
        "provisioning" => "deploying",
        "running" => "active",
        other => other,
    };
    json!({"load_balancer": {"id": balancer.id, "instance_id": balancer.instance_id, "status": status}})
}

fn private_addresses(state: &mut State, request: &Request, number: usize) -> Result<Value, Reply> {
    let mut free = state.free_private_ips();
    let balancer = state.load_balancers.values_mut().find(|balancer| balancer.instance_id == request.id(0));
    let balancer = balancer.ok_or_else(Reply::not_found)?;
    let held = &mut balancer.private_ips;
    let body = match request.call.route {
        Route::PrivateIps => {
            return Ok(page(held.iter().enumerate().map(|(at, ip)| attached(*ip, at == 0)), number, 10));
        }
        Route::AvailableIps => return Ok(free.take(50).map(offered).collect()),
        Route::AddIp => {
            let ip = free.find(|ip| request.call.body["ip_id"] == id(*ip));
            let ip = ip.ok_or_else(|| Reply::unsuccessful("The selected IP is not available."))?;
            held.push(ip);
            json!({"success": true, "vpc_ip": attached(ip, false)})
        }
        _ => {
            let at = held.iter().position(|ip| id(*ip) == request.id(1)).ok_or_else(Reply::not_found)?;
            if held.len() == 1 {
                return Err(Reply::unsuccessful("The last IP cannot be removed."));
            }
            held.remove(at);
            json!({"success": true, "message": "IP removed."})
        }
    };
    if state.assumptions.address_change_resets {
        balancer.hosts.clear();
        balancer.splits.clear();
    }
    Ok(body)
}

fn page(rows: impl Iterator<Item = Value>, number: usize, size: usize) -> Value {
    let rows: Vec<_> = rows.collect();
    let data = rows.chunks(size).nth(number - 1).unwrap_or_default();
    json!({"current_page": number, "last_page": rows.len().div_ceil(size).max(1), "data": data})
}

fn id(ip: Ipv4Addr) -> String {
    Uuid::from_u128(ip.to_bits().into()).to_string()
}

fn offered(ip: Ipv4Addr) -> Value {
    json!({"id": id(ip), "ip": ip})
}

fn attached(ip: Ipv4Addr, is_primary: bool) -> Value {
    json!({"id": id(ip), "ip": ip, "is_primary": is_primary, "vpc_subnet_id": SUBNET, "subnet": {"vpc_id": VPC}})
}

fn static_ip(state: &State, owned: &StaticIp) -> Value {
    let status = if state.is_attached(owned) { "attached" } else { "allocated" };
    let mut row = json!({"id": id(owned.ip), "status": status, "ip": {"ip": owned.ip}});
    if state.old_panel {
        row["hypervisor_group"] = json!({"id": owned.region, "name": owned.region});
    } else {
        row["location_id"] = json!(owned.region);
    }
    row
}

fn instance(instance: &Instance) -> Value {
    let address = |kind| instance.address(kind).map(|ip| json!({"ip": ip}));
    json!({
        "id": instance.uuid,
        "hostname": instance.hostname,
        "display_name": instance.display_name,
        "primary_public_ip": address("ExternalIP"),
        "primary_private_ip": address("InternalIP"),
        "password": crate::INSTANCE_PASSWORD,
    })
}
