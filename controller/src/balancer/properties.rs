//! Drives the planner through random edits, Node changes, crashes and failed calls, against a model of the panel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hypervisor_annotations::{Annotations, Defaults, Prefixes};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::certificates::Certificates;
use super::desired::{Desired, Inputs};
use super::hosts::Hosts;
use super::plan::{Observed, Outcome, Planner, Step, tcp_ports};
use super::record::{self, Record};
use super::splits::{Share, Target};
use crate::cluster::{Node, Service};

const CHILDREN: [&str; 2] = ["blue", "green"];

type Weights = Option<[u16; 2]>;

#[derive(Clone, Debug)]
enum Event {
    Split(Weights),
    RuleSplit(Weights),
    Timeout(Option<u8>),
    SecondPort(bool),
    /// A child is deleted, or recreated with NodePorts that none has had.
    Child(usize, bool),
    Nodes(u8),
    DeletedInPanel,
    HostsChangedInPanel,
    StockControllerLed,
    /// One pass, with what happens to each of its calls.
    Pass(Vec<Fate>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Done,
    Refused,
    Lost { applied: bool },
    Crash { applied: bool },
}

#[derive(Default)]
struct Balancer {
    shown: Observed,
    keys: BTreeMap<String, String>,
    splits: BTreeMap<Target, Vec<Share>>,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
struct World {
    split: Weights,
    rule_split: Weights,
    timeout: Option<u8>,
    second_port: bool,
    children: [Option<u16>; 2],
    nodes: u8,
    epoch: u32,
    stored: Option<String>,
    balancer: Option<Balancer>,
    merges_keys: bool,
    wipes_splits: bool,
    keeps_stale_splits: bool,
    counter: u16,
    /// Every split that was ever asked for, whole.
    asked: Vec<(Target, Vec<Share>)>,
}

fn service(name: &str, annotations: &Value, ports: &[(u16, u16)], conditions: &Value) -> Service {
    let ports: Value =
        ports.iter().map(|(port, node_port)| json!({"protocol": "TCP", "port": port, "nodePort": node_port})).collect();
    let (metadata, spec) =
        (json!({"name": name, "annotations": annotations}), json!({"type": "LoadBalancer", "ports": ports}));
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"conditions": conditions}})).unwrap()
}

impl World {
    fn parent(&self) -> Service {
        let backends = |weights: [u16; 2]| {
            CHILDREN
                .iter()
                .zip(weights)
                .map(|(name, weight)| json!({"service": name, "weight": weight}))
                .collect::<Value>()
        };
        let rules = self
            .rule_split
            .map(|weights| json!({"port": 80, "match": "path", "value": "/a", "backends": backends(weights)}));
        let annotations = [
            ("plan", Some("std-1g".to_owned())),
            ("backend-protocol", Some("http".to_owned())),
            ("routing-rules", Some(rules.into_iter().collect::<Value>().to_string())),
            ("traffic-split", self.split.map(|weights| backends(weights).to_string())),
            ("connect-timeout", self.timeout.map(|seconds| seconds.to_string())),
        ];
        let annotations = annotations
            .into_iter()
            .filter_map(|(key, value)| Some((format!("lb.hypervisor.io/{key}"), value?)))
            .collect();
        let condition = |message| json!({"type": record::CONDITION, "status": "True", "reason": "", "message": message, "lastTransitionTime": "2000-01-01T00:00:00Z"});
        let ports = &[(80, 30080), (443, 30443)][..=usize::from(self.second_port)];
        service("web", &annotations, ports, &self.stored.iter().map(condition).collect())
    }

    fn child(&self, name: &str) -> Option<Arc<Service>> {
        let first = self.children[CHILDREN.iter().position(|own| *own == name)?]?;
        Some(Arc::new(service(name, &json!({}), &[(80, first), (443, first + 1)], &json!([]))))
    }

    fn holds(&self, share: &Share) -> bool {
        self.child(&share.service)
            .is_some_and(|child| child.spec.ports.iter().any(|port| port.node_port == Some(share.node_port)))
    }

