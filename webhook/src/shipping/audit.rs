//! Counts the existing Services that a policy would refuse.

use std::{sync::Arc, time::Duration};

use hypervisor_process::watch::{self as lists, Watcher};
use k8s_openapi::api::core::v1;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{Context, replicas::Members, worker::State};
use crate::{
    crd::{Audit, RefusedService},
    engine::{Excuse, Finding, Policy, Run},
    facts::Facts,
    host::Budget,
    service::{Object, Request},
};

const EXAMPLES: usize = 5;
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
/// In the slow lane, all audits together count as one namespace. No namespace can have this name.
const QUEUE: &str = "(audit)";

/// The replica whose name sorts first audits the running version, whenever that or the cluster changes.
pub(super) async fn keep_current(state: &State, mut members: watch::Receiver<Members>) {
    let (mut progress, mut facts) = (state.progress.subscribe(), state.context.facts.changes());
    loop {
        facts.mark_unchanged();
        let is_first = members.borrow_and_update().names.first() == Some(&state.context.replica);
        let running = progress.borrow_and_update().running.clone();
        let round = async {
            let policy = running.as_ref().and_then(|version| Some((version.generation, version.entry.policy()?)));
            let (true, Some((generation, policy))) = (is_first, policy) else {
                state.audit.send_if_modified(|audit| audit.take().is_some());
                return std::future::pending().await;
            };
            let began = Instant::now();
            let audited = audit(&state.context, policy, generation).await;
            if let Ok(audit) = &audited {
                state.audit.send_replace(Some(audit.clone()));
            }
            // However busy the cluster, a policy is audited for no more than a twentieth of the time.
            sleep((began.elapsed() * 20).max(SHORTEST_PAUSE)).await;
            if audited.is_ok() {
                let _ = facts.changed().await;
            }
        };
        tokio::select! {
            () = round => {}
            _ = progress.changed() => {}
            _ = members.changed() => {}
        }
    }
}

/// The Services are listed afresh, because a policy may read fields that the webhook does not keep.
async fn audit(context: &Context, policy: &Arc<Policy>, generation: i64) -> Result<Audit, lists::Error> {
    let mut audit = Audit { generation, ..Audit::default() };
    let watcher = Watcher::all::<v1::Service>(context.client.clone(), &lists::Monitor::default());
    let mut services = watcher.items();
    while let Some(json) = services.next().await? {
        // Only a load balancer is judged, and most Services are told from one without being decoded.
        if !json.contains("\"LoadBalancer\"") {
            continue;
        }
        let (policy, facts) = (policy.clone(), context.facts.snapshot());
        let judged = context.lane.run(QUEUE, "", move || judge(json, &policy, &facts)).await.flatten();
        let Some((namespace, name, run)) = judged else { continue };
        audit.checked += 1;
        if run.fault.is_some() {
            *audit.failed.get_or_insert(0) += 1;
        }
        let would_refuse = |finding: &Finding| finding.is_error() || finding.excuse == Some(Excuse::WarnMode);
        let Some(Finding { code, .. }) = run.findings.into_iter().find(would_refuse) else { continue };
        audit.refused += 1;
        if audit.examples.len() < EXAMPLES {
            audit.examples.push(RefusedService { namespace, name, code });
        }
    }
    Ok(audit)
}

/// Returns the Service's namespace and name with the run. Absent if the policy does not apply to it.
fn judge(json: String, policy: &Policy, facts: &Facts) -> Option<(String, String, Run)> {
    let object = Object::from_json(json, "").ok()?;
    let (namespace, name) = (object.service.namespace.clone(), object.service.name.clone());
    let applies = object.is_reviewed(&facts.installation)
        && object.service.is_load_balancer()
        && policy.selects(&namespace, facts);
    applies.then(|| (namespace, name, policy.run(&Request::create(object), facts, Budget::Full)))
}
