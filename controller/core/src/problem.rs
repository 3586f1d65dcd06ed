//! Why something is not as it should be, in the form that conditions and Events take.

use std::fmt;

use crate::text::printable;

/// The longest message, in bytes.
const LONGEST_MESSAGE: usize = 4096;
/// The most causes that one message lists.
const MOST_CAUSES: usize = 10;

/// The message is always one line of bounded length, whatever a tenant or the panel put into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Stable, since users match on it.
    pub reason: &'static str,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl AsRef<str>) -> Self {
        Self { reason, message: printable(message.as_ref(), LONGEST_MESSAGE) }
    }

    /// One problem that tells of all of `causes`, if there are any.
    pub fn listing(reason: &'static str, causes: impl IntoIterator<Item = impl ToString>) -> Option<Self> {
        let mut causes: Vec<_> = causes.into_iter().map(|cause| cause.to_string()).collect();
        causes.dedup();
        if causes.len() > MOST_CAUSES {
            let rest = causes.split_off(MOST_CAUSES).len();
            causes.push(format!("There are {rest} more"));
        }
        (!causes.is_empty()).then(|| Self::new(reason, causes.join(". ")))
    }

    /// Says what was being done. `action` completes "cannot ...".
    #[must_use]
    pub fn during(self, action: impl fmt::Display) -> Self {
        Self::new(self.reason, format!("cannot {action}: {}", self.message))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_outside_stays_on_one_short_line() {
        assert_eq!(Problem::new("A", "a\nb\u{1b}[2J\u{202e}").message, r"a b\u{1b}[2J\u{202e}");
        assert_eq!(Problem::new("A", "a".repeat(9000)).during("go").message.len(), LONGEST_MESSAGE);
    }

    #[test]
    fn a_long_listing_counts_what_it_leaves_out() {
        assert_eq!(Problem::listing("A", 0..0), None);
        assert!(Problem::listing("A", 0..10).unwrap().message.ends_with("8. 9"));
        assert!(Problem::listing("A", 0..12).unwrap().message.ends_with("9. There are 2 more"));
    }
}
