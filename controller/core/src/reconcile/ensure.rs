//! The reconcile of a Service that is to have a load balancer.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use super::lookup::{Evidence, Lookup, OnNotFound, Presence, UNCONFIRMED};
use super::{Action, Notice, Reconcile, Step, retry};
use crate::backoff::Backoff;
use crate::desired::{Desired, DesiredSettings, OpenPorts, adopted_keys};
use crate::panel::{Failure, LoadBalancer, Write};
use crate::plan::{Situation, split_writes};
use crate::preview::preview;
use crate::queue::{Priority, Requeue};
use crate::report::{Report, VmTrouble, split_condition};
use crate::service::Condition;
use crate::settings::digest;
use crate::time::millis;
use crate::traffic::{self, Choices, Resolved};
use crate::{Certificate, Certificates, Problem, Service, Timestamp};

/// For an address, and for a ready pod.
const POLL: Backoff = Backoff { first: Duration::from_secs(2), limit: Duration::from_secs(15) };

impl Reconcile {
    pub(super) fn ensure(&mut self, step: &mut Step, service: &Arc<Service>) -> ControlFlow<Action, Requeue> {
        let desired = self.desired(step, service);
        if desired.paused {
            return self.pause(step, service);
        }
        self.check_timers(step);
        step.tracked.children = traffic::children(&desired.splits, &self.store.record);

        // A rollback waits for no read that it does not need.
        if self.priority == Priority::Weights {
            self.change_weights(step, service, &desired)?;
        }
        let presence = match self.observe(step, service)? {
            Ok(presence) => presence,
            Err(failure) => {
                self.change_weights(step, service, &desired)?;
                return self.report_failed_lookup(step, service, &desired, &failure);
            }
        };
        let (have, open_ports) = match &presence {
            Presence::Present(have) => (Some(have), OpenPorts::These(&have.ports)),
            Presence::Absent(Evidence::Conclusive) => (None, OpenPorts::None),
            Presence::Absent(Evidence::InstanceOnly) => (None, OpenPorts::Unknown),
        };
        let desired = self.desired(step, service);
        let settings = self.settings(step, service, &desired, open_ports)?;
        let needs_account = self.read_vm(step, &desired, have)?;
        let choices = self.choose_splits(step, service, &desired, Some(&settings), have.is_some())?;
        if let Ok(settings) = &settings.settings
            && self.store.record.has_settings(settings)
        {
            self.store.record.describe(settings);
        }

        let vm = self.progress.vm.clone();
        let situation = Situation {
            desired: &desired,
            settings: &settings,
            hosts: step.hosts,
            choices: &choices,
            record: &self.store.record,
            load_balancer: have,
            vm: vm.as_ref().and_then(|read| read.as_ref().ok()?.as_ref()),
            published: &service.status.ingress,
            attempts: &self.progress.attempts,
        };
        if situation.is_adopted() && !self.is_dry_run {
            self.store.record.adopting = false;
            return self.ensure(step, service);
        }
        let vm_failure = vm.as_ref().and_then(|read| read.as_ref().err());
        let writes = situation.writes();
        if let Some(Write::Split { target, .. }) = writes.first() {
            self.progress.choice_being_sent = choices.get(target).cloned();
        }
        if !writes.is_empty() && !self.is_dry_run {
            return self.send(step, have.map(|have| have.id.as_str()), writes);
        }

        let vm_trouble =
            if needs_account { Some(VmTrouble::NoAccountToken) } else { vm_failure.map(VmTrouble::Failed) };
        let report = Report::new(&situation, vm_trouble, service.status.traffic_split_ready.is_some());
        if self.is_dry_run {
            self.preview = Some(match self.blind_spot(&presence) {
                Some(problem) => Err(problem),
                None => Ok(preview(service, step.config, &situation, &writes, &report)),
            });
            return Continue(Requeue::Never);
        }
        self.conclude(step, service, report, vm_failure)
    }

