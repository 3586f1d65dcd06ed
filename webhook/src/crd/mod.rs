//! The AnnotationPolicy resource. The chart's CRD is generated from these types, and their comments are what
//! `kubectl explain` prints.

mod exception;
mod rule;
mod schema;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::{
    CustomResource,
    core::{ParseExpressionError, Selector},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::{
    exception::{Exception, StaleException, Staleness},
    rule::{Rule, RuleScope, RuleSeverity},
    schema::{InvalidField, OutdatedCrd},
};

/// The key of a module in its ConfigMap, unless the policy names another.
pub const DEFAULT_MODULE_KEY: &str = "policy.wasm";

/// CEL rules or a WebAssembly module that validate Services, or the settings of a built-in policy.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "lb.hypervisor.io",
    version = "v1alpha1",
    kind = "AnnotationPolicy",
    plural = "annotationpolicies",
    doc = "CEL rules or a WebAssembly module that validate Services, or the settings of a built-in policy.",
    status = "AnnotationPolicyStatus",
    printcolumn = r#"{"name":"Mode","type":"string","jsonPath":".spec.mode"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Digest","type":"string","jsonPath":".status.shortDigest"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Refuses","type":"integer","jsonPath":".status.audit.refused"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.module) || !has(self.rules) || size(self.rules) == 0", "message": "set module or rules, not both"},
]))]
pub struct AnnotationPolicySpec {
    /// CEL expressions that a Service must satisfy, in place of a module. Every rule that fails is reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub rules: Vec<Rule>,
    /// What the rules judge. Ours, the default, is the load balancers that our controller serves. All is every Service
    /// that reaches the webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<RuleScope>,
    /// Where the policy's code is. With neither this nor rules, the object configures the built-in that has its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleSource>,
    #[serde(default)]
    pub mode: Mode,
    /// The namespaces that the policy applies to. The default is all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// Passed to the policy, which says what they mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub settings: Option<Map<String, Value>>,
    /// Lets the policy refuse a deletion, or a change of type away from LoadBalancer. Without it, the policy is not
    /// run for a deletion, and its errors about such a change are warnings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub judge_removals: bool,
    /// Services whose errors are only warnings. No exception lifts deletion-protection.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500))]
    pub exceptions: Vec<Exception>,
}

impl AnnotationPolicySpec {
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// The settings that the policy's module is given. The module of rules is their evaluator, which gets them too.
    pub fn settings_json(&self) -> String {
        let settings = Value::Object(self.settings.clone().unwrap_or_default());
        if self.has_rules() {
            json!({"rules": self.rules, "scope": self.scope.unwrap_or_default(), "settings": settings}).to_string()
        } else {
            settings.to_string()
        }
    }

    /// Absent if every namespace is selected.
    pub fn selector(&self) -> Result<Option<Selector>, ParseExpressionError> {
        let selector = self.namespace_selector.clone().map(Selector::try_from).transpose()?;
        Ok(selector.filter(|selector| !selector.selects_all()))
    }
}

/// Atomic, so that a server-side apply replaces the settings whole. Nullable, because only `settings: null` makes a
/// client-side apply remove settings that it did not write itself.
fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": "object",
        "nullable": true,
        "x-kubernetes-map-type": "atomic",
        "x-kubernetes-preserve-unknown-fields": true,
    })
}

/// What an error does. Enforce refuses the Service, Warn shows a warning, Audit only records it, and Disabled does
/// not run the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
    Audit,
    Disabled,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "Enforce",
            Self::Warn => "Warn",
            Self::Audit => "Audit",
            Self::Disabled => "Disabled",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.configMap) != has(self.oci)", "message": "set exactly one of configMap and oci"},
    {"rule": "has(self.sha256) || !has(self.configMap)", "message": "sha256 is required with configMap"},
]))]
pub struct ModuleSource {
    /// The SHA-256 of the module, or of its gzip if it is stored that way. Required with configMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(sha256:)?[0-9a-fA-F]{64}$"))]
    pub sha256: Option<String>,
    /// A ConfigMap in the webhook's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,
    /// An artifact in an OCI registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oci: Option<OciSource>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct ConfigMapSource {
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The key in binaryData. A signature is under the same key with .sig added.
    #[serde(default = "default_module_key")]
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

fn default_module_key() -> String {
    DEFAULT_MODULE_KEY.into()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciSource {
    /// A registry and repository with a digest or a tag. A tag is resolved once for each generation of this object.
    #[schemars(length(min = 1, max = 512))]
    pub reference: String,
    /// The name of a kubernetes.io/dockerconfigjson Secret in the webhook's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub pull_secret: Option<String>,
    /// PEM certificates to trust for this registry, besides the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32768))]
    pub ca_bundle: Option<String>,
    /// Use HTTP without TLS. A registry on a loopback address needs no such setting.
    #[serde(rename = "plainHTTP", skip_serializing_if = "Option::is_none")]
    pub plain_http: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnnotationPolicyStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready is true when every live replica runs this generation. Outdated is true when the module replaces a built-in
    /// that is newer. Failing is true when the policy gives no answer for any of the Services that exist.
    /// StaleExceptions is true when an exception has expired or matches nothing. CRDOutdated is true when this
    /// definition is older than the webhook.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The version that the running module gives for itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The SHA-256 of the running module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The start of the digest, for tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_digest: Option<String>,
    /// The trusted key that signed the running module, by its file's name and its fingerprint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<String>,
    /// The newest version that any replica has run. A last good copy that the spec does not pin must match it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<LastGood>,
    /// What each live replica of the webhook runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<ReplicaStatus>,
    /// What the running policy makes of the Services that exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaStatus {
    pub name: String,
    /// The generation that it last tried to load.
    pub observed_generation: i64,
    /// The generation that it runs. Absent if none has ever loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<String>,
    /// The version of this replica's built-in of the same name, if that is newer than the module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newer_built_in: Option<String>,
    /// Why the observed generation is not in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct LastGood {
    pub generation: i64,
    /// The SHA-256 of its module.
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    /// The generation that was tried.
    pub generation: i64,
    /// How many LoadBalancer Services it applies to.
    pub checked: i64,
    /// How many of them it would refuse under Enforce if they were created now.
    pub refused: i64,
    /// How many of those it gave no answer for, because it trapped or passed a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<i64>,
    /// The first few that it would refuse.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<RefusedService>,
    /// The exceptions that have expired or match nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale_exceptions: Vec<StaleException>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct RefusedService {
    pub namespace: String,
    pub name: String,
    /// The code of its first error.
    pub code: String,
}
