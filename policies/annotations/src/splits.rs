//! The traffic splits that a Service asks for, from `traffic-split`, its overrides for ports, and its rules' `backends`.

use std::collections::{BTreeMap, BTreeSet};

use crate::codes::{DUPLICATE_RULE, TOO_MANY_SPLITS, UNKNOWN_PORT};
use crate::text::{self, quote};
use crate::{Annotations, Backend, Entry, Finding, Key, MatchKind, Name, Rule, Value};

/// The bytes that a Service's splits may take in the applied record, which Kubernetes caps at 32 KiB. A split costs 40
/// and its match's length; each of its children costs 24 and its name's length.
pub const SPLIT_BUDGET: usize = 24 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Match {
    pub kind: MatchKind,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child {
    /// A Service of the parent's namespace.
    pub service: String,
    pub weight: u16,
}

/// The split of one port and match. It has no mistake, and at least one child with a weight above 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// One of the Service's TCP ports.
    pub port: u16,
    /// `None` for the port's default backend.
    pub matcher: Option<Match>,
    pub children: Vec<Child>,
}

/// Splits fail apart: those that are sound apply, and whatever is in force where the Service is unclear must stay.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Splits {
    pub sound: Vec<Split>,
    pub refused: Vec<Finding>,
    /// This covers every port that is not in `overrides`.
    defaults_unclear: bool,
    /// The ports that have a `port-N-traffic-split`, and for each whether it is unclear.
    overrides: BTreeMap<u16, bool>,
    /// Some rule cannot be read far enough to tell its port and match.
    rules_unclear: bool,
    unclear: BTreeSet<(u16, Match)>,
}

impl Splits {
    /// Whether a split in force that `sound` lacks must stay, because a mistake hides what is wanted for it. If not, it
    /// has been removed.
    pub fn is_unclear(&self, port: u16, matcher: Option<&Match>) -> bool {
        match matcher {
            None => self.overrides.get(&port).copied().unwrap_or(self.defaults_unclear),
            Some(matcher) => self.rules_unclear || self.unclear.contains(&(port, matcher.clone())),
        }
    }

    /// Whether the port has a `port-N-traffic-split`, sound or not. Neither `traffic-split` nor a route reaches it then.
    pub fn is_overridden(&self, port: u16) -> bool {
        self.overrides.contains_key(&port)
    }

    fn refuse(&mut self, entry: &Entry<'_>) {
        self.refused.extend(entry.findings().iter().filter(|finding| finding.is_error()).cloned());
    }
}

