//! A scalar's type, and the way back from its value to the characters that were typed.

use std::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD};
use libyaml_safer::ScalarStyle;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Scalar {
    /// With quotes, escapes and indentation resolved.
    pub text: String,
    style: ScalarStyle,
    typing: Typing,
}

/// What decides a scalar's type.
#[derive(Clone, Copy, Debug)]
enum Typing {
    Text,
    /// It is plain, so its spelling does.
    Spelling,
    /// A tag such as `!!int`, and the test that the spelling must then pass.
    Tagged(fn(&Value) -> bool),
}

impl Scalar {
    pub(super) fn new(mut text: String, style: ScalarStyle, tag: Option<&str>) -> Self {
        let typing = match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:").unwrap_or_default()) {
            None if style == ScalarStyle::Plain => Typing::Spelling,
            Some("bool") => Typing::Tagged(Value::is_boolean),
            Some("int") => Typing::Tagged(Value::is_i64),
            Some("float") => Typing::Tagged(Value::is_number),
            Some("null") => Typing::Tagged(Value::is_null),
            Some("binary") => match BASE64_STANDARD.decode(text.replace('\n', "")) {
                Ok(bytes) => {
                    text = String::from_utf8_lossy(&bytes).into_owned();
                    Typing::Text
                }
                Err(_) => Typing::Tagged(|_| false),
            },
            _ => Typing::Text,
        };
        Self { text, style, typing }
    }

    /// Refuses what kubectl cannot turn into JSON.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let unsigned = self.text.strip_prefix(['+', '-']).unwrap_or(&self.text);
        let is_infinite =
            matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(&*self.text, ".nan" | ".NaN" | ".NAN");
        match self.typing {
            Typing::Tagged(fits) if !fits(&self.to_json()) => Err("this value is not of the type that its tag names"),
            Typing::Spelling if is_infinite => Err("JSON has no such number; quote it"),
            _ => Ok(()),
        }
    }

    pub(super) fn is_merge_key(&self) -> bool {
        matches!(self.typing, Typing::Spelling) && self.text == "<<"
    }

    pub fn to_json(&self) -> Value {
        match self.text.as_str() {
            text if matches!(self.typing, Typing::Text) => text.into(),
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
            text => number(text).unwrap_or_else(|| text.into()),
        }
    }

    /// Where `piece`, a range of [`Self::text`], stands in `written`, the scalar's source.
    ///
    /// Folding and indentation change only white space, so the other characters of the two match one to one.
    pub fn locate(&self, written: &str, piece: &Range<usize>) -> Option<Range<usize>> {
        let visible = |text: &str| text.chars().filter(|character| !character.is_whitespace()).count();
        let (before, length) = (visible(self.text.get(..piece.start)?), visible(self.text.get(piece.clone())?));
        let places = self.visible_places(written);
        // What is left over at the front is a block's header.
        let places = &places[places.len().checked_sub(visible(&self.text))?..];
        let first = places.get(before).or(places.last())?;
        Some(first.start..places.get(before + length.saturating_sub(1)).unwrap_or(first).end)
    }

    fn visible_places(&self, written: &str) -> Vec<Range<usize>> {
        let mut at = usize::from(matches!(self.style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted));
        let mut places = Vec::new();
        while let Some(rest) = written.get(at..)
            && let Some(character) = rest.chars().next()
        {
            let (length, visible) = match (self.style, character) {
                (ScalarStyle::SingleQuoted, '\'') if rest.starts_with("''") => (2, true),
                (ScalarStyle::SingleQuoted, '\'') | (ScalarStyle::DoubleQuoted, '"') => break,
                (ScalarStyle::DoubleQuoted, '\\') => escape(rest),
                _ => (character.len_utf8(), !character.is_whitespace()),
            };
            if visible {
                places.push(at..at + length);
            }
            at += length;
        }
        places
    }
}

/// The length of the escape that `text` starts with, and whether it stands for more than white space.
fn escape(text: &str) -> (usize, bool) {
    let digits = match text.as_bytes().get(1) {
        Some(b'x') => 2,
        Some(b'u') => 4,
        Some(b'U') => 8,
        other => return (2, !other.is_some_and(|letter| b"tnvfrN_LP \t\n".contains(letter))),
    };
    match text.get(2..2 + digits).and_then(|hex| u32::from_str_radix(hex, 16).ok()).and_then(char::from_u32) {
        Some(character) => (2 + digits, !character.is_whitespace()),
        // JSON writes a character beyond 16 bits as two escapes.
        None => (12, true),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) || text.starts_with("._") {
        return None;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0O", 8), ("0b", 2), ("0B", 2), ("0", 8), ("", 10)];
    let integer = prefixes.into_iter().find_map(|(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-']))?;
        i64::from_str_radix(digits, radix).ok()
    });
    if let Some(integer) = integer {
        return Some(if text.starts_with('-') { -integer } else { integer }.into());
    }
    // Go writes 80.0 as 80, so the API server takes it for a port.
    let float: f64 = text.parse().ok()?;
    let whole = float.to_string().parse::<i64>().ok().map(Value::from);
    whole.or_else(|| serde_json::Number::from_f64(float).map(Value::Number))
}
