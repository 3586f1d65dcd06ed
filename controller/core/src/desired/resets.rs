//! Undoes removed keys on a panel that merges updates.
//!
//! **Each port ends as if a removed key had never been set.** A removed key is sent once more with its default. Some
//! defaults depend on other keys or differ between ports, and a merging panel keeps the value that it was sent. So those
//! keys stay in the record, and are sent again whenever their default changes.

use std::collections::{BTreeMap, BTreeSet};

use hypervisor_annotations::{Annotations, Key, Name};

use crate::settings::{KeyState, digest};
use crate::{Record, Service};

/// The bytes that keys may take in the record. Keys that are past it cannot be reset.
const KEY_BUDGET: usize = 4096;
/// What a key costs in the record besides its name.
const KEY_OVERHEAD: usize = 15;

pub(super) struct Resets {
    /// What is sent, by bare key.
    pub values: BTreeMap<String, String>,
    /// What the record is to say afterwards, of the keys that are set too.
    pub states: BTreeMap<String, KeyState>,
}

/// `keys` are those that are sent, with the weights of splits taken out.
pub(super) fn plan(
    keys: &BTreeMap<String, String>,
    service: &Service,
    annotations: &Annotations,
    record: &Record,
) -> Resets {
    let mut states: Vec<_> = keys.iter().map(|(key, value)| (key.clone(), KeyState::Set(digest(value)))).collect();
    let mut values = BTreeMap::new();
    let mut has_them_all = !record.settings_in_doubt && record.unsettled_until.is_none();
    let removed = record.keys.keys().filter(|key| !keys.contains_key(*key)).filter_map(|key| Name::parse(key));
    let names: BTreeSet<_> = removed.flat_map(|name| with_deviating_ports(name, service, annotations)).collect();
    for name in names {
        let Some(value) = default_of(name, service, annotations) else {
            // Its port is closed or its default is unclear just now. The panel may keep it until that changes.
            if name.port.is_some() || name.key == Key::HealthCheckProtocol {
                states.push((name.to_string(), KeyState::Reset(0)));
            }
            continue;
        };
        let (key, state) = (name.to_string(), KeyState::Reset(digest(&value)));
        has_them_all &= record.keys.get(&key) == Some(&state);
        values.insert(key.clone(), value);
        if depends_on_others(name) {
            states.push((key, state));
        }
    }

    // They go all together or not at all. On a panel that replaces, a Service-wide reset needs its ports' beside it.
    if has_them_all {
        values.clear();
    }

    // Only a key of the catalogue can be reset, so those get the room first.
    states.sort_by_cached_key(|(key, _)| Name::parse(key).map_or(2, |name| u8::from(name.port.is_some())));
    let mut cost = 0;
    let fitting = states.into_iter().take_while(|(key, _)| {
        cost += key.len() + KEY_OVERHEAD;
        cost <= KEY_BUDGET
    });
    Resets { values, states: fitting.collect() }
}

/// `name`, and its override for each port whose default differs from that of the whole Service.
fn with_deviating_ports(name: Name, service: &Service, annotations: &Annotations) -> Vec<Name> {
    let mut names = vec![name];
    if name.port.is_none() && name.key.spec().per_port {
        let whole = default_of(name, service, annotations);
        let overrides = service.spec.tcp_ports().map(|port| Name { key: name.key, port: Some(port.port) });
        names.extend(overrides.filter(|own| default_of(*own, service, annotations) != whole));
    }
    names
}

/// The value that means "not set", if there is one.
fn default_of(name: Name, service: &Service, annotations: &Annotations) -> Option<String> {
    let value = annotations.reset_value(&name.to_string())?;
    match name.key {
        Key::HealthCheckPort => Some(service.health_check_node_port.map_or(value, |port| port.to_string())),
        Key::HealthCheckProtocol => {
            // It cannot be set for one port, so no value is right for a mix of layers.
            let layers: BTreeSet<_> = service.spec.tcp_ports().map(|port| annotations.is_layer_7(port.port)).collect();
            match Vec::from_iter(layers)[..] {
                [Some(true)] => Some("http".into()),
                [Some(false)] => Some("tcp".into()),
                _ => None,
            }
        }
        _ => Some(value),
    }
}

fn depends_on_others(name: Name) -> bool {
    name.port.is_some() || name.key.spec().default.is_none() || name.key == Key::HealthCheckPort
}
