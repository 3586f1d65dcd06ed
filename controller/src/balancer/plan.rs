//! Compares what is desired with what the panel shows and what was last applied. It has no I/O, clock or randomness.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use hypervisor_panel::account::VpcIp;
use hypervisor_panel::controller::{Host, LoadBalancer, Port};

use super::desired::{Desired, Settings};
use super::hosts::HostSet;
use super::record::Record;
use super::splits::{Choice, Share, Target, weights};
use crate::cluster::Ingress;

/// One write to the panel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Create(Arc<Settings>),
    AddAddress(IpAddr),
    ReleaseAddress(IpAddr),
    Hosts {
        assign: Vec<String>,
        remove: Vec<String>,
    },
    Update(Arc<Settings>),
    /// No shares clear it.
    Split {
        target: Target,
        shares: Vec<Share>,
    },
}

/// A load balancer as the panel shows it.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub id: String,
    pub status: String,
    pub provisioning: bool,
    pub plan: String,
    pub public_ip: Option<IpAddr>,
    /// Each TCP port, with its NodePort.
    pub ports: BTreeSet<(u16, u16)>,
    pub hosts: HostSet,
    /// Read only when private addresses matter.
    pub vm: Option<Vm>,
}

#[derive(Clone, Debug, Default)]
pub struct Vm {
    pub instance: String,
    pub addresses: Vec<VpcIp>,
}

/// How a step ended.
#[derive(Debug)]
pub enum Outcome {
    /// With the load balancer as it now is, if the step changed what can be seen of it.
    Done(Option<Observed>),
    /// The panel will not do it.
    Refused,
    /// It had no effect, through no fault of its own.
    NotSent,
    /// It may or may not have taken effect.
    Unknown,
}

/// One pass over one load balancer: ask for the steps, try the first, tell how it went, and ask again.
#[derive(Clone, Debug)]
pub struct Planner {
    pub desired: Desired,
    pub record: Record,
    /// `None` means known to be absent. A failed read never gets here.
    pub observed: Option<Observed>,
    /// The addresses in the Service's status.
    pub published: Vec<Ingress>,
    /// Those of [`super::splits::Splits::to_probe`] that have a ready pod.
    pub ready: BTreeSet<String>,
    /// Each step is tried once in a pass. The flag says whether the panel refused it.
    tried: Vec<(Step, bool)>,
}

impl Planner {
    pub fn new(desired: Desired, record: Record, observed: Option<Observed>, published: Vec<Ingress>) -> Self {
        let mut planner = Self { desired, record, observed, published, ready: BTreeSet::new(), tried: Vec::new() };
        if std::mem::take(&mut planner.record.adopting) {
            planner.forget_wanted_splits();
        }
        if let Some(vm) = planner.observed.as_ref().and_then(|have| have.vm.as_ref()) {
            planner.record.added.retain(|address| vm.holds(*address).is_some());
        }
        planner
    }