    /// Writes the status, and says when to come back.
    fn conclude(
        &mut self,
        step: &mut Step,
        service: &Arc<Service>,
        report: Report,
        vm_failure: Option<&Failure>,
    ) -> ControlFlow<Action, Requeue> {
        let mut status = self.store.status(service);
        status.ingress = report.ingress;
        status.load_balancer_ready = Some(report.load_balancer_ready);
        status.traffic_split_ready = report.traffic_split_ready;
        self.store.finish(service, status)?;

        let mut warnings = Vec::from_iter(self.progress.probe_failure.clone());
        warnings.extend(report.warnings);
        self.warn_once(warnings, step.tracked);
        vm_failure.inspect(|failure| self.complain(&failure.problem));

        let failures = self.progress.attempts.failed.iter().map(|(_, failure)| failure).chain(vm_failure);
        let requeue = match retry(failures) {
            Some(retry) => retry,
            None if report.is_waiting => Requeue::Poll(POLL),
            // No watch tells when a Secret that could not be listed can be.
            None if self.progress.certificates.iter().flatten().any(|(_, read)| read.is_err()) => Requeue::Retry,
            None => {
                let next = step.tracked.resync_at.into_iter().chain(self.resend_at(step)).min();
                Requeue::Resync(step.now.until(next.unwrap_or_default()))
            }
        };
        step.tracked.is_steady = matches!(requeue, Requeue::Resync(_));
        step.tracked.load_balancer = self.progress.lookup.load_balancer().cloned();
        Continue(requeue)
    }

    /// Parses the Service, unless this version of it has been parsed.
    fn desired(&mut self, step: &Step, service: &Arc<Service>) -> Arc<Desired> {
        if let Some((parsed, desired)) = &self.progress.desired
            && parsed.asks_the_same_as(service)
        {
            return desired.clone();
        }
        let desired = Arc::new(Desired::read(service, step.config, &self.store.record));
        self.progress.desired = Some((service.clone(), desired.clone()));
        self.progress.settings = None;
        desired
    }

    /// Decides, once in a reconcile, whether it is time to read the panel again or to send everything again.
    fn check_timers(&mut self, step: &mut Step) {
        if std::mem::replace(&mut self.progress.has_checked_timers, true) {
            return;
        }
        let (now, period) = (step.now, step.config.resync_period);
        let is_resync = step.tracked.resync_at.is_none_or(|due| due <= now || due > now + period);
        if is_resync {
            // Services that started together drift apart.
            step.tracked.resync_at =
                Some(now + period.mul_f64(1.0 - fraction(&format!("{}{}", self.key.uid, now.0)) / 4.0));
        }
        let is_resend_due = self.resend_at(step).is_some_and(|due| due <= now);

        let record = &mut self.store.record;
        self.progress.expects_no_drift =
            record.unsettled_until.is_none() && !record.settings_in_doubt && !record.adopting;
        let has_settled = record.unsettled_until.take_if(|until| *until <= now).is_some();
        let must_resend = has_settled || is_resend_due || (is_resync && record.unsettled_until.is_some());
        if must_resend {
            record.doubt_all();
        }
        if is_resend_due || (record.id.is_some() && record.sent_at.is_none_or(|sent| sent > now)) {
            record.sent_at = Some(now);
        }
        record.deleting = false;

        let last_seen = step.tracked.load_balancer.as_ref();
        let last_seen = last_seen.filter(|seen| step.tracked.is_steady && record.id.as_ref() == Some(&seen.id));
        self.progress.hosts_left = last_seen.map(|seen| seen.hosts.clone());
        let needs_read =
            is_resync || must_resend || record.adopting || matches!(self.priority, Priority::Edit | Priority::Normal);
        if let Some(seen) = last_seen
            && !needs_read
        {
            self.progress.lookup = Lookup::found(seen.clone());
        }
        step.tracked.is_steady = false;
    }

    /// When everything is next sent again. Each Service has its own moment in the period, which spreads the load.
    fn resend_at(&self, step: &Step) -> Option<Timestamp> {
        let period = step.config.resend_period?;
        let earliest = self.store.record.sent_at? + period / 10;
        let (length, moment) = (millis(period).max(1), millis(period.mul_f64(fraction(&self.key.uid))));
        Some(earliest + Duration::from_millis((moment + length - earliest.0 % length) % length))
    }

    /// Sends the splits whose weights have changed, ahead of everything else.
    ///
    /// It uses only an ID that the panel has given for this Service's UID. The record alone is not enough for that,
    /// since whoever may write the Service's status could name another tenant's load balancer there.
    fn change_weights(&mut self, step: &mut Step, service: &Service, desired: &Desired) -> ControlFlow<Action> {
        let verified = step.tracked.load_balancer.as_ref().map(|seen| &seen.id);
        let Some(id) = self.store.record.id.clone().filter(|id| Some(id) == verified && !self.is_dry_run) else {
            return Continue(());
        };
        let mut choices = self.choose_splits(step, service, desired, None, true)?;
        let record = &self.store.record;
        choices.retain(|target, choice| {
            let was_set = record.splits.get(target).is_some_and(|applied| applied.shares.is_some());
            let is_new = |shares: &Vec<_>| !shares.is_empty() && !record.last_accepted_split(target, shares);
            was_set && choice.shares.as_ref().is_some_and(is_new)
        });
        let mut writes = split_writes(&choices, record, &self.progress.attempts);
        writes.retain(|write| self.progress.attempts.allows(write));
        let Some(Write::Split { target, .. }) = writes.first() else { return Continue(()) };
        self.progress.choice_being_sent = choices.remove(target);
        self.send(step, Some(&id), writes)
    }

