//! The two annotations that hold JSON: `routing-rules` and `traffic-split`.

use serde::{Deserialize, Serialize};

use crate::settings::{Refusal, is_host_name, is_path};

pub(crate) const MAX_WEIGHT: u16 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MatchKind {
    Sni,
    Host,
    Path,
}

/// Which of a port's requests a rule or a split is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Match {
    #[serde(rename = "type")]
    pub kind: MatchKind,
    pub value: String,
}

/// A routing rule. Its `backends` are not kept: only the traffic-split route moves traffic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rule {
    pub port: u16,
    pub matches: Match,
    pub ssl_domain: Option<String>,
}

#[derive(Deserialize)]
struct WrittenRule {
    port: u16,
    #[serde(rename = "match")]
    kind: MatchKind,
    value: String,
    ssl_domain: Option<String>,
    backends: Option<Vec<Child>>,
}

#[derive(Deserialize)]
struct Child {
    service: String,
    weight: u16,
}

pub(crate) fn parse(json: &str) -> Result<Vec<Rule>, Refusal> {
    let refuse = |why: &str| Refusal::invalid("routing-rules", json, why);
    let written: Vec<WrittenRule> = serde_json::from_str(json).map_err(|error| refuse(&error.to_string()))?;
    let check = |WrittenRule { port, kind, value, ssl_domain, backends }| {
        if !if kind == MatchKind::Path { is_path(&value) } else { is_host_name(&value) } {
            return Err(refuse("a value does not suit its match"));
        }
        if ssl_domain.as_deref().is_some_and(|domain| kind != MatchKind::Sni || !is_host_name(domain)) {
            return Err(refuse("ssl_domain is a DNS name, on sni rules only"));
        }
        check_children(&backends.unwrap_or_default()).map_err(refuse)?;
        Ok(Rule { port, matches: Match { kind, value }, ssl_domain })
    };
    written.into_iter().map(check).collect()
}

pub(crate) fn check_split(json: &str) -> Result<(), Refusal> {
    let refuse = |why: &str| Refusal::invalid("traffic-split", json, why);
    let children: Vec<Child> = serde_json::from_str(json).map_err(|error| refuse(&error.to_string()))?;
    check_children(&children).map_err(refuse)
}

fn check_children(children: &[Child]) -> Result<(), &'static str> {
    let good = |child: &Child| !child.service.is_empty() && child.weight <= MAX_WEIGHT;
    if children.iter().all(good) { Ok(()) } else { Err("each child needs a name, and a weight from 0 to 1000") }
}
