//! Keeps private keys out of what `check` prints, which often ends up in a public CI log.
//!
//! A key is recognised by its looks and not by the annotation's name, since a misspelt name is just what gets reported.

/// Longer than any field's name, and shorter than a line of PEM.
const SHORTEST_RUN: usize = 32;

fn is_base64(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+/=".contains(character)
}

fn is_encoded(run: &str) -> bool {
    run.len() >= SHORTEST_RUN
        && run.contains(|character: char| character.is_ascii_uppercase())
        && run.contains(|character: char| character.is_ascii_lowercase())
}

pub fn may_hold_key(text: &str) -> bool {
    text.contains("PRIVATE KEY") || text.split(|character| !is_base64(character)).any(is_encoded)
}

/// Whether a whole value may be a key, however narrowly it is wrapped.
pub fn may_be_key(value: &str) -> bool {
    may_hold_key(value) || may_hold_key(&value.split_whitespace().collect::<String>())
}

/// Whether `line` may be the short end of a key that is wrapped over the line before it.
pub fn may_continue_key(before: &str, line: &str) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let run = before.trim_end_matches([' ', '\\']).rsplit(|character| !is_base64(character)).next().unwrap_or_default();
    let starts_with_key = line.split_whitespace().next().is_some_and(|word| word.ends_with(':'));
    is_encoded(run) && (indent(line) > indent(before) || !starts_with_key)
}

/// A message without the encoded data that a policy or a parser may have quoted.
pub fn scrub(message: &str) -> String {
    let runs = message.split(|character| !is_base64(character)).filter(|run| is_encoded(run));
    runs.fold(message.to_owned(), |message, run| message.replace(run, "[withheld]"))
}
