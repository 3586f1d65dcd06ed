//! The private addresses of a load balancer's VM. Only the account API knows them, and it names each by an ID.

use std::net::IpAddr;

use hypervisor_core::Problem;
use hypervisor_core::panel::{Failure, FailureKind, Vm};
use hypervisor_panel::account::VpcIp;
use hypervisor_panel::{AccountApi, Error};

use crate::context::Panel;
use crate::problem::failure;

/// The panel lists no more free addresses than this.
const FREE_LIST_LIMIT: usize = 50;

/// `None` until the VM exists and has an address.
pub async fn read(panel: &Panel, load_balancer: &str) -> Result<Option<Vm>, Failure> {
    let Some(account) = &panel.account else { return Ok(None) };
    let found = find(account, load_balancer).await?;
    Ok(found.map(|(_, held)| Vm {
        primary: held.iter().find(|own| own.is_primary).map(|own| own.ip),
        addresses: held.iter().map(|own| own.ip).collect(),
    }))
}

pub async fn add(panel: &Panel, load_balancer: &str, address: IpAddr) -> Result<(), Failure> {
    let (account, instance, held) = require(panel, load_balancer).await?;
    let id = free_address(account, &instance, &held, address).await?;
    account.add_vpc_ip(&instance, &id).await.map_err(|error| match error {
        Error::Refused(_) => unavailable(format!("{error}; if it is taken, choose a free one")),
        error => failure(error),
    })
}

pub async fn release(panel: &Panel, load_balancer: &str, address: IpAddr) -> Result<(), Failure> {
    let (account, instance, held) = require(panel, load_balancer).await?;
    match held.iter().find(|own| own.ip == address) {
        Some(own) => account.remove_vpc_ip(&instance, &own.id).await.map_err(failure),
        None => Ok(()),
    }
}

/// The VM's ID and its addresses.
async fn find(account: &AccountApi, load_balancer: &str) -> Result<Option<(String, Vec<VpcIp>)>, Failure> {
    let Some(instance) = account.load_balancer(load_balancer).await.map_err(failed_read)?.instance_id else {
        return Ok(None);
    };
    let held = account.vpc_ips(&instance).await.map_err(failed_read)?;
    Ok((!held.is_empty()).then_some((instance, held)))
}

async fn require<'a>(panel: &'a Panel, load_balancer: &str) -> Result<(&'a AccountApi, String, Vec<VpcIp>), Failure> {
    let no_vm = || unavailable("the account API shows no VM for the load balancer");
    let account = panel.account.as_ref().ok_or_else(no_vm)?;
    let (instance, held) = find(account, load_balancer).await?.ok_or_else(no_vm)?;
    Ok((account, instance, held))
}

/// The panel's ID for an address that may be free.
async fn free_address(
    account: &AccountApi,
    instance: &str,
    held: &[VpcIp],
    address: IpAddr,
) -> Result<String, Failure> {
    let free = account.available_vpc_ips(instance).await.map_err(failed_read)?;
    if let Some(found) = free.iter().find(|free| free.ip == address) {
        return Ok(found.id.clone());
    }
    let place = held.iter().find_map(|own| own.vpc_id.as_ref().zip(own.vpc_subnet_id.as_ref()));
    let (vpc, subnet) =
        place.ok_or_else(|| unavailable("it is not among the subnet's free addresses; choose one that is"))?;
    let subnet = account.subnet(vpc, subnet).await.map_err(failed_read)?;
    if !subnet.cidr.contains(&address) {
        return Err(unavailable(format!("it is outside the load balancer's subnet; choose one in {}", subnet.cidr)));
    }
    let is_past_the_list = free.len() >= FREE_LIST_LIMIT && free.iter().all(|free| free.ip < address);
    let listed = subnet.ips.into_iter().find(|listed| is_past_the_list && listed.ip == address);
    listed
        .map(|listed| listed.id)
        .ok_or_else(|| unavailable(format!("it is taken; choose a free one in {}", subnet.cidr)))
}

/// A read changes nothing, and a pause of the account API does not hold the controller API's calls.
fn failed_read(error: Error) -> Failure {
    let problem = failure(error).problem.during("read the private addresses from the account API");
    Failure { kind: FailureKind::NotSent, problem }
}

fn unavailable(message: impl AsRef<str>) -> Failure {
    Failure { kind: FailureKind::NotSent, problem: Problem::new("PrivateAddressUnavailable", message) }
}