    /// Finds out whether the panel has the load balancer, and tells the record.
    fn observe(&mut self, step: &mut Step, service: &Service) -> ControlFlow<Action, Result<Presence, Failure>> {
        let record = &mut self.store.record;
        let was_serving = record.id.is_some() || !service.status.ingress.is_empty();
        if !was_serving && !record.may_exist() {
            return Continue(Ok(Presence::Absent(Evidence::Conclusive)));
        }
        if let Some(found) = self.progress.lookup.load_balancer().filter(|found| found.hosts == step.hosts.ids) {
            found.hosts = step.hosts.ids.clone();
        }
        // A false 404 does no harm before there is an address: a create updates the load balancer that the Service has.
        let on_not_found = if was_serving { OnNotFound::FindWitness } else { OnNotFound::Believe };
        let presence = self.progress.lookup.run(&self.key.uid, on_not_found, step)?;

        let fixed_before = record.fixed.clone();
        match &presence {
            Ok(Presence::Present(have)) => {
                record.found(&have.id);
                let is_readable = self.progress.desired.as_ref().is_some_and(|(_, own)| own.lost_config.is_none());
                if record.fixed.is_empty() && is_readable {
                    record.fixed = adopted_keys(service, step.config, &have.plan);
                }
            }
            Ok(Presence::Absent(Evidence::Conclusive)) if self.progress.attempts.failed.is_empty() => {
                record.not_found();
            }
            Ok(Presence::Absent(_)) => record.doubt_all(),
            Err(_) => {}
        }
        if record.fixed != fixed_before {
            self.progress.desired = None;
        }
        Continue(presence)
    }

    fn settings(
        &mut self,
        step: &mut Step,
        service: &Service,
        desired: &Desired,
        open_ports: OpenPorts,
    ) -> ControlFlow<Action, Arc<DesiredSettings>> {
        if let Some(settings) = &self.progress.settings {
            return Continue(settings.clone());
        }
        let is_read = |read: &Certificates| read.keys().eq(&desired.secrets);
        if !self.progress.certificates.as_ref().is_some_and(is_read) {
            let had_secrets = !std::mem::replace(&mut step.tracked.secrets, desired.secrets.clone()).is_empty();
            if step.config.tls_secrets && (had_secrets || !desired.secrets.is_empty()) {
                return Break(Action::ReadSecrets(desired.secrets.clone()));
            }
            let fault = "ssl-mode: secret is switched off; set the chart's value tlsSecrets, or pass --tls-secrets";
            let switched_off =
                |name: &String| (name.clone(), Ok(Certificate { pair: None, fault: Some(fault.into()) }));
            self.progress.certificates = Some(desired.secrets.iter().map(switched_off).collect());
        }
        let certificates = self.progress.certificates.get_or_insert_default();
        let settings =
            DesiredSettings::read(desired, service, step.config, &self.store.record, certificates, open_ports);
        Continue(self.progress.settings.insert(Arc::new(settings)).clone())
    }

    /// Reads the VM if private addresses matter. Returns whether they do and there is no token to read it with.
    fn read_vm(&mut self, step: &Step, desired: &Desired, have: Option<&LoadBalancer>) -> ControlFlow<Action, bool> {
        let Some(have) = have.filter(|have| !have.is_provisioning()) else { return Continue(false) };
        let needs_vm = desired.addressing.as_ref().is_some_and(|addressing| addressing.needs_vm(have.public_ip));
        if !step.config.has_account {
            return Continue(needs_vm);
        }
        let record = &mut self.store.record;
        match &self.progress.vm {
            None if needs_vm || !record.added.is_empty() => return Break(Action::GetVm { id: have.id.clone() }),
            Some(Ok(Some(vm))) if record.unsettled_until.is_none() => {
                record.added.retain(|own| vm.addresses.contains(own));
            }
            _ => {}
        }
        Continue(false)
    }

