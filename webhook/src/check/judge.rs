//! Has the engine judge each Service, with the right other Services around it.

use std::collections::HashMap;

use super::{
    clusters::{self, Step},
    diagnostic::{Diagnostic, Identity},
    inventory::{Inventory, Service},
};
use crate::{engine::Engine, facts::Facts, service::Request};

pub struct Judge<'a> {
    facts: &'a Facts,
    /// What the cluster holds where no manifest says otherwise. It is empty without `--cluster`.
    live: &'a Inventory,
    live_by_name: HashMap<Identity, &'a Service>,
    /// How many Services the policies have seen.
    pub checked: usize,
}

impl<'a> Judge<'a> {
    pub fn new(facts: &'a Facts, live: &'a Inventory) -> Self {
        for service in &live.services {
            facts.cluster.put_service(service.object.service.clone());
        }
        let live_by_name = live.services.iter().map(|service| (service.identity(), service)).collect();
        Self { facts, live, live_by_name, checked: 0 }
    }

    /// The findings of each Service of `inventory`. Namespaces that it does not declare have the labels of `plain`.
    pub fn manifests(&mut self, engine: &Engine, inventory: &Inventory, plain: &Inventory) -> Vec<Vec<Diagnostic>> {
        self.declare_namespaces(&[plain, inventory]);
        let services = &inventory.services;
        let mut verdicts = vec![Vec::new(); services.len()];
        let keys: Vec<_> = services.iter().map(|service| (service.path(), service.identity())).collect();
        for step in clusters::plan(&keys) {
            match step {
                Step::Add(index) => self.add(&services[index]),
                Step::Remove(index) => self.remove(&services[index]),
                Step::Judge(index) => verdicts[index] = self.judge(engine, &services[index]),
            }
        }
        verdicts
    }

    /// The findings of the live Services that no manifest replaces, as they would be with the manifests applied.
    pub fn live_services(&mut self, engine: &Engine, manifests: &[&Service], plain: &Inventory) -> Vec<Diagnostic> {
        self.declare_namespaces(&[plain]);
        let first: HashMap<_, _> = manifests.iter().rev().map(|service| (service.identity(), *service)).collect();
        for service in first.values() {
            self.add(service);
        }
        let untouched = self.live.services.iter().filter(|service| !first.contains_key(&service.identity()));
        let findings = untouched.flat_map(|service| self.judge(engine, service)).collect();
        for service in first.values() {
            self.remove(service);
        }
        findings
    }

    fn declare_namespaces(&self, inventories: &[&Inventory]) {
        self.facts.cluster.retain_namespaces(|_| false);
        for (name, labels) in [self.live].iter().chain(inventories).flat_map(|inventory| &inventory.namespaces) {
            self.facts.cluster.put_namespace(name, labels.clone());
        }
    }

    fn add(&self, service: &Service) {
        self.facts.cluster.put_service(service.object.service.clone());
    }

    fn remove(&self, service: &Service) {
        match self.live_by_name.get(&service.identity()) {
            Some(live) => self.add(live),
            None => self.facts.cluster.remove_service(&service.object.service.namespace, &service.object.service.name),
        }
    }

    fn judge(&mut self, engine: &Engine, service: &Service) -> Vec<Diagnostic> {
        let request = match &service.stored {
            Some(stored) => Request::update(stored.clone(), service.object.clone()),
            None => Request::create(service.object.clone()),
        };
        if !request.is_reviewed(&self.facts.installation) {
            return Vec::new();
        }
        self.checked += 1;
        let verdict = engine.review(&request, self.facts);
        let audited = verdict.audited().map(|finding| Diagnostic::found(finding, service).audited());
        verdict.findings().map(|finding| Diagnostic::found(finding, service)).chain(audited).collect()
    }
}
