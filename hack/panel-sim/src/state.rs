//! Everything that the panel knows. Tests read and change it through [`Panel::edit`](crate::Panel::edit).

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use ipnet::Ipv4Net;

use crate::{Assumptions, LoadBalancer};

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "unrelated facts about the panel")]
pub struct State {
    pub assumptions: Assumptions,
    /// The tokens that the controller API accepts.
    pub tokens: Vec<String>,
    pub annotation_prefix: String,
    /// By ID.
    pub load_balancers: BTreeMap<String, LoadBalancer>,
    /// How many load balancers the account has in other clusters.
    pub foreign_load_balancers: u16,
    /// By provider ID.
    pub instances: BTreeMap<String, Instance>,
    pub plans: Vec<Plan>,
    /// The addresses that the account owns.
    pub static_ips: Vec<StaticIp>,
    pub provisioning: Provisioning,
    /// A load balancer shows its address while it is still provisioning.
    pub early_address: bool,
    /// No public address is free, so creates get 404.
    pub pool_exhausted: bool,
    /// The panel is older than traffic splits (501), and describes a static address's location in the older way.
    pub old_panel: bool,
    /// Without billing, the list of static addresses gets 403.
    pub billing: bool,
    /// The VPC subnet of the load balancers' VMs.
    pub subnet: Ipv4Net,
    /// Addresses in that subnet that other machines hold.
    pub taken_private_ips: BTreeSet<Ipv4Addr>,
    pub(crate) created: u16,
}

/// How long a new load balancer takes to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provisioning {
    Instant,
    Takes(Duration),
    /// Until this is changed.
    Held,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub uuid: String,
    pub hostname: String,
    pub display_name: String,
    pub instance_type: String,
    pub region: String,
    /// Type and address, as on a Node.
    pub addresses: Vec<(String, String)>,
    /// False is the panel's other way, beside 404, to say that it is gone.
    pub exists: bool,
    pub shutdown: bool,
}

impl Instance {
    /// A running instance with a new ID and one private address.
    pub fn new(hostname: &str, internal_ip: impl Into<IpAddr>) -> Self {
        Self {
            uuid: uuid::Uuid::new_v4().to_string(),
            hostname: hostname.into(),
            display_name: hostname.into(),
            instance_type: "std-4g".into(),
            region: crate::REGION.into(),
            addresses: vec![("InternalIP".into(), internal_ip.into().to_string())],
            exists: true,
            shutdown: false,
        }
    }

    pub fn provider_id(&self) -> String {
        format!("hypervisor:///{}", self.uuid)
    }

    /// Its first address of a type, such as `InternalIP`.
    pub fn address(&self, kind: &str) -> Option<&str> {
        self.addresses.iter().find(|(own, _)| own == kind).map(|(_, address)| address.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub name: String,
    /// The error code for a create with this plan, if it exists but cannot be used.
    pub refused_with: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaticIp {
    pub ip: Ipv4Addr,
    pub region: String,
    /// Something other than one of these load balancers holds it.
    pub attached_elsewhere: bool,
}

impl From<Ipv4Addr> for StaticIp {
    fn from(ip: Ipv4Addr) -> Self {
        Self { ip, region: crate::REGION.into(), attached_elsewhere: false }
    }
}

impl Default for State {
    /// No instances. The plans `std-1g`, `std-2g` and `std-4g` work, and the account owns 203.0.113.10 and .11.
    fn default() -> Self {
        let plans = [
            ("std-1g", None),
            ("std-2g", None),
            ("std-4g", None),
            ("elsewhere-1g", Some("lb_plan_not_in_region")),
            ("single-1g", Some("plan_not_ha_capable")),
        ];
        Self {
            assumptions: Assumptions::default(),
            tokens: vec![crate::TOKEN.into()],
            annotation_prefix: crate::PREFIX.into(),
            load_balancers: BTreeMap::new(),
            foreign_load_balancers: 0,
            instances: BTreeMap::new(),
            plans: plans.map(|(name, refused_with)| Plan { name: name.into(), refused_with }).into(),
            static_ips: [10, 11].map(|host| Ipv4Addr::new(203, 0, 113, host).into()).into(),
            provisioning: Provisioning::Instant,
            early_address: false,
            pool_exhausted: false,
            old_panel: false,
            billing: true,
            subnet: Ipv4Net::new_assert(Ipv4Addr::new(10, 20, 0, 0), 24),
            taken_private_ips: BTreeSet::new(),
            created: 0,
        }
    }
}

impl State {
    /// Adds an instance, or replaces the one with its ID, and returns its provider ID.
    pub fn add_instance(&mut self, instance: Instance) -> String {
        let provider_id = instance.provider_id();
        self.instances.insert(provider_id.clone(), instance);
        provider_id
    }

    /// The load balancer of the Service with this name.
    pub fn load_balancer(&mut self, service: &str) -> Option<&mut LoadBalancer> {
        self.load_balancers.values_mut().find(|balancer| balancer.service_name == service)
    }

    pub(crate) fn finish_provisioning(&mut self) {
        let takes = match self.provisioning {
            Provisioning::Instant => Duration::ZERO,
            Provisioning::Takes(time) => time,
            Provisioning::Held => return,
        };
        for balancer in self.load_balancers.values_mut() {
            if balancer.status == "provisioning" && balancer.created.elapsed() >= takes {
                balancer.status = "running".into();
            }
        }
    }

    pub(crate) fn is_attached(&self, address: &StaticIp) -> bool {
        address.attached_elsewhere || self.load_balancers.values().any(|own| own.public_ip == Some(address.ip.into()))
    }

    /// Lowest first. The subnet's first address is its gateway.
    pub(crate) fn free_private_ips(&self) -> impl Iterator<Item = Ipv4Addr> + use<> {
        let held = self.load_balancers.values().flat_map(|balancer| &balancer.private_ips);
        let taken: BTreeSet<_> = held.chain(&self.taken_private_ips).copied().collect();
        self.subnet.hosts().skip(1).filter(move |ip| !taken.contains(ip))
    }
}
