//! Notices that part of the cloud config has gone missing.
//!
//! **Only a change of the Service clears a setting.** A Service looks as if its settings had been removed when the
//! prefix that they are written under is not configured, or when a default that it relied on is gone. Sending that
//! would open its allow-list or drop its TLS. So a missing default keeps its last value, and anything else holds the
//! update. A change of `force-sync` says that the loss was meant.

use std::borrow::Cow;

use hypervisor_annotations::{Annotations, Defaults, Entry, Grammar, Key, Origin, PANEL_PREFIX, text};

use crate::settings::{KeyState, Provenance, digest};
use crate::{Config, Problem, Record, Service};

/// The longest value of a default that the record stores, in bytes.
const LONGEST_STORED_DEFAULT: usize = 512;
/// The most prefixes of other tools that are looked at for one Service.
const MOST_FOREIGN_PREFIXES: usize = 4;

/// The configured defaults, and those that the load balancer was last sent and the cloud config has since lost.
pub(super) struct DefaultsInEffect<'a> {
    defaults: Cow<'a, Defaults>,
    /// The keys that the cloud config has lost.
    missing: Vec<&'a str>,
}

impl<'a> DefaultsInEffect<'a> {
    pub fn new(service: &Service, config: &'a Config, record: &'a Record) -> Self {
        let mut this = Self { defaults: Cow::Borrowed(&config.defaults), missing: Vec::new() };
        let Some(sent) = &record.provenance else { return this };
        let class = sent.class.as_ref().and_then(|class| config.defaults.classes.get(class));
        for (key, value) in &sent.inherited {
            let is_configured =
                config.defaults.base.contains_key(key) || class.is_some_and(|keys| keys.contains_key(key));
            if is_configured || is_forced(service, config, record) {
                continue;
            }
            this.missing.push(key);
            if let Some(value) = value {
                this.defaults.to_mut().base.insert(key.clone(), value.clone());
            }
        }
        this
    }

    pub fn annotations<'b>(&'b self, service: &'b Service, config: &Config, record: &'b Record) -> Annotations<'b> {
        Annotations::read(&service.spec, &config.prefixes, &self.defaults).held_to(&record.fixed)
    }

    /// Tells of the missing defaults that are still in effect.
    pub fn warning(&self, annotations: &Annotations) -> Option<Problem> {
        let is_kept = |entry: &&Entry| entry.origin == Origin::Default && self.missing.contains(&entry.bare);
        let kept = text::list(annotations.entries().filter(is_kept).map(|entry| entry.bare));
        if kept.is_empty() {
            return None;
        }
        let message = format!(
            "the cloud config no longer has a default for {kept}, so the last value stays; set the key, or change \
             force-sync to clear it"
        );
        Some(Problem::new("DefaultMissing", message))
    }
}

/// Why nothing that depends on the annotations may be sent.
pub(super) fn find(
    service: &Service,
    config: &Config,
    record: &Record,
    annotations: &Annotations,
    defaults: &DefaultsInEffect,
) -> Option<Problem> {
    if let Some(problem) = lost_prefix(service, config, record) {
        return Some(problem);
    }
    let was_not_stored = |key: &&&str| !defaults.defaults.base.contains_key(**key);
    let is_unset = |key: &&&str| annotations.entries().all(|entry| entry.bare != **key);
    let key = defaults.missing.iter().filter(was_not_stored).find(is_unset)?;
    let message = format!(
        "the cloud config no longer has a default for {key}, so the settings are held; put it back, set the key, or \
         change force-sync to clear it"
    );
    Some(Problem::new("DefaultMissing", message))
}

/// The problem of a Service whose settings are under a prefix that the cloud config does not name.
pub fn unconfigured_prefix(service: &Service, config: &Config) -> Option<Problem> {
    let unrecorded = || Record { adopting: true, ..Record::default() };
    lost_prefix(service, config, &service.status.record.as_deref().map_or_else(unrecorded, Record::decode))
}

