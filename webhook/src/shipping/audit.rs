//! Counts the existing Services that a policy would refuse.

use std::sync::Arc;

use k8s_openapi::api::core::v1;
use kube::{
    Resource,
    api::ListParams,
    core::{ListMeta, Request as Requests},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Context,
    resource::{Audit, RefusedService},
};
use crate::{
    engine::{Excuse, Finding, Policy},
    host::Budget,
    service::{Object, Request},
    watch::{ApiError, call},
};

const PAGE: u32 = 100;
const EXAMPLES: usize = 5;

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<Box<RawValue>>,
}

/// The Services are listed afresh, because a policy may read fields that the webhook does not keep.
pub(super) async fn run(context: &Context, policy: &Arc<Policy>, generation: i64) -> Result<Audit, ApiError> {
    let mut audit = Audit { generation, ..Audit::default() };
    let (requests, mut params) = (Requests::new(v1::Service::url_path(&(), None)), ListParams::default().limit(PAGE));
    loop {
        let page: Page =
            call(context.client.request(requests.list(&params).map_err(kube::Error::BuildRequest)?)).await?;
        let facts = context.facts.snapshot();
        for object in page.items.iter().filter_map(|json| Object::from_json(json.get(), "").ok()) {
            if !object.is_reviewed(&facts.installation)
                || !object.service.is_load_balancer()
                || !policy.selects(&object.service.namespace, &facts)
            {
                continue;
            }
            let (namespace, name) = (object.service.namespace.clone(), object.service.name.clone());
            let (policy, facts) = (policy.clone(), facts.clone());
            // No policy can have this queue's name.
            let run =
                context.lane.run("(audit)", move || policy.run(&Request::create(object), &facts, Budget::Full)).await;
            audit.checked += 1;
            let would_refuse = |finding: &Finding| finding.is_error() || finding.excuse == Some(Excuse::WarnMode);
            let Some(Finding { code, .. }) = run.into_iter().flat_map(|run| run.findings).find(would_refuse) else {
                continue;
            };
            audit.refused += 1;
            if audit.examples.len() < EXAMPLES {
                audit.examples.push(RefusedService { namespace, name, code });
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(audit);
        }
    }
}
