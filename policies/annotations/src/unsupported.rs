//! Fields of a Service's spec that ask for something that the panel's load balancers do not do.
//!
//! The webhook shows these as warnings and the controller as Events. `docs/limits.md` goes through every field of the
//! spec, including those that need no warning.

use crate::codes::{MISSPELT_CLASS, UNSUPPORTED_FIELD, UNSUPPORTED_PROTOCOL};
use crate::text::{self, quote};
use crate::{Finding, Service, SpecOptions};

/// A warning for each such field of a Service that we serve. For one that we do not serve, see [`misspelt_class`].
pub fn unsupported_fields(service: &Service) -> Vec<Finding> {
    let options = &service.options;
    let mut findings = Vec::from_iter(ip_families(options));
    if options.session_affinity.as_deref() == Some("ClientIP") {
        let message = "a client does not stay with one pod: HAProxy may pick any Node for each connection, and \
                       kube-proxy sees only HAProxy's address";
        let finding = UNSUPPORTED_FIELD.on_field("spec.sessionAffinity", message);
        findings.push(finding.help("remove it, and keep sessions in the application or in an ingress controller"));
    }
    if !options.external_ips.is_empty() {
        let message = "the load balancer does not listen on these addresses, and its allow-list does not guard them";
        let finding = UNSUPPORTED_FIELD.on_field("spec.externalIPs", message);
        findings.push(finding.help("to choose the load balancer's address, set public-ip"));
    }
    if let Some(name) = &options.external_name {
        let message = format!("the load balancer sends to NodePorts, never to {}", quote(name));
        let finding = UNSUPPORTED_FIELD.on_field("spec.externalName", message);
        findings.push(finding.help("remove it; to publish a name in place of the address, set hostname"));
    }
    for (index, port) in service.ports.iter().enumerate().filter(|(_, port)| port.protocol != "TCP") {
        let message = format!("{} port {} may carry no traffic, since HAProxy forwards TCP", port.protocol, port.port);
        let finding = UNSUPPORTED_PROTOCOL.on_field(format!("spec.ports[{index}].protocol"), message).value(port.port);
        findings.push(finding.help("serve this port through a Service of type NodePort"));
    }
    findings
}

fn ip_families(options: &SpecOptions) -> Option<Finding> {
    let (field, help) = match options.ip_family_policy.as_deref() {
        // The Service takes whatever it can get, and the API server lists both families for it where it has both.
        Some("PreferDualStack") => return None,
        Some("RequireDualStack") => ("spec.ipFamilyPolicy", "use PreferDualStack or SingleStack"),
        _ if options.ip_families.iter().any(|family| family == "IPv6") => ("spec.ipFamilies", "use [IPv4]"),
        _ => return None,
    };
    let message = "the Service asks for IPv6, but its load balancer gets only an IPv4 address";
    Some(UNSUPPORTED_FIELD.on_field(field, message).help(help))
}

/// A warning for a load balancer whose `spec.loadBalancerClass` was probably meant to be `served`.
pub fn misspelt_class(service: &Service, served: &str) -> Option<Finding> {
    let class = service.load_balancer_class.as_deref()?;
    if class == served || !service.is_load_balancer() {
        return None;
    }
    let lower = class.to_ascii_lowercase();
    let is_near = text::nearest(class, [served]).is_some()
        || lower.split(['.', '/']).any(|label| label == "hypervisor")
        || served.rsplit('/').next() == Some(&lower);
    is_near.then(|| {
        let message = format!("the class {} is not ours, so this Service gets no load balancer from us", quote(class));
        let help = format!("did you mean {served}? The class cannot be edited, so create the Service again");
        MISSPELT_CLASS.on_field("spec.loadBalancerClass", message).value(class).help(help)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_demand_for_ipv6_is_warned_of() {
        for (families, policy, expected) in [
            (&[][..], None, None),
            (&["IPv4"], Some("SingleStack"), None),
            (&["IPv4", "IPv6"], Some("PreferDualStack"), None),
            (&["IPv6"], None, Some("spec.ipFamilies")),
            (&["IPv6"], Some("SingleStack"), Some("spec.ipFamilies")),
            (&[], Some("RequireDualStack"), Some("spec.ipFamilyPolicy")),
        ] {
            let mut service = Service::load_balancer("shop", "web");
            service.options.ip_families = families.iter().map(ToString::to_string).collect();
            service.options.ip_family_policy = policy.map(str::to_owned);
            let subjects: Vec<_> = unsupported_fields(&service).into_iter().map(|finding| finding.subject).collect();
            assert_eq!(subjects, Vec::from_iter(expected.map(|field| crate::Subject::Field(field.into()))));
        }
    }

    #[test]
    fn a_class_near_ours_is_warned_of_and_another_controllers_is_not() {
        for (class, is_near) in [
            ("lb.hypervisor.io/haproxy", false),
            ("lb.hypervisor.io/haprox", true),
            ("lb.hypervisor.io/HAProxy", true),
            ("lb.hypervisor.io/internal", true),
            ("hypervisor.io/haproxy", true),
            ("haproxy", true),
            ("haproxy.org/ingress", false),
            ("service.k8s.aws/nlb", false),
        ] {
            let service = Service { load_balancer_class: Some(class.into()), ..Service::load_balancer("shop", "web") };
            assert_eq!(misspelt_class(&service, "lb.hypervisor.io/haproxy").is_some(), is_near, "{class}");
        }
    }
}
