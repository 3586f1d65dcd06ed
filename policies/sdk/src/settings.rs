//! Reads `spec.settings`: the policy's own, and `severity`, which every policy takes.

use std::collections::BTreeMap;

use hypervisor_annotations::text::{self, quote};
use hypervisor_annotations::{Code, Severity};
use serde_json::{Map, Value};

use crate::Policy;

/// The severity that a setting gives a code. `None` switches it off.
pub type Severities = BTreeMap<String, Option<Severity>>;

pub fn read<P: Policy>(json: &str) -> Result<(P, Severities), String> {
    let mut settings: Map<String, Value> = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let severities = settings.remove("severity").map(|setting| severities(&setting, P::CODES)).transpose()?;
    let is_empty = settings.is_empty();
    let policy = serde_json::from_value(Value::Object(settings)).or_else(|error| {
        // A unit struct, for a policy with no settings, reads only from null.
        let unit = serde_json::from_value(Value::Null);
        match unit {
            Ok(policy) if is_empty => Ok(policy),
            Ok(_) => Err("this policy has no setting but `severity`".to_owned()),
            Err(_) => Err(error.to_string()),
        }
    })?;
    Ok((policy, severities.unwrap_or_default()))
}

fn severities(setting: &Value, codes: &[Code]) -> Result<Severities, String> {
    let setting = setting.as_object().ok_or("severity must map codes to error, warning or off")?;
    let names: Vec<&str> = codes.iter().map(|code| code.name).collect();
    let read = |(code, level): (&String, &Value)| {
        if !names.contains(&code.as_str()) {
            return Err(format!("severity: this policy has no code {}; {}", quote(code), text::choose(code, &names)));
        }
        let severity = match level.as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("error") => Some(Severity::Error),
            Some("warning" | "warn") => Some(Severity::Warning),
            Some("off") => None,
            // kubectl and Helm read an unquoted `off` as false.
            None if level.as_bool() == Some(false) => None,
            _ => return Err(format!("severity: {code} must be error, warning or off")),
        };
        Ok((code.clone(), severity))
    };
    setting.iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Finding, Request};

    #[derive(Debug, serde::Deserialize)]
    struct Plain;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Limited {
        limit: u8,
    }

    impl Policy for Plain {
        const CODES: &[Code] = &[Code::error("too-large", "")];

        fn validate(&self, _: &Request<'_>) -> Vec<Finding> {
            Vec::new()
        }
    }

    impl Policy for Limited {
        const CODES: &[Code] = Plain::CODES;

        fn validate(&self, _: &Request<'_>) -> Vec<Finding> {
            Vec::new()
        }
    }

    #[test]
    fn severity_is_taken_out_before_the_policy_reads_its_own() {
        for (level, expected) in [(r#""Warning""#, Some(Severity::Warning)), (r#""off""#, None), ("false", None)] {
            let json = format!(r#"{{"limit": 3, "severity": {{"too-large": {level}}}}}"#);
            let (policy, severities) = read::<Limited>(&json).unwrap();
            assert_eq!((policy.limit, severities["too-large"]), (3, expected));
        }
        assert!(read::<Plain>(r#"{"severity": {}}"#).is_ok());
    }

    #[test]
    fn bad_settings_name_their_cause() {
        assert!(read::<Limited>("{}").unwrap_err().contains("missing field `limit`"));
        assert!(read::<Limited>(r#"{"limt": 1}"#).unwrap_err().contains("unknown field `limt`"));
        for (json, expected) in [
            (r#"{"limit": 1}"#, "no setting but"),
            (r#"{"severity": "off"}"#, "must map codes"),
            (r#"{"severity": {"to-large": "off"}}"#, "did you mean \"too-large\""),
            (r#"{"severity": {"too-large": "fatal"}}"#, "must be error, warning or off"),
        ] {
            assert!(read::<Plain>(json).unwrap_err().contains(expected), "{json}");
        }
    }
}
