//! Annotations that were written for another cloud's load balancers.

use hypervisor_policy::annotations::foreign::{self, Cloud, Equivalent};
use hypervisor_policy::{Annotations, Code, Controller, Finding, Key, Request};

pub const FOREIGN_ANNOTATION: Code =
    Code::warning("foreign-annotation", "Another cloud's annotation has no effect on this panel.");
pub const WAS_INTERNAL: Code =
    Code::error("was-internal", "Another cloud's annotation made the Service internal, and it would be public here.");

pub fn check(request: &Request<'_>, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    let others = request.service.annotations.iter().filter(|(key, _)| request.prefixes.strip(key).is_none());
    for (key, value) in others {
        let Some((cloud, equivalent)) = foreign::find(key) else { continue };
        let was_internal = equivalent.is_some_and(|row| row.makes_internal(value));
        if was_internal && is_public_by_omission(annotations) {
            findings.push(would_be_public(request, cloud, key));
        } else if was_internal || cloud.warns_of_every_key || equivalent.is_some_and(|row| asks_for(row, value)) {
            let message = format!("this is for {}'s load balancers and has no effect here", cloud.name);
            let help = advice(request, annotations, equivalent);
            findings.push(FOREIGN_ANNOTATION.on_annotation(key, message).value(key).help(help));
        }
    }
}

/// A Service that sets its own visibility has decided, and a class that cannot be found may have decided for it.
fn is_public_by_omission(annotations: &Annotations<'_>) -> bool {
    let has_decided =
        annotations.entries().any(|entry| entry.is_own() && entry.name.is_some_and(|name| name.key.sets_visibility()));
    annotations.is_public() && !has_decided && !annotations.lacks_class()
}

/// A key that says "public" or "off" asks for what the panel does anyway.
fn asks_for(row: &Equivalent, value: &str) -> bool {
    row.internal_if.is_none() && !["", "false", "off", "none"].iter().any(|off| value.trim().eq_ignore_ascii_case(off))
}

fn would_be_public(request: &Request<'_>, cloud: &Cloud, key: &str) -> Finding {
    let is_stock = request.lookup.controller() == Controller::Stock;
    let prefix = if is_stock { &request.prefixes.panel } else { &request.prefixes.own };
    let (tense, fix) =
        if request.service.has_load_balancer { ("is", "create the Service again with") } else { ("would be", "set") };
    let message = format!(
        "this makes a load balancer internal on {}, but here it {tense} public, and that is fixed at creation",
        cloud.name
    );
    let help = format!("{fix} {prefix}internal: \"true\"; if it is meant to be public, set {prefix}public: \"true\"");
    WAS_INTERNAL.on_annotation(key, message).value(key).help(help)
}

fn advice(request: &Request<'_>, annotations: &Annotations<'_>, equivalent: Option<&Equivalent>) -> String {
    match equivalent {
        Some(Equivalent { key: Some(ours), note, .. }) => {
            let stands_for_it = |key: Key| key == *ours || (key.sets_visibility() && ours.sets_visibility());
            match annotations.entries().find(|entry| entry.name.is_some_and(|name| stands_for_it(name.key))) {
                Some(set) => format!("remove it, since {} is set", set.bare),
                None if note.is_empty() => format!("use {}{}", request.prefixes.own, ours.name()),
                None => format!("use {}{}: {note}", request.prefixes.own, ours.name()),
            }
        }
        Some(Equivalent { note, .. }) if !note.is_empty() => format!("the panel has no equivalent: {note}"),
        _ => "the panel has no equivalent; remove it".to_owned(),
    }
}
