//! A Service's settings: its annotations under both prefixes, the fields that mean the same, and the defaults.

use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::codes::{CONFLICT, UNKNOWN_CLASS};
use crate::text::{self, quote};
use crate::{Backend, Defaults, Entry, Finding, Key, Name, Origin, Prefixes, Rule, Selector, Service, Value};

/// The annotation that Kubernetes had before `spec.loadBalancerSourceRanges`.
pub const LEGACY_SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

/// Where `ssl-redirect` sends clients.
pub const HTTPS_PORT: u16 = 443;

/// The settings in effect for one Service. Reading is cheap: a value is parsed when it is first asked for.
#[derive(Debug)]
pub struct Annotations<'a> {
    pub(crate) service: &'a Service,
    entries: BTreeMap<&'a str, Entry<'a>>,
    /// Further spellings of a key that is in `entries`.
    aliases: Vec<Entry<'a>>,
    /// Defaults that would apply, but are of keys that only a Service can set.
    ignored: Vec<Entry<'a>>,
    unknown_class: Option<Finding>,
}

impl<'a> Annotations<'a> {
    pub fn read(service: &'a Service, prefixes: &Prefixes, defaults: &'a Defaults) -> Self {
        let mut read =
            Self { service, entries: BTreeMap::new(), aliases: Vec::new(), ignored: Vec::new(), unknown_class: None };
        read.add_own(prefixes);
        read.add_class(defaults);
        read.add_defaults(&defaults.base, Origin::Default);
        read
    }

    /// Takes the create-only keys that the Service does not set from what its load balancer was created with, so that
    /// a changed default cannot reach an existing load balancer. An empty map changes nothing.
    #[must_use]
    pub fn held_to(mut self, created_with: &'a BTreeMap<String, String>) -> Self {
        if !created_with.is_empty() {
            self.entries
                .retain(|_, entry| entry.is_own() || entry.name.is_none_or(|name| !name.key.spec().create_only));
            self.add_defaults(created_with, Origin::Record);
        }
        self
    }

    fn add_own(&mut self, prefixes: &Prefixes) {
        let (service, namespace) = (self.service, self.service.namespace.as_str());
        let annotations = service.annotations.iter().filter_map(|(key, value)| {
            Some(Entry::new(prefixes.strip(key)?, Origin::Annotation(key), value.as_str(), namespace))
        });
        let ranges = &service.load_balancer_source_ranges;
        let upstream = [
            (
                Key::SourceRanges,
                Origin::Field("spec.loadBalancerSourceRanges"),
                (!ranges.is_empty()).then(|| ranges.join(",")),
            ),
            (
                Key::SourceRanges,
                Origin::Annotation(LEGACY_SOURCE_RANGES),
                service.annotations.get(LEGACY_SOURCE_RANGES).cloned(),
            ),
            (
                Key::PublicIp,
                Origin::Field("spec.loadBalancerIP"),
                service.load_balancer_ip.clone().filter(|ip| !ip.is_empty()),
            ),
        ];
        let upstream =
            upstream.into_iter().filter_map(|(key, origin, raw)| Some(Entry::new(key.name(), origin, raw?, namespace)));
        for entry in annotations.chain(upstream) {
            match self.entries.entry(entry.bare) {
                Slot::Vacant(slot) => drop(slot.insert(entry)),
                Slot::Occupied(_) => self.aliases.push(entry),
            }
        }
    }

    fn add_class(&mut self, defaults: &'a Defaults) {
        let name = Key::Class.name();
        if let Some(class) = defaults.base.get(name) {
            let namespace = &self.service.namespace;
            self.entries.entry(name).or_insert_with(|| Entry::new(name, Origin::Default, class.as_str(), namespace));
        }
        let (Some(entry), Some(wanted)) = (self.get(Key::Class), self.text(Key::Class)) else { return };
        let any_case = || defaults.classes.iter().find(|(class, _)| class.eq_ignore_ascii_case(wanted));
        if let Some((class, keys)) = defaults.classes.get_key_value(wanted).or_else(any_case) {
            self.add_defaults(keys, Origin::Class(class));
            return;
        }
        let help = if defaults.classes.is_empty() {
            "the cloud config has no [LoadBalancerClass \"NAME\"] section; add one, or remove the key".to_owned()
        } else {
            text::choose(wanted, &defaults.classes.keys().collect::<Vec<_>>())
        };
        let unknown = entry.finding(UNKNOWN_CLASS, format!("{} is not a class", quote(wanted)));
        self.unknown_class = Some(unknown.value(wanted).help(help));
    }

