//! Makes text from a policy or a user safe to show.

use hypervisor_process::text::is_unprintable;

/// `text` on one line and cut to `max_chars`. The API server silently drops a warning that holds a control character,
/// and a terminal would obey one.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut line = String::with_capacity(text.len().min(max_chars));
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == max_chars => return line + "...",
            '\n' | '\t' => line.push(' '),
            _ if is_unprintable(character) => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    line
}

/// Such as `1 Service` or `2 Services`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out_and_long_text_is_cut() {
        assert_eq!(one_line("a\nb\u{1b}[31m", 20), "a b\\u{1b}[31m");
        assert_eq!(one_line("ééé", 3), "ééé");
        assert_eq!(one_line("éééé", 3), "ééé...");
    }
}
