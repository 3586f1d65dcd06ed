//! Makes the panel's words safe to repeat: one short line, with no token, key or password.

use serde_json::Value;

const HIDDEN: &str = "[hidden]";
const LONGEST: usize = 400;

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
    let line = line.trim_start();
    if line.len() > LONGEST { format!("{}...", &line[..line.floor_char_boundary(LONGEST)]) } else { line.into() }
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
