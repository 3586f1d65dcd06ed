//! Why a call failed, sorted by what the caller does next.

use std::fmt;
use std::time::Duration;

/// A failed call. Every text is one line and safe to log or to put in an Event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A 404. It proves nothing alone: a wrong URL gives one for every call, and so does a create with no free address.
    #[error("the panel answered 404{}", aside(detail))]
    NotFound { detail: String },
    /// The panel will not take this request. Wait for an edit.
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// A 401 or 403, or no token to send. Wait for a rotation or an operator.
    #[error("{detail}")]
    Unauthorized { status: Option<u16>, detail: String },
    /// A 501: the panel is too old for this route.
    #[error("the panel does not implement this call (HTTP 501); upgrade the panel")]
    Unsupported,
    /// Try again after this long. After a 429 the client holds every call back until then.
    #[error("the panel asked us to wait {}s", retry_after.as_secs())]
    Throttled { retry_after: Duration },
    /// No usable reply. Try again with back-off.
    #[error("{detail}")]
    Unavailable {
        detail: String,
        /// False only if no connection was made.
        sent: bool,
    },
}

/// The panel's reason for refusing a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    /// Such as `unknown_lb_plan`.
    pub code: Option<String>,
    pub field: Option<String>,
    pub value: Option<String>,
    pub message: Option<String>,
}

impl Error {
    /// Whether a write may have taken effect all the same.
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Self::Unavailable { sent: true, .. })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::NotFound { .. })
    }

    /// The panel's error code, if it gave one.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Refused(refusal) => refusal.code.as_deref(),
            _ => None,
        }
    }
}

impl Refusal {
    /// What to do about a code that the panel is known to use.
    pub fn fix(&self) -> Option<&'static str> {
        Some(match self.code.as_deref()? {
            "missing_annotation" => "add that annotation to the Service",
            "unknown_lb_plan" => "set the plan annotation to a plan that the panel lists",
            "lb_plan_not_in_region" => "choose a plan that the cluster's region offers",
            "plan_not_ha_capable" => "choose a plan that supports high availability",
            "invalid_cidr" => "write each source range as a CIDR, such as 203.0.113.0/24",
            "unresolved_service" => "create the Service that the split names, with NodePorts",
            _ => return None,
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.code {
            Some(code) => write!(f, "the panel refused the request with {code}")?,
            None => write!(f, "the panel refused the request with HTTP {}", self.status)?,
        }
        match (&self.field, &self.value) {
            (Some(field), Some(value)) => write!(f, " ({field} = {value})")?,
            (Some(only), None) | (None, Some(only)) => write!(f, " ({only})")?,
            (None, None) => {}
        }
        if let Some(message) = &self.message {
            write!(f, ": {}", message.trim_end_matches('.'))?;
        }
        self.fix().map_or(Ok(()), |fix| write!(f, "; {fix}"))
    }
}

/// Checks that a reply is about what the request named. `what` completes "answered with".
///
/// A reply that leaves the identifier out passes, since none of them is certain to be there. UUIDs have no case.
pub(crate) fn check_subject(asked: &str, shown: &str, what: &str) -> Result<(), Error> {
    if shown.is_empty() || shown.eq_ignore_ascii_case(asked) { Ok(()) } else { Err(wrong_subject(what)) }
}

/// A write that gets such a reply may or may not have been made.
pub(crate) fn wrong_subject(what: &str) -> Error {
    Error::Unavailable {
        detail: format!("the panel answered with {what}; check for a cache in front of it"),
        sent: true,
    }
}

/// ` (text)`, or nothing for no text.
pub(crate) fn aside(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(" ({text})") }
}
