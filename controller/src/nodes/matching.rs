//! Finds the instance of a Node that has no provider ID, in the account's list.

use std::net::IpAddr;
use std::time::Duration;

use hypervisor_panel::AccountApi;
use hypervisor_panel::account::AccountInstance;
use hypervisor_panel::controller::PROVIDER_ID_PREFIX;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cluster::Node;
use crate::problem::{Problem, failure};

/// Nodes that join together share one reading of the list, which takes a call for every twelve instances.
const FRESH_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Directory(Mutex<Option<(Instant, Vec<AccountInstance>)>>);

impl Directory {
    pub async fn provider_id(&self, node: &Node, account: Option<&AccountApi>) -> Result<String, Problem> {
        let account = account.ok_or_else(|| {
            let message = "the Node has no provider ID, so it gets no traffic; start its kubelet with --cloud-provider=external \
                           and --provider-id=hypervisor:///UUID, or give the controller an account token to find its instance";
            Problem::new("NoProviderID", message)
        })?;
        let mut known = self.0.lock().await;
        if known.as_ref().is_none_or(|(read, _)| read.elapsed() > FRESH_FOR) {
            let listed = account
                .instances()
                .await
                .map_err(|error| failure(error).problem.during("list the account's instances"))?;
            *known = Some((Instant::now(), listed));
        }
        let instances = known.as_ref().map_or(&[][..], |(_, instances)| instances);
        find(node, instances).map(|instance| format!("{PROVIDER_ID_PREFIX}{}", instance.id))
    }
}

/// The first clue that matches anything decides. A label that matches nothing is a mistake, not a reason to guess.
fn find<'a>(node: &Node, instances: &'a [AccountInstance]) -> Result<&'a AccountInstance, Problem> {
    let named = |name: &str| -> Vec<_> {
        let is_named = |own: &&AccountInstance| {
            [&own.id, &own.hostname, &own.display_name].iter().any(|own| own.eq_ignore_ascii_case(name))
        };
        instances.iter().filter(is_named).collect()
    };
    let clues = if let Some(label) = &node.instance_label {
        vec![(format!("the label hypervisor.io/instance={label}"), named(label))]
    } else {
        let provided = node.provided_ip.iter().flat_map(|list| list.split(','));
        let addresses = node.addresses.iter().map(|own| own.address.as_str()).chain(provided);
        let addresses: Vec<IpAddr> = addresses.filter_map(|address| address.trim().parse().ok()).collect();
        let holders = instances.iter().filter(|own| own.primary_public_ip.is_some_and(|ip| addresses.contains(&ip)));
        vec![
            (format!("the name {}", node.id.name), named(&node.id.name)),
            (format!("a public address among {addresses:?}"), holders.collect()),
        ]
    };
    let cause = match clues.iter().find(|(_, found)| !found.is_empty()) {
        Some((_, found)) if found.len() == 1 => return Ok(found[0]),
        Some((clue, found)) => format!("{} instances match {clue}", found.len()),
        None => {
            format!("no instance matches {}", clues.into_iter().map(|(clue, _)| clue).collect::<Vec<_>>().join(" or "))
        }
    };
    Err(Problem::new(
        "InstanceNotMatched",
        format!("{cause}; set the Node's label hypervisor.io/instance to its instance's ID"),
    ))
}
