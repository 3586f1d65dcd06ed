//! Each `ssl-mode` against the keys that it needs, and inline certificates against their keys.

use std::collections::BTreeMap;

use hypervisor_policy::annotations::tls::{self, PublicKey};
use hypervisor_policy::{Annotations, Code, Entry, Finding, Key, Service, Value};

use crate::keys::NO_EFFECT;

pub const INVALID_CERTIFICATE: Code =
    Code::error("invalid-certificate", "An inline certificate or key cannot be read, or the two do not match.");

/// The keys that each mode reads.
const COMPANIONS: [(&str, Key); 4] = [
    ("letsencrypt", Key::SslDomain),
    ("inline", Key::SslCert),
    ("inline", Key::SslKey),
    ("secret", Key::SslSecretName),
];

pub fn check(service: &Service, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    if !annotations.entries().any(|entry| entry.bare.contains("ssl-")) {
        return;
    }
    for (mode, needed) in COMPANIONS {
        findings.extend(annotations.missing_companions(mode, needed));
        findings.extend(unused(service, annotations, mode, needed));
    }
    let chains = read(annotations, Key::SslCert, tls::read_chain, findings);
    let keys = read(annotations, Key::SslKey, tls::read_key, findings);
    // Many ports can share a pair, which is one mistake.
    let pairs: BTreeMap<_, _> = (service.tcp_ports().map(|port| port.port))
        .filter(|&port| annotations.for_port(Key::SslMode, port).and_then(Entry::text) == Some("inline"))
        .filter_map(|port| annotations.for_port(Key::SslCert, port).zip(annotations.for_port(Key::SslKey, port)))
        .map(|(chain, key)| ((chain.bare, key.bare), (chain, key)))
        .collect();
    for (chain, key) in pairs.into_values() {
        let pair: Option<(&Vec<PublicKey>, _)> = chains.get(chain.bare).zip(keys.get(key.bare));
        if let Some(Err(error)) = pair.map(|(chain, key)| tls::check_match(chain, key)) {
            let finding = key.finding(INVALID_CERTIFICATE, format!("{error} in {}", chain.bare));
            findings.push(finding.value(format_args!("{} {}", chain.raw, key.raw)).help(error.help()));
        }
    }
}

fn entries<'a>(annotations: &'a Annotations<'a>, key: Key) -> impl Iterator<Item = &'a Entry<'a>> {
    annotations.entries().filter(move |entry| entry.name.is_some_and(|name| name.key == key))
}

/// Parses every certificate or key once, by bare key.
fn read<'a, T>(
    annotations: &'a Annotations<'a>,
    key: Key,
    parse: fn(&str) -> Result<T, tls::Error>,
    findings: &mut Vec<Finding>,
) -> BTreeMap<&'a str, T> {
    let mut parsed = BTreeMap::new();
    for entry in entries(annotations, key) {
        let Some(Value::Pem(pem)) = entry.value() else { continue };
        match parse(pem) {
            Ok(value) => drop(parsed.insert(entry.bare, value)),
            Err(error) => findings.push(entry.finding(INVALID_CERTIFICATE, error.to_string()).help(error.help())),
        }
    }
    parsed
}

/// A warning for each of the Service's own `key`s that no port reads, because none is in `mode`.
fn unused<'a>(
    service: &'a Service,
    annotations: &'a Annotations<'a>,
    mode: &'a str,
    key: Key,
) -> impl Iterator<Item = Finding> {
    // A mode that cannot be read has a finding of its own.
    let may_be_in_mode = move |port| {
        annotations.for_port(Key::SslMode, port).is_some_and(|entry| entry.text().is_none_or(|m| m == mode))
    };
    let is_read = move |entry: &&Entry<'_>| match entry.name.and_then(|name| name.port) {
        Some(port) => may_be_in_mode(port),
        None => service.ports.iter().any(|port| may_be_in_mode(port.port)),
    };
    entries(annotations, key).filter(move |entry| entry.is_own() && !is_read(entry)).map(move |entry| {
        let finding = entry.finding(NO_EFFECT, format!("it has no effect, because ssl-mode is not {mode}"));
        finding.help(format!("set ssl-mode to {mode}, or remove the key"))
    })
}
