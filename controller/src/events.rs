//! Kubernetes Events, sent in the background so that no pass waits for one.
//!
//! kube's own recorder merges Events whose text differs, and sets no limit on their size or rate.

use std::collections::HashMap;
use std::time::Duration;

use hypervisor_process::text::printable;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::{debug, warn};

use crate::cluster::{ApiError, CALL_LIMIT, within};

/// The API server refuses a longer note.
const NOTE_BYTES: usize = 1024;
/// Events past this many are dropped: the conditions and the log say the same.
const BACKLOG: usize = 2048;
/// The same warning is counted, but written no more often than this.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);
/// After this long, the same warning starts a new Event.
const SERIES_LIFE: Duration = Duration::from_mins(10);

/// Something to tell the owner of an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Notice {
    pub warning: bool,
    pub reason: &'static str,
    pub note: String,
}

impl Notice {
    pub fn normal(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: false, reason, note: shorten(note.into(), NOTE_BYTES) }
    }

    pub fn warning(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, note) }
    }
}

/// A note or a message may quote the panel or a tenant, so it is cleaned as well as cut.
pub fn shorten(text: impl AsRef<str>, bytes: usize) -> String {
    printable(text.as_ref(), bytes)
}

/// Who an Event is from, and what it is about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub component: &'static str,
    pub kind: &'static str,
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
}

#[derive(Clone)]
pub struct Events(mpsc::Sender<(Subject, Notice, jiff::Timestamp)>);

impl Events {
    /// The future sends the Events. It ends once every handle is dropped and the backlog is empty.
    pub fn new(client: kube::Client) -> (Self, impl Future<Output = ()>) {
        let (sender, mut backlog) = mpsc::channel(BACKLOG);
        let mut writer = Writer { client, series: HashMap::new() };
        (Self(sender), async move {
            while let Some((subject, notice, time)) = backlog.recv().await {
                match writer.write(subject, notice, time).await {
                    // A namespace that is being deleted takes no new objects.
                    Err(error) if error.is_not_found() || error.is_namespace_terminating() => {}
                    Err(error) => warn!(%error, "cannot send an Event"),
                    Ok(()) => {}
                }
            }
        })
    }

    pub fn publish(&self, subject: Subject, notice: Notice) {
        if self.0.try_send((subject, notice, jiff::Timestamp::now())).is_err() {
            debug!("dropped an Event, since too many wait");
        }
    }
}

struct Writer {
    client: kube::Client,
    /// Only warnings repeat without end. Every other Event stands for a change, and is worth a line of its own.
    series: HashMap<(Subject, Notice), Series>,
}

struct Series {
    name: String,
    count: u32,
    written: Instant,
}

impl Writer {
    async fn write(&mut self, subject: Subject, notice: Notice, time: jiff::Timestamp) -> Result<(), ApiError> {
        let api = Api::<Event>::namespaced(self.client.clone(), subject.namespace.as_deref().unwrap_or("default"));
        self.series.retain(|_, series| series.written.elapsed() < SERIES_LIFE);
        let key = (subject, notice);
        if let Some(series) = self.series.get_mut(&key) {
            series.count += 1;
            if series.count > 2 && series.written.elapsed() < REPEAT_INTERVAL {
                return Ok(());
            }
            series.written = Instant::now();
            let patch = Patch::Merge(json!({"series": {"count": series.count, "lastObservedTime": MicroTime(time)}}));
            match within(CALL_LIMIT, "patch an Event", api.patch(&series.name, &PatchParams::default(), &patch)).await {
                Err(error) if error.is_not_found() => {}
                result => return result.map(drop),
            }
        }
        let event = event(&key.0, &key.1, time);
        within(CALL_LIMIT, "create an Event", api.create(&PostParams::default(), &event)).await?;
        if key.1.warning {
            let name = event.metadata.name.unwrap_or_default();
            self.series.insert(key, Series { name, count: 1, written: Instant::now() });
        }
        Ok(())
    }
}

fn event(subject: &Subject, notice: &Notice, time: jiff::Timestamp) -> Event {
    // A Node's name alone can be as long as an Event's may be.
    let stem = subject.name[..subject.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    Event {
        metadata: ObjectMeta { name: Some(format!("{stem}.{:x}", time.as_nanosecond())), ..ObjectMeta::default() },
        regarding: Some(ObjectReference {
            api_version: Some("v1".into()),
            kind: Some(subject.kind.into()),
            namespace: subject.namespace.clone(),
            name: Some(subject.name.clone()),
            uid: Some(subject.uid.clone()),
            ..ObjectReference::default()
        }),
        type_: Some(if notice.warning { "Warning" } else { "Normal" }.into()),
        reason: Some(notice.reason.into()),
        note: Some(notice.note.clone()),
        action: Some("Reconcile".into()),
        event_time: Some(MicroTime(time)),
        reporting_controller: Some(subject.component.into()),
        reporting_instance: Some("hypervisor-ccm".into()),
        ..Event::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_is_cut_between_characters() {
        let note = Notice::warning("Long", "é".repeat(2000)).note;
        assert!(note.len() <= NOTE_BYTES && note.ends_with("é..."));
    }

    #[test]
    fn a_note_is_one_line_that_a_terminal_only_shows() {
        assert_eq!(Notice::normal("Odd", "a\nb\u{1b}c\u{202e}").note, r"a b\u{1b}c\u{202e}");
    }
}
