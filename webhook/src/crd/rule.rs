//! `spec.rules`. The evaluator in `policies/rules` reads the same fields, and finds the mistakes that a schema cannot.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// Names the rule in findings, metrics and exceptions, such as needs-allow-list.
    #[schemars(length(min = 1, max = 63), regex(pattern = "^[a-z0-9]+(-[a-z0-9]+)*$"))]
    pub code: String,
    /// CEL that is true for a good Service. It can read object, oldObject, annotations, oldAnnotations,
    /// namespaceLabels, settings and user.
    #[schemars(length(min = 1, max = 4096))]
    pub expression: String,
    /// What is wrong when the expression is false. Required unless there is a messageExpression.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 600))]
    pub message: Option<String>,
    /// CEL that builds the message. If it fails, message is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub message_expression: Option<String>,
    /// How to fix it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 600))]
    pub help: Option<String>,
    /// The default is error. A warning never refuses a Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<RuleSeverity>,
    /// The annotation that the finding points at: a bare key such as source-ranges, or another owner's full key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub annotation: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleSeverity {
    Error,
    Warning,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum RuleScope {
    #[default]
    Ours,
    All,
}
