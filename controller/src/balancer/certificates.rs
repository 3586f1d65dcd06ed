//! Puts certificates from Secrets into a Service's settings, and leaves out the ports that have none yet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hypervisor_annotations::{Annotations, Key, Name, Outgoing};
use secrecy::{ExposeSecret, SecretString};

use crate::cluster::Service;
use crate::problem::Problem;

/// Where an HTTP-01 challenge arrives.
const CHALLENGE_PORT: u16 = 80;

/// By the name of the Secret.
pub type Certificates = BTreeMap<String, Certificate>;

#[derive(Clone, Default)]
pub struct Certificate {
    /// The last good pair.
    pub pair: Option<Arc<KeyPair>>,
    /// What is wrong with the Secret as it is now.
    pub fault: Option<String>,
}

/// PEM.
pub struct KeyPair {
    pub chain: String,
    pub key: SecretString,
}

#[derive(Default)]
pub struct Outcome {
    /// Ports that are not to be opened, since they would serve without TLS.
    pub withheld: BTreeSet<u16>,
    pub problem: Option<Problem>,
}

pub fn attach(
    outgoing: &mut Outgoing,
    service: &Service,
    annotations: &Annotations,
    certificates: &Certificates,
) -> Outcome {
    let (mut withheld, mut faults) = (BTreeSet::new(), Vec::new());
    let uses = annotations.tls_secrets();
    for used in &uses {
        let certificate = certificates.get(&used.name).cloned().unwrap_or_default();
        faults.extend(certificate.fault);
        match (certificate.pair, used.port) {
            (Some(pair), port) => {
                outgoing.set_certificate(port, pair.chain.as_bytes(), pair.key.expose_secret().as_bytes());
            }
            (None, Some(port)) => drop(withheld.insert(port)),
            (None, None) => {
                let has_own = |port: u16| {
                    annotations.get(Name { key: Key::SslMode, port: Some(port) }).is_some()
                        || uses.iter().any(|used| used.port == Some(port))
                };
                let mut covered: BTreeSet<_> =
                    service.spec.tcp_ports().map(|port| port.port).filter(|port| !has_own(*port)).collect();
                // The certificate may never come unless this port is open.
                if covered.len() > 1 {
                    covered.remove(&CHALLENGE_PORT);
                }
                withheld.extend(covered);
            }
        }
    }
    outgoing.keys.retain(|bare, value| match Name::parse(bare) {
        Some(Name { port: Some(port), .. }) if withheld.contains(&port) => false,
        Some(Name { key: Key::SslMode, .. }) => value != "secret",
        // It would send the challenge to a closed port.
        Some(Name { key: Key::SslRedirect, .. }) => withheld.is_empty(),
        _ => true,
    });
    if let Some(rules) = outgoing.keys.get_mut(Key::RoutingRules.name()).filter(|_| !withheld.is_empty())
        && let Ok(mut list) = serde_json::from_str::<Vec<serde_json::Value>>(rules)
    {
        list.retain(|rule| !withheld.iter().any(|port| rule["port"] == *port));
        *rules = serde_json::Value::from(list).to_string();
    }
    Outcome { withheld, problem: Problem::listing("CertificateUnavailable", faults) }
}
