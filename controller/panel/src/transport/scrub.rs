//! Makes the panel's words safe to repeat: one short line, with no token, key or password.

use hypervisor_process::text::printable;
use serde_json::Value;

const HIDDEN: &str = "[hidden]";
pub const LONGEST: usize = 400;

/// Whether a field or annotation of this name holds a secret.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["password", "passwd", "secret", "token", "key", "authorization"].iter().any(|word| name.ends_with(word))
}

/// Collects the values of a document's secret fields.
pub fn secrets_in<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| secrets_in(item, found)),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value {
                    Value::String(secret) if is_secret(name) => found.push(secret),
                    other => secrets_in(other, found),
                }
            }
        }
        _ => {}
    }
}

/// Hides the known secrets, and whatever looks like one: the panel may echo a piece of a secret, or a decoded one.
pub fn text(text: &str, secrets: &[&str]) -> String {
    let mut text = text.to_owned();
    for secret in secrets.iter().filter(|secret| secret.len() >= 4) {
        text = text.replace(secret, HIDDEN);
    }
    if let Some(pem) = text.find("-----BEGIN") {
        text.replace_range(pem.., HIDDEN);
    }
    let (mut line, mut hide_next) = (String::new(), false);
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()) {
        if line.len() > LONGEST {
            break;
        }
        line.push(' ');
        if std::mem::take(&mut hide_next) {
            line.push_str(HIDDEN);
        } else if let Some(value) = assigned_password(word) {
            hide_next = value == word.len();
            line.push_str(&word[..value]);
            line.push_str(if hide_next { "" } else { HIDDEN });
        } else {
            hide_next = word == "Bearer";
            line.push_str(if looks_encoded(word) { HIDDEN } else { word });
        }
    }
    printable(line.trim_start(), LONGEST)
}

/// Where the value starts in a word such as `root_password=x` or `"password":`.
fn assigned_password(word: &str) -> Option<usize> {
    let name = word.to_ascii_lowercase().find("password")?;
    Some(name + word[name..].find([':', '='])? + 1)
}

/// Whether a word holds a long run of base64, which unlike names, IDs and paths is thick with capitals.
fn looks_encoded(word: &str) -> bool {
    word.split(|c: char| !c.is_ascii_alphanumeric() && !"+=_-".contains(c)).any(|run| {
        let count = |class: fn(&u8) -> bool| run.bytes().filter(class).count();
        run.len() >= 20 && count(u8::is_ascii_uppercase) * 4 >= run.len() && count(u8::is_ascii_lowercase) >= 3
    })
}

#[cfg(test)]
mod tests {
    use hypervisor_process::text::is_unprintable;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_hidden_and_names_are_not() {
        for (said, expected) in [
            ("bad token s3cr3t-value.", "bad token [hidden]."),
            ("Authorization: Bearer abc denied", "Authorization: Bearer [hidden] denied"),
            ("root_password=hunter2 is weak", "root_password=[hidden] is weak"),
            (r#""Password": "hunter2" is weak"#, r#""Password": [hidden] is weak"#),
            ("cannot parse -----BEGIN PRIVATE KEY-----\nMIIE", "cannot parse [hidden]"),
            ("near LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0t here", "near [hidden] here"),
            (
                "no plan std-9g for 7c1f6a52-3b0e-4d8a-9f45-2e6b8d90c7a1",
                "no plan std-9g for 7c1f6a52-3b0e-4d8a-9f45-2e6b8d90c7a1",
            ),
            ("one\r\n\ttwo\u{1b}[0m \u{202e}three", r"one two [0m \u{202e}three"),
        ] {
            assert_eq!(text(said, &["s3cr3t-value", "no"]), expected);
        }
    }

    #[test]
    fn secret_fields_are_found_at_any_depth() {
        let body = json!({"annotations": {"lb/ssl-key": "a", "lb/plan": "b"}, "rows": [{"Root_Password": "c"}]});
        let mut found = Vec::new();
        secrets_in(&body, &mut found);
        found.sort_unstable();
        assert_eq!(found, ["a", "c"]);
    }

    proptest! {
        #[test]
        fn any_words_around_a_secret_become_one_short_line_without_it(
            before in "(.|\n|\u{202e}|password[:=]?|Bearer| ){0,300}",
            secret in "[a-z0-9]{12,40}",
            after in "(.|\n| ){0,300}",
        ) {
            let line = text(&format!("{before}{secret}{after}"), &[&secret]);
            prop_assert!(line.len() <= LONGEST && !line.contains(is_unprintable) && !line.contains(&secret));
        }
    }
}
