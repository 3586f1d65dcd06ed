//! Sends one write to the panel, and takes in how it went.

use std::ops::ControlFlow::{self, Break};

use super::lookup::{Lookup, UNCONFIRMED};
use super::{Action, Notice, Reconcile, Step, Written};
use crate::panel::{Failure, FailureKind, Write};
use crate::plan::is_of_split;
use crate::queue::Priority;
use crate::{Config, Problem, Timestamp};

impl Reconcile {
    /// Takes the next step towards sending the first of `writes`: a turn, then a note in the record, then the call. The
    /// writes are planned again after each of those, so that none goes out stale.
    pub(super) fn send<T>(
        &mut self,
        step: &mut Step,
        id: Option<&str>,
        mut writes: Vec<Write>,
    ) -> ControlFlow<Action, T> {
        let uses_account_api = matches!(writes.first(), Some(Write::AddAddress(_) | Write::ReleaseAddress(_)));
        if !self.has_turn && !uses_account_api {
            // An update may have wiped the splits, and traffic goes astray until they are back.
            let is_repair = self.progress.attempts.done.iter().any(|done| matches!(done, Write::Update(_)));
            return Break(Action::AwaitTurn(if is_repair { self.priority.min(Priority::Edit) } else { self.priority }));
        }
        self.store.note(step, &writes)?;
        let write = writes.swap_remove(0);
        match &write {
            Write::Update(settings) if self.store.record.last_accepted(settings) => {}
            Write::Create { .. } | Write::Update(_) => self.announce("EnsuringLoadBalancer", "Ensuring load balancer"),
            Write::Delete => self.announce("DeletingLoadBalancer", "Deleting load balancer"),
            Write::Hosts { .. } => self.progress.hosts_being_sent = Some(step.hosts.ids.clone()),
            _ => {}
        }
        Break(Action::Write { id: id.unwrap_or_default().to_owned(), write })
    }

    pub(super) fn written(&mut self, write: Write, result: Result<Written, Failure>, config: &Config, now: Timestamp) {
        match result {
            Ok(written) => self.succeeded(write, written, now),
            Err(failure) if self.had_nothing_to_clear(&write, failure.kind) => {
                self.store.record.confirm(&write, now);
                self.progress.attempts.done.push(write);
            }
            Err(failure) => self.failed(write, failure, config, now),
        }
    }

    /// A panel with no splits has none to clear, and neither has a port or rule that is not there.
    fn had_nothing_to_clear(&self, write: &Write, failure: FailureKind) -> bool {
        let is_retired = self.progress.choice_being_sent.as_ref().is_some_and(|choice| choice.is_retired);
        match (write, failure) {
            (Write::ClearUnlisted(_), FailureKind::Unsupported | FailureKind::Refused) => true,
            (Write::Split { shares, .. }, FailureKind::Unsupported) => shares.is_empty(),
            (Write::Split { .. }, FailureKind::Refused | FailureKind::NotFound) => is_retired,
            _ => false,
        }
    }

    fn succeeded(&mut self, write: Write, written: Written, now: Timestamp) {
        self.tell_of(&write, &written);
        let (record, progress) = (&mut self.store.record, &mut self.progress);
        match (&write, written) {
            (Write::Create { settings, .. }, Written::LoadBalancer(created)) => {
                record.created(&created.id, settings, now);
                // No traffic goes to a new load balancer yet, so there is none to keep with the Service's own pods.
                for target in progress.desired.iter().flat_map(|(_, desired)| desired.splits.wanted.keys()) {
                    if settings.routes_to(target) {
                        record.splits.entry(target.clone()).or_default();
                    }
                }
                progress.lookup = Lookup::found(created);
                progress.attempts.failed.clear();
                progress.hosts_left = None;
            }
            (Write::Update(_), Written::LoadBalancer(updated)) => {
                record.confirm(&write, now);
                progress.lookup = Lookup::found(updated);
            }
            (Write::Hosts { .. }, written) => {
                record.confirm(&write, now);
                progress.attempts.hosts = progress.hosts_being_sent.take();
                if let Some(have) = progress.lookup.load_balancer() {
                    have.hosts = match written {
                        Written::Hosts(shown) if !shown.is_empty() => shown,
                        _ => progress.attempts.hosts.clone().unwrap_or_default(),
                    };
                }
            }
            (Write::AddAddress(_) | Write::ReleaseAddress(_), _) => {
                record.confirm(&write, now);
                // A change of the VM's addresses may have cost it its hosts.
                progress.lookup = Lookup::default();
                progress.vm = None;
                progress.attempts.hosts = None;
                progress.hosts_left = None;
            }
            _ => record.confirm(&write, now),
        }
        if !is_of_split(&write) {
            // This write may have wiped a split, or made the place for one, so one that failed is worth another try.
            progress.attempts.failed.retain(|(failed, _)| !matches!(failed, Write::Split { .. }));
        }
        progress.attempts.done.push(write);
    }

