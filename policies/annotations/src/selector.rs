//! A label selector in the syntax of `kubectl --selector`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::codes::INVALID_VALUE;
use crate::scalar::{self, Flaw, Parsed};

const SYNTAX: &str = "write it as for kubectl --selector, such as pool=edge,zone in (a,b),!spot";

/// Requirements that a set of labels must all meet. The default has none, and so matches everything.
///
/// Selectors that differ only in order, spacing or the spelling of an operator are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(BTreeSet<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Requirement {
    key: String,
    operator: Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Operator {
    Exists,
    DoesNotExist,
    /// Also `=` and `==`.
    In(BTreeSet<String>),
    /// Also `!=`.
    NotIn(BTreeSet<String>),
    GreaterThan(i64),
    LessThan(i64),
}

impl Selector {
    /// Whether the labels that `get` looks up by key meet every requirement.
    pub fn matches<'v>(&self, get: impl Fn(&str) -> Option<&'v str>) -> bool {
        self.0.iter().all(|requirement| requirement.operator.accepts(get(&requirement.key)))
    }

    /// The keys of the labels that [`Self::matches`] may ask for. A key with several requirements is repeated.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|requirement| requirement.key.as_str())
    }
}

impl Operator {
    /// As in Kubernetes, a missing label meets `!=` and `notin`, and a label that is no integer fails `>` and `<`.
    fn accepts(&self, label: Option<&str>) -> bool {
        let Some(label) = label else { return matches!(self, Self::DoesNotExist | Self::NotIn(_)) };
        match self {
            Self::Exists => true,
            Self::DoesNotExist => false,
            Self::In(values) => values.contains(label),
            Self::NotIn(values) => !values.contains(label),
            Self::GreaterThan(bound) => label.parse().is_ok_and(|number: i64| number > *bound),
            Self::LessThan(bound) => label.parse().is_ok_and(|number: i64| number < *bound),
        }
    }
}

impl FromStr for Selector {
    /// The cause and the fix.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text.trim()).map(|accepted| accepted.0).map_err(|flaw| format!("{}; {}", flaw.message, flaw.help))
    }
}

pub(crate) fn parse(text: &str) -> Parsed<Selector> {
    if text.is_empty() {
        return Ok(Selector::default().into());
    }
    // A comma between parentheses separates values, not requirements.
    let mut is_in_set = false;
    let pieces = text.strip_suffix(',').unwrap_or(text).split(|character| {
        match character {
            '(' => is_in_set = true,
            ')' => is_in_set = false,
            _ => {}
        }
        character == ',' && !is_in_set
    });
    let requirements = pieces.map(|piece| match piece.trim() {
        "" => Err(invalid(text, "has a comma with no requirement before it", SYNTAX)),
        piece => requirement(piece),
    });
    Ok(Selector(requirements.collect::<Result<_, _>>()?).into())
}

fn requirement(text: &str) -> Result<Requirement, Flaw> {
    if let Some(key) = text.strip_prefix('!') {
        return Ok(Requirement { key: label_key(key.trim_start())?, operator: Operator::DoesNotExist });
    }
    let end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(text.len());
    let (key, rest) = text.split_at(end);
    let (key, rest) = (label_key(key)?, rest.trim_start());
    let operator = if rest.is_empty() {
        Operator::Exists
    } else if let Some(value) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
        Operator::In([label_value(value)?].into())
    } else if let Some(value) = rest.strip_prefix("!=") {
        Operator::NotIn([label_value(value)?].into())
    } else if let Some(number) = rest.strip_prefix('>') {
        Operator::GreaterThan(bound(number)?)
    } else if let Some(number) = rest.strip_prefix('<') {
        Operator::LessThan(bound(number)?)
    } else if let Some(values) = set_after("in", rest) {
        Operator::In(values?)
    } else if let Some(values) = set_after("notin", rest) {
        Operator::NotIn(values?)
    } else {
        return Err(invalid(text, "is not a requirement", SYNTAX));
    };
    Ok(Requirement { key, operator })
}

/// The values of `WORD (a, b)`, if the text has that form.
fn set_after(word: &str, text: &str) -> Option<Result<BTreeSet<String>, Flaw>> {
    let values = text.strip_prefix(word)?.trim_start().strip_prefix('(')?.strip_suffix(')')?;
    Some(values.split(',').map(label_value).collect())
}

fn label_key(text: &str) -> Result<String, Flaw> {
    let is_valid = match text.split_once('/') {
        Some((prefix, name)) => scalar::is_subdomain(prefix) && is_name(name),
        None => is_name(text),
    };
    if !is_valid {
        return Err(invalid(text, "is not a label's key", SYNTAX));
    }
    Ok(text.to_owned())
}

fn label_value(text: &str) -> Result<String, Flaw> {
    let text = text.trim();
    if !text.is_empty() && !is_name(text) {
        let help = "use up to 63 letters, digits, -, _ and ., with no quotes, and put a comma between requirements";
        return Err(invalid(text, "is not a label's value", help));
    }
    Ok(text.to_owned())
}

/// Kubernetes wants a bound to be a label's value too, so it cannot have a sign.
fn bound(text: &str) -> Result<i64, Flaw> {
    let text = text.trim();
    match text.parse() {
        Ok(number) if is_name(text) => Ok(number),
        _ => Err(invalid(text, "is not a whole number", "> and < take a number from 0 up; there is no >= or <=")),
    }
}

fn is_name(text: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|character| is_alphanumeric(character) || matches!(character, '-' | '_' | '.'))
}

fn invalid(text: &str, what: &str, help: &str) -> Flaw {
    scalar::flaw(INVALID_VALUE, text, what, help)
}

/// A form that kubectl takes.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Requirement::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let list = |values: &BTreeSet<String>| values.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        match &self.operator {
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::In(values) if values.len() == 1 => write!(f, "{key}={}", list(values)),
            Operator::In(values) => write!(f, "{key} in ({})", list(values)),
            Operator::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", list(values)),
            Operator::NotIn(values) => write!(f, "{key} notin ({})", list(values)),
            Operator::GreaterThan(bound) => write!(f, "{key}>{bound}"),
            Operator::LessThan(bound) => write!(f, "{key}<{bound}"),
        }
    }
}
