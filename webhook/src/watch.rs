//! Calls to the API server that end: a watch that recovers from every failure, and a deadline for everything else.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use hypervisor_process::kubernetes::explain;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

const CALL_DEADLINE: Duration = Duration::from_secs(20);
/// A watch is renewed this often, which bounds how long one that has gone silent can hide a change.
const WATCH_SECONDS: u32 = 60;
const PAGE_DEADLINE: Duration = Duration::from_mins(1);
/// A page is held whole while it is decoded.
const PAGE_SIZE: u32 = 200;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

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

impl From<watcher::Error> for ApiError {
    fn from(error: watcher::Error) -> Self {
        use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => cause.into(),
            WatchError(status) => kube::Error::Api(status).into(),
            NoResourceVersion => Self { code: None, message: error.to_string() },
        }
    }
}

/// Gives a call a deadline, since the client has none.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(timeout(CALL_DEADLINE, request).await.map_err(|_| ApiError::no_answer())??)
}

/// Hands each event and each failure to `handle`, forever. A failure is logged once, however long it lasts.
pub async fn follow<K>(api: Api<K>, config: watcher::Config, mut handle: impl FnMut(Result<Event<K>, &ApiError>))
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = config.timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
    let resource = K::plural(&());
    let (mut pause, mut logged) = (FIRST_PAUSE, None);
    loop {
        let mut events = pin!(watcher::watcher(api.clone(), config.clone()));
        let (mut listing, began) = (true, Instant::now());
        // Every failure leads to a new list. Resuming is cheaper, but some failures would then repeat forever.
        let error = loop {
            let next = if listing { timeout(PAGE_DEADLINE, events.next()).await } else { Ok(events.next().await) };
            match next {
                Ok(Some(Ok(event))) => {
                    listing = matches!(event, Event::Init | Event::InitApply(_));
                    handle(Ok(event));
                }
                Ok(Some(Err(error))) => break ApiError::from(error),
                Ok(None) | Err(_) => break ApiError::no_answer(),
            }
        };
        if !listing && began.elapsed() > LONGEST_PAUSE {
            (pause, logged) = (FIRST_PAUSE, None);
        }
        // 410 only asks for a new list, and 404 is for the caller to explain.
        if !matches!(error.code, Some(404 | 410)) && logged.as_ref() != Some(&error) {
            tracing::warn!(%resource, %error, "cannot watch; what was last seen stays in use");
        }
        handle(Err(&error));
        logged = Some(error);
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
