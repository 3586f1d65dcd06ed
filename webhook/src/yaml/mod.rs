//! YAML and JSON as kubectl reads them, in a tree that knows where each piece was written.
//!
//! kubectl cuts a file at each `---`, and gives the pieces to a port of libyaml. So `no` is a bool, the last of two
//! equal keys wins, and some spellings that YAML 1.2 forbids are taken. We use a port of libyaml too, and a test
//! compares the result with the real kubectl's.

mod json;
mod parse;
mod scalar;
mod stream;

use std::{ops::Range, rc::Rc};

use serde_json::Value;

pub use self::{
    scalar::Scalar,
    stream::{AliasBudget, SyntaxError, documents, documents_within},
};

const MAX_DEPTH: usize = 100;

/// The offset of a mistake, and what it is.
type Failure = (usize, String);

fn too_deep(offset: usize) -> Failure {
    (offset, format!("it is nested more than {MAX_DEPTH} deep"))
}

/// Cheap to clone. An alias is a clone of its anchor's node, so it points to where the value was written.
#[derive(Clone, Debug)]
pub struct Node {
    /// Bytes of the source text.
    pub span: Range<usize>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Rc<Scalar>),
    List(Rc<[Node]>),
    /// In the order written, with those that `<<` merges in standing in its place. A key may repeat.
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Node,
    pub merged: bool,
}

impl Node {
    pub fn scalar(&self) -> Option<&Scalar> {
        if let Content::Scalar(scalar) = &self.content { Some(scalar) } else { None }
    }

    /// A scalar's text, whatever its type.
    pub fn text(&self) -> Option<&str> {
        self.scalar().map(|scalar| scalar.text.as_str())
    }

    /// Empty for anything but a list.
    pub fn items(&self) -> &[Node] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    /// Empty for anything but a map.
    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.key == key)
    }

    /// The value at the end of a path of keys.
    pub fn get(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| Some(&node.entry(key)?.value))
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(scalar) => scalar.to_json(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }
}

/// The line and column of a byte, counted from 1. Columns count characters.
pub fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, line.chars().count() + 1)
}

#[cfg(test)]
mod tests;
