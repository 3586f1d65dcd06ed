//! `spec.exceptions`, and what the status says of them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct Exception {
    /// The namespace of the Services that it covers.
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: String,
    /// One Service. The default is every Service of the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: Option<String>,
    /// The codes of the errors that it lifts. The default is all of the policy's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 63)))]
    pub codes: Option<Vec<String>>,
    /// When it lapses: a time such as 2030-01-31T18:00:00Z, or a date, which means 00:00 UTC. The default is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(
        pattern = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?([Zz]|[-+][0-9]{2}:[0-9]{2}))?$"
    ))]
    pub expires: Option<String>,
    /// Why it was granted. Whoever applies the Service is shown this.
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
}

/// An exception that can be removed.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct StaleException {
    /// Its place in spec.exceptions, from 0.
    pub index: i64,
    pub namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Expired, or Unused if it lifts no error of any Service that exists.
    pub state: Staleness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Staleness {
    Expired,
    Unused,
}

impl Staleness {
    /// A fixed word for metrics and messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::Unused => "unused",
        }
    }
}
