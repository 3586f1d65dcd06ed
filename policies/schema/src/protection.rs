//! `deletion-protection`: a Service that is stored with it can neither be deleted nor stop being our load balancer.

use hypervisor_policy::{Code, Finding, Operation, Request};

/// The webhook knows this name: it is the one error of a built-in that can refuse a removal.
pub const DELETION_PROTECTED: Code =
    Code::error("deletion-protected", "A Service with `deletion-protection` would be deleted, or change its type.");

/// Only the stored Service counts, so one edit cannot both lift the protection and remove the load balancer.
pub fn check(request: &Request<'_>) -> Option<Finding> {
    let class = &request.load_balancer_class;
    let (stored, refused) = if request.operation == Operation::Delete {
        let stored = &request.service;
        // The controller keeps the load balancer of a protected Service whose type was changed past admission.
        let is_kept = !stored.is_load_balancer() && stored.has_load_balancer;
        if !stored.is_served_by(class) && !is_kept {
            return None;
        }
        (stored, "be deleted")
    } else {
        let stored = request.old.as_ref()?;
        if !stored.is_served_by(class) || request.is_ours() {
            return None;
        }
        (stored, if request.service.is_load_balancer() { "change its class" } else { "change its type" })
    };
    let annotations = request.read(stored);
    let entry = annotations.protected_by()?;
    let address = stored.addresses.first().map(|address| format!(" at {address}")).unwrap_or_default();
    let message = format!("the Service cannot {refused}, because its load balancer{address} is protected");
    let help = format!(
        "to give the load balancer up, first remove the key in an edit of its own: kubectl -n {} annotate service {} {}-",
        stored.namespace,
        stored.name,
        entry.written()
    );
    Some(entry.finding(DELETION_PROTECTED, message).help(help))
}
