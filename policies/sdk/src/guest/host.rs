//! Lookups that the webhook answers.

use std::collections::BTreeMap;
use std::net::IpAddr;

use hypervisor_annotations::{Defaults, Service};

use super::lookup;
use crate::{Controller, EffectiveAnnotation, Lookup, Ownership, Plan, ServiceName};

/// What `request.lookup` is inside the webhook, for a callback that cannot borrow the request. It does not work in a
/// native test.
pub struct Host;

impl Lookup for Host {
    fn service(&self, namespace: &str, name: &str) -> Option<Service> {
        lookup::get_service(namespace, name).map(Into::into)
    }

    fn service_names(&self, namespace: &str) -> Vec<String> {
        lookup::service_names(namespace)
    }

    fn service_names_near(&self, namespace: &str, name: &str) -> Vec<String> {
        lookup::service_names_near(namespace, name)
    }

    fn services_with_annotation(&self, key: &str) -> Vec<(ServiceName, String)> {
        let found = lookup::services_with_annotation(key).into_iter();
        found.map(|other| (ServiceName { namespace: other.namespace, name: other.name }, other.value)).collect()
    }

    fn services_with_address(&self, address: IpAddr) -> Vec<ServiceName> {
        let found = lookup::services_with_address(&address.to_string()).into_iter();
        found.map(|other| ServiceName { namespace: other.namespace, name: other.name }).collect()
    }

    fn address_claims(&self, address: IpAddr, keys: &[String], limit: u32) -> Vec<ServiceName> {
        let found = lookup::address_claims(&address.to_string(), keys, limit).into_iter();
        found.map(|other| ServiceName { namespace: other.namespace, name: other.name }).collect()
    }

    fn ownership(&self, address: IpAddr) -> Ownership {
        match lookup::address_ownership(&address.to_string()) {
            lookup::Ownership::Owned(owned) => {
                Ownership::Owned { attached: owned.attached, other_region: owned.other_region }
            }
            lookup::Ownership::NotOwned => Ownership::NotOwned,
            lookup::Ownership::Unknown(reason) => Ownership::Unknown(reason),
        }
    }

    fn plan(&self, name: &str) -> Plan {
        match lookup::plan(name) {
            lookup::PlanAvailability::Offered => Plan::Offered,
            lookup::PlanAvailability::NotOffered(plans) => Plan::NotOffered(plans),
            lookup::PlanAvailability::Unknown => Plan::Unknown,
        }
    }

    fn defaults(&self) -> Defaults {
        let section = |class: Option<&str>| lookup::defaults(class).into_iter().flatten().collect();
        let classes = lookup::classes().into_iter().map(|class| (class.clone(), section(Some(&class)))).collect();
        Defaults { base: section(None), classes }
    }

    fn created_with(&self) -> BTreeMap<String, String> {
        lookup::created_with().into_iter().collect()
    }

    fn controller(&self) -> Controller {
        match lookup::acting_controller() {
            lookup::Controller::Ours => Controller::Ours,
            lookup::Controller::Stock => Controller::Stock,
            lookup::Controller::Unknown => Controller::Unknown,
        }
    }

    fn installation(&self, fact: &str) -> Option<String> {
        lookup::installation(fact)
    }

    fn namespace_labels(&self, namespace: &str) -> Option<BTreeMap<String, String>> {
        lookup::namespace_labels(namespace).map(BTreeMap::from_iter)
    }

    fn object_json(&self) -> String {
        lookup::object_json()
    }

    fn old_object_json(&self) -> Option<String> {
        lookup::old_object_json()
    }

    fn user_json(&self) -> Option<String> {
        lookup::user_json()
    }

    fn now(&self) -> Option<u64> {
        Some(lookup::now())
    }

    fn log(&self, line: &str) {
        lookup::log(line);
    }

    fn effective_annotations(&self) -> Vec<EffectiveAnnotation> {
        lookup::effective_annotations().into_iter().map(Into::into).collect()
    }

    fn old_effective_annotations(&self) -> Option<Vec<EffectiveAnnotation>> {
        Some(lookup::old_effective_annotations()?.into_iter().map(Into::into).collect())
    }

    fn working_on(&self, part: &str) {
        lookup::working_on(part);
    }
}
