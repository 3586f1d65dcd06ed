//! Reads an AdmissionReview.

use axum::body::Body;
use futures::StreamExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use crate::{
    host::contract::Operation,
    service::{Object, Request},
    text::one_line,
};

/// The API server takes 3 MiB in a request, and the review of an update holds two objects.
const MAX_BYTES: usize = 8 << 20;
/// A larger body is read on but not kept, since a sender that is cut off in mid-request never sees the answer.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

pub(super) struct Review {
    pub uid: String,
    /// Absent if it is about something other than a change to a Service.
    pub request: Option<Request>,
}

#[derive(Debug)]
pub(super) struct Malformed {
    pub uid: Option<String>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("the request is too large: the limit is {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the request's body did not arrive whole")]
    Incomplete,
    #[error("the request is not JSON: {0}")]
    NotJson(String),
    #[error("the request is not an AdmissionReview of admission.k8s.io/v1: {0}")]
    NotAReview(String),
    #[error("the object under review is not a valid Service: {0}")]
    NotAService(String),
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Envelope<'a> {
    #[serde(borrow)]
    request: Fields<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object as its request")]
struct Fields<'a> {
    uid: String,
    kind: Option<Kind>,
    sub_resource: Option<String>,
    namespace: Option<String>,
    operation: String,
    #[serde(borrow)]
    user_info: Option<&'a RawValue>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Kind {
    group: Option<String>,
    kind: String,
}

impl Review {
    pub async fn read(body: Body, deadline: Instant) -> Result<Self, Malformed> {
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let problem = loop {
            match timeout_at(deadline, chunks.next()).await {
                Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
                Ok(None) => match Self::decode(&bytes) {
                    Ok(review) => return Ok(review),
                    Err(problem) => break problem,
                },
                _ => break Problem::Incomplete,
            }
            if bytes.len() > MAX_BYTES {
                break Problem::TooLarge;
            }
        };
        let mut finder = UidFinder::default();
        finder.feed(&std::mem::take(&mut bytes));
        let mut discarded = 0;
        while matches!(problem, Problem::TooLarge)
            && discarded < MAX_DISCARDED_BYTES
            && let Ok(Some(Ok(chunk))) = timeout_at(deadline, chunks.next()).await
        {
            discarded += chunk.len();
            finder.feed(&chunk);
        }
        Err(Malformed { uid: finder.uid, problem })
    }

    fn decode(bytes: &[u8]) -> Result<Self, Problem> {
        let Envelope { request: fields } = serde_json::from_slice(bytes).map_err(|error| {
            let cause = one_line(&error.to_string(), 200);
            if error.is_data() { Problem::NotAReview(cause) } else { Problem::NotJson(cause) }
        })?;
        let empty = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
        if !empty(&fields.sub_resource) || fields.kind.is_some_and(|kind| kind.kind != "Service" || !empty(&kind.group))
        {
            return Ok(Self { uid: fields.uid, request: None });
        }
        let (operation, object, old) = match fields.operation.as_str() {
            "CREATE" => (Operation::Create, fields.object, None),
            "UPDATE" => (Operation::Update, fields.object, fields.old_object),
            "DELETE" => (Operation::Delete, fields.old_object, None),
            _ => return Err(Problem::NotAReview("its operation is not CREATE, UPDATE or DELETE".into())),
        };
        let decode = |json: &RawValue| {
            let object = Object::from_json(json.get(), fields.namespace.as_deref().unwrap_or("default"));
            object.map(Into::into).map_err(|error| Problem::NotAService(error.to_string()))
        };
        let request = Request {
            operation,
            object: decode(object.ok_or_else(|| Problem::NotAReview("it holds no object".into()))?)?,
            old: old.map(decode).transpose()?,
            user: fields.user_info.map(|user| user.get().into()),
        };
        Ok(Self { uid: fields.uid, request: Some(request) })
    }
}

