//! Readers for fields that a PHP backend may spell in more than one way.
//!
//! All text of a reply is read here, and leaves as one short printable line, since any of it may be logged.

use hypervisor_process::text::printable;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Room for the longest host name.
const LONGEST_TEXT: usize = 256;

/// `null` as the type's default.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// A string or a number. `null` is the empty string.
pub fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match Value::deserialize(from)? {
        Value::String(text) => Ok(printable(&text, LONGEST_TEXT)),
        Value::Number(number) => Ok(number.to_string()),
        Value::Null => Ok(String::new()),
        _ => Err(D::Error::custom("expected a string or a number")),
    }
}

/// As [`text`], with the empty string as `None`.
pub fn optional_text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Some(text(from)?).filter(|text| !text.is_empty()))
}

/// As [`text`], but never empty.
pub fn id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    optional_text(from)?.ok_or_else(|| D::Error::custom("an ID is empty"))
}

/// As [`id`], for an ID that is stored and put in URLs. One that cleaning would change, or that a URL reads as a
/// folder, is refused, since the calls would then be about something else.
pub fn exact_id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let value = Value::deserialize(from)?;
    let id = id(&value).map_err(D::Error::custom)?;
    if value.as_str().is_some_and(|written| written != id) || id == "." || id == ".." {
        return Err(D::Error::custom("an ID is not a short line of text"));
    }
    Ok(id)
}

/// A bool, 0 or 1. `null` is refused: a Node's life can depend on the answer.
pub fn flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    match Value::deserialize(from)? {
        Value::Bool(flag) => Ok(flag),
        value if value == 0 => Ok(false),
        value if value == 1 => Ok(true),
        _ => Err(D::Error::custom("expected true or false")),
    }
}

/// As [`flag`], with `null` as false.
pub fn optional_flag<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Option::<Value>::deserialize(from)?.map_or(Ok(false), |value| flag(value).map_err(D::Error::custom))
}
