//! The variables `object` and `oldObject`.
//!
//! A rule must judge a manifest in a file as it will judge the same manifest at the API server. So the server's
//! defaults are filled in, and what the server would drop is dropped. A Service that came from it does not change.

use std::collections::BTreeMap;

use hypervisor_policy::{Service, TargetPort};
use serde_json::{Map, Value, json, value::RawValue};

use crate::expression::Read;

/// Only the parts that `reads` can reach are built. Most of a stored Service is `managedFields`, which no rule reads.
pub fn parse(json: &str, service: &Service, reads: &[&Read]) -> serde_json::Result<Value> {
    let paths: Vec<&[String]> = reads.iter().map(|read| read.keys.as_slice()).collect();
    let mut object = Map::new();
    for (name, part) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json)? {
        let within = below(&paths, &name);
        if within.is_empty() {
            continue;
        }
        let part = match name.as_str() {
            "metadata" => with_metadata_defaults(fields(part, &within)?, service),
            "spec" => with_spec_defaults(fields(part, &within)?, service),
            _ => serde_json::from_str(part.get())?,
        };
        object.insert(name, part);
    }
    if !below(&paths, "status").is_empty() {
        let status = object.entry("status").or_insert(Value::Null);
        *status = with_status_defaults(status.take());
    }
    Ok(object.into())
}

/// The rest of each path that leads through `key`. An empty path reaches everything below it.
fn below<'a>(paths: &[&'a [String]], key: &str) -> Vec<&'a [String]> {
    let rest = |path: &&'a [String]| match path.split_first() {
        None => Some(*path),
        Some((first, rest)) => (first == key).then_some(rest),
    };
    paths.iter().filter_map(rest).collect()
}

/// The fields of a JSON object that `paths` reach and that the API server would keep.
fn fields(json: &RawValue, paths: &[&[String]]) -> serde_json::Result<Map<String, Value>> {
    let mut fields = Map::new();
    for (name, field) in serde_json::from_str::<Option<BTreeMap<String, &RawValue>>>(json.get())?.unwrap_or_default() {
        if !below(paths, &name).is_empty() {
            fields.insert(name, serde_json::from_str(field.get())?);
        }
    }
    fields.retain(|_, field| !is_unset(field));
    Ok(fields)
}

fn is_unset(field: &Value) -> bool {
    match field {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn with_metadata_defaults(mut metadata: Map<String, Value>, service: &Service) -> Value {
    metadata.entry("namespace").or_insert_with(|| service.namespace.as_str().into());
    for name in ["labels", "annotations"] {
        let values = metadata.get_mut(name).and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
        values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
    metadata.into()
}

fn with_spec_defaults(mut spec: Map<String, Value>, service: &Service) -> Value {
    let kind = service.service_type.as_str();
    let mut default = |name: &str, value: Value| {
        spec.entry(name).or_insert(value);
    };
    default("type", kind.into());
    default("sessionAffinity", "None".into());
    if kind != "ExternalName" {
        default("internalTrafficPolicy", "Cluster".into());
    }
    if matches!(kind, "NodePort" | "LoadBalancer") {
        default("externalTrafficPolicy", "Cluster".into());
    }
    if kind == "LoadBalancer" {
        default("allocateLoadBalancerNodePorts", true.into());
    }
    let written = spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
    for (written, port) in written.filter_map(Value::as_object_mut).zip(&service.ports) {
        written.retain(|_, field| !is_unset(field) && *field != 0);
        written.entry("protocol").or_insert_with(|| port.protocol.as_str().into());
        written.entry("targetPort").or_insert_with(|| target_port(&port.target_port));
    }
    spec.into()
}

fn with_status_defaults(status: Value) -> Value {
    let mut status = if let Value::Object(status) = status { status } else { Map::new() };
    status.retain(|_, field| !is_unset(field));
    if let Value::Object(balancer) = status.entry("loadBalancer").or_insert_with(|| json!({})) {
        balancer.retain(|_, field| !is_unset(field));
    }
    status.into()
}

pub fn target_port(target: &TargetPort) -> Value {
    match target {
        TargetPort::Number(number) => (*number).into(),
        TargetPort::Name(name) => name.as_str().into(),
    }
}
