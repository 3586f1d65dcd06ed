//! A scalar's type, and the way back from its value to the characters that were typed.

use std::ops::Range;

use granit_parser::{ScalarStyle, Tag};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Scalar {
    /// With quotes, escapes and indentation resolved.
    pub text: String,
    style: ScalarStyle,
    /// Whether its type is to be read from its text.
    untyped: bool,
}

impl Scalar {
    pub(super) fn new(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Self {
        let untyped = match tag {
            Some(tag) => matches!(tag.core_suffix(), Some("bool" | "float" | "int" | "null")),
            None => style == ScalarStyle::Plain,
        };
        Self { text, style, untyped }
    }

    pub(super) fn is_merge_key(&self) -> bool {
        self.untyped && self.text == "<<"
    }

    pub fn to_json(&self) -> Value {
        match self.text.as_str() {
            text if !self.untyped => text.into(),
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
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer = prefixes.into_iter().find_map(|(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix).filter(|digits| !digits.starts_with(['+', '-']))?;
        i64::from_str_radix(digits, radix).ok()
    });
    match integer {
        Some(integer) => Some(if text.starts_with('-') { -integer } else { integer }.into()),
        None => text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number),
    }
}
