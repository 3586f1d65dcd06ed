//! The pass over a Service that is to have a load balancer.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::Pass;
use super::apply::{Applier, Failure};
use super::plan::{Outcome, Planner, Step};
use super::record::{self, Record};
use super::report::{Failures, Report};
use super::status::{NO_SPLIT, READY, SPLIT_READY, StatusPatch};
use crate::cluster::{ApiError, Service};
use crate::events::Notice;
use crate::problem::Problem;
use crate::queue::{Growth, Next};

/// For an address, and for a ready pod.
const POLL: Growth = Growth { first: Duration::from_secs(2), limit: Duration::from_secs(15) };

impl Pass<'_> {
    pub(super) async fn ensure(&self, mut service: Arc<Service>) -> Next {
        let next = self.try_ensure(&mut service).await;
        let status = |kind| service.condition(kind).map(|condition| condition.status == "True");
        self.owner.memories.update(self.key, |memory| memory.ready = (status(READY), status(SPLIT_READY)));
        next.unwrap_or_else(|error| {
            if !error.is_not_found() {
                warn!(%error, "cannot write the Service's status");
            }
            Next::Retry
        })
    }

    /// Keeps `service` at the last version that it wrote.
    async fn try_ensure(&self, service: &mut Arc<Service>) -> Result<Next, ApiError> {
        let mut record = Record::of(service, self.context.epoch());
        self.owner.memories.update(self.key, |memory| memory.may_exist = record.may_exist());
        if self.is_paused(service) {
            // An operator may change anything meanwhile.
            if record.may_exist() {
                record.distrust();
            }
            let paused =
                Problem::new("Paused", "the load balancer is left alone until the annotation paused is removed");
            self.stop_short(service, &record, paused).await?;
            return Ok(Next::Never);
        }
        let (mut planner, mut failures) = match self.survey(service, record.clone()).await {
            Ok(surveyed) => surveyed,
            Err(problem) => {
                self.complain("SyncLoadBalancerFailed", &problem);
                self.stop_short(service, &record, problem).await?;
                return Ok(Next::Retry);
            }
        };
        self.carry_out(service, &mut planner, &mut failures).await?;

        let report = Report::new(&planner, &failures);
        let mut patch = StatusPatch::keeping(service, &planner.record)
            .ingress(&report.ingress)
            .verdict(READY, &report.load_balancer);
        if let Some(verdict) = report.splits.or_else(|| service.condition(SPLIT_READY).map(|_| Ok(NO_SPLIT.into()))) {
            patch = patch.verdict(SPLIT_READY, &verdict);
        }
        if let Some(written) = self.write(patch).await? {
            *service = written;
        }
        self.remember(&planner, report.warnings);
        Ok(if failures.load_balancer.is_some() || failures.splits.is_some() {
            Next::Retry
        } else if report.waiting {
            Next::Poll(POLL)
        } else {
            debug!("nothing is left to do");
            Next::Resync(self.context.flags.pace.resync_period)
        })
    }

    /// Says why nothing was done, and leaves the address as it is.
    async fn stop_short(&self, service: &mut Arc<Service>, record: &Record, why: Problem) -> Result<(), ApiError> {
        if let Some(written) = self.write(StatusPatch::keeping(service, record).verdict(READY, &Err(why))).await? {
            *service = written;
        }
        Ok(())
    }

    async fn carry_out(
        &self,
        service: &mut Arc<Service>,
        planner: &mut Planner,
        failures: &mut Failures,
    ) -> Result<(), ApiError> {
        let id = service.id.clone();
        let applier = Applier { panel: &self.panel, service: &id, prefix: &self.context.prefixes.panel };
        loop {
            let steps = planner.steps();
            let Some(step) = steps.first().cloned() else { return Ok(()) };
            let stored = service.condition(record::CONDITION).map(|condition| Record::decode(&condition.message));
            if let Some(note) = planner.note(stored.as_ref(), &steps).or(stored)
                && let Some(written) = self.write(StatusPatch::keeping(service, &note)).await?
            {
                *service = written;
            }
            if matches!(step, Step::Create(_) | Step::Update(_)) {
                self.owner.memories.update(self.key, |memory| memory.may_exist = true);
                self.announce(Notice::normal("EnsuringLoadBalancer", "Ensuring load balancer"));
            }

            self.context.while_leading().await;
            match applier.apply(&step, planner).await {
                Ok(observed) => {
                    self.announce_done(&step, planner);
                    planner.finish(step, Outcome::Done(observed));
                }
                Err(Failure { outcome, problem }) => {
                    // Splits come last, and each of the rest would wait for the same panel.
                    let is_hopeless = matches!(step, Step::Split { .. }) && !matches!(outcome, Outcome::Refused);
                    self.note_failure(&step, &outcome, problem.during(&step), failures);
                    planner.finish(step, outcome);
                    if is_hopeless {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn note_failure(&self, step: &Step, outcome: &Outcome, problem: Problem, failures: &mut Failures) {
        let (reason, slot) = match step {
            Step::Split { .. } => ("TrafficSplitFailed", &mut failures.splits),
            Step::Hosts { .. } => ("UpdateLoadBalancerFailed", &mut failures.load_balancer),
            _ => ("SyncLoadBalancerFailed", &mut failures.load_balancer),
        };
        self.complain(reason, &problem);
        slot.get_or_insert(problem);
        if matches!((step, outcome), (Step::Create(_), Outcome::Unknown)) {
            self.owner.memories.update(self.key, |memory| memory.unanswered_create = Some(Instant::now()));
        }
    }

    /// `planner` has yet to hear that the step is done.
    fn announce_done(&self, step: &Step, planner: &Planner) {
        info!(%step, "done");
        if let Some((kind, note)) = self.drift(step, planner) {
            self.context.metrics.drift_repairs.get_or_create(&[("kind", kind)]).inc();
            self.announce(Notice::warning(
                "DriftRepaired",
                format!("{note}; to work in the panel, set the annotation paused"),
            ));
        }
        self.announce(match step {
            Step::Create(_) | Step::Update(_) => Notice::normal("EnsuredLoadBalancer", "Ensured load balancer"),
            Step::Hosts { .. } => Notice::normal("UpdatedLoadBalancer", "Updated load balancer with new hosts"),
            Step::Split { .. } => Notice::normal("TrafficSplitApplied", format!("Done: {step}")),
            Step::AddAddress(_) | Step::ReleaseAddress(_) => {
                Notice::normal("PrivateAddressChanged", format!("Done: {step}"))
            }
        });
        let Step::Split { target, .. } = step else { return };
        for share in planner.choices().filter(|(own, _)| *own == target).flat_map(|(_, choice)| choice.dropped) {
            let note = format!(
                "{} no longer holds NodePort {}, so it has left the split of {target}",
                share.service, share.node_port
            );
            self.announce(Notice::warning("ChildDropped", note));
        }
    }

    /// What the step repairs, if it undoes a change that was made in the panel.
    fn drift(&self, step: &Step, planner: &Planner) -> Option<(&'static str, &'static str)> {
        let had_its_hosts =
            || self.owner.memories.update(self.key, |memory| memory.hosts.as_ref() == Some(&planner.desired.hosts.ids));
        match step {
            Step::Create(_) if planner.record.lost.is_some() => {
                Some(("recreated", "the load balancer was deleted in the panel, and has been made again"))
            }
            Step::Update(settings) if planner.has_sent(settings) => {
                Some(("ports", "the ports were changed in the panel, and have been put back"))
            }
            Step::Hosts { .. } if had_its_hosts() => {
                Some(("hosts", "the hosts were changed in the panel, and have been put back"))
            }
            _ => None,
        }
    }

    fn remember(&self, planner: &Planner, warnings: Vec<Problem>) {
        self.owner.memories.update(self.key, |memory| {
            for (index, warning) in warnings.iter().enumerate() {
                if !memory.warned.contains(warning) && !warnings[..index].contains(warning) {
                    self.complain(warning.reason, warning);
                }
            }
            memory.warned = warnings;
            memory.may_exist = planner.record.may_exist();
            memory.hosts = planner.observed.as_ref().map(|have| have.hosts.clone());
            memory.unanswered_create.take_if(|_| planner.observed.is_some());
        });
    }

    pub(super) fn complain(&self, reason: &'static str, problem: &Problem) {
        warn!(reason, %problem, "a load balancer needs attention");
        self.announce(Notice::warning(reason, &problem.message));
    }
}
