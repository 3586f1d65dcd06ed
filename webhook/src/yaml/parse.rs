//! Builds trees from the parser's events, within limits that no real manifest comes near.

use std::{collections::HashMap, ops::Range, rc::Rc};

use granit_parser::{Event, Parser, ScanError, Span, StrInput};
use serde::de::IgnoredAny;

use super::{Content, Entry, Node, Scalar};

const MAX_DEPTH: usize = 100;
/// What aliases may add to a document, in bytes of text. etcd stores no object of even half that size.
const MAX_ALIASED: usize = 4 << 20;

/// The message never quotes the source, which may hold a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
    /// The bytes of the document that was lost.
    pub document: Range<usize>,
}

/// Every document of `text`. One that cannot be read does not hide those after it.
pub fn documents(text: &str) -> Vec<Result<Node, SyntaxError>> {
    let mut documents = Vec::new();
    for Range { mut start, end } in json_stream(text).unwrap_or_else(|| std::iter::once(0..text.len()).collect()) {
        while start < end {
            let mut reader = Reader::new(text, start..end);
            let Err((offset, message)) = reader.read_into(&mut documents) else { break };
            let lost = reader.document_start;
            start = next_document(&text[..end], lost);
            // The parser notices an open quote or bracket only in the next document.
            documents.push(Err(SyntaxError { offset: offset.min(start - 1), message, document: lost..start }));
        }
    }
    documents
}

/// The places of JSON objects that follow one another, as `jq` prints them.
fn json_stream(text: &str) -> Option<Vec<Range<usize>>> {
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

fn next_document(text: &str, from: usize) -> usize {
    let is_marker = |at: &usize| text[at + 3..].chars().next().is_none_or(char::is_whitespace);
    text[from..].match_indices("\n---").map(|(at, _)| from + at + 1).find(is_marker).unwrap_or(text.len())
}

type Failure = (usize, String);

/// A node, and how large it is once its aliases are written out.
#[derive(Clone)]
struct Measured {
    node: Node,
    size: usize,
    height: usize,
}

struct Reader<'a> {
    text: &'a str,
    /// Where in `text` the parser started.
    base: usize,
    parser: Parser<'a, StrInput<'a>>,
    document_start: usize,
    anchors: HashMap<usize, Measured>,
    aliased: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, part: Range<usize>) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        let (base, parser) = (part.start, Parser::new_from_str_with_options(&text[part], options));
        Self { text, base, parser, document_start: base, anchors: HashMap::new(), aliased: 0 }
    }

    fn read_into(&mut self, documents: &mut Vec<Result<Node, SyntaxError>>) -> Result<(), Failure> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentStart(..), span) => (self.document_start, self.aliased) = (span.start, 0),
                (Event::DocumentEnd, _) => {
                    let Some(Measured { node, .. }) = root.take() else { continue };
                    self.document_start = self.document_start.max(node.span.end);
                    documents.push(Ok(node));
                }
                (event, span) if event.is_node() => root = Some(self.node(event, span, 0)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Range<usize>), Failure> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, self.place(span))),
            Some(Err(error)) => Err(self.failure(&error)),
            None => Err((self.text.len(), "the text ends too early".into())),
        }
    }

    fn place(&self, span: Span) -> Range<usize> {
        let at = |offset: Option<usize>| self.text.floor_char_boundary(self.base + offset.unwrap_or(0));
        let start = at(span.start.byte_offset());
        start..at(span.end.byte_offset()).max(start)
    }

    fn failure(&self, error: &ScanError) -> Failure {
        (self.place(Span::empty(*error.marker())).start, error.info())
    }

    fn node(&mut self, event: Event<'a>, span: Range<usize>, depth: usize) -> Result<Measured, Failure> {
        let too_deep = || (span.start, format!("it is nested more than {MAX_DEPTH} deep"));
        let (measured, anchor) = match event {
            _ if depth > MAX_DEPTH => return Err(too_deep()),
            Event::Scalar(text, style, anchor, tag) => {
                let size = text.len() + 8;
                let content = Content::Scalar(Rc::new(Scalar::new(text.into_owned(), style, tag.as_deref())));
                (Measured { node: Node { span, content }, size, height: 0 }, anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.collection(span, depth, |items| Ok(list(items)))?, anchor),
            Event::MappingStart(_, anchor, _) => (self.collection(span, depth, map)?, anchor),
            Event::Alias(anchor) => {
                let target = self.anchors.get(&anchor).ok_or((span.start, "this alias contains itself".into()))?;
                self.aliased += target.size;
                return match target {
                    _ if self.aliased > MAX_ALIASED => Err((span.start, "its aliases make it too large".into())),
                    _ if depth + target.height > MAX_DEPTH => Err(too_deep()),
                    _ => Ok(target.clone()),
                };
            }
            _ => return Err((span.start, "a value is missing here".into())),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(measured)
    }

    fn collection(
        &mut self,
        mut span: Range<usize>,
        depth: usize,
        build: fn(Vec<Node>) -> Result<Content, Failure>,
    ) -> Result<Measured, Failure> {
        let (mut children, mut size, mut height) = (Vec::new(), 8, 0);
        let is_flow = self.text[span.start..].starts_with(['[', '{']);
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, end) => {
                    // A block ends only where the next thing starts.
                    if is_flow {
                        span.end = span.end.max(self.text.ceil_char_boundary(end.start + 1));
                    }
                    return Ok(Measured { node: Node { span, content: build(children)? }, size, height });
                }
                (event, place) => {
                    span.end = span.end.max(place.end);
                    let child = self.node(event, place, depth + 1)?;
                    span.end = span.end.max(child.node.span.end);
                    (size, height) = (size + child.size, height.max(child.height + 1));
                    children.push(child.node);
                }
            }
        }
    }
}

fn list(items: Vec<Node>) -> Content {
    Content::List(items.into())
}

fn map(keys_and_values: Vec<Node>) -> Result<Content, Failure> {
    let (mut merged, mut own) = (Vec::new(), Vec::new());
    let mut nodes = keys_and_values.into_iter();
    while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
        let scalar = key.scalar().ok_or((key.span.start, "a key must be text, not a list or a map".into()))?;
        if scalar.is_merge_key() {
            // Of several merged maps the first wins, and a lookup takes the last entry.
            let sources = value.items().iter().rev().chain([&value]);
            merged.extend(sources.flat_map(Node::entries).map(|entry| Entry { merged: true, ..entry.clone() }));
        } else {
            own.push(Entry { key: scalar.text.clone(), key_span: key.span, value, merged: false });
        }
    }
    Ok(Content::Map(merged.into_iter().chain(own).collect()))
}
