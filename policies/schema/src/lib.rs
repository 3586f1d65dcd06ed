//! The built-in policy `schema`: keys, their values, and the rules between them.

mod certificates;
mod create_only;
mod edits;
mod foreign;
mod keys;
mod ports;
mod protection;
mod provider;
mod stock;
mod tls;

use std::collections::BTreeSet;

use hypervisor_policy::annotations::{Name, codes, misspelt_class, unsupported_fields};
use hypervisor_policy::{Code, Finding, Operation, Policy, Request};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Schema {
    /// Bare keys that a newer panel reads. Each is also accepted as `port-{N}-{key}`.
    extra_keys: BTreeSet<String>,
}

impl Policy for Schema {
    const CODES: &[Code] = &[
        codes::UNKNOWN_KEY,
        keys::MISSPELT_PREFIX,
        keys::NOT_A_LOAD_BALANCER,
        codes::UNKNOWN_CLASS,
        codes::IGNORED_DEFAULT,
        codes::INVALID_VALUE,
        codes::OUT_OF_RANGE,
        codes::UNSAFE_CHARACTER,
        codes::DOUBTFUL_VALUE,
        codes::CONFLICT,
        codes::MISSING_KEY,
        keys::NO_EFFECT,
        provider::MISSING_PLAN,
        provider::UNKNOWN_PLAN,
        provider::NEEDS_ACCOUNT_API,
        provider::NO_INTERNAL_ADDRESS,
        provider::TLS_SECRETS_OFF,
        provider::HTTP_ROUTES_OFF,
        codes::UNKNOWN_PORT,
        ports::NO_NODE_PORT,
        codes::UNSUPPORTED_PROTOCOL,
        codes::UNSUPPORTED_FIELD,
        codes::MISSPELT_CLASS,
        ports::REDIRECT_NEEDS_LAYER_7,
        ports::REDIRECT_WITHOUT_TLS,
        tls::INVALID_CERTIFICATE,
        certificates::CERTIFICATE_NAME,
        certificates::CERTIFICATE_EXPIRED,
        certificates::LETSENCRYPT_UNREACHABLE,
        create_only::CREATE_ONLY,
        protection::DELETION_PROTECTED,
        edits::DELETES_LOAD_BALANCER,
        edits::WIDENS_ACCESS,
        stock::IGNORED_BY_STOCK,
        stock::STOCK_CONTROLLER_ACTS,
        stock::TAKEN_OVER,
        foreign::FOREIGN_ANNOTATION,
        foreign::WAS_INTERNAL,
        codes::TOO_MANY_FINDINGS,
    ];

    fn check_settings(&self) -> Result<(), String> {
        match self.extra_keys.iter().find(|key| key.is_empty() || key.contains(['/', ' '])) {
            Some(key) => Err(format!("extraKeys: write {key:?} as a bare key with no prefix, such as max-connections")),
            None => Ok(()),
        }
    }

    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        if let Some(protected) = protection::check(request) {
            return vec![protected];
        }
        if request.operation == Operation::Delete {
            return Vec::new();
        }
        if !request.is_ours() {
            let class = misspelt_class(&request.service, &request.load_balancer_class);
            return [edits::deletion(request), keys::on_other_type(request), class].into_iter().flatten().collect();
        }
        let annotations = request.annotations();
        let is_extra = |bare: &str| self.extra_keys.contains(bare) || self.extra_keys.contains(Name::strip_port(bare));
        let mut findings = Vec::new();
        keys::check(request, &annotations, is_extra, &mut findings);
        provider::check(request, &annotations, &mut findings);
        ports::check(&request.service, &annotations, &mut findings);
        findings.extend(unsupported_fields(&request.service));
        tls::check(&request.service, &annotations, &mut findings);
        certificates::check(request, &annotations, &mut findings);
        create_only::check(request, &mut findings);
        findings.extend(edits::wider_access(request, &annotations));
        stock::check(request, &annotations, &mut findings);
        foreign::check(request, &annotations, &mut findings);
        findings
    }
}

hypervisor_policy::export!(Schema);
