//! What the panel is sent for a Service.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::codes::{MISSING_KEY, UNSAFE_CHARACTER};
use crate::{Annotations, Entry, Finding, Key, Name, json, text};

/// The annotations for the panel.
///
/// Only what the controller must interpret is refused. Any other unknown key or odd value is sent as typed, so that a
/// newer panel needs no release of the controller.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Outgoing {
    /// By bare key, in canonical form where there is one. Our own keys are left out, and so is a `traffic-split` or
    /// `routing-rules` with a refused split. `ssl-mode: secret` is still there, for [`Outgoing::set_certificate`].
    pub keys: BTreeMap<String, String>,
    /// If there is any, `keys` must not be sent. Mistakes in splits are not here but in [`Annotations::splits`].
    pub refused: Vec<Finding>,
    /// Worth a Warning, and no reason to hold anything back.
    pub odd: Vec<Finding>,
}

/// A Secret that certificates come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretUse {
    /// `None` if it is for the whole Service.
    pub port: Option<u16>,
    pub name: String,
}

impl Annotations<'_> {
    pub fn outgoing(&self) -> Outgoing {
        let mut out = Outgoing::default();
        for conflict in self.conflicts() {
            let subject = self.spellings().find(|entry| entry.is_subject_of(&conflict)).and_then(|entry| entry.name);
            match subject.map(|name| name.key) {
                Some(Key::TrafficSplit) => {}
                Some(key) if fails_apart(key) => out.odd.push(conflict),
                _ => out.refused.push(conflict),
            }
        }
        out.refused.extend(self.missing_companions("secret", Key::SslSecretName));
        out.odd.extend(self.ignored_defaults());
        let bad_splits = self.splits().refused;
        for entry in self.entries() {
            let is_refused = || bad_splits.iter().any(|finding| self.is_about(entry.bare, finding));
            match entry.name {
                // The panel might refuse every setting over one bad split. Without the key it keeps its rules.
                Some(Name { key: Key::TrafficSplit | Key::RoutingRules, .. }) if is_refused() => {}
                _ => out.add(entry),
            }
        }
        out
    }

    /// Whether the finding is about any spelling of the key.
    pub(crate) fn is_about(&self, bare: &str, finding: &Finding) -> bool {
        self.spellings().any(|entry| entry.bare == bare && entry.is_subject_of(finding))
    }

    /// A finding for each `ssl-mode` that is `mode` and lacks the key `needed`.
    ///
    /// The panel does not say which ports a Service-wide mode covers, so one port's override is enough for it.
    pub fn missing_companions(&self, mode: &'static str, needed: Key) -> impl Iterator<Item = Finding> {
        let is_set = move |port: Option<u16>| match port {
            Some(port) => self.for_port(needed, port).is_some(),
            None => {
                self.service.ports.iter().any(|port| {
                    self.for_port(needed, port.port).is_some()
                        && self.for_port(Key::SslMode, port.port).is_some_and(|entry| entry.text() == Some(mode))
                }) || self.get(needed).is_some()
            }
        };
        self.entries().filter_map(move |entry| {
            let port = entry.name.filter(|name| name.key == Key::SslMode)?.port;
            (entry.text() == Some(mode) && !is_set(port)).then(|| {
                let name = Name { key: needed, port };
                let missing = entry.finding(MISSING_KEY, format!("\"{mode}\" needs {}", needed.name()));
                missing.value(needed.name()).help(format!("set {name}"))
            })
        })
    }

    /// The Secrets that `ssl-mode: secret` refers to. Pass each to [`Outgoing::set_certificate`].
    pub fn tls_secrets(&self) -> Vec<SecretUse> {
        let is_secret = |mode: Option<&Entry<'_>>| mode.and_then(Entry::text) == Some("secret");
        let whole =
            self.text(Key::SslSecretName).filter(|_| is_secret(self.get(Key::SslMode))).map(|name| (None, name));
        let per_port = self.service.tcp_ports().filter_map(|port| {
            let overrides = |key| self.get(Name { key, port: Some(port.port) }).is_some();
            let is_own = overrides(Key::SslMode) || overrides(Key::SslSecretName);
            let name = self.for_port(Key::SslSecretName, port.port)?.text()?;
            (is_own && is_secret(self.for_port(Key::SslMode, port.port))).then_some((Some(port.port), name))
        });
        whole.into_iter().chain(per_port).map(|(port, name)| SecretUse { port, name: name.to_owned() }).collect()
    }

    /// What to send once more for a key that was removed, in case the panel merges. `None` if there is no value that
    /// is known to mean "not set".
    pub fn reset_value(&self, bare: &str) -> Option<String> {
        let Name { key, port } = Name::parse(bare).filter(|name| !name.key.spec().create_only && !name.is_ours())?;
        let is_still_set = self.get(Name { key, port }).is_some();
        if is_still_set || port.is_some_and(|port| !self.service.ports.iter().any(|own| own.port == port)) {
            return None;
        }
        let in_effect = |key| port.map_or(self.get(key), |port| self.for_port(key, port)).and_then(Entry::canonical);
        let is_layer_7 = in_effect(Key::BackendProtocol).is_some_and(|protocol| protocol != "tcp");
        let idle = || in_effect(Key::IdleTimeout).unwrap_or_else(|| if is_layer_7 { "50" } else { "3600" }.to_owned());
        match (key, in_effect(key)) {
            (Key::SslMode, Some(mode)) if mode == "secret" => Some("inline".to_owned()),
            (_, Some(inherited)) => Some(inherited),
            (Key::IdleTimeout | Key::ServerTimeout, None) => Some(idle()),
            (Key::HealthCheckProtocol, None) => Some(if is_layer_7 { "http" } else { "tcp" }.to_owned()),
            (_, None) => key.spec().default.map(str::to_owned),
        }
    }
}

