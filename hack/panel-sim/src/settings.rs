//! The panel's reading of annotations. It takes canonical values only, and ignores keys that it does not know.

use std::{collections::BTreeMap, fmt, net::IpAddr, ops::RangeInclusive};

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::IpNet;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde::Serialize;

use crate::{KeyPair, MatchKind, Rule, rules};

/// Checks annotations, by their full keys, as a create of a load balancer with these ports would. What depends on
/// the account (which plans and addresses exist) is left out.
pub fn validate(annotations: &BTreeMap<String, String>, ports: &[u16]) -> Result<Settings, Refusal> {
    let annotations = bare(annotations, crate::PREFIX);
    let settings = Settings::read(&annotations, ports)?;
    settings.rules(&annotations)?;
    Ok(settings)
}

/// The annotations under `prefix`, without it.
pub(crate) fn bare(annotations: &BTreeMap<String, String>, prefix: &str) -> BTreeMap<String, String> {
    annotations.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone()))).collect()
}

/// The body of a 422.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refusal {
    pub code: &'static str,
    pub field: String,
    pub value: String,
    pub message: String,
}

impl Refusal {
    pub(crate) fn new(code: &'static str, field: &str, value: &str, message: &str) -> Self {
        Self { code, field: field.into(), value: value.into(), message: message.into() }
    }

    /// The real panel's code for most bad values is not known, so nothing may rely on this one.
    pub(crate) fn invalid(field: &str, value: &str, message: &str) -> Self {
        Self::new("invalid_value", field, value, message)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} = {:?}: {}", self.code, self.field, self.value, self.message)
    }
}

impl std::error::Error for Refusal {}

/// What is in effect, with defaults filled in. Two sets of annotations that mean the same give equal settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub plan: String,
    pub public: bool,
    pub public_ip: Option<IpAddr>,
    /// Empty means everyone.
    pub source_ranges: Vec<IpNet>,
    pub security_groups: Vec<String>,
    /// The version of the PROXY protocol, if any.
    pub proxy_protocol: Option<u8>,
    pub frontends: BTreeMap<u16, Frontend>,
    /// After how many errors to do what.
    pub passive_check: Option<(u32, &'static str)>,
}

/// One port's settings. Times are in seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frontend {
    /// `tcp`, `http` or `https`.
    pub protocol: &'static str,
    pub tls: Tls,
    pub redirects: bool,
    pub idle_timeout: u32,
    pub connect_timeout: u32,
    pub server_timeout: u32,
    pub health_check: Option<HealthCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tls {
    None,
    LetsEncrypt(String),
    Inline(KeyPair),
    /// An inline pair that cannot be used. As on the real panel that fails no call; the port just does not serve.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthCheck {
    pub http: bool,
    /// None for the port that takes the traffic.
    pub port: Option<u32>,
    pub path: String,
    pub expect: Option<String>,
    pub interval: u32,
    pub timeout: u32,
    pub rise: u32,
    pub fall: u32,
}

const POSITIVE: RangeInclusive<u32> = 1..=u32::MAX;

