//! Writes this replica's part of a policy's status, at a pace that no disagreement between replicas can speed up.

use std::time::Duration;

use hypervisor_core::backoff::Backoff;
use kube::{Api, api::PostParams};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    replicas::Members,
    status,
    worker::{Progress, State},
};
use crate::{
    crd::{AnnotationPolicy, ReplicaStatus},
    watch::call,
};

/// Between corrections, which are writes that tell nothing new of this replica.
const CORRECTIONS: Backoff = Backoff { first: Duration::from_millis(250), limit: Duration::from_secs(30) };
/// After this long without a write, the next correction is a first one again.
const SETTLED: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(2);

/// News is written at once. A replica corrects what another wrote only if it knows who is alive, and ever more slowly.
pub(super) async fn keep_current(state: &State, mut members: watch::Receiver<Members>) {
    let (mut objects, mut progress, mut audits) =
        (state.object.subscribe(), state.progress.subscribe(), state.audit.subscribe());
    let mut crds = state.crd.outdated.clone();
    let api = Api::<AnnotationPolicy>::all(state.context.client.clone());
    let (mut told, mut corrections, mut written_at) = (None, 0, Instant::now());
    loop {
        let mut policy = objects.borrow_and_update().policy.clone();
        let own = own_status(state, &progress.borrow_and_update());
        let (alive, audit) = (members.borrow_and_update().clone(), audits.borrow_and_update().clone());
        let crd = crds.borrow_and_update().clone();
        let wanted = status::merge(&policy, &own, &alive, audit.as_ref(), crd.as_ref());
        // Taken from the status, so that every replica serves the figures of the one that audits.
        state.count_stale_exceptions(wanted.audit.as_ref().map_or(&[], |audit| &audit.stale_exceptions));
        let is_stale = own.observed_generation > 0 && policy.status.as_ref() != Some(&wanted);
        let news = Some((policy.metadata.generation, own, audit, crd));
        let is_news = news != told;
        let next_correction = written_at + CORRECTIONS.delay(corrections, 0.0);
        let wants_to_correct = is_stale && !is_news && alive.is_current;
        let is_due = wants_to_correct && next_correction <= Instant::now();

        if (is_stale && is_news) || is_due {
            policy.status = Some(wanted);
            match call(api.replace_status(&state.name, &PostParams::default(), &policy)).await {
                Ok(_) => {
                    corrections = if is_news || written_at.elapsed() > SETTLED { 0 } else { corrections + 1 };
                    written_at = Instant::now();
                    told = news;
                }
                // The watch will bring the version that came between.
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    if !error.is_not_found() {
                        tracing::warn!(%error, "cannot write a policy's status");
                    }
                    sleep(RETRY).await;
                    continue;
                }
            }
        }
        tokio::select! {
            _ = objects.changed() => {}
            _ = progress.changed() => {}
            _ = members.changed() => {}
            _ = audits.changed() => {}
            Ok(()) = crds.changed() => {}
            () = sleep_until(next_correction), if wants_to_correct && !is_due => {}
        }
    }
}

fn own_status(state: &State, Progress { tried, problem, running, .. }: &Progress) -> ReplicaStatus {
    let module = running.as_ref().and_then(|version| version.entry.policy()).and_then(|policy| policy.module());
    let version = module.map(|module| module.metadata().version.clone());
    let engine = state.context.engine.load();
    let built_in = engine.built_ins().get(&state.name).map(|module| module.metadata().version.clone());
    ReplicaStatus {
        name: state.context.replica.clone(),
        observed_generation: *tried,
        running_generation: running.as_ref().map(|version| version.generation),
        digest: module.map(|module| module.sha256().to_owned()),
        signed_by: running.as_ref().and_then(|version| version.signed_by.clone()),
        newer_built_in: built_in.filter(|built_in| version.as_ref().is_some_and(|own| status::is_newer(built_in, own))),
        problem: problem.clone(),
        version,
    }
}