    /// The steps that are left, in order. Later ones may change with the outcome of the first.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = match (&self.observed, &self.desired.settings) {
            (Some(have), _) => {
                // Splits go last, since the other steps may wipe them and they need the hosts, ports and rules.
                let others = [self.address_step(have), self.hosts_step(have), self.update_step(have)];
                others.into_iter().flatten().chain(self.split_steps()).collect()
            }
            (None, Ok(settings)) if self.desired.splits.obstacle().is_none() && self.tried.is_empty() => {
                std::iter::once(Step::Create(settings.clone())).chain(self.split_steps()).collect()
            }
            (None, _) => Vec::new(),
        };
        steps.retain(|step| !self.tried.iter().any(|(tried, _)| tried.repeats(step)));
        steps
    }

    /// The record to store before the first of `steps` is sent, unless `stored` already allows for it. One note covers
    /// all of the steps, so a pass seldom needs a second.
    pub fn note(&self, stored: Option<&Record>, steps: &[Step]) -> Option<Record> {
        let noted = |record: &Record, steps: &[Step]| {
            let mut record = record.clone();
            for step in steps {
                record.note(step);
            }
            record
        };
        let first = steps.get(..1)?;
        let is_covered = stored.is_some_and(|stored| noted(stored, first) == *stored);
        (!is_covered).then(|| noted(&self.record, steps))
    }

    pub fn finish(&mut self, step: Step, outcome: Outcome) {
        let refused = matches!(outcome, Outcome::Refused);
        match outcome {
            Outcome::Done(observed) => {
                self.record.confirm(&step);
                self.observed = observed.or(self.observed.take());
                if let (Step::Create(_), Some(created)) = (&step, &self.observed) {
                    (self.record.id, self.record.lost, self.record.creating) = (Some(created.id.clone()), None, false);
                    self.forget_wanted_splits();
                }
            }
            Outcome::Unknown => self.record.note(&step),
            Outcome::Refused | Outcome::NotSent => {}
        }
        self.tried.push((step, refused));
    }

    /// What each target with a split, or in need of one, is to have.
    pub fn choices(&self) -> impl Iterator<Item = (&Target, Choice)> {
        self.desired.splits.targets(&self.record).into_iter().map(|target| {
            // Traffic that no longer arrives needs no ready pod.
            if self.is_retired(target) {
                return (target, Choice { shares: Some(Vec::new()), ..Choice::default() });
            }
            (target, self.desired.splits.choose(target, &self.record, &self.ready))
        })
    }

    /// Whether the panel is known to have exactly these shares.
    pub fn in_force(&self, target: &Target, shares: &[Share]) -> bool {
        self.record
            .splits
            .get(target)
            .map_or(shares.is_empty(), |applied| applied.doubt.is_none() && applied.shares.as_deref() == Some(shares))
    }

    /// Whether the target's port or rule has been taken out of the panel.
    pub fn is_retired(&self, target: &Target) -> bool {
        let settings = self.desired.settings.as_ref().ok().filter(|want| self.has_sent(want));
        settings.is_some_and(|settings| !settings.routes_to(target))
    }

    pub fn has_sent(&self, settings: &Settings) -> bool {
        self.record.fingerprint.as_ref() == Some(&settings.fingerprint)
    }

    /// Of a load balancer that is new to us, we cannot say that its traffic goes to the Service's own pods.
    fn forget_wanted_splits(&mut self) {
        for target in self.desired.splits.wanted.keys() {
            self.record.splits.entry(target.clone()).or_default();
        }
    }

    fn address_step(&self, have: &Observed) -> Option<Step> {
        let (vm, pinned) = (have.vm.as_ref()?, self.desired.reach.as_ref()?.private_address);
        if let Some(missing) = pinned.filter(|address| vm.holds(*address).is_none()) {
            return Some(Step::AddAddress(missing));
        }
        let is_published = |address: IpAddr| self.published.iter().any(|ingress| ingress.address() == Some(address));
        let is_spare = |address: &IpAddr| {
            Some(*address) != pinned
                && !is_published(*address)
                && vm.holds(*address).is_some_and(|held| !held.is_primary)
        };
        self.record.added.iter().copied().find(is_spare).map(Step::ReleaseAddress)
    }

    fn hosts_step(&self, have: &Observed) -> Option<Step> {
        let want = &self.desired.hosts;
        // A VM that is still being made may not list what it was given.
        if !want.is_meant() || want.ids == have.hosts || (have.provisioning && have.hosts.is_empty()) {
            return None;
        }
        let (assign, remove) = (want.ids.difference(&have.hosts), have.hosts.difference(&want.ids));
        Some(Step::Hosts { assign: assign.cloned().collect(), remove: remove.cloned().collect() })
    }

    fn update_step(&self, have: &Observed) -> Option<Step> {
        let want = self.desired.settings.as_ref().ok()?;
        let has_ports = tcp_ports(&want.ports) == have.ports || (have.provisioning && have.ports.is_empty());
        (!self.has_sent(want) || !has_ports).then(|| Step::Update(want.clone()))
    }

    fn split_steps(&self) -> impl Iterator<Item = Step> {
        self.choices().filter_map(|(target, choice)| {
            let step = |shares| Step::Split { target: target.clone(), shares };
            let shares = choice.shares.filter(|shares| !self.in_force(target, shares))?;
            let (is_drained, chosen) = (shares.iter().all(|share| share.weight == 0), step(shares));
            // A NodePort that another Service may be given has to go, even if the panel takes no split of zeros.
            let must_clear = is_drained && !choice.dropped.is_empty() && self.tried.contains(&(chosen.clone(), true));
            Some(if must_clear { step(Vec::new()) } else { chosen })
        })
    }
}

impl Step {
    fn repeats(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Self::Hosts { .. }, Self::Hosts { .. }))
    }
}

/// Completes "cannot ..." and "would ...".
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(_) => f.write_str("create the load balancer"),
            Self::Update(_) => f.write_str("send the settings"),
            Self::AddAddress(address) => write!(f, "add the private address {address}"),
            Self::ReleaseAddress(address) => write!(f, "release the private address {address}"),
            Self::Hosts { assign, remove } => write!(f, "change the hosts ({} in, {} out)", assign.len(), remove.len()),
            Self::Split { target, shares } if shares.is_empty() => write!(f, "clear the split of {target}"),
            Self::Split { target, shares } => {
                write!(f, "split {target} as {}", weights(shares.iter().map(|share| (&share.service, share.weight))))
            }
        }
    }
}

impl Observed {
    /// `usual` is the set that it most likely has, which is then shared and not copied.
    pub fn new(shown: LoadBalancer, usual: &HostSet) -> Self {
        Self {
            provisioning: shown.is_provisioning(),
            public_ip: shown.public_ip.and_then(|ip| ip.parse().ok()),
            ports: tcp_ports(&shown.ports),
            hosts: host_set(&shown.hosts, usual),
            id: shown.id,
            status: shown.status,
            plan: shown.plan_name,
            vm: None,
        }
    }
}

impl Vm {
    pub fn holds(&self, address: IpAddr) -> Option<&VpcIp> {
        self.addresses.iter().find(|held| held.ip == address)
    }
}

fn host_set(hosts: &[Host], usual: &HostSet) -> HostSet {
    let hosts: BTreeSet<_> = hosts.iter().map(Host::provider_id).collect();
    if hosts == **usual { usual.clone() } else { Arc::new(hosts) }
}

/// The panel may leave out ports that it cannot serve, which must not look like drift.
pub fn tcp_ports(ports: &[Port]) -> BTreeSet<(u16, u16)> {
    let is_tcp = |port: &&Port| port.protocol.is_empty() || port.protocol.eq_ignore_ascii_case("tcp");
    ports.iter().filter(is_tcp).map(|port| (port.port, port.target_port)).collect()
}
