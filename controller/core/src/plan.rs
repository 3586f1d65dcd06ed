//! Compares what is desired with what the panel shows and what was last applied, and lists the writes that are left.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use crate::desired::{Desired, DesiredSettings};
use crate::hosts::{HostSet, Hosts};
use crate::panel::{Failure, FailureKind, LoadBalancer, Vm, Write};
use crate::record::Record;
use crate::service::Ingress;
use crate::settings::Settings;
use crate::split::Target;
use crate::traffic::{Choice, Choices};

/// All that a plan and a status rest on.
pub(crate) struct Situation<'a> {
    /// The UID that the panel knows the load balancer by.
    pub uid: &'a str,
    pub desired: &'a Desired,
    pub settings: &'a DesiredSettings,
    pub hosts: &'a Hosts,
    pub choices: &'a Choices,
    pub record: &'a Record,
    /// `None` means that the panel does not show one. A failed read never gets here.
    pub load_balancer: Option<&'a LoadBalancer>,
    /// Read only when private addresses matter.
    pub vm: Option<&'a Vm>,
    /// The addresses in the Service's status.
    pub published: &'a [Ingress],
    pub attempts: &'a Attempts,
}

/// What one reconcile has tried, so that it comes to an end whatever the panel does.
#[derive(Debug, Default)]
pub(crate) struct Attempts {
    pub failed: Vec<(Write, Failure)>,
    /// The writes that succeeded and whose effect the record cannot show.
    pub done: Vec<Write>,
    /// The hosts that the last successful write asked for.
    pub hosts: Option<HostSet>,
}

impl Situation<'_> {
    /// The writes that are left, in order. Later ones may change with the outcome of the first.
    pub fn writes(&self) -> Vec<Write> {
        let mut writes = Vec::new();
        if let Some(have) = self.load_balancer {
            writes.extend(self.address_write());
            writes.extend(self.hosts_write(have));
            // If clearing a rule's split should harm the rule, the update that follows puts it back.
            writes.extend(self.unlisted_targets().map(Write::ClearUnlisted));
            writes.extend(self.update(have));
        } else if let Some(create) = self.create().filter(|create| self.attempts.allows(create)) {
            writes.push(create);
        } else {
            return writes;
        }
        // Splits go last, since the other writes may wipe them and they need the hosts, ports and rules.
        writes.retain(|write| self.attempts.allows(write));
        let mut record = Cow::Borrowed(self.record);
        for write in &writes {
            record.to_mut().note(write);
        }
        let splits = split_writes(self.choices, &record, self.attempts);
        writes.extend(splits.into_iter().filter(|write| self.attempts.allows(write)));
        writes
    }

    /// Whether every place where somebody else may have left a split has been dealt with.
    pub fn is_adopted(&self) -> bool {
        self.adoptable_settings().is_some() && self.unlisted_targets().next().is_none()
    }

    /// The settings, if it can be told from them where the load balancer is to have no split.
    fn adoptable_settings(&self) -> Option<&Arc<Settings>> {
        if !self.record.adopting || self.load_balancer.is_none() || self.desired.splits.refused.is_some() {
            return None;
        }
        self.settings.settings.as_ref().ok()
    }

    fn unlisted_targets(&self) -> impl Iterator<Item = Target> {
        let targets = self.adoptable_settings().into_iter().flat_map(|settings| settings.targets());
        targets.filter(|target| {
            !self.choices.contains_key(target) && !self.attempts.done.contains(&Write::ClearUnlisted(target.clone()))
        })
    }

    /// A load balancer is not made until it can start with the splits that it should have.
    fn create(&self) -> Option<Write> {
        let settings = self.settings.settings.clone().ok()?;
        if self.desired.splits.refused.is_some() || self.choices.values().any(|choice| choice.obstacle.is_some()) {
            return None;
        }
        let replaces = self.record.lost.clone().or_else(|| self.record.id.clone());
        Some(Write::Create { uid: self.uid.to_owned(), settings, hosts: self.hosts.ids.clone(), replaces })
    }

    fn address_write(&self) -> Option<Write> {
        let (vm, pinned) = (self.vm?, self.desired.addressing.as_ref()?.private_address);
        let is_spare = |address: &IpAddr| {
            vm.addresses.contains(address)
                && vm.primary != Some(*address)
                && pinned != Some(*address)
                && !self.published.iter().any(|ingress| ingress.address() == Some(*address))
        };
        let write = match pinned {
            Some(address) if !vm.addresses.contains(&address) => Write::AddAddress(address),
            _ => Write::ReleaseAddress(self.record.added.iter().copied().find(is_spare)?),
        };
        (!self.attempts.done.contains(&write)).then_some(write)
    }

    fn hosts_write(&self, have: &LoadBalancer) -> Option<Write> {
        let want = &self.hosts.ids;
        if !self.hosts.is_intended() || *want == have.hosts || self.attempts.hosts.as_ref() == Some(want) {
            return None;
        }
        // A VM that is still being made may not list what it was given.
        if have.is_provisioning() && have.hosts.is_empty() {
            return None;
        }
        Some(Write::Hosts {
            assign: want.difference(&have.hosts).cloned().collect(),
            remove: have.hosts.difference(want).cloned().collect(),
        })
    }

    fn update(&self, have: &LoadBalancer) -> Option<Write> {
        let want = self.settings.settings.as_ref().ok()?;
        let update = Write::Update(want.clone());
        if !self.record.has_settings(want) {
            return Some(update);
        }
        let has_ports = want.tcp_ports() == have.ports || (have.is_provisioning() && have.ports.is_empty());
        (!has_ports && !self.attempts.done.contains(&update)).then_some(update)
    }
}

