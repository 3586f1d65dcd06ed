//! Calls to the API server with a deadline. Lists and watches are in [`hypervisor_process::watch`].

use std::time::Duration;

use hypervisor_process::kubernetes::explain;
use tokio::time::timeout;

const CALL_DEADLINE: Duration = Duration::from_secs(20);

/// A call that failed, in one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// Absent if no answer came.
    pub code: Option<u16>,
    message: String,
}

impl ApiError {
    fn no_answer() -> Self {
        Self { code: None, message: "the API server did not answer in time".into() }
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let code = if let kube::Error::Api(status) = &error { Some(status.code) } else { None };
        Self { code, message: explain(&error) }
    }
}

/// Gives a call a deadline, since the client has none.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(timeout(CALL_DEADLINE, request).await.map_err(|_| ApiError::no_answer())??)
}
