//! Decides which policies apply to a request, runs them and merges what they find. `serve`, `check` and `policy test`
//! all judge through here. It knows no annotation and does no I/O.

mod built_in;
mod policy;
mod ratchet;
mod verdict;

use std::sync::Arc;

use kube::core::{Selector, SelectorExt};

pub use self::{
    built_in::{BUILT_IN_NAMES, BuiltIns},
    policy::{Policy, Run},
    verdict::{Excuse, Finding, POLICY_FAILED, Verdict},
};
use crate::{
    facts::Facts,
    host::{Budget, LoadError, Module},
    service::Request,
    shipping::resource::{AnnotationPolicySpec, Mode},
};

/// What one AnnotationPolicy amounts to. Building it can fail; putting it in force cannot.
#[derive(Clone)]
pub struct Entry {
    name: Arc<str>,
    /// Absent if it is disabled.
    policy: Option<Arc<Policy>>,
    /// The built-in of the same name.
    built_in: Option<Arc<Policy>>,
    /// Where that built-in gives way.
    displaced: Reach,
}

#[derive(Clone)]
enum Reach {
    Nowhere,
    Namespaces(Selector),
    Everywhere,
}

impl Entry {
    /// `module` is the one that `spec.module` names, or one to use in its place. A disabled policy needs none.
    pub fn new(
        name: &str,
        spec: &AnnotationPolicySpec,
        module: Option<Module>,
        built_ins: &BuiltIns,
    ) -> Result<Self, LoadError> {
        let shipped = module.is_some() || spec.module.is_some();
        let module = module.or_else(|| built_ins.get(name).filter(|_| !shipped).cloned());
        let policy = match module {
            _ if spec.mode == Mode::Disabled && shipped => None,
            None => return Err(LoadError::NoModule(name.to_owned())),
            Some(_) if spec.mode == Mode::Disabled => None,
            Some(module) => Some(Arc::new(Policy::new(name, module, spec)?)),
        };
        let built_in = if shipped {
            Policy::understudy(name, spec, built_ins)
        } else {
            built_ins.get(name).map(|module| Policy::plain(name, module.clone()))
        };
        let displaced = if shipped && spec.mode != Mode::Enforce {
            Reach::Nowhere
        } else {
            spec.selector()?.map_or(Reach::Everywhere, Reach::Namespaces)
        };
        Ok(Self { name: name.into(), policy, built_in: built_in.map(Arc::new), displaced })
    }

    fn of_built_in(name: &str, module: &Module) -> Self {
        let built_in = Some(Arc::new(Policy::plain(name, module.clone())));
        Self { name: name.into(), policy: None, built_in, displaced: Reach::Nowhere }
    }

    /// The policy that the AnnotationPolicy describes, unless it is disabled.
    pub fn policy(&self) -> Option<&Arc<Policy>> {
        self.policy.as_ref()
    }

    fn applicable(&self, namespace: &str, facts: &Facts) -> impl Iterator<Item = &Arc<Policy>> + use<'_> {
        let displaced = match &self.displaced {
            Reach::Nowhere => false,
            Reach::Namespaces(selector) => selector.matches(&facts.cluster.selectable_labels(namespace)),
            Reach::Everywhere => true,
        };
        let built_in = self.built_in.as_ref().filter(|_| !displaced);
        built_in.into_iter().chain(self.policy.as_ref().filter(|policy| policy.selects(namespace, facts)))
    }
}

/// Every policy in force: the built-ins first, then the others by name. Cheap to clone.
#[derive(Clone)]
pub struct Engine {
    built_ins: BuiltIns,
    entries: Vec<Entry>,
}

impl Engine {
    /// The built-ins alone, enforcing.
    pub fn new(built_ins: BuiltIns) -> Self {
        let entries = built_ins.iter().map(|(name, module)| Entry::of_built_in(name, module)).collect();
        Self { built_ins, entries }
    }

    pub fn built_ins(&self) -> &BuiltIns {
        &self.built_ins
    }

    /// Puts an AnnotationPolicy in force, in place of any of the same name.
    pub fn put(&mut self, entry: Entry) {
        if let Some(earlier) = self.entries.iter_mut().find(|earlier| earlier.name == entry.name) {
            *earlier = entry;
        } else {
            self.entries.push(entry);
            self.entries[BUILT_IN_NAMES.len()..].sort_by(|a, b| a.name.cmp(&b.name));
        }
    }

    /// Forgets an AnnotationPolicy. A built-in of its name enforces again.
    pub fn remove(&mut self, name: &str) {
        match self.built_ins.get(name) {
            Some(module) => self.put(Entry::of_built_in(name, module)),
            None => self.entries.retain(|entry| &*entry.name != name),
        }
    }

    /// The policies that judge Services in `namespace`.
    pub fn applicable<'a>(&'a self, namespace: &'a str, facts: &'a Facts) -> impl Iterator<Item = &'a Arc<Policy>> {
        self.entries.iter().flat_map(move |entry| entry.applicable(namespace, facts))
    }

    pub fn review(&self, request: &Request, facts: &Facts) -> Verdict {
        let policies = self.applicable(&request.object.service.namespace, facts);
        Verdict { runs: policies.map(|policy| policy.run(request, facts, Budget::Full)).collect() }
    }
}