fn lost_prefix(service: &Service, config: &Config, record: &Record) -> Option<Problem> {
    let prefix = match &record.provenance {
        Some(sent) => recorded_prefix_if_lost(sent, service, config, record)?,
        None => {
            foreign_prefixes(&service.spec, config).find(|prefix| holds_settings(prefix, service, config, record))?
        }
    };
    let message = format!(
        "the load balancer's settings are under the prefix {prefix}, and the cloud config names {}, so nothing is \
         sent; set annotation-prefix to {prefix}",
        config.prefixes.panel
    );
    Some(Problem::new("UnknownAnnotationPrefix", message))
}

/// A prefix that somebody has configured in place of the recorded one is believed, unless it strands settings.
fn recorded_prefix_if_lost<'a>(
    sent: &'a Provenance,
    service: &Service,
    config: &Config,
    record: &Record,
) -> Option<&'a str> {
    if sent.prefix == config.prefixes.panel {
        return None;
    }
    let is_stranded = |key: &String| key.starts_with(&sent.prefix) && config.prefixes.strip(key).is_none();
    let is_unset = config.prefixes.panel == PANEL_PREFIX && !is_forced(service, config, record);
    (is_unset || service.spec.annotations.keys().any(is_stranded)).then_some(&sent.prefix)
}

/// The prefixes, other than ours, under which the Service names a plan. Every load balancer that the stock controller
/// has made has a plan under the panel's prefix.
pub(crate) fn foreign_prefixes<'a>(
    service: &'a hypervisor_annotations::Service,
    config: &Config,
) -> impl Iterator<Item = &'a str> {
    let foreign = service.annotations.keys().filter(|key| config.prefixes.strip(key).is_none());
    let prefixes = foreign.filter_map(|key| key.strip_suffix(Key::Plan.name()));
    prefixes.filter(|prefix| prefix.ends_with(['-', '/', '.', '_'])).take(MOST_FOREIGN_PREFIXES)
}

/// Whether the panel probably read this load balancer's settings under `prefix`.
fn holds_settings(prefix: &str, service: &Service, config: &Config, record: &Record) -> bool {
    let under = |prefix: &str, key: &str| service.spec.annotation(&format!("{prefix}{key}"));
    let (own, panel, plan) = (&config.prefixes.own, &config.prefixes.panel, Key::Plan.name());
    if under(panel, plan).is_some() {
        return false;
    }
    if record.keys.is_empty() {
        return record.adopting && under(own, plan).is_none_or(|ours| Some(ours) == under(prefix, plan));
    }
    let is_stranded = |key: &String| {
        under(prefix, key).is_some()
            && under(own, key).or(under(panel, key)).is_none()
            && !config.defaults.base.contains_key(key)
    };
    record.keys.keys().any(is_stranded)
}

/// Whether `force-sync` has changed since the panel last accepted the settings.
fn is_forced(service: &Service, config: &Config, record: &Record) -> bool {
    let annotations = Annotations::read(&service.spec, &config.prefixes, &config.defaults);
    let now = annotations.get(Key::ForceSync).and_then(Entry::canonical).map(|value| digest(&value));
    match record.keys.get(Key::ForceSync.name()) {
        Some(KeyState::Set(sent)) => now != Some(*sent),
        _ => now.is_some(),
    }
}

/// What the cloud config contributes to these annotations.
pub(super) fn provenance(annotations: &Annotations, config: &Config) -> Provenance {
    let mut provenance = Provenance { prefix: config.prefixes.panel.clone(), ..Provenance::default() };
    for entry in annotations.entries() {
        match entry.origin {
            Origin::Class(class) => provenance.class = Some(class.to_owned()),
            Origin::Default => {}
            _ => continue,
        }
        let (Some(name), Some(value)) = (entry.name, entry.canonical()) else { continue };
        let spec = name.key.spec();
        if spec.create_only || matches!(name.key, Key::Paused | Key::ForceSync) || spec.default == Some(&value) {
            continue;
        }
        let may_be_stored = spec.grammar != Grammar::Pem && value.len() <= LONGEST_STORED_DEFAULT;
        provenance.inherited.insert(entry.bare.to_owned(), may_be_stored.then_some(value));
    }
    provenance
}