    fn planner(&self) -> Planner {
        let parent = self.parent();
        let mut record = Record::of(&parent, Some(&self.epoch.to_string()));
        let observed = self.balancer.as_ref().map(|balancer| balancer.shown.clone());
        match &observed {
            Some(have) => record.found(&have.id),
            None => record.absent(),
        }
        let node = |number| Arc::new(Node { provider_id: Some(format!("hypervisor:///{number}")), ..Node::default() });
        let hosts = Hosts::of(&(0..=self.nodes).map(node).collect::<Vec<_>>());
        let (defaults, certificates) = (Defaults::default(), Certificates::new());
        let annotations = Annotations::read(&parent.spec, &Prefixes::default(), &defaults);
        let inputs = Inputs {
            service: &parent,
            annotations: &annotations,
            record: &record,
            observed: observed.as_ref(),
            hosts,
            certificates: &certificates,
        };
        let desired = Desired::parse(inputs, |name| self.child(name));
        Planner::new(desired, record, observed, Vec::new())
    }

    fn pass(&mut self, fates: &[Fate]) {
        let mut planner = self.planner();
        let wanted = planner.desired.splits.wanted.iter();
        self.asked.extend(wanted.filter_map(|(target, wanted)| Some((target.clone(), wanted.shares.clone().ok()?))));
        for fate in fates.iter().copied().chain([Fate::Done; 20]) {
            let steps = planner.steps();
            let Some(step) = steps.first().cloned() else {
                self.stored = Some(planner.record.encode());
                return;
            };
            if let Some(note) = planner.note(self.stored.as_deref().map(Record::decode).as_ref(), &steps) {
                self.stored = Some(note.encode());
            }
            if matches!(fate, Fate::Done | Fate::Lost { applied: true } | Fate::Crash { applied: true }) {
                self.apply(&step, &planner);
            }
            let outcome = match fate {
                Fate::Done => Outcome::Done(self.balancer.as_ref().map(|balancer| balancer.shown.clone())),
                Fate::Refused => Outcome::Refused,
                Fate::Lost { .. } => Outcome::Unknown,
                Fate::Crash { .. } => return,
            };
            planner.finish(step, outcome);
        }
        panic!("the pass does not end");
    }

    fn apply(&mut self, step: &Step, planner: &Planner) {
        if let Step::Split { target, shares } = step {
            let left = |whole: &[Share]| whole.iter().filter(|share| self.holds(share)).cloned().collect::<Vec<_>>();
            let is_whole = self.asked.iter().any(|(own, whole)| own == target && left(whole) == *shares);
            assert!(shares.is_empty() || is_whole, "part of a split: {step}");
        }
        if let Step::Create(_) = step {
            assert!(self.balancer.is_none(), "a second load balancer");
            self.counter += 2;
            let shown = Observed {
                id: self.counter.to_string(),
                hosts: planner.desired.hosts.ids.clone(),
                ..Observed::default()
            };
            self.balancer = Some(Balancer { shown, ..Balancer::default() });
        }
        let balancer = self.balancer.as_mut().unwrap();
        match step {
            Step::Create(settings) | Step::Update(settings) => {
                balancer.keys.retain(|_, _| self.merges_keys);
                balancer.keys.extend(settings.resets.clone().into_iter().chain(settings.keys.clone()));
                balancer.shown.ports = tcp_ports(&settings.ports);
                balancer
                    .splits
                    .retain(|target, _| !self.wipes_splits && (self.keeps_stale_splits || settings.routes_to(target)));
            }
            Step::Hosts { assign, remove } => {
                let kept = balancer.shown.hosts.iter().filter(|host| !remove.contains(host));
                balancer.shown.hosts = Arc::new(kept.chain(assign).cloned().collect());
            }
            Step::Split { target, shares } if shares.is_empty() => drop(balancer.splits.remove(target)),
            Step::Split { target, shares } => drop(balancer.splits.insert(target.clone(), shares.clone())),
            Step::AddAddress(_) | Step::ReleaseAddress(_) => panic!("no address is pinned"),
        }
    }

