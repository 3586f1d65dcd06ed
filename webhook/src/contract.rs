//! The Rust side of `policies/wit/policy.wit`.

use wasmtime::component::{ComponentType, Lower};

pub use self::generated::hypervisor::policy::{
    lookup::{Controller, OwnedAddress, Ownership, PlanAvailability, SpecOptions},
    types::{Code, Finding, Metadata, Operation, Pairs, Port, Service, Severity, Span, Subject, TargetPort},
};
pub(crate) use self::generated::{
    Policy, PolicyPre,
    hypervisor::policy::{lookup, types},
};

mod generated {
    wasmtime::component::bindgen!({
        path: "../policies/wit",
        world: "policy",
        imports: { default: trappable },
        additional_derives: [PartialEq, Eq],
    });
}

/// The contract's `request`, borrowed, so that one decoded Service serves every policy without a copy.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(crate) struct RequestRef<'a> {
    pub operation: Operation,
    pub service: &'a Service,
    #[component(name = "old-service")]
    pub old_service: Option<&'a Service>,
    #[component(name = "own-prefix")]
    pub own_prefix: &'a str,
    #[component(name = "panel-prefix")]
    pub panel_prefix: &'a str,
    #[component(name = "load-balancer-class")]
    pub load_balancer_class: &'a str,
    pub settings: &'a str,
}

impl Service {
    pub fn is_load_balancer(&self) -> bool {
        self.service_type == "LoadBalancer"
    }

    /// Whether the controller that serves `class`, and Services with no class, acts on this one.
    pub fn is_served_by(&self, class: &str) -> bool {
        self.is_load_balancer() && self.load_balancer_class.as_deref().is_none_or(|own| own == class)
    }

    /// The value of the annotation with this full key.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        let index = self.annotations.binary_search_by(|(candidate, _)| candidate.as_str().cmp(key)).ok()?;
        Some(&self.annotations[index].1)
    }
}
