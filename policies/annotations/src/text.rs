//! Puts users' text into messages safely, and finds what a misspelt word was meant to be.

use std::fmt::{Display, Write};

const LONGEST_QUOTE: usize = 64;
const LONGEST_LIST: usize = 10;

/// `text` in double quotes, on one line and cut short. Text that may be a private key is withheld, since a key can be
/// pasted under any annotation.
pub fn quote(text: &str) -> String {
    if may_be_key(text) {
        return "(a value that looks like a key or certificate)".to_owned();
    }
    let mut quoted = String::from('"');
    let mut characters = text.chars();
    for character in characters.by_ref().take(LONGEST_QUOTE) {
        if is_control(character) {
            quoted.extend(character.escape_default());
        } else {
            quoted.push(character);
        }
    }
    quoted.push_str(if characters.next().is_some() { "...\"" } else { "\"" });
    quoted
}

/// PEM, base64 of PEM, or a line of PEM's body.
fn may_be_key(text: &str) -> bool {
    let head = &text[..text.floor_char_boundary(2 * LONGEST_QUOTE)];
    let is_base64 = |character: char| character.is_ascii_alphanumeric() || matches!(character, '+' | '/' | '=');
    let is_noise = |run: &str| run.len() >= 40 && run.bytes().filter(u8::is_ascii_uppercase).count() >= run.len() / 5;
    head.contains("-----") || head.contains("LS0tLS") || head.split(|c| !is_base64(c)).any(is_noise)
}

/// Control characters, Unicode's own line breaks, and the invisible ones that come along with pasted text.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{feff}')
}

/// The items with commas between them, a long list cut with a count.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut text = items.by_ref().take(LONGEST_LIST).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    let rest = items.count();
    if rest > 0 {
        let _ = write!(text, " and {rest} more");
    }
    text
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 80 {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let allowed = (word.len() / 3).clamp(1, 4);
    // The distance is dear, and differing letters bound it from below.
    let letters = |text: &str| text.bytes().fold(0u64, |set, byte| set | 1 << (byte.to_ascii_lowercase() % 64));
    let own = letters(&word);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= allowed)
        .filter(|candidate| (own ^ letters(candidate)).count_ones() as usize <= 2 * allowed)
        .take(64)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_ascii_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, candidate)| (*distance, std::cmp::Reverse(candidate.len())))
        .map(|(_, candidate)| candidate)
}

/// Help for a word that is none of `choices`.
pub fn choose(word: &str, choices: &[impl AsRef<str>]) -> String {
    let choices = || choices.iter().map(AsRef::as_ref);
    match nearest(word, choices()) {
        Some(near) => format!("did you mean \"{near}\"? Use one of: {}", list(choices())),
        None => format!("use one of: {}", list(choices())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_one_short_line() {
        assert_eq!(quote("a\nb\u{2028}"), r#""a\nb\u{2028}""#);
        assert_eq!(quote(&"é".repeat(99)), format!("\"{}...\"", "é".repeat(64)));
    }

    #[test]
    fn keys_are_withheld_and_long_paths_are_not() {
        for key in ["-----BEGIN PRIVATE KEY-----", "LS0tLS1CRUdJTi", "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg"]
        {
            assert!(quote(key).starts_with("(a value"), "{key}");
        }
        assert!(quote("/api/v1/customers/orders/history/archive/all").starts_with("\"/api"));
    }

    #[test]
    fn long_lists_are_cut_with_a_count() {
        assert_eq!(list(1..=12), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more");
    }

    #[test]
    fn only_close_words_are_suggested() {
        assert_eq!(nearest("htps", ["tcp", "http", "https"]), Some("https"));
        assert_eq!(nearest("sslDomain", ["value", "ssl_domain"]), Some("ssl_domain"));
        assert_eq!(nearest("grpc", ["tcp", "http", "https"]), None);
    }
}
