//! A model of the panel, with a switch for each thing that we assume of it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use hypervisor_core::panel::{Failure, FailureKind, LoadBalancer, Vm, Write};
use hypervisor_core::settings::Settings;
use hypervisor_core::split::{Share, Target};
use hypervisor_core::{HostSet, Problem, Written};

use crate::Millis;
use crate::manifest::NAMESPACE;

/// The paths that rules are written for.
pub const PATHS: [&str; 2] = ["/api", "/beta"];

#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each assumption holds or not, whatever the others do")]
pub struct Assumptions {
    pub merges_updates: bool,
    pub update_wipes_splits: bool,
    /// A split goes on using the hosts that there were when it was sent.
    pub splits_keep_old_hosts: bool,
    pub drops_repeated_create: bool,
    pub accepts_all_zero_split: bool,
    pub clears_rule_splits: bool,
    /// It has no route for splits.
    pub is_old: bool,
    /// Otherwise an update can change the plan and the visibility.
    pub is_fixed_at_creation: bool,
    pub shows_internal_address: bool,
    /// A change of private addresses loses the hosts and the splits.
    pub address_change_resets: bool,
    pub provisioning: Millis,
    pub prefix: &'static str,
}

#[derive(Clone, Debug)]
pub struct Balancer {
    pub id: String,
    /// The UID and the name of the Service that it was made for.
    pub uid: String,
    pub name: String,
    pub status: &'static str,
    pub serves_from: Millis,
    pub address: IpAddr,
    pub is_internal: bool,
    pub vm: Vm,
    /// By bare key.
    pub keys: BTreeMap<String, String>,
    pub ports: BTreeMap<u16, u16>,
    pub health_check_port: Option<u16>,
    pub paths: BTreeSet<&'static str>,
    pub hosts: HostSet,
    /// Each with the hosts that it sends to.
    pub splits: BTreeMap<Target, (Vec<Share>, HostSet)>,
    creates: Vec<CreateBody>,
}

/// The keys, the ports and the hosts.
type CreateBody = (BTreeMap<String, String>, BTreeMap<u16, u16>, HostSet);

/// A write as it reaches the panel.
#[derive(Clone, Debug)]
pub struct Request {
    /// The UID and the name of the Service that it is sent for.
    pub uid: String,
    pub name: String,
    pub id: String,
    pub write: Write,
    /// The prefix that the controller wrote the annotations under.
    pub prefix: String,
}

pub struct Panel {
    pub assumptions: Assumptions,
    pub balancers: Vec<Balancer>,
    pub is_pool_empty: bool,
    /// Every write that it has carried out.
    pub writes: Vec<Request>,
    made: u8,
}

impl Default for Assumptions {
    fn default() -> Self {
        Self {
            merges_updates: false,
            update_wipes_splits: true,
            splits_keep_old_hosts: true,
            drops_repeated_create: true,
            accepts_all_zero_split: true,
            clears_rule_splits: true,
            is_old: false,
            is_fixed_at_creation: true,
            shows_internal_address: false,
            address_change_resets: false,
            provisioning: 0,
            prefix: hypervisor_annotations::PANEL_PREFIX,
        }
    }
}

impl Panel {
    pub fn new(assumptions: Assumptions) -> Self {
        Self { assumptions, balancers: Vec::new(), is_pool_empty: false, writes: Vec::new(), made: 0 }
    }

    pub fn of(&self, uid: &str) -> Option<&Balancer> {
        self.balancers.iter().find(|balancer| balancer.uid == uid)
    }

    pub fn show(&self, balancer: &Balancer, now: Millis) -> LoadBalancer {
        let is_early = now < balancer.serves_from;
        let internal = balancer.vm.primary.filter(|_| self.assumptions.shows_internal_address);
        let public_ip = if balancer.is_internal { internal } else { Some(balancer.address) };
        LoadBalancer {
            id: balancer.id.clone(),
            status: if is_early { "provisioning" } else { balancer.status }.into(),
            plan: "std-1g".into(),
            owner: format!("{NAMESPACE}/{}", balancer.name),
            public_ip: public_ip.filter(|_| !is_early),
            ports: balancer.ports.clone(),
            hosts: balancer.hosts.clone(),
        }
    }

    pub fn carry_out(&mut self, request: &Request, now: Millis) -> Result<Written, Failure> {
        let written = match &request.write {
            Write::Create { uid, settings, hosts, replaces } => {
                let keys = self.read(request, settings, replaces.as_deref());
                self.create((uid, &request.name), keys, settings, hosts, now)?
            }
            _ => self.change(request, now)?,
        };
        self.writes.push(request.clone());
        Ok(written)
    }

    fn read(&self, request: &Request, settings: &Settings, replaces: Option<&str>) -> BTreeMap<String, String> {
        if request.prefix == self.assumptions.prefix { settings.annotations(replaces) } else { BTreeMap::new() }
    }

