//! What a reconcile would do to a Service, in words, for `--dry-run`.

use std::collections::BTreeMap;

use hypervisor_annotations::{Annotations, Grammar, Name, Origin};

use crate::panel::Write;
use crate::plan::Situation;
use crate::report::Report;
use crate::service::Ingress;
use crate::settings::{KeyState, Settings};
use crate::text::printable;
use crate::{Config, Record, Service};

pub(crate) fn preview(
    service: &Service,
    config: &Config,
    situation: &Situation,
    writes: &[Write],
    report: &Report,
) -> Vec<String> {
    let mut lines = Vec::new();
    let is_takeover = service.status.record.is_none();
    if let Some(have) = situation.load_balancer.filter(|_| is_takeover) {
        lines.push(format!("would adopt load balancer {}", have.id));
    }
    lines.extend(ingress_change(&service.status.ingress, &report.ingress));
    for write in writes {
        lines.push(format!("would {write}"));
        match write {
            Write::Create { settings, .. } => {
                lines.extend(settings.keys.keys().map(|key| format!("  + {}", assignment(key, settings))));
            }
            Write::Update(settings) if is_takeover => {
                lines.extend(takeover_changes(service, config, situation.record, settings));
            }
            Write::Update(settings) => lines.extend(recorded_changes(situation.record, settings)),
            Write::Hosts { assign, remove } => {
                lines.extend(assign.iter().map(|host| format!("  + {host}")));
                lines.extend(remove.iter().map(|host| format!("  - {host}")));
            }
            Write::Split { shares, .. } => {
                lines.extend(shares.iter().map(|share| format!("  {} at NodePort {}", share.service, share.node_port)));
            }
            _ => {}
        }
    }
    lines.extend(report.warnings.iter().map(|problem| format!("warning: {problem}")));
    lines.dedup();
    lines
}

fn ingress_change(published: &[Ingress], wanted: &[Ingress]) -> Option<String> {
    let describe = |all: &[Ingress]| {
        let one = |own: &Ingress| match (&own.ip, &own.ip_mode) {
            (Some(ip), Some(mode)) => format!("{ip} (ipMode {mode})"),
            (Some(ip), None) => ip.clone(),
            (None, _) => own.hostname.clone().unwrap_or_default(),
        };
        if all.is_empty() { "nothing".to_owned() } else { all.iter().map(one).collect::<Vec<_>>().join(", ") }
    };
    (published != wanted).then(|| format!("would publish {} in place of {}", describe(wanted), describe(published)))
}

/// The keys that differ from those that we last sent.
fn recorded_changes(record: &Record, settings: &Settings) -> Vec<String> {
    let mut lines = Vec::new();
    for key in settings.keys.keys() {
        match (record.keys.get(key), settings.key_states.get(key)) {
            (None | Some(KeyState::Reset(_)), _) => lines.push(format!("  + {}", assignment(key, settings))),
            (Some(KeyState::Unknown), _) => lines.push(format!("  ? {}", assignment(key, settings))),
            (sent, wanted) if sent != wanted => lines.push(format!("  ~ {}", assignment(key, settings))),
            _ => {}
        }
    }
    let dropped = record
        .keys
        .iter()
        .filter(|(key, state)| !settings.keys.contains_key(*key) && !matches!(state, KeyState::Reset(_)));
    lines.extend(dropped.map(|(key, _)| format!("  - {key}")));
    lines
}

/// The keys that differ from those that the stock controller forwards, which are all under the panel's prefix.
fn takeover_changes(service: &Service, config: &Config, record: &Record, settings: &Settings) -> Vec<String> {
    let forwarded: BTreeMap<_, _> = (service.spec.annotations.iter())
        .filter_map(|(key, value)| Some((key.strip_prefix(&config.prefixes.panel)?, value)))
        .collect();
    let mut lines = Vec::new();
    for (key, typed) in &forwarded {
        match settings.keys.get(*key) {
            None => lines.push(format!("  - {key}")),
            Some(value) if value != *typed => lines.push(format!("  ~ {}", assignment(key, settings))),
            Some(_) => {}
        }
    }
    let annotations = Annotations::read(&service.spec, &config.prefixes, &config.defaults).held_to(&record.fixed);
    for key in settings.keys.keys().filter(|key| !forwarded.contains_key(key.as_str())) {
        let origin = match annotations.entries().find(|entry| entry.bare == key) {
            Some(entry) if entry.origin == Origin::Record => continue,
            Some(entry) if entry.is_own() => entry.written(),
            Some(_) => "the cloud config".into(),
            None => "a Secret".into(),
        };
        lines.push(format!("  + newly in effect: {}, from {origin}", assignment(key, settings)));
    }
    lines
}

fn assignment(key: &str, settings: &Settings) -> String {
    // An unknown key may be a misspelt ssl-key.
    let is_shown = Name::parse(key).is_some_and(|name| name.key.spec().grammar != Grammar::Pem);
    match settings.keys.get(key) {
        Some(value) if is_shown => format!("{key} = {}", printable(value, 120)),
        _ => format!("{key} = (not shown)"),
    }
}
