//! Every load balancer must say which team owns it.

use hypervisor_policy::{Code, Finding, Policy, Request};

const NO_TEAM: Code = Code::error("no-team", "A load balancer has no team label.");

/// `spec.settings` of the AnnotationPolicy.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Settings {
    exempt_namespaces: Vec<String>,
}

impl Policy for Settings {
    const CODES: &[Code] = &[NO_TEAM];

    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        let service = &request.service;
        if !request.is_ours()
            || service.labels.contains_key("team")
            || self.exempt_namespaces.contains(&service.namespace)
        {
            return Vec::new();
        }
        vec![NO_TEAM.on_field("metadata.labels", "the label team is missing").help("add it, as in team: shop")]
    }
}

hypervisor_policy::export!(Settings);

#[cfg(test)]
mod tests {
    use hypervisor_policy::{Fake, Service};

    use super::*;

    #[test]
    fn a_load_balancer_with_no_team_is_refused() {
        let findings =
            Settings::default().validate(&Request::create(Service::load_balancer("shop", "web"), &Fake::default()));
        assert_eq!(findings[0].code, "no-team");
    }
}
