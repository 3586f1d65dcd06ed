//! Runs the engine for a server, where one request must not slow another and the facts may be stale.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::time::{Instant, timeout_at};

use crate::{
    engine::{Engine, Policy, Run, Verdict},
    facts::{Facts, LiveFacts},
    host::{Budget, Fault},
    lane::SlowLane,
    service::Request,
};

pub(super) struct Judge {
    pub engine: Arc<ArcSwap<Engine>>,
    pub facts: Arc<LiveFacts>,
    pub lane: Arc<SlowLane>,
}

impl Judge {
    /// The verdict of [`Engine::review`], unless a policy is still waiting for its turn at `deadline`.
    pub async fn review(&self, request: &Request, deadline: Instant) -> Verdict {
        let namespace = &request.object.service.namespace;
        self.facts.await_namespace(namespace).await;
        let mut facts = self.facts.snapshot();
        // Taken once, so that a request sees one whole version of every policy.
        let policies: Vec<_> = self.engine.load().applicable(namespace, &facts).cloned().collect();

        let mut runs: Vec<_> = policies.iter().map(|policy| policy.run(request, &facts, Budget::Quick)).collect();
        self.finish(&policies, &mut runs, request, &facts, deadline).await;

        // The address may have been bought, or the plan added, since the account was last read.
        let denials = || runs.iter().filter(|run| run.denies()).map(|run| &run.trace);
        let (addresses, plans) =
            (denials().any(|trace| trace.missed_address), denials().any(|trace| trace.missed_plan));
        if (addresses || plans) && self.facts.refresh(&mut facts, addresses, plans).await {
            for (policy, run) in policies.iter().zip(&mut runs) {
                if run.trace.missed_address || run.trace.missed_plan {
                    *run = policy.run(request, &facts, Budget::Quick);
                    self.finish(std::slice::from_ref(policy), std::slice::from_mut(run), request, &facts, deadline)
                        .await;
                }
            }
        }
        Verdict { runs }
    }

    /// Repeats in the slow lane each run that the quick budget cut short.
    async fn finish(
        &self,
        policies: &[Arc<Policy>],
        runs: &mut [Run],
        request: &Request,
        facts: &Facts,
        deadline: Instant,
    ) {
        let unfinished = policies.iter().zip(runs).filter(|(_, run)| run.over_budget);
        // All at once, or a policy with a long queue would use up the time of those after it.
        let repeats: Vec<_> =
            unfinished.map(|(policy, run)| self.repeat(policy, run, request, facts, deadline)).collect();
        futures::future::join_all(repeats).await;
    }

    async fn repeat(&self, policy: &Arc<Policy>, run: &mut Run, request: &Request, facts: &Facts, deadline: Instant) {
        let work = {
            let (policy, request, facts) = (policy.clone(), request.clone(), facts.clone());
            move || policy.run(&request, &facts, Budget::Full)
        };
        let finished = timeout_at(deadline, self.lane.run(policy.name(), work)).await;
        *run = finished.ok().flatten().unwrap_or_else(|| policy.failed(request, Fault::Deadline));
    }
}