    fn failed(&mut self, write: Write, mut failure: Failure, config: &Config, now: Timestamp) {
        let record = &mut self.store.record;
        match (&write, failure.kind) {
            (_, FailureKind::Unanswered) => {
                record.note(&write);
                self.progress.expects_no_drift = false;
                record.unsettled_until = record.unsettled_until.max(Some(now + config.settling_time()));
            }
            (Write::Create { .. }, FailureKind::NotFound) if record.id.is_some() => {
                let message = format!(
                    "{} to that and to a lookup, so either its routes of load balancers fail, or this one is gone and no \
                     public IP is free; the address stays published",
                    failure.problem
                );
                failure.problem = Problem::new(UNCONFIRMED, message);
                self.notices.push(Notice::UnconfirmedNotFound);
            }
            (Write::Create { .. }, FailureKind::NotFound) => {
                let message = format!(
                    "{}, as it does when no public IP is free; free one, or check api-url and cluster-id",
                    failure.problem
                );
                failure.problem = Problem::new("NoFreeAddress", message);
            }
            (Write::Delete, FailureKind::NotFound) => {
                self.progress.lookup = Lookup::default();
                failure.problem = Problem::new("PanelUnavailable", "the panel answered 404, and still shows it");
            }
            _ => {}
        }
        // A failed delete is told when the reconcile ends, since a 404 may turn out to be a success.
        if write != Write::Delete {
            failure.problem = failure.problem.during(&write);
            let reason = match write {
                Write::Split { .. } | Write::ClearUnlisted(_) => "TrafficSplitFailed",
                Write::Hosts { .. } => "UpdateLoadBalancerFailed",
                _ => "SyncLoadBalancerFailed",
            };
            self.notices.push(Notice::Warning(Problem { reason, ..failure.problem.clone() }));
        }
        self.progress.attempts.failed.push((write, failure));
    }

    /// Gives the Events of a write that has succeeded, before the record hears of it. To send again what the panel
    /// already had is not worth one.
    fn tell_of(&mut self, write: &Write, written: &Written) {
        self.notices.push(Notice::Wrote(write.clone()));
        if let Some((kind, what)) = self.drift(write, written) {
            let message = format!("{what}; to work in the panel, set the annotation paused");
            self.notices.extend([Notice::DriftRepaired(kind), Notice::Warning(Problem::new("DriftRepaired", message))]);
        }
        match write {
            Write::Update(settings) if self.store.record.last_accepted(settings) => {}
            Write::Split { target, shares } if self.store.record.last_accepted_split(target, shares) => {}
            Write::ClearUnlisted(_) => {}
            Write::Create { .. } | Write::Update(_) => self.announce("EnsuredLoadBalancer", "Ensured load balancer"),
            Write::Hosts { .. } => self.announce("UpdatedLoadBalancer", "Updated load balancer with new hosts"),
            Write::AddAddress(_) | Write::ReleaseAddress(_) => {
                self.announce("PrivateAddressChanged", format!("Done: {write}"));
            }
            Write::Delete => self.announce("DeletedLoadBalancer", "Deleted load balancer"),
            Write::Split { target, .. } => {
                self.announce("TrafficSplitApplied", format!("Done: {write}"));
                for share in self.progress.choice_being_sent.take().unwrap_or_default().dropped {
                    let (child, port) = (share.service, share.node_port);
                    let message =
                        format!("{child} no longer holds NodePort {port}, so it has left the split of {target}");
                    self.notices.push(Notice::Warning(Problem::new("ChildDropped", message)));
                }
            }
        }
    }

    /// What the write repairs, if it undoes a change that was made in the panel.
    fn drift(&mut self, write: &Write, written: &Written) -> Option<(&'static str, &'static str)> {
        match (write, written) {
            (Write::Create { replaces: Some(lost), .. }, Written::LoadBalancer(created)) if created.id != *lost => {
                Some(("recreated", "the load balancer was deleted in the panel, and has been made again"))
            }
            _ if !self.progress.expects_no_drift => None,
            (Write::Update(settings), _) if self.store.record.last_accepted(settings) => {
                let had_other_ports = self.progress.lookup.load_balancer()?.ports != settings.tcp_ports();
                had_other_ports.then_some(("ports", "the ports were changed in the panel, and have been put back"))
            }
            (Write::Hosts { .. }, _) if self.progress.hosts_left.take() == self.progress.hosts_being_sent => {
                Some(("hosts", "the hosts were changed in the panel, and have been put back"))
            }
            _ => None,
        }
    }
}
