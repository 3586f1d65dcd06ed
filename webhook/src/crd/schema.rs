//! Holds other things to our schema: a spec in a file, and the CRD that a cluster serves.

use kube::{Client, CustomResourceExt, Resource};
use serde::Deserialize;
use serde_json::Value;

use super::{AnnotationPolicy, AnnotationPolicySpec};
use crate::watch::{ApiError, call};

/// What is wrong with a spec, and the path of the field at fault.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct InvalidField {
    pub path: String,
    pub cause: String,
}

impl InvalidField {
    pub fn new(path: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }
}

fn our_schema() -> Value {
    let schema =
        AnnotationPolicy::crd().spec.versions.into_iter().find_map(|version| version.schema?.open_api_v3_schema);
    serde_json::to_value(schema).unwrap_or_default()
}

impl AnnotationPolicySpec {
    /// Reads the `spec` of a manifest, and refuses what the API server would.
    pub fn from_manifest(mut spec: Value) -> Result<Self, InvalidField> {
        if spec.is_null() {
            return Ok(Self::default());
        }
        conform(&mut spec, &our_schema()["properties"]["spec"], "spec")?;
        let spec: Self = serde_path_to_error::deserialize(spec).map_err(|error| {
            let path = format!("spec.{}", error.path()).trim_end_matches('.').to_owned();
            let cause = error.into_inner().to_string();
            let hint = if cause.ends_with("expected a string") { "; quote it" } else { "" };
            InvalidField::new(&path, format!("{path}: {cause}{hint}"))
        })?;
        let cause = match &spec.module {
            Some(_) if spec.has_rules() => "set module or rules, not both",
            Some(module) if module.config_map.is_some() == module.oci.is_some() => {
                "set exactly one of configMap and oci"
            }
            Some(module) if module.config_map.is_some() && module.sha256.is_none() => {
                "sha256 is required with configMap"
            }
            _ => return Ok(spec),
        };
        Err(InvalidField::new("spec.module", cause))
    }
}

/// Refuses unknown fields and whatever is too long, and drops fields that are null. Types are left to serde.
fn conform(value: &mut Value, schema: &Value, path: &str) -> Result<(), InvalidField> {
    let at_most = |limit: &str, length: usize, unit: &str| match schema[limit].as_u64() {
        Some(most) if length as u64 > most => {
            Err(InvalidField::new(path, format!("{path} has more than {most} {unit}")))
        }
        _ => Ok(()),
    };
    match (value, schema["properties"].as_object()) {
        (Value::Object(fields), Some(known)) => {
            for (name, field) in &mut *fields {
                let Some(schema) = known.get(name) else {
                    let known = known.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                    let cause = format!("{path} has no field `{name}`; it has {known}");
                    return Err(InvalidField::new(format!("{path}.{name}"), cause));
                };
                conform(field, schema, &format!("{path}.{name}"))?;
            }
            fields.retain(|_, field| !field.is_null());
            Ok(())
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter_mut().enumerate() {
                conform(item, &schema["items"], &format!("{path}[{index}]"))?;
            }
            at_most("maxItems", items.len(), "items")
        }
        (Value::String(text), _) => at_most("maxLength", text.chars().count(), "characters"),
        _ => Ok(()),
    }
}

/// The cluster's CRD lacks these fields, so the API server drops them from every object. Helm never upgrades a CRD.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the AnnotationPolicy CRD is older than the webhook, so the API server drops {}; run `helm show crds CHART | kubectl \
     apply --server-side --force-conflicts -f -`, then apply the policies again",
    .0.join(", ")
)]
pub struct OutdatedCrd(Vec<String>);

impl OutdatedCrd {
    /// Absent if the CRD is current, or is not installed. This reads the API server's OpenAPI document, which takes no
    /// right that has to be granted.
    pub async fn detect(client: &Client) -> Result<Option<Self>, ApiError> {
        #[derive(Deserialize)]
        struct Document {
            components: Components,
        }
        #[derive(Deserialize)]
        struct Components {
            schemas: Schemas,
        }
        #[derive(Deserialize)]
        struct Schemas {
            #[serde(rename = "io.hypervisor.lb.v1alpha1.AnnotationPolicy")]
            policy: Option<Value>,
        }

        let path = format!("/openapi/v3/apis/{}", AnnotationPolicy::api_version(&()));
        let fetch = async {
            let request = axum::http::Request::get(path).header("accept", "application/json").body(Vec::new());
            client.request::<Document>(request.map_err(kube::Error::HttpError)?).await
        };
        match call(fetch).await {
            Ok(document) => Ok(document.components.schemas.policy.as_ref().and_then(Self::of_schema)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn of_schema(served: &Value) -> Option<Self> {
        let mut missing = Vec::new();
        find_missing(&our_schema(), served, "", &mut missing);
        (!missing.is_empty()).then_some(Self(missing))
    }
}

fn find_missing(ours: &Value, served: &Value, prefix: &str, missing: &mut Vec<String>) {
    if let (Some(ours), Some(served)) = (ours.get("items"), served.get("items")) {
        return find_missing(ours, served, prefix, missing);
    }
    for (name, ours) in ours["properties"].as_object().into_iter().flatten() {
        match served["properties"].get(name) {
            Some(served) => find_missing(ours, served, &format!("{prefix}{name}."), missing),
            None => missing.push(format!("{prefix}{name}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_crd_that_lacks_a_field_is_outdated() {
        let mut served = our_schema();
        let spec = &mut served["properties"]["spec"]["properties"];
        spec["ofANewerRelease"] = json!({});
        assert_eq!(OutdatedCrd::of_schema(&served), None);

        let spec = &mut served["properties"]["spec"]["properties"];
        spec["rules"]["items"]["properties"].as_object_mut().unwrap().remove("help");
        spec.as_object_mut().unwrap().remove("exceptions");
        assert_eq!(OutdatedCrd::of_schema(&served).unwrap().0, ["spec.exceptions", "spec.rules.help"]);
    }

    #[test]
    fn a_bad_spec_is_refused_with_the_path_of_its_field() {
        let rule = json!({"code": "a", "expression": "true"});
        for (spec, path, cause) in [
            (json!({"rule": []}), "spec.rule", "spec has no field `rule`"),
            (json!({"rules": [rule, {"expresion": ""}]}), "spec.rules[1].expresion", "has no field `expresion`"),
            (json!({"rules": [{"code": "a", "expression": true}]}), "spec.rules[0].expression", "quote it"),
            (json!({"rules": [{"code": "a".repeat(64)}]}), "spec.rules[0].code", "more than 63 characters"),
            (json!({"exceptions": [{"namespace": "a"}]}), "spec.exceptions[0]", "missing field `reason`"),
            (json!({"rules": [rule], "module": {"oci": {"reference": "a"}}}), "spec.module", "not both"),
        ] {
            let error = AnnotationPolicySpec::from_manifest(spec).unwrap_err();
            assert!(error.path == path && error.cause.contains(cause), "{error:?}");
        }
        let blank = json!({"rules": null, "exceptions": null, "settings": {"any": {"thing": 1}}});
        assert!(AnnotationPolicySpec::from_manifest(blank).is_ok());
    }
}
