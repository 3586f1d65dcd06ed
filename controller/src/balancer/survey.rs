//! Reads all that a plan rests on. It writes nothing, so a dry run can share it.

use std::collections::BTreeSet;
use std::sync::Arc;

use hypervisor_annotations::{Annotations, Key};

use super::certificates::{Certificate, Certificates};
use super::desired::{Desired, Inputs, Reach, adopted_keys};
use super::plan::{Observed, Planner};
use super::record::Record;
use super::report::Failures;
use super::{Pass, private_address};
use crate::cluster::Service;
use crate::problem::Problem;
use crate::queue::Priority;
use crate::witness::{look_up, unless_not_found};

impl Pass<'_> {
    pub(super) fn is_paused(&self, service: &Service) -> bool {
        self.context.annotations(service).flag(Key::Paused) == Some(true)
    }

    /// The failures are those that leave the rest of the plan sound.
    pub(super) async fn survey(&self, service: &Service, mut record: Record) -> Result<(Planner, Failures), Problem> {
        let annotations = self.context.annotations(service);
        let mut observed =
            self.observe(service, &record).await.map_err(|problem| problem.during("read the load balancer"))?;
        match &observed {
            Some(have) => {
                record.found(&have.id);
                if record.fixed.is_empty() {
                    record.fixed = adopted_keys(&annotations, &have.plan);
                }
            }
            None => record.absent(),
        }
        let created_with = record.fixed.clone();
        let annotations = annotations.held_to(&created_with);
        let certificates = self.certificates(&annotations).await?;

        // From here until the children are remembered nothing is awaited, so that no change to one is missed.
        let mut children = BTreeSet::new();
        let hosts = self.owner.hosts();
        let inputs = Inputs {
            service,
            annotations: &annotations,
            record: &record,
            observed: observed.as_ref(),
            hosts,
            certificates: &certificates,
        };
        let desired = Desired::parse(inputs, |name| {
            children.insert(name.to_owned());
            self.context
                .services
                .get(&self.key.namespace, name)
                .filter(|child| !child.deleting || name == self.key.name)
        });
        self.owner.memories.update(self.key, |memory| memory.children = children);

        let mut failures = Failures::default();
        let needs_vm = desired.reach.as_ref().is_some_and(Reach::needs_vm);
        if self.panel.account.is_none() {
            failures.no_account = needs_vm.then(private_address::no_account_token);
        } else if let Some(have) =
            observed.as_mut().filter(|have| !have.provisioning && (needs_vm || !record.added.is_empty()))
        {
            match private_address::read(&self.panel, &have.id).await {
                Ok(vm) => have.vm = vm,
                Err(problem) => failures.load_balancer = Some(problem),
            }
        }

        let published = if observed.is_some() { service.ingress.clone() } else { Vec::new() };
        let mut planner = Planner::new(desired, record, observed, published);
        if planner.observed.is_some() {
            let changing = planner.desired.splits.to_probe(&planner.record);
            planner.ready = self.context.cluster.with_ready_pods(&self.key.namespace, &changing).await?;
        }
        Ok((planner, failures))
    }

    async fn observe(&self, service: &Service, record: &Record) -> Result<Option<Observed>, Problem> {
        let (api, uid) = (&self.panel.api, &self.key.uid);
        let shown = if record.id.is_some() || !service.ingress.is_empty() {
            look_up(self.context, api, uid, || api.load_balancer(uid)).await?
        } else if record.may_exist() {
            // A false 404 does no harm here: a create updates the load balancer that the Service has.
            unless_not_found(api.load_balancer(uid).await)?
        } else {
            None
        };
        Ok(shown.map(|shown| Observed::new(shown, &self.owner.hosts().ids)))
    }

    async fn certificates(&self, annotations: &Annotations<'_>) -> Result<Certificates, Problem> {
        let names: BTreeSet<_> = annotations.tls_secrets().into_iter().map(|used| used.name).collect();
        self.owner.memories.update(self.key, |memory| memory.secrets.retain(|name, _| names.contains(name)));
        let mut certificates = Certificates::new();
        for name in names {
            let certificate = self.certificate(&name).await?;
            certificates.insert(name, certificate);
        }
        Ok(certificates)
    }

    async fn certificate(&self, name: &str) -> Result<Certificate, Problem> {
        if !self.context.flags.tls_secrets {
            let fault = "ssl-mode: secret is switched off; set the chart's value tlsSecrets, or pass --tls-secrets";
            return Ok(Certificate { pair: None, fault: Some(fault.into()) });
        }
        let (namespace, secret) = (self.key.namespace.clone(), name.to_owned());
        // The memories own the watch that owns this.
        let (memories, queue) = (Arc::downgrade(&self.owner.memories), self.owner.queue.clone());
        let changed = move || {
            for key in memories.upgrade().iter().flat_map(|all| all.users_of_secret(&namespace, &secret)) {
                queue.push(key, Priority::Edit);
            }
        };
        let watch = self.owner.secrets.watch(&self.context.cluster, &self.key.namespace, name, changed).await?;
        self.owner.memories.update(self.key, |memory| memory.secrets.insert(name.to_owned(), watch.clone()));
        Ok(watch.certificate())
    }
}