    fn happen(&mut self, event: &Event) {
        match *event {
            Event::Split(weights) => self.split = weights,
            Event::RuleSplit(weights) => self.rule_split = weights,
            Event::Timeout(seconds) => self.timeout = seconds,
            Event::SecondPort(is_there) => self.second_port = is_there,
            Event::Child(index, exists) => {
                self.counter += 2;
                self.children[index] = exists.then_some(31000 + self.counter);
            }
            Event::Nodes(count) => self.nodes = count,
            Event::DeletedInPanel => self.balancer = None,
            Event::HostsChangedInPanel => {
                self.balancer.iter_mut().for_each(|own| own.shown.hosts = Arc::new(["stray".into()].into()));
            }
            Event::StockControllerLed => {
                self.epoch += 1;
                if let Some(balancer) = &mut self.balancer {
                    balancer.keys.remove("backend-protocol");
                    balancer.splits.clear();
                }
            }
            Event::Pass(ref fates) => self.pass(fates),
        }
    }

    /// The weights that the panel should have, worked out without the planner.
    fn expected_weights(&self) -> BTreeMap<String, Vec<u16>> {
        let targets = [
            ("port 80", self.split),
            ("port 443", self.split.filter(|_| self.second_port)),
            ("port 80 path /a", self.rule_split),
        ];
        targets.into_iter().filter_map(|(target, weights)| Some((target.to_owned(), weights?.to_vec()))).collect()
    }
}

fn event() -> impl Strategy<Value = Event> {
    let weights = || proptest::option::of(prop::sample::select(vec![[100, 0], [90, 10], [1, 1], [0, 100]]));
    let fate = prop_oneof![
        3 => Just(Fate::Done),
        1 => Just(Fate::Refused),
        1 => any::<bool>().prop_map(|applied| Fate::Lost { applied }),
        1 => any::<bool>().prop_map(|applied| Fate::Crash { applied }),
    ];
    prop_oneof![
        2 => weights().prop_map(Event::Split),
        2 => weights().prop_map(Event::RuleSplit),
        2 => proptest::option::of(6..9_u8).prop_map(Event::Timeout),
        1 => any::<bool>().prop_map(Event::SecondPort),
        2 => (0..2_usize, any::<bool>()).prop_map(|(index, exists)| Event::Child(index, exists)),
        1 => (0..4_u8).prop_map(Event::Nodes),
        1 => prop::sample::select(vec![Event::DeletedInPanel, Event::HostsChangedInPanel, Event::StockControllerLed]),
        8 => prop::collection::vec(fate, 0..5).prop_map(Event::Pass),
    ]
}

proptest! {
    #[test]
    fn the_planner_converges_leaks_nothing_and_then_plans_nothing(events in prop::collection::vec(event(), 0..40), panel: [bool; 3]) {
        let [merges_keys, wipes_splits, keeps_stale_splits] = panel;
        let mut world = World { merges_keys, wipes_splits, keeps_stale_splits, children: [Some(30100), Some(30200)], ..World::default() };
        for event in &events {
            world.happen(event);
            prop_assert!(world.balancer.is_none() || Record::of(&world.parent(), None).may_exist(), "a deletion would leak");
        }

        world.pass(&[]);
        let shares = world.balancer.iter().flat_map(|balancer| balancer.splits.values()).flatten();
        prop_assert!(shares.clone().all(|share| world.holds(share)), "a NodePort that was given up gets traffic");

        for index in 0..2 {
            if world.children[index].is_none() {
                world.happen(&Event::Child(index, true));
            }
        }
        world.pass(&[]);
        let balancer = world.balancer.as_ref().unwrap();
        let weights = balancer.splits.iter().map(|(target, shares)| (target.to_string(), shares.iter().map(|share| share.weight).collect()));
        prop_assert_eq!(weights.collect::<BTreeMap<_, _>>(), world.expected_weights());
        prop_assert_eq!(balancer.keys.get("connect-timeout").map_or("5", String::as_str), world.timeout.unwrap_or(5).to_string());
        prop_assert_eq!(&balancer.keys["backend-protocol"], "http");
        prop_assert_eq!(balancer.shown.ports.len(), 1 + usize::from(world.second_port));
        prop_assert_eq!(&*balancer.shown.hosts, &(0..=world.nodes).map(|number| format!("hypervisor:///{number}")).collect::<BTreeSet<_>>());
        prop_assert_eq!(world.planner().steps(), []);
    }
}