/// A write for each target that is not known to have what was chosen for it.
pub(crate) fn split_writes(choices: &Choices, record: &Record, attempts: &Attempts) -> Vec<Write> {
    choices.iter().filter_map(|(target, choice)| split_write(target, choice, record, attempts)).collect()
}

fn split_write(target: &Target, choice: &Choice, record: &Record, attempts: &Attempts) -> Option<Write> {
    let shares = choice.shares.as_ref()?;
    if record.has_split(target, shares) {
        return None;
    }
    let write = Write::Split { target: target.clone(), shares: shares.clone() };
    // A NodePort that another Service may be given has to go, even if the panel takes no split of zeros.
    let is_drained = !choice.dropped.is_empty() && shares.iter().all(|share| share.weight == 0);
    if is_drained && attempts.was_refused(&write) {
        return Some(Write::Split { target: target.clone(), shares: Vec::new() });
    }
    Some(write)
}

impl Attempts {
    /// A write that has failed is left to the next reconcile. So is one that would only wait for the same trouble.
    pub fn allows(&self, write: &Write) -> bool {
        !self.failed.iter().any(|(failed, failure)| match (failure.kind, failed, write) {
            (FailureKind::Throttled(_), ..) | (_, Write::Create { .. }, Write::Create { .. }) => true,
            (FailureKind::Refused, ..) => failed == write,
            (_, Write::Split { .. }, Write::Split { .. }) | (_, Write::ClearUnlisted(_), Write::ClearUnlisted(_)) => {
                true
            }
            _ => failed == write,
        })
    }

    fn was_refused(&self, write: &Write) -> bool {
        self.failed.iter().any(|(failed, failure)| failed == write && failure.kind == FailureKind::Refused)
    }

    /// The first failure of a split, or of clearing one.
    pub fn split_failure(&self) -> Option<&(Write, Failure)> {
        self.failed.iter().find(|(write, _)| is_of_split(write))
    }

    /// The first failure of any other write.
    pub fn other_failure(&self) -> Option<&(Write, Failure)> {
        self.failed.iter().find(|(write, _)| !is_of_split(write))
    }
}

pub(crate) fn is_of_split(write: &Write) -> bool {
    matches!(write, Write::Split { .. } | Write::ClearUnlisted(_))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Problem;

    #[test]
    fn a_failure_holds_back_only_the_writes_that_would_meet_the_same_trouble() {
        let target = |port| Target { port, rule: None };
        let split = |port| Write::Split { target: target(port), shares: Vec::new() };
        let clear = |port| Write::ClearUnlisted(target(port));
        let create = |uid: &str| Write::Create {
            uid: uid.into(),
            settings: Arc::default(),
            hosts: HostSet::default(),
            replaces: None,
        };
        for (failed, kind, next, is_allowed) in [
            (split(80), FailureKind::Refused, split(80), false),
            (split(80), FailureKind::Refused, split(443), true),
            (split(80), FailureKind::Unanswered, split(443), false),
            (split(80), FailureKind::Unanswered, Write::Delete, true),
            (clear(80), FailureKind::NotSent, clear(443), false),
            (clear(80), FailureKind::NotSent, split(443), true),
            (Write::Delete, FailureKind::NotSent, Write::Delete, false),
            (create("a"), FailureKind::Refused, create("b"), false),
            (Write::Delete, FailureKind::Throttled(Duration::ZERO), split(80), false),
        ] {
            let case = format!("{next} after {kind:?} of {failed}");
            let attempts = Attempts {
                failed: vec![(failed, Failure { kind, problem: Problem::new("A", "") })],
                ..Attempts::default()
            };
            assert_eq!(attempts.allows(&next), is_allowed, "{case}");
            assert_eq!(
                attempts.was_refused(&next),
                case.starts_with("clear the split of port 80 after Refused"),
                "{case}"
            );
        }
    }
}
