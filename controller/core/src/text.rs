//! Makes text from outside safe to put in a log, an Event, a condition or a terminal.

const ELLIPSIS: &str = "...";

/// `text` as one line of at most `max_bytes`, which must leave room for the `...` that marks a cut.
///
/// Line breaks and tabs become spaces. Any other character that a terminal would obey, or that reorders or hides its
/// neighbours, is spelt out, as in `\u{202e}`. Cleaning the result again changes nothing.
pub fn printable(text: &str, max_bytes: usize) -> String {
    let mut line = String::with_capacity(text.len().min(max_bytes));
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => line.push(' '),
            _ if is_unprintable(character) => line.extend(character.escape_unicode()),
            _ => line.push(character),
        }
        if line.len() > max_bytes {
            line.truncate(line.floor_char_boundary(max_bytes.saturating_sub(ELLIPSIS.len())));
            return line + ELLIPSIS;
        }
    }
    line
}

/// Whether [`printable`] replaces this character.
pub fn is_unprintable(character: char) -> bool {
    let is_bidirectional =
        matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_separator = matches!(character, '\u{2028}' | '\u{2029}');
    let is_invisible =
        matches!(character, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    character.is_control() || is_bidirectional || is_separator || is_invisible
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_a_terminal_would_obey_is_spelt_out() {
        for (text, expected) in [
            ("Zürich, 東京:  \"a\"", "Zürich, 東京:  \"a\""),
            ("10.0.0.1\r\nINFO forged", "10.0.0.1  INFO forged"),
            ("\u{1b}[31m\u{9b}\0", r"\u{1b}[31m\u{9b}\u{0}"),
            ("a\u{202e}b\u{2066}c\u{2028}d\u{200b}", r"a\u{202e}b\u{2066}c\u{2028}d\u{200b}"),
        ] {
            assert_eq!(printable(text, 100), expected);
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(printable("éééé", 8), "éééé");
        assert_eq!(printable("ééééé", 8), "éé...");
    }

    proptest! {
        #[test]
        fn any_text_becomes_one_short_line_that_stays_as_it_is(text in prop::collection::vec(any::<char>(), 0..60), max_bytes in 3..80_usize) {
            let line = printable(&String::from_iter(text), max_bytes);
            prop_assert!(line.len() <= max_bytes && !line.contains(is_unprintable));
            prop_assert_eq!(printable(&line, max_bytes), line);
        }
    }
}