/// Whether the key has no bearing on the settings, so that a mistake in it must not hold them back.
fn fails_apart(key: Key) -> bool {
    matches!(key, Key::DeletionProtection | Key::ServiceUid | Key::NodeSelector | Key::HttpRoute)
}

impl Entry<'_> {
    /// A finding if the value could not be sent unparsed, as that of an unknown key is.
    pub fn unsafe_as_typed(&self) -> Option<Finding> {
        let typed = self.raw.trim();
        // JSON may be laid out over lines, and may hide a control character behind an escape.
        let is_unsafe =
            json::parse(typed).map_or_else(|_| typed.contains(text::is_control), |json| json.holds_control());
        is_unsafe.then(|| {
            let finding = self.finding(UNSAFE_CHARACTER, "the value holds a line break or a control character");
            finding.help("keep the value on one line")
        })
    }
}

impl Outgoing {
    fn add(&mut self, entry: &Entry<'_>) {
        let key = entry.name.map(|name| name.key);
        let is_ours = entry.name.is_some_and(Name::is_ours);
        let (errors, warnings): (Vec<_>, Vec<_>) = entry.findings().iter().cloned().partition(Finding::is_error);
        self.odd.extend(warnings);
        let value = match (entry.canonical(), key) {
            (Some(canonical), _) => Some(canonical),
            (None, Some(key)) if fails_apart(key) => {
                self.odd.extend(errors);
                None
            }
            (None, _) if is_ours || key == Some(Key::SourceRanges) => {
                self.refused.extend(errors);
                None
            }
            (None, _) => self.as_typed(entry, errors),
        };
        self.keys.extend(value.filter(|_| !is_ours).map(|value| (entry.bare.to_owned(), value)));
    }

    fn as_typed(&mut self, entry: &Entry<'_>, errors: Vec<Finding>) -> Option<String> {
        let Some(unsafe_value) = entry.unsafe_as_typed() else {
            self.odd.extend(errors);
            // Only the layout of JSON can have put these here.
            return Some(entry.raw.trim().replace(['\n', '\r', '\t'], " "));
        };
        self.refused.push(unsafe_value);
        self.refused.extend(errors.into_iter().filter(|error| error.code != UNSAFE_CHARACTER.name));
        None
    }

    /// Sends a Secret's PEM chain and key as `inline`, for one port or the whole Service.
    pub fn set_certificate(&mut self, port: Option<u16>, chain: &[u8], key: &[u8]) {
        let values = [
            (Key::SslMode, "inline".to_owned()),
            (Key::SslCert, BASE64_STANDARD.encode(chain)),
            (Key::SslKey, BASE64_STANDARD.encode(key)),
        ];
        self.keys.extend(values.map(|(key, value)| (Name { key, port }.to_string(), value)));
    }

    /// The create-only keys, for the applied record and from there for [`Annotations::held_to`].
    pub fn create_only(&self) -> BTreeMap<String, String> {
        let is_fixed = |bare: &str| Key::named(bare).is_some_and(|key| key.spec().create_only);
        self.keys.iter().filter(|(bare, _)| is_fixed(bare)).map(|(bare, value)| (bare.clone(), value.clone())).collect()
    }

    /// `keys` with the weights taken out of splits, so that a canary step does not change a fingerprint.
    pub fn without_weights(&self) -> BTreeMap<String, String> {
        fn strip(json: &mut serde_json::Value) {
            for item in json.as_array_mut().into_iter().flatten().filter_map(serde_json::Value::as_object_mut) {
                item.remove("weight");
                item.get_mut("backends").into_iter().for_each(strip);
            }
            json.sort_all_objects();
        }
        let mut keys = self.keys.clone();
        for key in [Key::TrafficSplit, Key::RoutingRules] {
            let Some(value) = keys.get_mut(key.name()) else { continue };
            if let Ok(mut json) = serde_json::from_str(value) {
                strip(&mut json);
                *value = json.to_string();
            }
        }
        keys
    }
}

/// Leaves out the values, since one may be a private key.
impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing").field("keys", &self.keys.keys()).finish_non_exhaustive()
    }
}
