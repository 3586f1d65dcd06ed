//! A parsed value, and its canonical form.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;

use crate::fields::Reader;
use crate::{Backend, Entry, Finding, Grammar, Rule, Selector, backends, rules, scalar, selector};

/// `Display` gives the form that the panel gets.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    Bool(bool),
    /// Seconds, a count or a port.
    Number(u32),
    Keyword(&'static str),
    Text(String),
    Address(IpAddr),
    /// Never empty.
    Ranges(BTreeSet<IpNet>),
    /// Decoded, and perhaps a private key.
    Pem(String),
    Rules(Vec<Rule>),
    Split(Vec<Backend>),
    Selector(Selector),
}

pub(crate) fn parse(entry: &Entry<'_>, grammar: Grammar) -> (Option<Value>, Vec<Finding>) {
    let mut reader = Reader::new(entry);
    let text = entry.raw.trim();
    let value = match grammar {
        Grammar::Rules => rules::parse(&mut reader).map(Value::Rules),
        Grammar::Split => backends::parse(&mut reader).map(Value::Split),
        Grammar::Ranges => reader.comma_list(scalar::range).and_then(|ranges| {
            let ranges = scalar::some_ranges(ranges.into_iter().collect());
            reader.whole(ranges.map(Into::into))
        }),
        Grammar::Names => reader.comma_list(scalar::line).map(|names| Value::Text(names.join(","))),
        Grammar::Bool => reader.whole(scalar::boolean(text)).map(Value::Bool),
        Grammar::Keyword(words) => reader.whole(scalar::keyword(text, words)).map(Value::Keyword),
        Grammar::ProxyProtocol => reader.whole(scalar::proxy_protocol(text)),
        Grammar::Seconds { min, max } => reader.whole(scalar::seconds(text, min, max)).map(Value::Number),
        Grammar::Count => reader.whole(scalar::integer(text, 1, i32::MAX.cast_unsigned())).map(Value::Number),
        Grammar::CheckPort => reader.whole(scalar::check_port(text)),
        Grammar::Token if text.is_empty() => Some(Value::Text(String::new())),
        Grammar::Text | Grammar::Token => reader.whole(scalar::line(text)).map(Value::Text),
        Grammar::Address => reader.whole(scalar::address(text)).map(Value::Address),
        Grammar::PrivateAddress => reader.whole(scalar::private_address(text)).map(Value::Address),
        Grammar::DnsName => reader.whole(scalar::dns_name(text)).map(Value::Text),
        Grammar::ObjectName => reader.whole(scalar::object_name(text)).map(Value::Text),
        Grammar::Path => reader.whole(scalar::path(text)).map(Value::Text),
        Grammar::Expectation => reader.whole(scalar::expectation(text)).map(Value::Text),
        Grammar::Pem => reader.whole(scalar::pem(text)).map(Value::Pem),
        Grammar::Selector => reader.whole(selector::parse(text)).map(Value::Selector),
        Grammar::Uid => reader.whole(scalar::uid(text)).map(Value::Text),
    };
    (value, reader.finish())
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Keyword(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::Address(value) => value.fmt(f),
            Self::Selector(value) => value.fmt(f),
            Self::Ranges(ranges) => f.write_str(&ranges.iter().map(IpNet::to_string).collect::<Vec<_>>().join(",")),
            Self::Pem(pem) => f.write_str(&BASE64_STANDARD.encode(pem)),
            Self::Rules(rules) => f.write_str(&serde_json::to_string(rules).map_err(|_| fmt::Error)?),
            Self::Split(backends) => f.write_str(&serde_json::to_string(backends).map_err(|_| fmt::Error)?),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pem(_) => f.write_str("Pem(..)"),
            _ => write!(f, "{self}"),
        }
    }
}
