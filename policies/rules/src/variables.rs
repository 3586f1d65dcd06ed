//! The variables that a rule can read. Only those that some rule mentions are built.

use std::collections::BTreeMap;

use cel::Context;
use hypervisor_policy::{EffectiveAnnotation, Request};
use serde_json::{Map, Value, json};

use crate::{
    expression::{Expression, Read},
    object, values,
};

pub const OBJECT: &str = "object";
pub const OLD_OBJECT: &str = "oldObject";
pub const ANNOTATIONS: &str = "annotations";
pub const OLD_ANNOTATIONS: &str = "oldAnnotations";
pub const USER: &str = "user";
const NAMESPACE_LABELS: &str = "namespaceLabels";
const SETTINGS: &str = "settings";

pub const NAMES: [&str; 7] = [OBJECT, OLD_OBJECT, ANNOTATIONS, OLD_ANNOTATIONS, NAMESPACE_LABELS, SETTINGS, USER];

/// What the evaluator itself needs to know of the variables.
#[derive(Default)]
pub struct Variables {
    annotations: Vec<EffectiveAnnotation>,
    /// The single fields of `object` that rules read, by their keys.
    fields: BTreeMap<Vec<String>, String>,
    pub has_user: bool,
}

impl Variables {
    /// Adds to `context` the variables that `expressions` mention.
    pub fn bind<'e>(
        context: &mut Context<'_, '_>,
        request: &Request<'_>,
        settings: &Map<String, Value>,
        expressions: impl Iterator<Item = &'e Expression>,
    ) -> Result<Self, String> {
        let reads: Vec<&Read> = expressions.flat_map(|expression| &expression.reads).collect();
        let mut variables = Self::default();
        for name in NAMES {
            let reads: Vec<&Read> = reads.iter().copied().filter(|read| read.variable == name).collect();
            if !reads.is_empty() {
                let value = variables.build(name, &reads, request, settings);
                let value = value.map_err(|error| format!("`{name}` is not JSON ({:?})", error.classify()))?;
                context.add_variable_as_val(name, values::from_json(value));
            }
        }
        Ok(variables)
    }

    fn build(
        &mut self,
        name: &str,
        reads: &[&Read],
        request: &Request<'_>,
        settings: &Map<String, Value>,
    ) -> serde_json::Result<Value> {
        let lookup = request.lookup;
        match name {
            OBJECT => {
                let object = object::parse(&lookup.object_json(), &request.service, reads)?;
                self.remember_fields(&object, reads);
                Ok(object)
            }
            OLD_OBJECT => match (lookup.old_object_json(), &request.old) {
                (Some(json), Some(old)) => object::parse(&json, old, reads),
                _ => Ok(Value::Null),
            },
            ANNOTATIONS => {
                self.annotations = lookup.effective_annotations();
                typed(&self.annotations, reads)
            }
            // Empty at creation, and not null, so that `'plan' in oldAnnotations` needs no guard.
            OLD_ANNOTATIONS => typed(&lookup.old_effective_annotations().unwrap_or_default(), reads),
            NAMESPACE_LABELS => {
                let namespace = &request.service.namespace;
                // Every namespace has this label, including one that `check` was not shown.
                let implicit = || json!({"kubernetes.io/metadata.name": namespace});
                Ok(lookup.namespace_labels(namespace).map_or_else(implicit, Value::from_iter))
            }
            USER => {
                let Some(json) = lookup.user_json() else { return Ok(Value::Null) };
                self.has_user = true;
                // Kubernetes leaves out what is empty, and every rule would have to guard against that.
                let mut user = json!({"username": "", "uid": "", "groups": [], "extra": {}});
                for (key, value) in serde_json::from_str::<Map<String, Value>>(&json)? {
                    user[key] = value;
                }
                Ok(user)
            }
            _ => Ok(settings.clone().into()),
        }
    }

    fn remember_fields(&mut self, object: &Value, reads: &[&Read]) {
        for read in reads.iter().filter(|read| !read.is_presence_test) {
            let field = read.keys.iter().try_fold(object, |parent, key| parent.get(key));
            if let Some(field) = field.filter(|field| !field.is_array() && !field.is_object()) {
                self.fields.insert(read.keys.clone(), field.to_string());
            }
        }
    }

    /// Whether the annotation with this key has a value that does not parse. With no key, whether any has.
    pub fn is_unreadable(&self, key: Option<&String>) -> bool {
        self.annotations.iter().any(|own| own.json.is_none() && key.is_none_or(|key| *key == own.key))
    }

    /// The JSON of the annotation or the single field that `read` names, if the Service has it.
    pub fn value_at(&self, read: &Read) -> Option<&str> {
        match read.variable.as_str() {
            OBJECT => self.fields.get(&read.keys).map(String::as_str),
            ANNOTATIONS => self.annotations.iter().find(|own| Some(&own.key) == read.keys.first())?.json.as_deref(),
            _ => None,
        }
    }
}

/// The annotations that parse and that `reads` can reach. A long list of routing rules costs nothing unless it is read.
fn typed(annotations: &[EffectiveAnnotation], reads: &[&Read]) -> serde_json::Result<Value> {
    let mut typed = Map::new();
    for EffectiveAnnotation { key, json, .. } in annotations {
        let is_read = reads.iter().any(|read| read.keys.first().is_none_or(|first| first == key));
        if let (true, Some(json)) = (is_read, json) {
            typed.insert(key.clone(), serde_json::from_str(json)?);
        }
    }
    Ok(typed.into())
}