impl Annotations<'_> {
    /// The splits that the annotations spell out. Those of an `http-route` are not among them.
    pub fn splits(&self) -> Splits {
        let mut splits = Splits::default();
        let conflicts: Vec<_> = self.conflicts().collect();
        let conflicts_of = |bare: &str| -> Vec<Finding> {
            conflicts.iter().filter(|conflict| self.is_about(bare, conflict)).cloned().collect()
        };

        // A class that is missing may have set whatever the Service does not.
        splits.defaults_unclear =
            self.lacks_class() && self.get(Key::TrafficSplit).is_none() && self.get(Key::HttpRoute).is_none();
        splits.rules_unclear = self.lacks_class() && self.get(Key::RoutingRules).is_none();

        for entry in self.split_entries().chain(self.get(Key::HttpRoute)) {
            let before = splits.refused.len();
            splits.refused.extend(conflicts_of(entry.bare));
            splits.refused.extend(self.unknown_split_port(entry));
            splits.refuse(entry);
            let is_unclear = splits.refused.len() > before;
            match entry.name.and_then(|name| name.port) {
                Some(port) => drop(splits.overrides.insert(port, is_unclear)),
                None => splits.defaults_unclear |= is_unclear,
            }
        }
        self.add_default_splits(&mut splits);

        if let Some(entry) = self.get(Key::RoutingRules) {
            let conflicts = conflicts_of(entry.bare);
            if conflicts.is_empty() {
                self.add_rule_splits(entry, &mut splits);
            } else {
                splits.refused.extend(conflicts);
                splits.rules_unclear = true;
            }
        }

        if let Some(too_many) = self.too_many_splits() {
            splits.refused.push(too_many);
            splits.sound.clear();
            splits.overrides.values_mut().for_each(|is_unclear| *is_unclear = true);
            splits.defaults_unclear = true;
            splits.rules_unclear = true;
        }
        splits
    }

    /// `traffic-split` and each `port-N-traffic-split`.
    pub fn split_entries(&self) -> impl Iterator<Item = &Entry<'_>> {
        self.entries().filter(|entry| entry.name.is_some_and(|name| name.key == Key::TrafficSplit))
    }

    /// A finding if the entry is a `port-N-traffic-split` and `N` is not one of the Service's TCP ports.
    pub fn unknown_split_port(&self, entry: &Entry<'_>) -> Option<Finding> {
        let Some(Name { key: Key::TrafficSplit, port: Some(port) }) = entry.name else { return None };
        if self.service.tcp_ports().any(|own| own.port == port) {
            return None;
        }
        let unknown = entry.finding(UNKNOWN_PORT, format!("the Service has no TCP port {port}"));
        Some(unknown.value(port).help(self.port_help()))
    }

    fn add_default_splits(&self, splits: &mut Splits) {
        for port in self.service.tcp_ports().map(|port| port.port) {
            let backends = self.for_port(Key::TrafficSplit, port).map_or(&[][..], Entry::backends);
            if !backends.is_empty() && !splits.is_unclear(port, None) {
                splits.sound.push(Split { port, matcher: None, children: children(backends) });
            }
        }
    }

    fn add_rule_splits(&self, entry: &Entry<'_>, splits: &mut Splits) {
        let is_whole = matches!(entry.value(), Some(Value::Rules(_)))
            && entry.findings().iter().all(|finding| !hides_a_rule(finding));
        let mut is_faulty = !is_whole;
        splits.rules_unclear = !is_whole;
        let mut seen = BTreeSet::new();
        for rule in self.rules() {
            is_faulty |= rule.has_faulty_split;
            let (Some(port), Some(kind), Some(value)) = (rule.port, rule.kind, &rule.value) else {
                splits.rules_unclear |= rule.has_faulty_split;
                continue;
            };
            let place = (port.value, Match { kind: kind.value, value: value.value.clone() });
            // The first of two equal rules is the one that matches.
            let is_first = seen.insert(place.clone());
            if rule.has_faulty_split {
                splits.unclear.insert(place);
            } else if rule.backends.is_empty() {
                // A rule for the Service's own pods has no split.
            } else if !is_first {
                splits.refused.extend(duplicate_rule(entry, rule));
            } else if let Some(unknown) = self.unknown_rule_port(rule) {
                splits.refused.push(unknown);
            } else {
                splits.sound.push(Split { port: place.0, matcher: Some(place.1), children: children(&rule.backends) });
            }
        }
        if is_faulty {
            splits.refuse(entry);
        }
    }

    /// `routing-rules`, unless its text shows that no rule has `backends`. That saves parsing a long list.
    pub fn rules_with_splits(&self) -> Option<&Entry<'_>> {
        self.get(Key::RoutingRules).filter(|entry| entry.raw.contains("backends") || entry.raw.contains("\\u"))
    }

    /// The routing rules, unless their text shows that none has `ssl_domain`. That saves parsing a long list.
    pub fn rules_with_certificates(&self) -> &[Rule] {
        match self.get(Key::RoutingRules) {
            Some(entry) if entry.raw.contains("ssl_domain") || entry.raw.contains("\\u") => self.rules(),
            _ => &[],
        }
    }

    /// A finding if the rule's port is not one of the Service's TCP ports.
    pub fn unknown_rule_port(&self, rule: &Rule) -> Option<Finding> {
        let port = rule.port.filter(|port| !self.service.tcp_ports().any(|own| own.port == port.value))?;
        let message = format!("the Service has no TCP port {}", port.value);
        let unknown = self.get(Key::RoutingRules)?.finding_at(port.place, UNKNOWN_PORT, message);
        Some(unknown.value(port.value).help(self.port_help()))
    }

    /// Help for a port that the Service lacks.
    pub fn port_help(&self) -> String {
        match text::list(self.service.tcp_ports().map(|port| port.port)) {
            ports if ports.is_empty() => "add it to spec.ports".to_owned(),
            ports => format!("use a port from spec.ports, not a targetPort or nodePort: {ports}"),
        }
    }

    /// A finding if the splits pass [`SPLIT_BUDGET`].
    pub fn too_many_splits(&self) -> Option<Finding> {
        let cost = |backends: &[Backend], matched: usize| -> usize {
            let names = backends.iter().map(|backend| 24 + backend.service.as_ref().map_or(0, |name| name.value.len()));
            if backends.is_empty() { 0 } else { 40 + matched + names.sum::<usize>() }
        };
        let of_ports = || self.service.tcp_ports().filter_map(|port| self.for_port(Key::TrafficSplit, port.port));
        let defaults = of_ports().map(|entry| cost(entry.backends(), 0)).fold(0, usize::saturating_add);
        let rule_cost = |rule: &Rule| cost(&rule.backends, rule.value.as_ref().map_or(0, |value| value.value.len()));
        let rules = self.rules_with_splits().map_or(0, |_| self.rules().iter().map(rule_cost).sum::<usize>());
        let total = rules.saturating_add(defaults);
        if total <= SPLIT_BUDGET {
            return None;
        }
        let entry = if rules > defaults {
            self.get(Key::RoutingRules)?
        } else {
            of_ports().max_by_key(|entry| entry.backends().len())?
        };
        let message = format!("the splits need {total} bytes of the applied record, which has room for {SPLIT_BUDGET}");
        Some(entry.finding(TOO_MANY_SPLITS, message).value(total).help("use fewer splits, or a second load balancer"))
    }
}

/// Whether the mistake may keep a whole rule, or its `backends`, from being seen.
fn hides_a_rule(finding: &Finding) -> bool {
    use crate::codes::{INVALID_JSON, TOO_MANY_FINDINGS, UNKNOWN_FIELD};
    let is_of_rule = finding.path.as_deref().is_none_or(|path| !path.contains('.'));
    let is_backends = || finding.value.as_deref().is_some_and(|field| text::nearest(field, ["backends"]).is_some());
    finding.code == TOO_MANY_FINDINGS.name
        || (is_of_rule && (finding.code == INVALID_JSON.name || (finding.code == UNKNOWN_FIELD.name && is_backends())))
}

/// The finding for a rule that repeats an earlier one.
pub fn duplicate_rule(entry: &Entry<'_>, rule: &Rule) -> Option<Finding> {
    let (port, kind, value) = (rule.port?.value, rule.kind?.value, rule.value.as_ref()?);
    let message = format!("an earlier rule already matches {kind} {} on port {port}", quote(&value.value));
    let duplicate = entry.finding_at(value.place, DUPLICATE_RULE, message);
    Some(duplicate.value(format_args!("{port} {kind} {}", value.value)).help("remove one of the two"))
}

fn children(backends: &[Backend]) -> Vec<Child> {
    let child =
        |backend: &Backend| Some(Child { service: backend.service.clone()?.value, weight: backend.weight?.value });
    backends.iter().filter_map(child).collect()
}
