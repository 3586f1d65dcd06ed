//! Why something is not as it should be, in the form that conditions and Events take.

use std::fmt;

use hypervisor_panel::Error;

use crate::cluster::ApiError;
use crate::events::Notice;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Stable, since users match on it.
    pub reason: &'static str,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// One problem that tells of all of `causes`, if there are any.
    pub fn listing(reason: &'static str, causes: impl IntoIterator<Item = impl ToString>) -> Option<Self> {
        let mut causes: Vec<_> = causes.into_iter().map(|cause| cause.to_string()).collect();
        causes.dedup();
        (!causes.is_empty()).then(|| Self::new(reason, causes.join(". ")))
    }

    /// Says what was being done. `action` completes "cannot ...".
    #[must_use]
    pub fn during(self, action: impl fmt::Display) -> Self {
        Self { message: format!("cannot {action}: {}", self.message), ..self }
    }

    pub fn notice(&self) -> Notice {
        Notice::warning(self.reason, &self.message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let reason = match error {
            Error::Refused(_) => "PanelRefused",
            Error::Unauthorized { .. } => "PanelUnauthorized",
            Error::Unsupported => "PanelTooOld",
            Error::NotFound { .. } | Error::Throttled { .. } | Error::Unavailable { .. } => "PanelUnavailable",
        };
        Self::new(reason, error.to_string())
    }
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self::new("APIServerError", error.to_string())
    }
}
