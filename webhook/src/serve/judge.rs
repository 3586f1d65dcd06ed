//! Runs the engine for a server, where one namespace must not slow another and the facts may be stale.

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures::future::join_all;
use tokio::{
    sync::Mutex,
    task::yield_now,
    time::{Instant, timeout_at},
};

use super::review::{Review, Unjudged};
use crate::{
    engine::{Engine, Policy, Run, Verdict},
    facts::{Facts, LiveFacts},
    host::{Budget, Fault, Trace},
    keyed::Keyed,
    lane::SlowLane,
    service::Request,
};

/// Decoding a larger review, or handing it to a policy, is itself too slow for the threads that answer requests.
const LARGE_BYTES: usize = 128 << 10;

pub(super) struct Judge {
    engine: Arc<ArcSwap<Engine>>,
    facts: Arc<LiveFacts>,
    lane: Arc<SlowLane>,
    /// Held by the one review of a namespace that is running policies on a thread that answers requests.
    turns: Keyed<Mutex<()>>,
}

impl Judge {
    pub fn new(engine: Arc<ArcSwap<Engine>>, facts: Arc<LiveFacts>, lane: Arc<SlowLane>) -> Self {
        Self { engine, facts, lane, turns: Keyed::default() }
    }

    /// Absent if it is still waiting for its turn at `deadline`.
    pub async fn decode(&self, namespace: &str, bytes: Vec<u8>, deadline: Instant) -> Option<Result<Review, Unjudged>> {
        if bytes.len() <= LARGE_BYTES {
            return Some(Review::decode(&bytes));
        }
        // No policy has an empty name.
        timeout_at(deadline, self.lane.run(namespace, "", move || Review::decode(&bytes))).await.ok().flatten()
    }

    /// The verdict of [`Engine::review`], unless a policy is still waiting for its turn at `deadline`.
    pub async fn review(&self, request: &Request, deadline: Instant) -> Verdict {
        let namespace = &request.object.service.namespace;
        self.facts.await_namespace(namespace).await;
        let mut facts = self.facts.snapshot();
        // Taken once, so that a request sees one whole version of every policy.
        let policies: Vec<_> = self.engine.load().applicable(request, &facts).cloned().collect();
        let mut runs = self.run(&policies, request, &facts, deadline).await;

        // The address may have been bought, or the plan added, since the account was last read.
        let denials = || runs.iter().filter(|run| run.denies()).map(|run| &run.trace);
        let addresses = denials().any(|trace| trace.missed_address);
        let plans = denials().any(|trace| trace.missed_plan);
        if (addresses || plans) && self.facts.refresh(&mut facts, addresses, plans).await {
            runs = self.run(&policies, request, &facts, deadline).await;
        }
        Verdict { runs }
    }

    async fn run(&self, policies: &[Arc<Policy>], request: &Request, facts: &Facts, deadline: Instant) -> Vec<Run> {
        let quick = self.run_quickly(policies, request, facts).await;
        // All at once, or a policy with a long queue would use up the time of those after it.
        let finish = policies.iter().zip(quick).map(|(policy, quick)| async move {
            match quick {
                Some(run) => run,
                None => self.run_slowly(policy, request, facts, deadline).await,
            }
        });
        join_all(finish).await
    }

    /// Has one item for each policy, which is absent if that policy needs the slow lane.
    async fn run_quickly(&self, policies: &[Arc<Policy>], request: &Request, facts: &Facts) -> Vec<Option<Run>> {
        if request.object.json.len() + request.old.as_ref().map_or(0, |old| old.json.len()) > LARGE_BYTES {
            return vec![None; policies.len()];
        }
        let _turn = self.turns.get(&request.object.service.namespace, Mutex::default).lock_owned().await;
        // This lets the runtime see to every other connection between two reviews of one namespace.
        yield_now().await;
        let runs = policies.iter().map(|policy| policy.run(request, facts, Budget::Quick));
        runs.map(|run| (!run.over_budget).then_some(run)).collect()
    }

    async fn run_slowly(&self, policy: &Arc<Policy>, request: &Request, facts: &Facts, deadline: Instant) -> Run {
        let work = {
            let (policy, request, facts) = (policy.clone(), request.clone(), facts.clone());
            move || policy.run(&request, &facts, Budget::Full)
        };
        let run = self.lane.run(&request.object.service.namespace, policy.name(), work);
        timeout_at(deadline, run)
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| policy.failed(request, facts, Fault::Deadline, Trace::default()))
    }
}
