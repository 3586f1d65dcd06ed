//! Turns the errors of both servers into the problems that conditions and Events tell of.

pub use hypervisor_core::Problem;
use hypervisor_core::panel::{Failure, FailureKind};
use hypervisor_panel::Error;

use crate::cluster::ApiError;
use crate::events::Notice;

#[expect(clippy::needless_pass_by_value, reason = "it is given to map_err")]
pub fn failure(error: Error) -> Failure {
    let (kind, reason) = match error {
        Error::Refused(_) => (FailureKind::Refused, "PanelRefused"),
        Error::Unauthorized { .. } => (FailureKind::NotSent, "PanelUnauthorized"),
        Error::Unsupported => (FailureKind::Unsupported, "PanelTooOld"),
        Error::NotFound { .. } => (FailureKind::NotFound, "PanelUnavailable"),
        Error::Throttled { retry_after } => (FailureKind::Throttled(retry_after), "PanelUnavailable"),
        Error::Unavailable { sent: true, .. } => (FailureKind::Unanswered, "PanelUnavailable"),
        Error::Unavailable { sent: false, .. } => (FailureKind::NotSent, "PanelUnavailable"),
    };
    Failure { kind, problem: Problem::new(reason, error.to_string()) }
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self::new("APIServerError", error.to_string())
    }
}

impl From<&Problem> for Notice {
    fn from(problem: &Problem) -> Self {
        Self::warning(problem.reason, &problem.message)
    }
}
