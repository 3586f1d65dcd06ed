//! Traffic splits: children resolved to NodePorts, and the choice of what each port and rule gets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use hypervisor_annotations::{Annotations, Child, Match, MatchKind, Port};
use serde::{Deserialize, Serialize};

use super::record::{Applied, Doubt, Record};
use crate::cluster::Service;
use crate::problem::Problem;

/// What one split divides: a port's default traffic, or that of one routing rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub port: u16,
    /// The rule's kind of match, and its value.
    pub rule: Option<(String, String)>,
}

/// One child's part in a split.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "ShareRow", into = "ShareRow")]
pub struct Share {
    pub service: String,
    pub weight: u16,
    pub node_port: u16,
    pub health_check_port: Option<u16>,
}

type ShareRow = (String, u16, u16, Option<u16>);

/// The splits that a Service asks for.
#[derive(Clone, Debug, Default)]
pub struct Splits {
    pub wanted: BTreeMap<Target, Wanted>,
    /// Mistakes in the annotations.
    pub refused: Option<Problem>,
    /// Splits in force whose fate those mistakes hide.
    unclear: BTreeSet<Target>,
    /// The NodePorts in the record that their children still hold.
    held: BTreeSet<(String, u16)>,
    parent: String,
}

#[derive(Clone, Debug)]
pub struct Wanted {
    /// As written, sorted by name.
    pub weights: Vec<Child>,
    pub shares: Result<Vec<Share>, Problem>,
}

/// What one target is to have now.
#[derive(Debug, Default)]
pub struct Choice {
    /// Empty for no split. `None` leaves alone a split that we know nothing of.
    pub shares: Option<Vec<Share>>,
    /// Why that is not what the Service asks for.
    pub obstacle: Option<Problem>,
    /// Children that are left out since they no longer hold their NodePort.
    pub dropped: Vec<Share>,
}

/// The reason of a change that waits for a ready pod.
pub const HELD: &str = "NoReadyPods";

impl Splits {
    /// `find` gives a Service of the parent's namespace. It is asked for every one that the result depends on.
    pub fn read(
        parent: &Service,
        annotations: &Annotations,
        record: &Record,
        mut find: impl FnMut(&str) -> Option<Arc<Service>>,
    ) -> Self {
        let written = annotations.splits();
        let mut splits = Self { parent: parent.id.name.clone(), ..Self::default() };
        splits.refused = Problem::listing("InvalidSplit", &written.refused);
        for split in &written.sound {
            let Some(port) = parent.spec.tcp_ports().find(|port| port.port == split.port) else { continue };
            let mut weights = split.children.clone();
            weights.sort_by(|a, b| a.service.cmp(&b.service));
            let (mut shares, mut causes) = (Vec::new(), Vec::new());
            for child in &weights {
                match resolve(port, child, find(&child.service).as_deref()) {
                    Ok(share) => shares.push(share),
                    // A drained child must never stand in the way of a rollback.
                    Err(_) if child.weight == 0 => {}
                    Err(cause) => causes.push(cause),
                }
            }
            let shares = Problem::listing("UnresolvedChild", causes).map_or(Ok(shares), Err);
            splits.wanted.insert(Target::new(split.port, split.matcher.as_ref()), Wanted { weights, shares });
        }
        for (target, applied) in &record.splits {
            if written.is_unclear(target.port, target.matcher().as_ref()) {
                splits.unclear.insert(target.clone());
            }
            for share in applied.candidates().flatten() {
                let holds =
                    |child: Arc<Service>| child.spec.tcp_ports().any(|port| port.node_port == Some(share.node_port));
                if find(&share.service).is_some_and(holds) {
                    splits.held.insert((share.service.clone(), share.node_port));
                }
            }
        }
        splits
    }

    /// Why a new load balancer could not start with the splits that it should have.
    pub fn obstacle(&self) -> Option<Problem> {
        self.refused.clone().or_else(|| self.wanted.values().find_map(|wanted| wanted.shares.clone().err()))
    }

    /// The targets that have a split or should have one.
    pub fn targets<'a>(&'a self, record: &'a Record) -> BTreeSet<&'a Target> {
        self.wanted.keys().chain(record.splits.keys()).collect()
    }

    /// The Services whose pods [`Self::choose`] must know of. There are none unless a split is changing.
    pub fn to_probe<'a>(&'a self, record: &'a Record) -> BTreeSet<&'a str> {
        let mut names = BTreeSet::new();
        for target in self.targets(record) {
            let mut sides = candidates(record.splits.get(target));
            sides.extend(self.goal(target).and_then(Result::ok));
            if sides.windows(2).any(|pair| pair[0] != pair[1]) {
                names.extend(sides.into_iter().flat_map(|shares| self.receivers(shares)));
            }
        }
        names
    }

