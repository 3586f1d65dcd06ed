//! The splits that a Service asks for, in a form that does not say where they were written.

use std::collections::{BTreeMap, BTreeSet};

use hypervisor_annotations::{Annotations, Entry, Key, Match};

use crate::split::{Child, Target};
use crate::{Problem, Record, Service};

#[derive(Clone, Debug, Default)]
pub(crate) struct DesiredSplits {
    /// The children of each are sorted by name. A target that is neither here nor `unclear` is to have no split.
    pub wanted: BTreeMap<Target, Vec<Child>>,
    /// The targets in the record whose fate a mistake hides. They keep what they have.
    pub unclear: BTreeSet<Target>,
    /// That mistake.
    pub refused: Option<Problem>,
    /// The targets in the record whose port or rule the Service no longer has. Traffic goes on arriving there until the
    /// panel has taken the settings, so they keep what they have until then.
    pub leaving: BTreeSet<Target>,
}

impl DesiredSplits {
    pub fn read(service: &Service, annotations: &Annotations, record: &Record) -> Self {
        let written = annotations.splits();
        let mut splits = Self { refused: Problem::listing("InvalidSplit", &written.refused), ..Self::default() };
        for split in &written.sound {
            let child =
                |own: &hypervisor_annotations::Child| Child { service: own.service.clone(), weight: own.weight };
            let mut children: Vec<_> = split.children.iter().map(child).collect();
            children.sort_by(|a, b| a.service.cmp(&b.service));
            splits.wanted.insert(Target::new(split.port, split.matcher.as_ref()), children);
        }
        let is_unclear = |target: &&Target| written.is_unclear(target.port, target.matcher().as_ref());
        splits.unclear = record.splits.keys().filter(is_unclear).cloned().collect();
        if !splits.unclear.is_empty() && splits.refused.is_none() {
            splits.refused = Some(Problem::new("InvalidSplit", "the Service's class is unknown"));
        }
        let rules = rules(annotations);
        let is_leaving = |target: &&Target| {
            let lacks_rule = target.rule.is_some() && rules.as_ref().is_some_and(|rules| !rules.contains(*target));
            lacks_rule || service.spec.tcp_ports().all(|port| port.port != target.port)
        };
        splits.leaving = record.splits.keys().filter(is_leaving).cloned().collect();
        splits
    }

    /// Nothing can be told of what is wanted, so every split stays as it is.
    pub fn unreadable(problem: &Problem, record: &Record) -> Self {
        Self {
            unclear: record.splits.keys().cloned().collect(),
            refused: (!record.splits.is_empty()).then(|| problem.clone()),
            ..Self::default()
        }
    }
}

/// The routing rules. `None` if the Service does not say which it has, so that the panel keeps those that it had.
pub(super) fn rules(annotations: &Annotations) -> Option<BTreeSet<Target>> {
    if !annotations.get(Key::RoutingRules).is_some_and(Entry::is_valid) {
        return None;
    }
    let targets = annotations.rules().iter().filter_map(|rule| {
        let matcher = Match { kind: rule.kind?.value, value: rule.value.as_ref()?.value.clone() };
        Some(Target::new(rule.port?.value, Some(&matcher)))
    });
    Some(targets.collect())
}
