//! Counts the existing Services that a policy would refuse, and finds the exceptions that none of them needs.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hypervisor_process::watch::{self as lists, Watcher};
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{Context, replicas::Members, worker::State};
use crate::{
    crd::{Audit, RefusedService},
    engine::{Entry, Excuse, Finding, Policy, Run},
    facts::Facts,
    host::Budget,
    service::{Object, Request},
};

const EXAMPLES: usize = 5;
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
/// In the slow lane, all audits together count as one namespace. No namespace can have this name.
const QUEUE: &str = "(audit)";

/// The replica whose name sorts first audits the running version, whenever that or the cluster changes, and when
/// an exception lapses.
pub(super) async fn keep_current(state: &State, mut members: watch::Receiver<Members>) {
    let (mut progress, mut facts) = (state.progress.subscribe(), state.context.facts.changes());
    loop {
        facts.mark_unchanged();
        let is_first = members.borrow_and_update().names.first() == Some(&state.context.replica);
        let running = progress.borrow_and_update().running.clone();
        let round = async {
            let policy = running.as_ref().and_then(|version| Some((version, version.entry.policy()?)));
            let (true, Some((version, policy))) = (is_first, policy) else {
                state.audit.send_if_modified(|audit| audit.take().is_some());
                return std::future::pending().await;
            };
            let began = Instant::now();
            let next_expiry = policy.exceptions().next_expiry(Timestamp::now());
            let audited = audit(&state.context, &version.entry, policy, version.generation).await;
            if let Ok(audit) = &audited {
                state.audit.send_replace(Some(audit.clone()));
            }
            // However busy the cluster, a policy is audited for no more than a twentieth of the time.
            sleep((began.elapsed() * 20).max(SHORTEST_PAUSE)).await;
            if audited.is_ok() {
                let left = |expiry: Timestamp| expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default();
                let _ = timeout(next_expiry.map_or(Duration::MAX, left), facts.changed()).await;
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
async fn audit(context: &Context, entry: &Entry, policy: &Arc<Policy>, generation: i64) -> Result<Audit, lists::Error> {
    let mut audit = Audit { generation, ..Audit::default() };
    let mut exceptions_used = BTreeSet::new();
    let watcher = Watcher::all::<v1::Service>(context.client.clone(), &lists::Monitor::default());
    let mut services = watcher.items();
    while let Some(json) = services.next().await? {
        // Only a load balancer is judged, and most Services are told from one without being decoded.
        if !json.contains("\"LoadBalancer\"") {
            continue;
        }
        let (entry, policy, facts) = (entry.clone(), policy.clone(), context.facts.snapshot());
        let judged = context.lane.run(QUEUE, "", move || judge(json, &entry, &policy, &facts)).await.flatten();
        let Some(Judged { namespace, name, run, exceptions }) = judged else { continue };
        exceptions_used.extend(exceptions);
        let Some(run) = run else { continue };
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
    audit.stale_exceptions = policy.exceptions().stale(Timestamp::now(), |index| exceptions_used.contains(&index));
    Ok(audit)
}

struct Judged {
    namespace: String,
    name: String,
    /// Absent if the policy does not select the namespace.
    run: Option<Run>,
    /// The places of the exceptions that the Service needs.
    exceptions: Vec<usize>,
}

/// Absent if the Service is no load balancer that the webhook reviews. `policy` is that of `entry`.
fn judge(json: String, entry: &Entry, policy: &Arc<Policy>, facts: &Facts) -> Option<Judged> {
    let object = Object::from_json(json, "").ok()?;
    if !object.is_reviewed(&facts.installation) || !object.service.is_load_balancer() {
        return None;
    }
    let request = Request::create(object);
    let service = &request.object.service;
    let (namespace, name) = (service.namespace.clone(), service.name.clone());
    let mut judged = Judged { namespace, name, run: None, exceptions: Vec::new() };
    for applicable in entry.applicable(&request, facts) {
        // The built-in of the same name is not audited, but it has the same exceptions and may be what needs one.
        let is_audited = Arc::ptr_eq(applicable, policy);
        if is_audited || applicable.exceptions().concern(service) {
            let run = applicable.run(&request, facts, Budget::Full);
            judged.exceptions.extend(&run.exceptions_used);
            if is_audited {
                judged.run = Some(run);
            }
        }
    }
    Some(judged)
}
