//! The built-in policy `schema`: keys, their values, and the rules between them.

mod create_only;
mod foreign;
mod keys;
mod ports;
mod provider;
mod stock;
mod tls;

use std::collections::BTreeSet;

use hypervisor_policy::annotations::{Name, codes};
use hypervisor_policy::{Code, Finding, Policy, Request};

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
        codes::UNKNOWN_PORT,
        ports::NO_NODE_PORT,
        ports::UNSUPPORTED_PROTOCOL,
        ports::REDIRECT_NEEDS_LAYER_7,
        tls::INVALID_CERTIFICATE,
        create_only::CREATE_ONLY,
        stock::IGNORED_BY_STOCK,
        stock::STOCK_CONTROLLER_ACTS,
        foreign::FOREIGN_ANNOTATION,
        codes::TOO_MANY_FINDINGS,
    ];

    fn check_settings(&self) -> Result<(), String> {
        match self.extra_keys.iter().find(|key| key.is_empty() || key.contains(['/', ' '])) {
            Some(key) => Err(format!("extraKeys: write {key:?} as a bare key with no prefix, such as max-connections")),
            None => Ok(()),
        }
    }

    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        if !request.is_ours() {
            return keys::on_other_type(request).into_iter().collect();
        }
        let annotations = request.annotations();
        let is_extra = |bare: &str| self.extra_keys.contains(bare) || self.extra_keys.contains(Name::strip_port(bare));
        let mut findings = Vec::new();
        keys::check(request, &annotations, is_extra, &mut findings);
        provider::check(request, &annotations, &mut findings);
        ports::check(&request.service, &annotations, &mut findings);
        tls::check(&request.service, &annotations, &mut findings);
        create_only::check(request, &mut findings);
        stock::check(request, &annotations, &mut findings);
        foreign::check(request, &annotations, &mut findings);
        findings
    }
}

hypervisor_policy::export!(Schema);