    /// Adds the keys that nothing of higher rank has a say in.
    fn add_defaults(&mut self, keys: &'a BTreeMap<String, String>, origin: Origin<'a>) {
        let service = self.service;
        let has_visibility = self.visibility().next().is_some();
        let is_internal = has_visibility && !self.is_public();
        let yields = |Name { key, port }: Name| {
            self.get(key).is_some()
                || port.is_some_and(|port| !service.ports.iter().any(|own| own.port == port))
                || (key.sets_visibility() && (has_visibility || self.get(Key::PublicIp).is_some()))
                || (key == Key::PublicIp && is_internal)
                || (key == Key::TrafficSplit && self.get(Key::HttpRoute).is_some())
                || (key == Key::HttpRoute && self.get(Key::TrafficSplit).is_some())
        };
        let added: Vec<Entry<'a>> = (keys.iter())
            .map(|(bare, value)| Entry::new(bare, origin, value.as_str(), &service.namespace))
            .filter(|entry| !entry.name.is_some_and(yields))
            .collect();
        for entry in added {
            if entry.is_service_only() {
                self.ignored.push(entry);
            } else {
                self.entries.entry(entry.bare).or_insert(entry);
            }
        }
    }

    /// A finding for each default that this Service does not get, because only a Service can set the key.
    pub fn ignored_defaults(&self) -> impl Iterator<Item = Finding> {
        self.ignored.iter().map(Entry::ignored_default)
    }