    /// `settings` is `None` if they have not been worked out.
    fn choose_splits(
        &mut self,
        step: &Step,
        service: &Service,
        desired: &Desired,
        settings: Option<&DesiredSettings>,
        exists: bool,
    ) -> ControlFlow<Action, Choices> {
        let record = &mut self.store.record;
        if exists && record.adopting {
            // Of a load balancer that is new to us, we cannot say that its traffic goes to the Service's own pods.
            for target in desired.splits.wanted.keys() {
                record.splits.entry(target.clone()).or_default();
            }
        }
        let record = &self.store.record;
        let mut resolved = Resolved::new(&desired.splits, service, record, step.cluster);
        if let Some(Ok(settings)) = settings.map(|own| &own.settings) {
            let is_in_force = !exists || record.has_settings(settings);
            resolved.retire(|target| {
                !settings.routes_to(target) && (is_in_force || desired.splits.wanted.contains_key(target))
            });
        }
        let names = resolved.to_probe();
        if exists && !names.iter().all(|name| self.progress.probed.contains(*name)) {
            self.progress.probed = names.into_iter().map(str::to_owned).collect();
            return Break(Action::ListReadyPods(self.progress.probed.clone()));
        }
        Continue(resolved.choose(if exists { &self.progress.ready } else { const { &BTreeSet::new() } }))
    }

    fn report_failed_lookup(
        &mut self,
        step: &mut Step,
        service: &Arc<Service>,
        desired: &Desired,
        failure: &Failure,
    ) -> ControlFlow<Action, Requeue> {
        let problem = failure.problem.clone().during("read the load balancer");
        if self.is_dry_run {
            self.preview = Some(Err(problem));
            return Continue(Requeue::Never);
        }
        let exists = self.store.record.id.is_some();
        let choices = self.choose_splits(step, service, desired, None, exists)?;
        let mut status = self.store.status(service);
        status.load_balancer_ready = Some(if exists || !status.ingress.is_empty() {
            Condition::unknown(problem.clone())
        } else {
            Condition::not_ready(problem.clone())
        });
        let (record, attempts) = (&self.store.record, &self.progress.attempts);
        status.traffic_split_ready =
            split_condition(&desired.splits, &choices, record, attempts, status.traffic_split_ready.is_some());
        self.store.finish(service, status)?;

        if problem.reason == UNCONFIRMED {
            self.notices.push(Notice::UnconfirmedNotFound);
        }
        self.complain(&problem);
        Continue(retry([failure]).unwrap_or(Requeue::Retry))
    }

    fn pause(&mut self, step: &mut Step, service: &Arc<Service>) -> ControlFlow<Action, Requeue> {
        if self.is_dry_run {
            self.preview = Some(Ok(vec!["is paused, and would be left alone".into()]));
            return Continue(Requeue::Never);
        }
        // An operator may change anything meanwhile.
        if self.store.record.may_exist() {
            self.store.record.distrust();
        }
        let paused = Problem::new("Paused", "the load balancer is left alone until the annotation paused is removed");
        self.stand_back(step, service, Condition::not_ready(paused.clone()), paused)
    }

    pub(super) fn leave_alone(&mut self, step: &mut Step, service: &Arc<Service>) -> ControlFlow<Action, Requeue> {
        let message = format!(
            "the controller no longer serves the class {}, so the load balancer is left as it is; set \
             --load-balancer-class back, or delete the Service",
            service.class()
        );
        let problem = Problem::new("ClassNotServed", message);
        if self.is_dry_run {
            self.preview = Some(Ok(vec![format!("warning: {problem}")]));
            return Continue(Requeue::Never);
        }
        self.warn_once(vec![problem.clone()], step.tracked);
        self.stand_back(step, service, Condition::unknown(problem.clone()), problem)
    }

    /// Says that the load balancer is not being looked after, and why.
    fn stand_back(
        &mut self,
        step: &mut Step,
        service: &Arc<Service>,
        ready: Condition,
        why: Problem,
    ) -> ControlFlow<Action, Requeue> {
        step.tracked.is_steady = false;
        let mut status = self.store.status(service);
        status.load_balancer_ready = Some(ready);
        if let Some(split_ready) = &mut status.traffic_split_ready {
            *split_ready = Condition::unknown(why);
        }
        self.store.finish(service, status)?;
        Continue(Requeue::Never)
    }

    /// A read that failed or proved nothing, so that a dry run cannot tell what would happen.
    fn blind_spot(&self, presence: &Presence) -> Option<Problem> {
        if matches!(presence, Presence::Absent(Evidence::InstanceOnly)) {
            let message =
                "the panel shows neither this load balancer nor any other; if it is gone, it would be made again";
            return Some(Problem::new(UNCONFIRMED, message));
        }
        let secret = self.progress.certificates.iter().flatten().find_map(|(_, read)| read.clone().err());
        let vm = self.progress.vm.clone().and_then(Result::err).map(|failure| failure.problem);
        secret.or(vm).or_else(|| self.progress.probe_failure.clone())
    }
}

/// A number in `0..1` that depends on nothing but `text`.
fn fraction(text: &str) -> f64 {
    f64::from(digest(text)) / 2f64.powi(32)
}
