//! The private addresses of a load balancer's VM, which only the account API knows.

use std::net::IpAddr;

use hypervisor_panel::{AccountApi, Error};

use super::apply::Failure;
use super::plan::{Observed, Outcome, Vm};
use crate::context::Panel;
use crate::problem::Problem;

/// The panel lists no more free addresses than this.
const FREE_LIST_LIMIT: usize = 50;

/// `None` until the VM exists and has an address.
pub async fn read(panel: &Panel, load_balancer: &str) -> Result<Option<Vm>, Problem> {
    let account = account(panel)?;
    let read = async {
        let Some(instance) = account.load_balancer(load_balancer).await?.instance_id else { return Ok(None) };
        let addresses = account.vpc_ips(&instance).await?;
        Ok((!addresses.is_empty()).then_some(Vm { instance, addresses }))
    };
    read.await.map_err(|error: Error| Problem::from(error).during("read the private addresses from the account API"))
}

pub async fn add(panel: &Panel, have: &Observed, address: IpAddr) -> Result<(), Failure> {
    let (account, vm) = (account(panel).map_err(not_sent)?, have.vm.clone().unwrap_or_default());
    let id = free_address(account, &vm, address).await.map_err(not_sent)?;
    account.add_vpc_ip(&vm.instance, &id).await.map_err(|error| match error {
        Error::Refused(_) => not_sent(unavailable(format!("{error}; if it is taken, choose a free one"))),
        error => error.into(),
    })
}

pub async fn release(panel: &Panel, have: &Observed, address: IpAddr) -> Result<(), Failure> {
    let Some((vm, held)) = have.vm.as_ref().and_then(|vm| Some((vm, vm.holds(address)?))) else { return Ok(()) };
    Ok(account(panel).map_err(not_sent)?.remove_vpc_ip(&vm.instance, &held.id).await?)
}

/// The panel's ID for an address that may be free.
async fn free_address(account: &AccountApi, vm: &Vm, address: IpAddr) -> Result<String, Problem> {
    let free = account.available_vpc_ips(&vm.instance).await?;
    if let Some(found) = free.iter().find(|free| free.ip == address) {
        return Ok(found.id.clone());
    }
    let place = vm.addresses.iter().find_map(|held| held.vpc_id.as_ref().zip(held.vpc_subnet_id.as_ref()));
    let (vpc, subnet) =
        place.ok_or_else(|| unavailable("it is not among the subnet's free addresses; choose one that is"))?;
    let subnet = account.subnet(vpc, subnet).await?;
    if !subnet.cidr.contains(&address) {
        return Err(unavailable(format!("it is outside the load balancer's subnet; choose one in {}", subnet.cidr)));
    }
    let is_past_the_list = free.len() >= FREE_LIST_LIMIT && free.iter().all(|free| free.ip < address);
    let listed = subnet.ips.into_iter().find(|listed| is_past_the_list && listed.ip == address);
    listed
        .map(|listed| listed.id)
        .ok_or_else(|| unavailable(format!("it is taken; choose a free one in {}", subnet.cidr)))
}

fn account(panel: &Panel) -> Result<&AccountApi, Problem> {
    panel.account.as_ref().ok_or_else(no_account_token)
}

pub fn no_account_token() -> Problem {
    let message = "only the account API knows a load balancer's private address, and there is no account token; set \
                   account-token-path in the cloud config";
    Problem::new("NoAccountToken", message)
}

fn unavailable(message: impl Into<String>) -> Problem {
    Problem::new("PrivateAddressUnavailable", message)
}

fn not_sent(problem: Problem) -> Failure {
    Failure { outcome: Outcome::NotSent, problem }
}