impl Settings {
    pub(crate) fn read(annotations: &BTreeMap<String, String>, ports: &[u16]) -> Result<Self, Refusal> {
        let keys = Keys(annotations);
        let public_ip = keys.parse("public-ip", "an IP address", |value| value.parse().ok())?;
        let private = keys.flag("vpc-only")?.unwrap_or(false) | keys.flag("internal")?.unwrap_or(false);
        let public = keys.flag("public")?.unwrap_or(!private);
        if (private && public) || (!public && public_ip.is_some()) {
            return Err(Refusal::invalid("public", "", "a load balancer cannot be both private and public"));
        }
        if let Some(split) = keys.get("traffic-split") {
            rules::check_split(split)?;
        }
        let redirect = keys.flag("ssl-redirect")?.unwrap_or(false);
        let frontends: BTreeMap<_, _> =
            ports.iter().map(|&port| Ok((port, keys.frontend(port, redirect)?))).collect::<Result<_, Refusal>>()?;
        if redirect && !frontends.values().any(|frontend| frontend.redirects) {
            return Err(Refusal::invalid("ssl-redirect", "true", "needs a layer-7 port other than 443"));
        }
        let on_error = ["mark-down", "fail-check", "sudden-death", "fastinter"];
        let passive_check = (
            keys.number("passive-check-error-limit", POSITIVE)?.unwrap_or(10),
            keys.keyword("passive-check-on-error", &on_error)?.unwrap_or("mark-down"),
        );
        Ok(Self {
            plan: keys.required("plan")?.into(),
            public,
            public_ip,
            source_ranges: keys.source_ranges()?,
            security_groups: keys
                .text("security-groups")?
                .iter()
                .flat_map(|list| list.split(','))
                .map(Into::into)
                .collect(),
            proxy_protocol: match keys.keyword("proxy-protocol", &["v1", "v2", "true", "false"])? {
                None | Some("false") => None,
                Some("v1") => Some(1),
                Some(_) => Some(2),
            },
            frontends,
            passive_check: keys.flag("passive-check-enabled")?.unwrap_or(false).then_some(passive_check),
        })
    }

    /// The rules among these annotations, or None if they do not mention rules.
    pub(crate) fn rules(&self, annotations: &BTreeMap<String, String>) -> Result<Option<Vec<Rule>>, Refusal> {
        let Some(json) = Keys(annotations).get("routing-rules") else { return Ok(None) };
        let rules = rules::parse(json)?;
        if rules.iter().all(|rule| self.can_serve(rule)) {
            Ok(Some(rules))
        } else {
            Err(Refusal::invalid("routing-rules", json, "a rule's port is missing, or is not at layer 7"))
        }
    }

    pub(crate) fn can_serve(&self, rule: &Rule) -> bool {
        let frontend = self.frontends.get(&rule.port);
        frontend.is_some_and(|frontend| rule.matches.kind == MatchKind::Sni || frontend.protocol != "tcp")
    }
}

#[derive(Clone, Copy)]
struct Keys<'a>(&'a BTreeMap<String, String>);

impl<'a> Keys<'a> {
    /// An empty value counts as none, as it does in Laravel.
    fn get(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn parse<T>(self, key: &str, wanted: &str, read: impl Fn(&'a str) -> Option<T>) -> Result<Option<T>, Refusal> {
        let refuse = |value| Refusal::invalid(key, value, &format!("must be {wanted}"));
        self.get(key).map(|value| read(value).ok_or_else(|| refuse(value))).transpose()
    }

    fn text(self, key: &str) -> Result<Option<&'a str>, Refusal> {
        self.parse(key, "one line", |value| (!value.contains(char::is_control)).then_some(value))
    }

    fn required(self, key: &str) -> Result<&'a str, Refusal> {
        self.text(key)?.ok_or_else(|| Refusal::new("missing_annotation", key, "", "this annotation is required"))
    }

    fn flag(self, key: &str) -> Result<Option<bool>, Refusal> {
        self.parse(key, "true or false", |value| value.parse().ok())
    }

