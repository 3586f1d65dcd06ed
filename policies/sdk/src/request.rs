//! The Service under review.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use hypervisor_annotations::{Annotations, Defaults, Prefixes, Service};

use crate::Lookup;

/// The class that an installation serves by default.
pub(crate) const LOAD_BALANCER_CLASS: &str = "lb.hypervisor.io/haproxy";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    /// Not sent today.
    Delete,
}

pub struct Request<'a> {
    pub operation: Operation,
    pub service: Service,
    /// Present in an update.
    pub old: Option<Service>,
    pub prefixes: Prefixes,
    /// The `spec.loadBalancerClass` that the controller serves, besides none.
    pub load_balancer_class: String,
    pub lookup: &'a dyn Lookup,
    defaults: OnceCell<Defaults>,
    created_with: OnceCell<BTreeMap<String, String>>,
}

impl<'a> Request<'a> {
    /// The creation of a Service, in an installation with the default prefixes and class.
    pub fn create(service: Service, lookup: &'a dyn Lookup) -> Self {
        Self {
            operation: Operation::Create,
            service,
            old: None,
            prefixes: Prefixes::default(),
            load_balancer_class: LOAD_BALANCER_CLASS.to_owned(),
            lookup,
            defaults: OnceCell::new(),
            created_with: OnceCell::new(),
        }
    }

    pub fn update(old: Service, service: Service, lookup: &'a dyn Lookup) -> Self {
        Self { operation: Operation::Update, old: Some(old), ..Self::create(service, lookup) }
    }

    /// Whether the Service is a load balancer for the panel, and not of another type or another controller's class.
    pub fn is_ours(&self) -> bool {
        self.service.is_served_by(&self.load_balancer_class)
    }

    /// The Service's settings as the controller sees them: both prefixes, the fields that mean the same, its class and
    /// the defaults.
    pub fn annotations(&self) -> Annotations<'_> {
        self.read(&self.service).held_to(self.created_with())
    }

    /// The settings before an update.
    pub fn old_annotations(&self) -> Option<Annotations<'_>> {
        Some(self.read(self.old.as_ref()?).held_to(self.created_with()))
    }

    /// The settings that any Service would get if its load balancer were created now.
    pub fn read<'s>(&'s self, service: &'s Service) -> Annotations<'s> {
        Annotations::read(service, &self.prefixes, self.defaults.get_or_init(|| self.lookup.defaults()))
    }

    /// [`Lookup::created_with`], asked once.
    pub fn created_with(&self) -> &BTreeMap<String, String> {
        self.created_with.get_or_init(|| if self.old.is_some() { self.lookup.created_with() } else { BTreeMap::new() })
    }
}