    fn create(
        &mut self,
        (uid, name): (&str, &str),
        keys: BTreeMap<String, String>,
        settings: &Settings,
        hosts: &HostSet,
        now: Millis,
    ) -> Result<Written, Failure> {
        if keys.get("plan").is_none_or(|plan| plan != "std-1g") {
            return Err(failure(FailureKind::Refused, "the plan is missing or unknown"));
        }
        if self.of(uid).is_none() {
            if self.is_pool_empty {
                return Err(not_found());
            }
            self.made = self.made.wrapping_add(1);
            let primary = IpAddr::from([10, 1, 0, self.made]);
            self.balancers.push(Balancer {
                id: format!("lb-{}", self.made),
                uid: uid.to_owned(),
                name: name.to_owned(),
                status: "running",
                serves_from: now + self.assumptions.provisioning,
                address: [203, 0, 113, self.made].into(),
                is_internal: keys.get("internal").is_some_and(|internal| internal == "true"),
                vm: Vm { primary: Some(primary), addresses: BTreeSet::from([primary]) },
                keys: BTreeMap::new(),
                ports: BTreeMap::new(),
                health_check_port: None,
                paths: BTreeSet::new(),
                hosts: HostSet::default(),
                splits: BTreeMap::new(),
                creates: Vec::new(),
            });
        }
        let index = self.balancers.iter().position(|own| own.uid == uid).ok_or_else(not_found)?;
        let (balancer, body) = (&mut self.balancers[index], (keys.clone(), settings.tcp_ports(), hosts.clone()));
        if !(self.assumptions.drops_repeated_create && balancer.creates.contains(&body)) {
            balancer.creates.push(body);
            balancer.update(keys, settings, self.assumptions);
            balancer.set_hosts(hosts.clone(), self.assumptions);
        }
        Ok(Written::LoadBalancer(self.show(&self.balancers[index], now)))
    }

    fn change(&mut self, request: &Request, now: Millis) -> Result<Written, Failure> {
        let index = self.balancers.iter().position(|own| own.id == request.id).ok_or_else(not_found)?;
        let assumptions = self.assumptions;
        match &request.write {
            Write::Update(settings) => {
                let keys = self.read(request, settings, None);
                self.balancers[index].update(keys, settings, assumptions);
                return Ok(Written::LoadBalancer(self.show(&self.balancers[index], now)));
            }
            Write::Hosts { assign, remove } => {
                let balancer = &mut self.balancers[index];
                let hosts =
                    balancer.hosts.iter().chain(assign).filter(|host| !remove.contains(host)).cloned().collect();
                balancer.set_hosts(Arc::new(hosts), assumptions);
                return Ok(Written::Hosts(balancer.hosts.clone()));
            }
            Write::Split { target, shares } => self.balancers[index].split(target, shares, assumptions)?,
            Write::ClearUnlisted(target) => self.balancers[index].split(target, &[], assumptions)?,
            Write::AddAddress(address) | Write::ReleaseAddress(address) => {
                let balancer = &mut self.balancers[index];
                if matches!(request.write, Write::ReleaseAddress(_)) {
                    balancer.vm.addresses.remove(address);
                } else if !balancer.vm.addresses.insert(*address) {
                    return Err(failure(FailureKind::NotSent, "the address is taken"));
                }
                if assumptions.address_change_resets {
                    balancer.hosts = HostSet::default();
                    balancer.splits.clear();
                }
            }
            Write::Delete => drop(self.balancers.remove(index)),
            Write::Create { .. } => return Err(not_found()),
        }
        Ok(Written::Nothing)
    }
}

impl Balancer {
    fn update(&mut self, keys: BTreeMap<String, String>, settings: &Settings, assumptions: Assumptions) {
        if let Some(rules) = keys.get("routing-rules") {
            self.paths = PATHS.into_iter().filter(|path| rules.contains(path)).collect();
        }
        if !assumptions.merges_updates {
            self.keys.clear();
        }
        self.keys.extend(keys);
        if !assumptions.is_fixed_at_creation {
            self.is_internal = self.keys.get("internal").is_some_and(|internal| internal == "true");
        }
        self.ports = settings.tcp_ports();
        self.health_check_port = settings.health_check_port;
        let splits = std::mem::take(&mut self.splits).into_iter();
        self.splits = splits.filter(|(target, _)| !assumptions.update_wipes_splits && self.has(target)).collect();
    }

    fn set_hosts(&mut self, hosts: HostSet, assumptions: Assumptions) {
        if !assumptions.splits_keep_old_hosts {
            self.splits.values_mut().for_each(|(_, own)| *own = hosts.clone());
        }
        self.hosts = hosts;
    }

    fn split(&mut self, target: &Target, shares: &[Share], assumptions: Assumptions) -> Result<(), Failure> {
        let refuse = |why| Err(failure(FailureKind::Refused, why));
        if assumptions.is_old {
            return Err(failure(FailureKind::Unsupported, "upgrade the panel"));
        }
        if !self.has(target) {
            return refuse("there is no such port or rule");
        }
        match shares.iter().map(|share| share.weight).max() {
            None if target.rule.is_some() && !assumptions.clears_rule_splits => return refuse("it needs entries"),
            None => self.splits.remove(target),
            Some(0) if !assumptions.accepts_all_zero_split => return refuse("some weight must be above 0"),
            Some(_) => self.splits.insert(target.clone(), (shares.to_vec(), self.hosts.clone())),
        };
        Ok(())
    }

    pub fn has(&self, target: &Target) -> bool {
        self.ports.contains_key(&target.port)
            && target.rule.as_ref().is_none_or(|(_, path)| self.paths.contains(path.as_str()))
    }
}

pub fn failure(kind: FailureKind, message: &str) -> Failure {
    let reason = match kind {
        FailureKind::Refused => "PanelRefused",
        FailureKind::Unsupported => "PanelTooOld",
        _ => "PanelUnavailable",
    };
    Failure { kind, problem: Problem::new(reason, message) }
}

pub fn not_found() -> Failure {
    failure(FailureKind::NotFound, "the panel answered 404")
}