/// Finds `request.uid` in JSON that is broken or too large to hold. An answer without it counts as a failed call, which
/// admits the Service wherever the failure policy is `Ignore`.
#[derive(Default)]
struct UidFinder {
    depth: usize,
    /// The start of the string being read.
    string: Option<Vec<u8>>,
    escaped: bool,
    /// The latest key at each of the two outer levels.
    keys: [Vec<u8>; 2],
    after_colon: bool,
    uid: Option<String>,
}

impl UidFinder {
    const LONGEST: usize = 256;

    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.uid.is_some() {
                return;
            }
            match (&mut self.string, byte) {
                (Some(_), b'"') if !self.escaped => self.end_string(),
                (Some(string), _) => {
                    self.escaped = byte == b'\\' && !self.escaped;
                    if string.len() < Self::LONGEST {
                        string.push(byte);
                    }
                }
                (None, b'"') => self.string = Some(Vec::new()),
                (None, b'{' | b'[') => (self.depth, self.after_colon) = (self.depth + 1, false),
                (None, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
                (None, b':' | b',') => self.after_colon = byte == b':',
                (None, _) => {}
            }
        }
    }

    fn end_string(&mut self) {
        let string = self.string.take().unwrap_or_default();
        match (self.depth, self.after_colon) {
            (1 | 2, false) => self.keys[self.depth - 1] = string,
            (2, true) if self.keys[0] == b"request" && self.keys[1] == b"uid" => {
                self.uid = String::from_utf8(string).ok();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    async fn read(text: String) -> Result<Review, Malformed> {
        Review::read(text.into(), Instant::now() + Duration::from_mins(1)).await
    }

    #[tokio::test]
    async fn a_malformed_request_keeps_its_uid() {
        let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
        let with = |object: &str| format!(r#"{{"request":{{"operation":"CREATE","object":{object},"uid":"7"}}}}"#);
        for (text, uid, problem) in [
            (String::new(), None, "not JSON"),
            ("<html>".into(), None, "not JSON"),
            ("{}".into(), None, "missing field `request`"),
            (r#"{"request":{"uid":"7","object":{"#.into(), Some("7"), "not JSON"),
            (r#"{"request":{"uid":"7"}}"#.into(), Some("7"), "missing field `operation`"),
            (with("null"), Some("7"), "holds no object"),
            (with(r#"{"metadata":{"uid":"8"},"spec":5}"#), Some("7"), "not a valid Service"),
            (with(&format!(r#"{{"spec":{{"ports":[{{"port":{deep}}}]}}}}"#)), Some("7"), "recursion limit"),
            (with(&format!("\"{}\"", "x".repeat(MAX_BYTES))), Some("7"), "too large"),
        ] {
            let malformed = read(text).await.err().unwrap();
            assert_eq!(malformed.uid.as_deref(), uid, "{problem}");
            assert!(malformed.problem.to_string().contains(problem), "{}", malformed.problem);
        }
    }

    #[tokio::test]
    async fn other_kinds_and_subresources_are_not_judged() {
        for (kind, sub_resource, judged) in [
            (json!({"group": "", "kind": "Service"}), "", true),
            (json!({"group": "", "kind": "Service"}), "status", false),
            (json!({"group": "serving.knative.dev", "kind": "Service"}), "", false),
            (json!({"group": "", "kind": "Pod"}), "", false),
        ] {
            let fields =
                json!({"uid": "7", "kind": kind, "subResource": sub_resource, "operation": "CREATE", "object": {}});
            let review = read(json!({"request": fields}).to_string()).await.unwrap();
            assert_eq!(review.request.is_some(), judged, "{kind} {sub_resource}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_beside_the_uid_hides_it(noise in r#"(["\\{}\[\]:,]|uid|request){0,12}"#, cut in 0..100usize) {
            let text = json!({"a": {"uid": noise}, "request": {"object": {"uid": noise}, "t": noise, "uid": "7"}}).to_string();
            let (first, second) = text.as_bytes().split_at(cut.min(text.len()));
            let mut finder = UidFinder::default();
            finder.feed(first);
            finder.feed(second);
            prop_assert_eq!(finder.uid.as_deref(), Some("7"));
        }
    }
}