    /// The settings in effect, in the order of their bare keys.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.values()
    }

    /// The settings in effect, and every further spelling of one.
    pub fn spellings(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries().chain(&self.aliases)
    }

    pub fn get(&self, name: impl Into<Name>) -> Option<&Entry<'a>> {
        match name.into() {
            Name { key, port: None } => self.entries.get(key.name()),
            name => self.entries.get(name.to_string().as_str()),
        }
    }

    /// The port's override if it has one, else the key itself.
    pub fn for_port(&self, key: Key, port: u16) -> Option<&Entry<'a>> {
        self.get(Name { key, port: Some(port) }).or_else(|| self.get(key))
    }

    /// A value that is set and can be read. The panel's own defaults are not filled in.
    pub fn value(&self, key: Key) -> Option<&Value> {
        self.get(key)?.value()
    }

    pub fn flag(&self, key: Key) -> Option<bool> {
        if let Value::Bool(flag) = self.value(key)? { Some(*flag) } else { None }
    }

    /// Seconds, a count or a port.
    pub fn number(&self, key: Key) -> Option<u32> {
        if let Value::Number(number) = self.value(key)? { Some(*number) } else { None }
    }

    /// A keyword, a name or a path.
    pub fn text(&self, key: Key) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn address(&self, key: Key) -> Option<IpAddr> {
        if let Value::Address(address) = self.value(key)? { Some(*address) } else { None }
    }

    /// The routing rules that can be read, in order.
    pub fn rules(&self) -> &[Rule] {
        if let Some(Value::Rules(rules)) = self.value(Key::RoutingRules) { rules } else { &[] }
    }

    /// The items of `traffic-split` that can be read.
    pub fn backends(&self) -> &[Backend] {
        self.get(Key::TrafficSplit).map_or(&[], Entry::backends)
    }

    /// `node-selector`, if it is set and can be read.
    pub fn node_selector(&self) -> Option<&Selector> {
        if let Value::Selector(selector) = self.value(Key::NodeSelector)? { Some(selector) } else { None }
    }

    /// The `deletion-protection` key that protects the load balancer, if one does.
    ///
    /// Every value but a clear "false" protects, under either prefix, because a typo must not cost an address.
    pub fn protected_by(&self) -> Option<&Entry<'a>> {
        self.spellings()
            .find(|entry| entry.bare == Key::DeletionProtection.name() && entry.value() != Some(&Value::Bool(false)))
    }

    /// Whether HAProxy reads HTTP on the port. `None` if its `backend-protocol` cannot be read.
    pub fn is_layer_7(&self, port: u16) -> Option<bool> {
        self.for_port(Key::BackendProtocol, port).map_or(Some(false), |entry| Some(entry.text()? != "tcp"))
    }

    /// Whether the port answers every request with a redirect to HTTPS. A Service-wide `ssl-mode` does not reach such
    /// a port, but one of the port's own makes it serve TLS instead.
    pub fn redirects(&self, port: u16) -> bool {
        let own_mode = self.get(Name { key: Key::SslMode, port: Some(port) });
        self.flag(Key::SslRedirect) == Some(true)
            && port != HTTPS_PORT
            && self.is_layer_7(port) == Some(true)
            && own_mode.is_none_or(|mode| mode.text() == Some("none"))
    }

    /// The ranges that may connect, unless everyone may or the list cannot be read. A load balancer has only an IPv4
    /// address, so `0.0.0.0/0` is everyone.
    pub fn allow_list(&self) -> Option<&BTreeSet<IpNet>> {
        let Value::Ranges(ranges) = self.value(Key::SourceRanges)? else { return None };
        (!ranges.contains(&IpNet::default())).then_some(ranges)
    }

    pub fn is_public(&self) -> bool {
        self.private_by().is_none()
    }

    /// The key that makes the load balancer private, if one does.
    pub fn private_by(&self) -> Option<&Entry<'a>> {
        self.visibility().find_map(|(entry, is_public)| (!is_public).then_some(entry))
    }

    /// Each key that says whether the load balancer is public, with what it says. `internal: false` says only that
    /// this key does not make it private.
    fn visibility(&self) -> impl Iterator<Item = (&Entry<'a>, bool)> {
        let said = |key| Some((self.get(key)?, self.flag(key)? == (key == Key::Public)));
        [Key::Public, Key::VpcOnly, Key::Internal].into_iter().filter_map(said)
    }

    /// Whether `class` names a class that the cloud config lacks, so that keys may be missing through no other fault.
    pub fn lacks_class(&self) -> bool {
        self.unknown_class.is_some()
    }

    /// The mistakes that leave it unclear what the settings are: an unknown class, and keys that contradict each other.
    pub fn conflicts(&self) -> impl Iterator<Item = Finding> {
        let aliases = self.aliases.iter().filter_map(|alias| {
            let first = self.entries.get(alias.bare)?;
            let is_same = first.raw.trim() == alias.raw.trim()
                || (first.name.is_some() && first.is_valid() && alias.is_valid() && first.value() == alias.value());
            (!is_same).then(|| {
                let conflict = alias.finding(CONFLICT, format!("its value differs from that of {}", first.written()));
                conflict.value(format_args!("{} {}", first.raw, alias.raw)).help("they set the same thing; keep one")
            })
        });
        let private = self.visibility().filter(|(_, is_public)| !is_public).flat_map(|(private, _)| {
            let public = self.get(Key::Public).filter(|_| self.flag(Key::Public) == Some(true));
            public.into_iter().chain(self.get(Key::PublicIp)).map(move |public| {
                let message = format!("it makes the load balancer private, but {} needs it public", public.written());
                private.finding(CONFLICT, message).value(public.bare).help("remove one of the two")
            })
        });
        self.unknown_class.clone().into_iter().chain(private).chain(aliases).chain(self.route_beside_split())
    }

    fn route_beside_split(&self) -> Option<Finding> {
        let (route, split) = (self.get(Key::HttpRoute)?, self.get(Key::TrafficSplit)?);
        let conflict = route.finding(CONFLICT, format!("it sets the default split, and so does {}", split.written()));
        Some(conflict.value(split.bare).help("remove one of the two; port-N-traffic-split can override one port"))
    }
}
