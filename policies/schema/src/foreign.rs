//! Annotations that were written for another cloud's load balancers.

use hypervisor_policy::annotations::foreign::{self, Equivalent};
use hypervisor_policy::{Annotations, Code, Finding, Request};

pub const FOREIGN_ANNOTATION: Code =
    Code::warning("foreign-annotation", "A Hetzner or Edgecenter annotation has no effect on this panel.");

pub fn check(request: &Request<'_>, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    for key in request.service.annotations.keys() {
        let Some((cloud, equivalent)) = foreign::find(key) else { continue };
        let help = match equivalent {
            Some(Equivalent { key: Some(ours), .. }) if annotations.get(*ours).is_some() => {
                format!("remove it, since {} is set", ours.name())
            }
            Some(Equivalent { key: Some(ours), note, .. }) => {
                let use_ours = format!("use {}{}", request.prefixes.own, ours.name());
                if note.is_empty() { use_ours } else { format!("{use_ours}: {note}") }
            }
            Some(Equivalent { note, .. }) if !note.is_empty() => format!("the panel has no equivalent: {note}"),
            _ => "the panel has no equivalent; remove it".to_owned(),
        };
        let message = format!("this is for {}'s load balancers and has no effect here", cloud.name);
        findings.push(FOREIGN_ANNOTATION.on_annotation(key, message).value(key).help(help));
    }
}
