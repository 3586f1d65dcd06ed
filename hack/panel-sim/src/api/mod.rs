//! What the panel answers when nothing is wrong with it.

mod account;
mod controller;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::controller::{about_another, validate_body};
use crate::{Call, Network, Refusal, Route, State};

/// A call with its URL taken apart.
#[derive(Clone)]
pub struct Request {
    pub call: Call,
    pub ids: Vec<String>,
    pub query: BTreeMap<String, String>,
    /// Whether its `Accept` and `Content-Type` say JSON.
    pub speaks_json: bool,
}

impl Request {
    pub fn id(&self, index: usize) -> &str {
        self.ids.get(index).map_or("", String::as_str)
    }

    pub fn query(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    fn body<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        parse(&self.call.body)
    }
}

fn parse<T: DeserializeOwned>(body: &Value) -> Result<T, Refusal> {
    T::deserialize(body).map_err(|error| Refusal::invalid("body", "", &error.to_string()))
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    pub fn new(status: u16, body: &Value) -> Self {
        Self { status, body: body.to_string() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, &json!({"message": message}))
    }

    pub fn unsuccessful(message: &str) -> Self {
        Self::new(200, &json!({"success": false, "message": message}))
    }

    /// Overwrites one field of a success. An error, or a reply without that field, stays as it is.
    pub fn altered(self, pointer: &str, value: Value) -> Self {
        let mut body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        match body.pointer_mut(pointer) {
            Some(field) if self.status < 300 => *field = value,
            _ => return self,
        }
        Self::new(self.status, &body)
    }

    /// The same for a wrong URL as for a missing object, which is what makes a 404 ambiguous.
    fn not_found() -> Self {
        Self::error(404, "Not Found")
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self::new(422, &json!(refusal))
    }
}

/// The replies given so far, by `Idempotency-Key`.
pub type Replies = BTreeMap<String, Reply>;

pub fn answer(state: &mut State, replies: &mut Replies, network: &Network, request: &Request) -> Reply {
    let Call { route, bearer, idempotency_key, body, .. } = &request.call;
    let known =
        |token: &String| if route.is_account() { token == crate::ACCOUNT_TOKEN } else { state.tokens.contains(token) };
    if *route == Route::Unknown {
        return Reply::not_found();
    }
    if !bearer.as_ref().is_some_and(known) {
        return Reply::error(401, "Unauthenticated.");
    }
    if !request.speaks_json {
        return Reply::error(406, "Accept and Content-Type must be application/json.");
    }
    state.finish_provisioning();
    if route.is_account() {
        return account::answer(state, request).unwrap_or_else(|error| error);
    }
    let key = idempotency_key.as_ref().filter(|key| uuid::Uuid::try_parse(key).is_ok());
    if key.is_none() && !body.is_null() {
        return Reply::error(400, "Idempotency-Key must be a UUID.");
    }
    if let Some(first) = key.and_then(|key| replies.get(key)).filter(|_| state.assumptions.idempotency_replay) {
        return first.clone();
    }
    let reply = controller::answer(state, network, request).unwrap_or_else(|error| error);
    replies.extend(key.map(|key| (key.clone(), reply.clone())));
    reply
}