    /// `ready` holds the Services that have a ready pod.
    pub fn choose(&self, target: &Target, record: &Record, ready: &BTreeSet<String>) -> Choice {
        let serves = |shares: &[Share]| self.receivers(shares).any(|name| ready.contains(name));
        let is_held = |share: &Share| self.held.contains(&(share.service.clone(), share.node_port));
        let present: Vec<(Vec<_>, Vec<_>)> = candidates(record.splits.get(target))
            .into_iter()
            .map(|shares| shares.iter().cloned().partition(is_held))
            .collect();
        // A split that has lost every child sends traffic nowhere, and not to the Service's own pods.
        let serving = present.iter().find(|(kept, dropped)| (!kept.is_empty() || dropped.is_empty()) && serves(kept));

        let obstacle = match self.goal(target) {
            Some(Ok(goal)) if serving.is_none() || serves(goal) => {
                return Choice { shares: Some(goal.to_vec()), ..Choice::default() };
            }
            Some(Ok(goal)) => {
                let names = self.receivers(goal).collect::<Vec<_>>().join(" or ");
                let change = if goal.is_empty() { "removal of the split" } else { "change of the split" };
                Some(Problem::new(HELD, format!("the {change} is held until a pod of {names} is ready")))
            }
            Some(Err(problem)) => Some(problem.clone()),
            None => {
                self.refused.clone().or_else(|| Some(Problem::new("InvalidSplit", "the Service's class is unknown")))
            }
        };
        let (shares, dropped) = serving.or(present.first()).cloned().unzip();
        Choice { shares, obstacle, dropped: dropped.unwrap_or_default() }
    }

    /// What the Service asks for, if that can be told.
    fn goal(&self, target: &Target) -> Option<Result<&[Share], &Problem>> {
        match self.wanted.get(target) {
            Some(wanted) => Some(wanted.shares.as_deref()),
            None if self.unclear.contains(target) => None,
            None => Some(Ok(&[])),
        }
    }

    /// The Services that get traffic. With no split, that is the parent.
    fn receivers<'a>(&'a self, shares: &'a [Share]) -> impl Iterator<Item = &'a str> {
        let weighted = shares.iter().filter(|share| share.weight > 0).map(|share| share.service.as_str());
        weighted.chain(shares.is_empty().then_some(self.parent.as_str()))
    }
}

fn resolve(port: &Port, wanted: &Child, child: Option<&Service>) -> Result<Share, String> {
    let name = &wanted.service;
    let child = child.ok_or_else(|| format!("the Service {name} does not exist; create it, or give it weight 0"))?;
    let counterpart = port.counterpart(&child.spec.ports).ok_or_else(|| {
        format!("the Service {name} has no port for port {}; give one of its ports the same targetPort", port.port)
    })?;
    let node_port = counterpart.node_port.ok_or_else(|| {
        format!("port {} of the Service {name} has no NodePort; make it of type NodePort", counterpart.port)
    })?;
    Ok(Share {
        service: name.clone(),
        weight: wanted.weight,
        node_port,
        health_check_port: child.health_check_node_port,
    })
}

/// What the panel may have for a target, the later first.
fn candidates(applied: Option<&Applied>) -> Vec<&[Share]> {
    applied.map_or_else(|| vec![&[][..]], |applied| applied.candidates().collect())
}

impl Applied {
    fn candidates(&self) -> impl Iterator<Item = &[Share]> {
        let sending = match &self.doubt {
            Some(Doubt::Sending(shares)) => Some(shares.as_slice()),
            Some(Doubt::Stale) | None => None,
        };
        sending.into_iter().chain(self.shares.as_deref())
    }
}

impl Target {
    pub fn new(port: u16, matcher: Option<&Match>) -> Self {
        Self { port, rule: matcher.map(|matcher| (matcher.kind.to_string(), matcher.value.clone())) }
    }

    fn matcher(&self) -> Option<Match> {
        let (kind, value) = self.rule.as_ref()?;
        let kind =
            [MatchKind::Sni, MatchKind::Host, MatchKind::Path].into_iter().find(|known| known.as_str() == kind)?;
        Some(Match { kind, value: value.clone() })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "port {}", self.port)?;
        self.rule.iter().try_for_each(|(kind, value)| write!(f, " {kind} {value}"))
    }
}

impl From<ShareRow> for Share {
    fn from((service, weight, node_port, health_check_port): ShareRow) -> Self {
        Self { service, weight, node_port, health_check_port }
    }
}

impl From<Share> for ShareRow {
    fn from(share: Share) -> Self {
        (share.service, share.weight, share.node_port, share.health_check_port)
    }
}

/// `blue:90,green:10`. It has no `=`, which `kubectl wait` could not match.
pub fn weights<'a>(children: impl IntoIterator<Item = (&'a String, u16)>) -> String {
    children.into_iter().map(|(name, weight)| format!("{name}:{weight}")).collect::<Vec<_>>().join(",")
}
