//! Sorts the documents of the inputs into the objects that matter to a verdict.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use super::{
    diagnostic::{Code, Diagnostic, Identity, Location, Written},
    manifest,
    source::Source,
};
use crate::{
    facts::{Cluster, Map},
    service::Object,
    yaml::{self, Node, SyntaxError},
};

#[derive(Default)]
pub struct Inventory {
    pub services: Vec<Service>,
    /// Labels, by name.
    pub namespaces: BTreeMap<String, Map>,
    pub policies: Vec<Written>,
    pub config_maps: Vec<Node>,
    /// What was wrong with the inputs as such.
    pub diagnostics: Vec<Diagnostic>,
}

pub struct Service {
    pub object: Arc<Object>,
    /// Absent for a live Service.
    pub written: Option<Written>,
    /// The live Service that a manifest would change.
    pub stored: Option<Arc<Object>>,
}

impl Service {
    pub fn identity(&self) -> Identity {
        Identity::new("Service", Some(&self.object.service.namespace), &self.object.service.name)
    }
}

impl Inventory {
    /// `namespace` is that of a Service that names none.
    pub fn add(&mut self, source: &Rc<Source>, namespace: &str) {
        for document in yaml::documents(&source.text) {
            match document {
                Ok(root) => self.object(Written { source: source.clone(), root }, None, namespace),
                Err(error) => self.diagnostics.push(unreadable(source, &error)),
            }
        }
    }

    /// Tells policies of the Services and namespaces.
    pub fn describe(&self, cluster: &Cluster) {
        for service in &self.services {
            cluster.put_service(service.object.service.clone());
        }
        for (name, labels) in &self.namespaces {
            cluster.put_namespace(name, labels.clone());
        }
    }

    /// The items of a list such as `ServiceList` need not say what they are, which `implied_kind` then does.
    fn object(&mut self, written: Written, implied_kind: Option<&str>, namespace: &str) {
        let root = written.root.clone();
        // Letter case is ignored here so that a Service with a slip in it is reported and not passed over.
        let field = |name| root.entries().iter().rfind(|entry| entry.key.eq_ignore_ascii_case(name));
        let text = |name| field(name).and_then(|entry| entry.value.text()).map(str::trim);
        let kind = text("kind").or(implied_kind).unwrap_or_default();
        let group = text("apiVersion").and_then(|version| version.split_once('/')).map(|(group, _)| group);
        // No other kind of the core group has this type.
        let is_misnamed = |kind: &str| {
            !kind.is_empty()
                && text("apiVersion") == Some("v1")
                && root.get(&["spec", "type"]).and_then(Node::text) == Some("LoadBalancer")
        };
        match (group, kind) {
            (None, kind) if kind.eq_ignore_ascii_case("Service") || is_misnamed(kind) => {
                let (object, diagnostics) = manifest::service(&written, implied_kind.is_some(), namespace);
                self.diagnostics.extend(diagnostics);
                let service = |object| Service { object: Arc::new(object), written: Some(written), stored: None };
                self.services.extend(object.map(service));
            }
            (None, "Namespace") => {
                let labels = root.get(&["metadata", "labels"]).map_or(&[][..], Node::entries).iter();
                let labels = labels.filter_map(|label| Some((label.key.clone(), label.value.text()?.to_owned())));
                if let Some(name) = root.get(&["metadata", "name"]).and_then(Node::text) {
                    self.namespaces.insert(name.to_owned(), labels.collect());
                }
            }
            (None, "ConfigMap") => self.config_maps.push(written.root),
            (Some("lb.hypervisor.io") | None, "AnnotationPolicy") => self.policies.push(written),
            _ => {
                let listed = kind.strip_suffix("List").and(root.get(&["items"])).unwrap_or(&root);
                let implied_kind = kind.strip_suffix("List").filter(|kind| !kind.is_empty() && group.is_none());
                for item in listed.items() {
                    self.object(
                        Written { source: written.source.clone(), root: item.clone() },
                        implied_kind,
                        namespace,
                    );
                }
                self.diagnostics.extend(manifest::disguised_service(&written).filter(|_| kind.is_empty()));
            }
        }
    }
}

fn unreadable(source: &Rc<Source>, error: &SyntaxError) -> Diagnostic {
    let document = source.text.get(error.document.clone()).unwrap_or_default();
    let location = Location::new(source, error.offset..error.offset + 1);
    let help = if document.contains("{{") {
        Some("if this is a template, render it first: helm template CHART | hypervisor-webhook check -")
    } else if document.contains("\n<<<<<<<") {
        Some("resolve the merge conflict")
    } else {
        manifest::odd_spacing(document)
    };
    // Without a tree there is no telling where a secret value ends.
    let secret = ["Secret", "ssl-key", "PRIVATE KEY"].iter().any(|sign| document.contains(sign));
    let message = format!("this is not valid YAML or JSON: {}", error.message);
    Diagnostic::new(Code::Syntax, &message, help, Some(Location { secret, ..location }))
}
