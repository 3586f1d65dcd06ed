//! Decodes an AdmissionReview.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{body::MAX_BYTES, scanner::Scanner};
use crate::{
    contract::Operation,
    service::{Object, Request},
    text::one_line,
};

pub(super) struct Review {
    pub uid: String,
    /// Absent if it is about something other than a change to a Service.
    pub request: Option<Request>,
}

/// A request that is refused without being judged.
#[derive(Debug)]
pub(super) struct Unjudged {
    pub uid: Option<String>,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("the request is too large: the limit is {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the request's body did not arrive whole")]
    Incomplete,
    #[error("the webhook has too many reviews waiting, and did not judge this one; try again in a moment")]
    Overloaded,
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
    pub fn decode(bytes: &[u8]) -> Result<Self, Unjudged> {
        Self::parse(bytes).map_err(|problem| {
            let mut scanner = Scanner::default();
            scanner.feed(bytes);
            Unjudged { uid: scanner.uid, problem }
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self, Problem> {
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;
    use tokio::time::Instant;

    use super::*;
    use crate::serve::body::Incoming;

    async fn read(text: String) -> Result<Review, Unjudged> {
        let incoming = Incoming::open(text.into(), Instant::now() + Duration::from_mins(1)).await;
        Review::decode(&incoming.read().await?)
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
}
