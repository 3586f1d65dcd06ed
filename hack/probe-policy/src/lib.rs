//! The source of `hack/e2e/fixtures/probe-1.0.0.wasm`. That file stands for the modules that users have compiled, so it
//! is never built again. The annotation `example.com/probe` says what the policy does.

use std::hint::black_box;

use hypervisor_policy::{Code, Finding, Policy, Request};

const KEY: &str = "example.com/probe";
const PROBED: Code = Code::error("probed", "The Service asked for it.");
/// Tests make other versions by changing the last letter in the module's bytes.
const EDITION: &str = "edition-A";

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Probe {
    say: String,
}

impl Policy for Probe {
    const CODES: &[Code] = &[PROBED];

    #[expect(clippy::panic, reason = "on request")]
    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        let message = match request.service.annotation(KEY) {
            None => return Vec::new(),
            Some("loop") => loop {
                black_box(());
            },
            Some("pester") => loop {
                request.lookup.object_json();
            },
            Some("panic") => panic!("on request"),
            Some("recurse") => recurse(0).to_string(),
            Some("grow") => black_box(vec![1_u8; 1 << 30]).len().to_string(),
            Some("shout") => "a".repeat(5 << 20),
            Some("look") => return look(request).map(|seen| PROBED.on_annotation(KEY, seen)).into(),
            Some(_) => format!("{} says {}", black_box(EDITION), self.say),
        };
        vec![PROBED.on_annotation(KEY, message)]
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(recurse(depth + 1)) + 1 }
}

fn look(request: &Request<'_>) -> [String; 13] {
    let (lookup, namespace, address) = (request.lookup, &request.service.namespace, [203, 0, 113, 10].into());
    lookup.log("looking");
    [
        format!("service {:?}", lookup.service(namespace, "other").map(|other| other.service_type)),
        format!("names {:?}", lookup.service_names(namespace)),
        format!("annotated {}", lookup.services_with_annotation("example.com/mark").len()),
        format!("holders {}", lookup.services_with_address(address).len()),
        format!("ownership {:?}", lookup.ownership(address)),
        format!("plan {:?}", lookup.plan("std-1g")),
        format!("defaults {:?}", lookup.defaults()),
        format!("created {:?}", lookup.created_with()),
        format!("controller {:?}", lookup.controller()),
        format!("region {:?}", lookup.installation("region")),
        format!("labels {:?}", lookup.namespace_labels(namespace)),
        format!("object {} {}", lookup.object_json().contains(KEY), lookup.old_object_json().is_some()),
        format!("user {}", lookup.user_json().is_some()),
    ]
}

hypervisor_policy::export!(Probe);
