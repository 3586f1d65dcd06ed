//! The syntax of the cloud config: INI as Go programs read it, and as people type it.
//!
//! The INI crates report no line for an entry and read an indented line as the rest of the value above it. A problem
//! here names its line but never quotes it, because the line may hold a token.

/// A line that says something.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Line {
    /// `[name]` or `[name "label"]`.
    Section { name: String, label: Option<String> },
    /// `key = value`. A key that stands alone has no value.
    Entry { key: String, value: Option<String> },
}

/// Reads one line. A blank line or a comment gives `None`.
pub(super) fn parse(line: &str) -> Result<Option<Line>, &'static str> {
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}');
    if is_comment(line) {
        return Ok(None);
    }
    if line.contains(|c: char| c.is_control() && c != '\t') {
        return Err("it holds a control character; save the file as plain text");
    }
    match line.strip_prefix('[') {
        Some(header) => section(header),
        None => entry(line),
    }
    .map(Some)
}

fn section(header: &str) -> Result<Line, &'static str> {
    let (inside, rest) = header.split_once(']').ok_or("the section has no closing ]; write it as [Global]")?;
    if !is_comment(rest.trim_start()) {
        return Err("there is text after the section's ]; give each key a line of its own");
    }
    let inside = value(inside)?;
    let end = inside.find(|c: char| c.is_whitespace() || closing_quote(c).is_some()).unwrap_or(inside.len());
    let (name, label) = inside.split_at(end);
    let label = value(label)?.trim().to_owned();
    Ok(Line::Section { name: name.to_owned(), label: Some(label).filter(|label| !label.is_empty()) })
}

fn entry(line: &str) -> Result<Line, &'static str> {
    let (key, value) = match line.split_once(['=', ':']) {
        Some((key, rest)) => (key, Some(value(rest)?)),
        None => (without_comment(line), None),
    };
    let key = key.trim().trim_matches(['"', '\'']);
    if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        return Err("it is neither a [Section] nor key = value; start a comment with #");
    }
    Ok(Line::Entry { key: key.to_owned(), value })
}

fn value(text: &str) -> Result<String, &'static str> {
    let mut chars = text.trim_start().chars();
    let Some(close) = chars.next().and_then(closing_quote) else {
        return Ok(without_comment(text).trim().to_owned());
    };
    let mut value = String::new();
    loop {
        match chars.next().ok_or("a quote is not closed; close it on the same line")? {
            c if c == close => break,
            '\\' if close == '"' && chars.as_str().starts_with(['"', '\\']) => value.extend(chars.next()),
            '\\' if close == '"' && chars.as_str().starts_with(['n', 't']) => {
                value.push(if chars.next() == Some('n') { '\n' } else { '\t' });
            }
            c => value.push(c),
        }
    }
    if is_comment(chars.as_str().trim_start()) {
        Ok(value)
    } else {
        Err(r#"there is text after the closing quote; write a quote inside a value as \", or drop the outer quotes"#)
    }
}

/// Cuts at a `#` or `;` that follows a space, unless it is inside a quoted piece, as in JSON.
fn without_comment(text: &str) -> &str {
    let (mut quoted, mut previous) = (false, 'x');
    for (at, c) in text.char_indices() {
        match c {
            '"' if previous != '\\' => quoted = !quoted,
            '#' | ';' if !quoted && previous.is_whitespace() => return &text[..at],
            _ => {}
        }
        previous = c;
    }
    text
}

fn is_comment(text: &str) -> bool {
    text.is_empty() || text.starts_with(['#', ';'])
}

fn closing_quote(opening: char) -> Option<char> {
    match opening {
        '"' | '\'' => Some(opening),
        '“' => Some('”'),
        '‘' => Some('’'),
        _ => None,
    }
}
