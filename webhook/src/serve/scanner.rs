//! Finds `request.uid` and `request.namespace` in JSON that is incomplete, broken or too large to hold.
//!
//! An answer without the uid counts as a failed call, which admits the Service wherever the failure policy is `Ignore`.
//! The namespace says whose share of the capacity the rest of the body needs.

#[derive(Default)]
pub(super) struct Scanner {
    depth: usize,
    /// The start of the string being read.
    string: Option<Vec<u8>>,
    escaped: bool,
    /// The latest key at each of the two outer levels.
    keys: [Vec<u8>; 2],
    after_colon: bool,
    pub uid: Option<String>,
    pub namespace: Option<String>,
}

impl Scanner {
    const LONGEST: usize = 256;

    pub fn is_done(&self) -> bool {
        self.uid.is_some() && self.namespace.is_some()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.is_done() {
                return;
            }
            match (&mut self.string, byte) {
                (Some(_), b'"') if !self.escaped => self.end_string(),
                (Some(string), _) => {
                    self.escaped = byte == b'\\' && !self.escaped;
                    if string.len() < Self::LONGEST {
                        string.push(byte);
                    }
                }
                (None, b'"') => self.string = Some(Vec::new()),
                (None, b'{' | b'[') => (self.depth, self.after_colon) = (self.depth + 1, false),
                (None, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
                (None, b':' | b',') => self.after_colon = byte == b':',
                (None, _) => {}
            }
        }
    }

    fn end_string(&mut self) {
        let string = self.string.take().unwrap_or_default();
        match (self.depth, self.after_colon) {
            (1 | 2, false) => self.keys[self.depth - 1] = string,
            (2, true) if self.keys[0] == b"request" => match self.keys[1].as_slice() {
                b"uid" => self.uid = String::from_utf8(string).ok(),
                b"namespace" => self.namespace = String::from_utf8(string).ok(),
                _ => {}
            },
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_beside_the_uid_and_the_namespace_hides_them(noise in r#"(["\\{}\[\]:,]|uid|namespace|request){0,12}"#, cut in 0..100usize) {
            let text = json!({"a": {"uid": noise}, "request": {"kind": {"namespace": noise}, "namespace": "shop", "object": {"uid": noise, "namespace": noise}, "t": noise, "uid": "7"}}).to_string();
            let (first, second) = text.as_bytes().split_at(cut.min(text.len()));
            let mut scanner = Scanner::default();
            scanner.feed(first);
            scanner.feed(second);
            prop_assert_eq!((scanner.uid.as_deref(), scanner.namespace.as_deref()), (Some("7"), Some("shop")));
        }
    }
}
