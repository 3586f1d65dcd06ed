//! Turns what the panel answered into a value or an [`Error`].

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::scrub;
use crate::error::{Error, Refusal, aside};

/// A mistaken `Retry-After` must not stop the controller for a day.
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    /// The wait that the panel asks of every caller.
    pub fn pause(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
        match status {
            StatusCode::TOO_MANY_REQUESTS => Some(retry_after(headers).unwrap_or(Duration::from_secs(1))),
            StatusCode::SERVICE_UNAVAILABLE => retry_after(headers),
            _ => None,
        }
    }

    /// Whether a proxy gave up on the panel, which may still be at work. That is no answer, whatever the body says.
    pub fn is_from_gateway(status: StatusCode) -> bool {
        matches!(status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)
    }

    /// Whether the status and the body both say that the call worked.
    pub fn succeeded(&self) -> bool {
        #[derive(serde::Deserialize)]
        struct Outcome {
            success: bool,
        }
        let is_object = self.body.trim_ascii_start().starts_with(b"{");
        let failed = is_object && serde_json::from_slice(&self.body).is_ok_and(|outcome: Outcome| !outcome.success);
        self.status.is_success() && !failed
    }

    /// The body of a success. A call that returns nothing reads an empty body as `null`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let body = if self.body.trim_ascii().is_empty() { b"null" } else { self.body.as_slice() };
        serde_json::from_slice(body).map_err(|error| {
            let problem = if body.trim_ascii_start().starts_with(b"<") {
                "is a web page, not JSON; check api-url and any proxy in front of the panel".into()
            } else if error.is_data() {
                // Other messages of serde's quote the value, which may be a password.
                let text = error.to_string();
                let shown = if text.starts_with("missing field") { &text } else { "a field has another type" };
                format!("has an unexpected shape ({shown}); run hypervisor-ccm doctor")
            } else {
                "is not complete JSON".into()
            };
            Error::Unavailable { detail: format!("the panel's reply {problem}"), sent: true }
        })
    }

    /// Explains a reply that did not succeed. `secrets` are what the request carried.
    pub fn failure(&self, secrets: &[&str], token_expiry: Option<Timestamp>) -> Error {
        let refusal = self.refusal(secrets);
        let said = [&refusal.code, &refusal.message].into_iter().flatten().cloned().collect::<Vec<_>>().join(": ");
        let status = refusal.status;
        let unavailable = |advice: &str| {
            let request = self.headers.get("x-request-id").and_then(|id| id.to_str().ok());
            let request = request.map(|id| format!(", request {}", scrub::text(id, secrets))).unwrap_or_default();
            let detail = format!("the panel answered {status}{}{request}{advice}", aside(&said));
            Error::Unavailable { detail, sent: true }
        };
        match (status, retry_after(&self.headers)) {
            (429, wait) => Error::Throttled { retry_after: wait.unwrap_or(Duration::from_secs(1)) },
            _ if Self::is_from_gateway(self.status) => unavailable(""),
            // The panel's codes are firmer than the statuses that they come with.
            _ if refusal.fix().is_some() => Error::Refused(Box::new(refusal)),
            (409, Some(retry_after)) => Error::Throttled { retry_after },
            (401 | 403, _) => {
                let fix = match token_expiry.filter(|&expiry| expiry < Timestamp::now()) {
                    Some(expiry) => format!("it expired at {expiry}, so issue a new one in the panel"),
                    None => "check that it is current and may be used from this address".into(),
                };
                let detail = format!("the panel refused the token with {status}{}; {fix}", aside(&said));
                Error::Unauthorized { status: Some(status), detail }
            }
            (404, _) => Error::NotFound { detail: said },
            (501, _) => Error::Unsupported,
            (300..=399, _) => unavailable(", a redirect; set api-url to the panel's final address"),
            (408 | 409 | 423 | 425 | 500.., _) => unavailable(""),
            _ => Error::Refused(Box::new(refusal)),
        }
    }

    fn refusal(&self, secrets: &[&str]) -> Refusal {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let mut secrets = secrets.to_vec();
        scrub::secrets_in(&body, &mut secrets);
        let about_secret = body["field"].as_str().is_some_and(scrub::is_secret);
        secrets.extend(body["value"].as_str().filter(|_| about_secret));
        let read = |names: &[&str]| {
            let mut words = Vec::new();
            for name in names {
                sentences(&body[name], &mut words);
            }
            words.dedup();
            Some(scrub::text(&words.join(" "), &secrets)).filter(|text| !text.is_empty())
        };
        Refusal {
            status: self.status.as_u16(),
            code: read(&["code"]),
            field: read(&["field"]),
            value: read(&["value"]).filter(|_| !about_secret),
            message: read(&["message", "error", "errors"]),
        }
    }
}

/// Laravel's `errors` is a string, a list, or lists by field.
fn sentences(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Number(number) => found.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| sentences(item, found)),
        Value::Object(fields) => fields.values().for_each(|item| sentences(item, found)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = if let Ok(seconds) = text.parse() {
        Duration::try_from_secs_f64(seconds).ok()?
    } else {
        let until = DateTimeParser::new().parse_timestamp(text).ok()?;
        Timestamp::now().duration_until(until).try_into().unwrap_or_default()
    };
    Some(wait.min(LONGEST_PAUSE))
}
