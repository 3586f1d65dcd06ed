//! Edits that are allowed and that do more than their diff suggests.

use hypervisor_policy::{Annotations, Code, Finding, Key, Request, text};

pub const DELETES_LOAD_BALANCER: Code =
    Code::warning("deletes-load-balancer", "A change of type or class deletes the load balancer.");
pub const WIDENS_ACCESS: Code =
    Code::warning("widens-access", "An edit drops the allow-list, or the class that held it.");

/// For a Service that is not ours after this edit.
pub fn deletion(request: &Request<'_>) -> Option<Finding> {
    let service = &request.service;
    let old = request.old.as_ref().filter(|old| old.is_served_by(&request.load_balancer_class))?;
    let (field, change) = if service.is_load_balancer() {
        ("spec.loadBalancerClass", "giving the Service another class".to_owned())
    } else {
        ("spec.type", format!("changing the type to {}", service.service_type))
    };
    let address = old.addresses.first().map(|address| format!(" at {address}")).unwrap_or_default();
    let finding = DELETES_LOAD_BALANCER.on_field(field, format!("{change} deletes the load balancer{address}"));
    Some(finding.help("undoing the change makes a new one, with another address unless public-ip pins it"))
}

/// Adding a range to the Service's own list shows in the diff for what it is, so that gets no warning.
pub fn wider_access(request: &Request<'_>, after: &Annotations<'_>) -> Option<Finding> {
    request.old.as_ref().filter(|old| old.is_served_by(&request.load_balancer_class))?;
    let before = request.old_annotations()?;
    let (old_entry, old_ranges) = (before.get(Key::SourceRanges)?, before.allow_list()?);
    let new_entry = after.get(Key::SourceRanges);
    if after.lacks_class() || new_entry.is_some_and(|entry| !entry.is_valid()) {
        return None;
    }
    let newcomers = match after.allow_list() {
        None => "everyone".to_owned(),
        Some(_) if new_entry?.is_own() => return None,
        Some(ranges) => text::list(ranges.iter().filter(|new| !old_ranges.iter().any(|old| old.contains(*new)))),
    };
    if newcomers.is_empty() {
        return None;
    }
    let message = format!("this opens the load balancer to {newcomers}; it admitted only {}", text::list(old_ranges));
    let cause = match new_entry {
        Some(entry) if entry.is_own() => entry,
        _ if old_entry.is_own() => old_entry,
        _ => after.get(Key::Class).or(before.get(Key::Class)).unwrap_or(old_entry),
    };
    Some(cause.finding(WIDENS_ACCESS, message).help("if that is not meant, list those ranges in source-ranges"))
}
