//! The answer to the lookup `effective-annotations`.
//!
//! This is the one place where the webhook itself reads annotations. It uses the crate that the controller and the
//! built-ins use, decides nothing, and runs only when a policy asks.

use hypervisor_annotations::{Annotations, Defaults, Entry, Grammar, Origin, Port, Prefixes, Value};
use serde_json::json;

use crate::{
    contract::{Pairs, Service, lookup::EffectiveAnnotation},
    facts::Installation,
};

/// `created_with` holds the create-only keys that the Service's load balancer was created with, if it has one.
pub(super) fn annotations(
    service: &Service,
    created_with: &Pairs,
    installation: &Installation,
) -> Vec<EffectiveAnnotation> {
    // Only what the merging reads is copied.
    let service = hypervisor_annotations::Service {
        namespace: service.namespace.clone(),
        annotations: service.annotations.iter().cloned().collect(),
        ports: service.ports.iter().map(|port| Port::tcp(port.port)).collect(),
        load_balancer_ip: service.load_balancer_ip.clone(),
        load_balancer_source_ranges: service.load_balancer_source_ranges.clone(),
        ..hypervisor_annotations::Service::default()
    };
    let prefixes = Prefixes { own: installation.own_prefix.clone(), panel: installation.panel_prefix.clone() };
    let defaults = Defaults { base: installation.defaults.clone(), classes: installation.classes.clone() };
    let created_with = created_with.iter().cloned().collect();
    Annotations::read(&service, &prefixes, &defaults).held_to(&created_with).entries().map(describe).collect()
}

fn describe(entry: &Entry<'_>) -> EffectiveAnnotation {
    let origin = match entry.origin {
        Origin::Annotation(_) => "annotation",
        Origin::Field(_) => "field",
        Origin::Class(_) => "class",
        Origin::Default => "default",
        Origin::Record => "record",
    };
    EffectiveAnnotation {
        key: entry.bare.to_owned(),
        origin: origin.to_owned(),
        written: entry.written(),
        raw: entry.raw.to_string(),
        json: typed(entry).map(|value| value.to_string()),
    }
}

/// Absent if the value does not parse. Policies rely on these shapes, so a field may be added but never changed.
fn typed(entry: &Entry<'_>) -> Option<serde_json::Value> {
    let Some(name) = entry.name else { return Some(entry.raw.trim().into()) };
    if !entry.is_valid() {
        return None;
    }
    Some(match entry.value()? {
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => (*number).into(),
        Value::Text(names) if name.key.spec().grammar == Grammar::Names => {
            names.split(',').filter(|name| !name.is_empty()).collect()
        }
        Value::Ranges(ranges) => ranges.iter().map(ToString::to_string).collect(),
        Value::Split(backends) => json!(backends),
        Value::Rules(rules) => {
            // Every rule has `backends`, so that a policy can loop over them with no guard.
            let with_backends = |rule: &hypervisor_annotations::Rule| {
                let mut fields = json!(rule);
                fields["backends"] = json!(rule.backends);
                fields
            };
            rules.iter().map(with_backends).collect()
        }
        other => other.to_string().into(),
    })
}
