//! Guards another provider's Services: says what a change to one of Edgecenter's annotations would do.

use hypervisor_policy::text::quote;
use hypervisor_policy::{Code, Finding, Policy, Request};

const PREFIX: &str = "loadbalancer.edgecenter.com/";

const FIXED: Code = Code::error("fixed-after-creation", "The key cannot change once the load balancer exists.");
const PARTIAL: Code = Code::warning("applies-in-part", "A change to the key applies only in part.");
const RECREATES: Code = Code::warning("recreates-listener", "A change to the key drops connections, or may.");
const INVALID_VALUE: Code = Code::error("invalid-value", "A value is not of the key's type.");

const NEW_SERVICE: &str = "make a new Service, and move traffic to it";
const QUIET_HOUR: &str = "change it when connections may drop";

/// What changing each key does, and the advice. The timeouts change in place, and `save-floating` matters only at
/// deletion.
const CHANGES: [(&str, Code, &str, &str); 7] = [
    ("network-id", FIXED, "is fixed after creation", NEW_SERVICE),
    ("floating-network-id", FIXED, "is fixed after creation", NEW_SERVICE),
    ("class", PARTIAL, "applies only in part", NEW_SERVICE),
    ("subnet-id", PARTIAL, "applies only in part", NEW_SERVICE),
    ("service.beta.kubernetes.io/edgecenter-internal-load-balancer", PARTIAL, "applies only in part", NEW_SERVICE),
    ("x-forwarded-for", RECREATES, "recreates the listener", QUIET_HOUR),
    ("default-tls-container-ref", RECREATES, "may recreate the listener", QUIET_HOUR),
];
const TIMEOUTS: [&str; 3] = ["timeout-client-data", "timeout-member-data", "timeout-member-connect"];
const SWITCHES: [&str; 2] = ["x-forwarded-for", "save-floating"];

#[derive(serde::Deserialize)]
struct Edgecenter;

impl Policy for Edgecenter {
    const CODES: &[Code] = &[FIXED, PARTIAL, RECREATES, INVALID_VALUE];

    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        let service = &request.service;
        let full = |key: &str| if key.contains('/') { key.to_owned() } else { format!("{PREFIX}{key}") };
        let invalid = |key: &str, is_valid: fn(&str) -> bool, wanted: &str| {
            let value = service.annotation(&full(key)).filter(|value| !is_valid(value))?;
            Some(
                INVALID_VALUE
                    .on_annotation(full(key), format!("{} is not valid", quote(value)))
                    .help(format!("use {wanted}")),
            )
        };
        let timeouts =
            TIMEOUTS.iter().filter_map(|key| invalid(key, |value| value.parse::<u32>().is_ok(), "a whole number"));
        let switches =
            SWITCHES.iter().filter_map(|key| invalid(key, |value| value.parse::<bool>().is_ok(), "true or false"));

        let old = request.old.as_ref().filter(|old| old.has_load_balancer);
        let changes = CHANGES.iter().filter_map(|&(key, code, effect, help)| {
            let is_changed = old?.annotation(&full(key)) != service.annotation(&full(key));
            is_changed.then(|| code.on_annotation(full(key), format!("this changes a key that {effect}")).help(help))
        });
        timeouts.chain(switches).chain(changes).collect()
    }
}

hypervisor_policy::export!(Edgecenter);
