//! Says what a pass has come to: the addresses to publish, and the two conditions.

use std::net::IpAddr;

use super::desired::Reach;
use super::plan::{Observed, Planner};
use super::splits::{HELD, weights};
use crate::cluster::Ingress;
use crate::problem::Problem;

/// The reason of a load balancer that only needs time.
pub const PROVISIONING: &str = "Provisioning";

/// Words of the panel's for a load balancer that exists and carries no traffic.
const BROKEN: [&str; 3] = ["error", "suspended", "deleting"];

/// A condition's content: its message if it is true, or why it is not.
pub type Verdict = Result<String, Problem>;

#[derive(Debug)]
pub struct Report {
    pub ingress: Vec<Ingress>,
    pub load_balancer: Verdict,
    /// `None` if the Service has no split and asks for none.
    pub splits: Option<Verdict>,
    /// Whether something is expected that no watch will tell of.
    pub waiting: bool,
    /// What the owner should hear of once.
    pub warnings: Vec<Problem>,
}

/// What went wrong in a pass.
#[derive(Debug, Default)]
pub struct Failures {
    pub load_balancer: Option<Problem>,
    pub splits: Option<Problem>,
    /// Something was wanted of the account API, and there is none. Trying again will not help.
    pub no_account: Option<Problem>,
}

impl Report {
    pub fn new(planner: &Planner, failures: &Failures) -> Self {
        let desired = &planner.desired;
        let splits = split_verdict(planner, failures.splits.as_ref());
        let split_problem = splits.clone().and_then(Result::err);
        let obstacle = desired.settings.clone().err();
        let mut warnings: Vec<_> =
            desired.doubts.iter().chain(&desired.shortfalls).chain(&failures.no_account).cloned().collect();
        warnings.extend(desired.splits.obstacle());
        warnings.extend(planner.choices().filter_map(|(_, choice)| choice.obstacle));
        warnings.extend(obstacle.clone().map(|problem| Problem { reason: "SyncLoadBalancerFailed", ..problem }));
        let cause = failures.load_balancer.clone().or(obstacle);

        let Some(have) = &planner.observed else {
            let cause = cause.or_else(|| Some(split_problem?.during("create the load balancer")));
            let load_balancer = Err(cause.unwrap_or_else(|| Problem::new(PROVISIONING, "it has yet to be created")));
            return Self { ingress: Vec::new(), load_balancer, splits, waiting: false, warnings };
        };

        let reach = desired.reach.as_ref();
        let is_withheld = planner.published.is_empty() && (have.provisioning || split_problem.is_some());
        let ingress = if is_withheld { Vec::new() } else { ingress(have, reach, &planner.published) };
        let is_broken = BROKEN.iter().any(|word| have.status.eq_ignore_ascii_case(word));
        let needs_vm = reach.is_some_and(Reach::needs_vm) && failures.no_account.is_none();
        let is_early = have.provisioning
            || (have.public_ip.is_none() && reach.is_some_and(|reach| !reach.internal))
            || (have.vm.is_none() && needs_vm);

        let status = format!("the panel shows load balancer {} as {:?}", have.id, have.status);
        let cause = cause
            .or_else(|| is_broken.then(|| Problem::new("NotServing", format!("{status}; look at it in the panel"))))
            .or_else(|| {
                is_early.then(|| Problem::new(PROVISIONING, format!("{status}; waiting for it and its address")))
            })
            .or_else(|| split_problem.filter(|_| is_withheld).map(|problem| problem.during("publish the address")))
            .or_else(|| failures.no_account.clone())
            .or_else(|| desired.shortfalls.first().cloned());
        let is_held = planner.choices().any(|(_, choice)| choice.obstacle.is_some_and(|why| why.reason == HELD));
        // An address that we added is released by the pass after the one that withdraws it.
        let is_withdrawn = |old: &Ingress| {
            !ingress.contains(old) && old.address().is_some_and(|address| planner.record.added.contains(&address))
        };
        let is_releasing = planner.published.iter().any(is_withdrawn);
        Self {
            ingress,
            load_balancer: cause.map_or(Ok(status), Err),
            splits,
            waiting: is_early || is_held || is_releasing || have.status == "deleting",
            warnings,
        }
    }
}

impl Reach {
    pub fn needs_vm(&self) -> bool {
        self.private_address.is_some() || (self.internal && self.hostname.is_none())
    }
}

/// An address that the panel does not show just now stays published.
fn ingress(have: &Observed, reach: Option<&Reach>, published: &[Ingress]) -> Vec<Ingress> {
    let Some(reach) = reach else { return published.to_vec() };
    let is_private = |ip: &IpAddr| Some(*ip) != have.public_ip && matches!(ip, IpAddr::V4(ip) if ip.is_private());
    let before = || published.iter().filter_map(Ingress::address);
    let public = have.public_ip.or_else(|| before().find(|ip| !reach.internal && !is_private(ip)));
    let private = match &have.vm {
        Some(vm) => {
            let is_held = |ip: &IpAddr| vm.holds(*ip).is_some();
            // Until a new pin is in place, the old address serves.
            let pinned = reach.private_address.and_then(|pin| std::iter::once(pin).chain(before()).find(is_held));
            let own = vm.addresses.iter().find(|held| held.is_primary).or(vm.addresses.first());
            pinned.or(own.filter(|_| reach.internal).map(|own| own.ip))
        }
        None => before().find(|ip| Some(*ip) != public && reach.needs_vm()),
    };
    match &reach.hostname {
        _ if public.is_none() && !reach.internal => published.to_vec(),
        Some(hostname) => vec![Ingress { hostname: Some(hostname.clone()), ..Ingress::default() }],
        None => public.into_iter().chain(private.filter(|ip| Some(*ip) != public)).map(Ingress::proxy).collect(),
    }
}

fn split_verdict(planner: &Planner, failure: Option<&Problem>) -> Option<Verdict> {
    let splits = &planner.desired.splits;
    let choices: Vec<_> = planner.choices().collect();
    if choices.is_empty() && splits.refused.is_none() {
        return None;
    }
    let is_pending = choices
        .iter()
        .any(|(target, choice)| choice.shares.as_ref().is_none_or(|shares| !planner.in_force(target, shares)));
    let problem = (splits.refused.clone())
        .or_else(|| choices.iter().find_map(|(_, choice)| choice.obstacle.clone()))
        .or_else(|| failure.cloned())
        .or_else(|| is_pending.then(|| Problem::new("Pending", "the load balancer does not have the split yet")));
    Some(problem.map_or_else(|| Ok(summary(planner)), Err))
}

/// `blue:90,green:10` for `traffic-split`, and then `; port 80 path /api blue:0,green:1` for each rule.
fn summary(planner: &Planner) -> String {
    let mut parts = Vec::new();
    let wanted = &planner.desired.splits.wanted;
    let default = wanted.iter().find(|(target, _)| target.rule.is_none());
    for (target, split) in default.into_iter().chain(wanted.iter().filter(|(target, _)| target.rule.is_some())) {
        let weights = weights(split.weights.iter().map(|child| (&child.service, child.weight)));
        parts.push(if target.rule.is_some() { format!("{target} {weights}") } else { weights });
    }
    parts.join("; ")
}
