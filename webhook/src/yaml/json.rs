//! Builds trees from JSON, which has escapes that kubectl's YAML lacks.

use std::{ops::Range, rc::Rc};

use libyaml_safer::ScalarStyle;
use serde::de::IgnoredAny;

use super::{Content, Entry, Failure, MAX_DEPTH, Node, Scalar, too_deep};

/// The places of JSON objects that follow one another, as `jq` prints them. `None` if the text is anything else.
pub fn stream(text: &str) -> Option<Vec<Range<usize>>> {
    text.trim_start().strip_prefix('{')?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut places, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        places.push(start..stream.byte_offset());
        start = stream.byte_offset();
    }
    Some(places)
}

/// `place` must come from [`stream`], which has checked the syntax. This only finds where each value stands.
pub fn parse(text: &str, place: &Range<usize>) -> Result<Node, Failure> {
    Cursor { text: &text[..place.end], at: place.start }.value(0)
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    /// Moves to the next value or closing bracket, and returns the text from there.
    fn skip_separators(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
        self.at = self.text.len() - rest.len();
        rest
    }

    fn value(&mut self, depth: usize) -> Result<Node, Failure> {
        let rest = self.skip_separators();
        let start = self.at;
        let content = match rest.bytes().next() {
            _ if depth > MAX_DEPTH => return Err(too_deep(start)),
            Some(b'[') => Content::List(self.children(depth)?.into()),
            Some(b'{') => {
                let children = self.children(depth)?;
                let entry = |[key, value]: &[Node; 2]| Entry {
                    key: key.text().unwrap_or_default().to_owned(),
                    key_span: key.span.clone(),
                    value: value.clone(),
                    merged: false,
                };
                Content::Map(children.as_chunks().0.iter().map(entry).collect())
            }
            _ => Content::Scalar(Rc::new(self.scalar(rest)?)),
        };
        Ok(Node { span: start..self.at, content })
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, Failure> {
        let mut children = Vec::new();
        self.at += 1;
        while !self.skip_separators().starts_with([']', '}']) {
            children.push(self.value(depth + 1)?);
        }
        self.at += 1;
        Ok(children)
    }

    fn scalar(&mut self, rest: &str) -> Result<Scalar, Failure> {
        let start = self.at;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next().and_then(Result::ok).ok_or((start, "a value is missing here".to_owned()))?;
        let written = &rest[..values.byte_offset()];
        self.at += written.len();
        if !written.starts_with('"') {
            return Ok(Scalar::new(written.to_owned(), ScalarStyle::Plain, None));
        }
        let text =
            serde_json::from_str(written).map_err(|_| (start, "this has half of a surrogate pair".to_owned()))?;
        Ok(Scalar::new(text, ScalarStyle::DoubleQuoted, None))
    }
}
