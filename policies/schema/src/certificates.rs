//! Certificates that are well formed and that no client will get or accept.

use std::collections::{BTreeMap, BTreeSet};

use hypervisor_policy::annotations::MatchKind;
use hypervisor_policy::annotations::tls::Leaf;
use hypervisor_policy::text::{self, quote};
use hypervisor_policy::{Annotations, Code, Entry, Finding, Key, Request, Service, Value};

pub const LETSENCRYPT_UNREACHABLE: Code = Code::warning(
    "letsencrypt-unreachable",
    "Let's Encrypt cannot reach a load balancer that is internal or has an allow-list.",
);
pub const CERTIFICATE_NAME: Code =
    Code::warning("certificate-name", "An inline certificate is for another name than the Service serves.");
pub const CERTIFICATE_EXPIRED: Code = Code::warning("certificate-expired", "An inline certificate has expired.");

pub fn check(request: &Request<'_>, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    findings.extend(letsencrypt_unreachable(&request.service, annotations));
    // Many ports can share a certificate, which is read and reported once.
    let mut ports_of = BTreeMap::<&str, (&Entry<'_>, BTreeSet<u16>)>::new();
    for port in ports_in_mode(&request.service, annotations, "inline") {
        if let Some(entry) = annotations.for_port(Key::SslCert, port) {
            ports_of.entry(entry.bare).or_insert((entry, BTreeSet::new())).1.insert(port);
        }
    }
    for (entry, ports) in ports_of.into_values() {
        let Some(Value::Pem(pem)) = entry.value() else { continue };
        let Some(leaf) = Leaf::read(pem) else { continue };
        if request.lookup.now().is_some_and(|now| now > leaf.not_after) {
            let finding = entry.finding(CERTIFICATE_EXPIRED, format!("the certificate expired on {}", leaf.expiry));
            findings.push(finding.help("renew it; with ssl-mode secret, renewals are picked up by themselves"));
        }
        let hosts = served_hosts(annotations, &ports);
        let uncovered = text::list(hosts.into_iter().filter(|host| !leaf.covers(host)));
        if !uncovered.is_empty() {
            let names = text::list(leaf.names.iter().map(|name| quote(name)));
            let message = format!("the certificate is not valid for {uncovered}, so clients will refuse it");
            let help = format!("use a certificate with that name; this one names [{names}]");
            findings.push(entry.finding(CERTIFICATE_NAME, message).help(help));
        }
    }
}

fn ports_in_mode(service: &Service, annotations: &Annotations<'_>, mode: &str) -> Vec<u16> {
    let is_in_mode = |port: &u16| annotations.for_port(Key::SslMode, *port).and_then(Entry::text) == Some(mode);
    service.tcp_ports().map(|port| port.port).filter(is_in_mode).filter(|&port| !annotations.redirects(port)).collect()
}

/// The names that clients ask for on these ports, as far as the Service tells, less those that a rule gets another
/// certificate for.
fn served_hosts<'a>(annotations: &'a Annotations<'_>, ports: &BTreeSet<u16>) -> BTreeSet<&'a str> {
    let mut hosts: BTreeSet<&str> =
        ports.iter().filter_map(|&port| annotations.for_port(Key::SslDomain, port)?.text()).collect();
    let mut certified = BTreeSet::new();
    for rule in annotations.rules().iter().filter(|rule| rule.port.is_some_and(|port| ports.contains(&port.value))) {
        certified.extend(rule.ssl_domain.as_ref().map(|domain| domain.value.as_str()));
        if rule.kind.is_some_and(|kind| kind.value != MatchKind::Path) {
            hosts.extend(rule.value.as_ref().map(|host| host.value.as_str()));
        }
    }
    // The published name may be only the target of a CNAME, so it counts only if nothing else names a host.
    if hosts.is_empty() {
        hosts.extend(annotations.text(Key::Hostname));
    }
    &hosts - &certified
}

fn letsencrypt_unreachable(service: &Service, annotations: &Annotations<'_>) -> Option<Finding> {
    let obstacle = match annotations.private_by() {
        Some(private) => format!("{} leaves it no public address", private.bare),
        None => annotations.allow_list().map(|_| "source-ranges keeps it out".to_owned())?,
    };
    let message = format!("Let's Encrypt must reach the load balancer from the internet, but {obstacle}");
    let finding = if let Some(&port) = ports_in_mode(service, annotations, "letsencrypt").first() {
        annotations.for_port(Key::SslMode, port)?.finding(LETSENCRYPT_UNREACHABLE, message)
    } else {
        let domain = annotations.rules_with_certificates().iter().find_map(|rule| rule.ssl_domain.as_ref())?;
        annotations.get(Key::RoutingRules)?.finding_at(domain.place, LETSENCRYPT_UNREACHABLE, message)
    };
    Some(finding.help("get the certificate with a DNS challenge, as cert-manager can, and set ssl-mode to secret"))
}