    fn number(self, key: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, Refusal> {
        self.parse(key, &format!("in {range:?}"), |value| value.parse().ok().filter(|number| range.contains(number)))
    }

    fn keyword(self, key: &str, words: &[&'static str]) -> Result<Option<&'static str>, Refusal> {
        self.parse(key, &words.join(" or "), |value| words.iter().copied().find(|word| *word == value))
    }

    fn source_ranges(self) -> Result<Vec<IpNet>, Refusal> {
        let range =
            |text: &str| text.parse().map_err(|_| Refusal::new("invalid_cidr", "source-ranges", text, "not a CIDR"));
        let listed = self.get("source-ranges").into_iter().flat_map(|list| list.split(','));
        let mut ranges: Vec<IpNet> = listed.map(range).collect::<Result<_, _>>()?;
        // Load balancers here have IPv4 addresses only.
        if ranges.contains(&IpNet::default()) {
            ranges.clear();
        }
        ranges.sort();
        Ok(ranges)
    }

    fn frontend(self, port: u16, redirect: bool) -> Result<Frontend, Refusal> {
        let own = |key: &str| Some(format!("port-{port}-{key}")).filter(|key| self.get(key).is_some());
        let key = |key: &str| own(key).unwrap_or_else(|| key.into());
        let protocol = self.keyword(&key("backend-protocol"), &["tcp", "http", "https"])?.unwrap_or("tcp");
        let redirects = redirect && protocol != "tcp" && port != 443;
        let is_set_on_a_port = |name: &str| self.0.keys().any(|key| key.contains("port-") && key.ends_with(name));
        let lacks = |name: &str| own("ssl-mode").is_none() && self.get(&key(name)).is_none() && is_set_on_a_port(name);
        let tls = match self.keyword(&key("ssl-mode"), &["none", "letsencrypt", "inline"])? {
            // A port that is there to send clients to HTTPS takes no certificate that was meant for all ports.
            Some(_) if redirects && own("ssl-mode").is_none() => Tls::None,
            // A mode for all ports skips a port that has nothing to make a certificate of.
            Some("letsencrypt") if lacks("ssl-domain") => Tls::None,
            Some("inline") if lacks("ssl-cert") && lacks("ssl-key") => Tls::None,
            Some("letsencrypt") => {
                let domain = key("ssl-domain");
                self.parse(&domain, "a DNS name", |value| is_host_name(value).then_some(()))?;
                Tls::LetsEncrypt(self.required(&domain)?.into())
            }
            Some("inline") => {
                let pair = key_pair(self.required(&key("ssl-cert"))?, self.required(&key("ssl-key"))?);
                pair.map_or(Tls::Broken, Tls::Inline)
            }
            _ => Tls::None,
        };
        let idle_timeout = self.number(&key("idle-timeout"), 30..=86400)?;
        let idle_timeout = idle_timeout.unwrap_or(if protocol == "tcp" { 3600 } else { 50 });
        Ok(Frontend {
            protocol,
            tls,
            redirects,
            idle_timeout,
            connect_timeout: self.number(&key("connect-timeout"), 1..=75)?.unwrap_or(5),
            server_timeout: self.number(&key("server-timeout"), 1..=86400)?.unwrap_or(idle_timeout),
            health_check: self.health_check(protocol)?,
        })
    }

    fn health_check(self, protocol: &str) -> Result<Option<HealthCheck>, Refusal> {
        let path = self.parse("health-check-path", "an absolute path", |value| is_path(value).then_some(value))?;
        let http = self.keyword("health-check-protocol", &["tcp", "http"])?.unwrap_or(protocol) != "tcp";
        let check = HealthCheck {
            http,
            port: match self.get("health-check-port") {
                Some("traffic-port") => None,
                _ => self.number("health-check-port", 1..=65535)?,
            },
            path: path.unwrap_or("/").into(),
            expect: self.text("health-check-expect")?.filter(|_| http).map(Into::into),
            interval: self.number("health-check-interval", POSITIVE)?.unwrap_or(5),
            timeout: self.number("health-check-timeout", POSITIVE)?.unwrap_or(3),
            rise: self.number("health-check-healthy-threshold", POSITIVE)?.unwrap_or(2),
            fall: self.number("health-check-unhealthy-threshold", POSITIVE)?.unwrap_or(3),
        };
        Ok(self.flag("health-check-enabled")?.unwrap_or(true).then_some(check))
    }
}

/// A certificate chain and the key that belongs to it, from base64 of PEM.
fn key_pair(cert: &str, key: &str) -> Option<KeyPair> {
    let decode = |text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
    let pair = KeyPair { cert: decode(cert)?, key: decode(key)? };
    let chain = CertificateDer::pem_slice_iter(pair.cert.as_bytes()).collect::<Result<_, _>>().ok()?;
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).ok()?;
    rustls::sign::CertifiedKey::from_der(chain, key, &crate::crypto_provider()).ok()?;
    Some(pair)
}

pub(crate) fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    };
    text.strip_prefix("*.").unwrap_or(text).split('.').all(is_label)
}

pub(crate) fn is_path(text: &str) -> bool {
    text.starts_with('/') && !text.contains(|c: char| c.is_control() || c.is_whitespace())
}
