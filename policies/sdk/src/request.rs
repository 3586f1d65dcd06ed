//! The Service under review.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use hypervisor_annotations::{Annotations, Defaults, Key, Prefixes, Service};

use crate::Lookup;

/// The class that an installation serves by default.
pub(crate) const LOAD_BALANCER_CLASS: &str = "lb.hypervisor.io/haproxy";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    /// Sent only if the AnnotationPolicy sets `judgeRemovals`. [`Request::service`] is the stored Service.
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

    pub fn delete(service: Service, lookup: &'a dyn Lookup) -> Self {
        Self { operation: Operation::Delete, ..Self::create(service, lookup) }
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

    /// The UID in `service-uid`, unless it is the Service's own. Such a Service has taken an earlier one's load balancer
    /// over, or asks to, as after a restore from a backup.
    pub fn earlier_uid(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        #[derive(serde::Deserialize)]
        struct Metadata {
            uid: String,
        }
        let named = self.read(&self.service).text(Key::ServiceUid)?.to_owned();
        let is_own =
            serde_json::from_str(&self.lookup.object_json()).is_ok_and(|own: Object| own.metadata.uid == named);
        (!is_own).then_some(named)
    }

    /// [`Lookup::created_with`], asked once.
    pub fn created_with(&self) -> &BTreeMap<String, String> {
        self.created_with.get_or_init(|| if self.old.is_some() { self.lookup.created_with() } else { BTreeMap::new() })
    }
}
