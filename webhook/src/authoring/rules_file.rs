//! The AnnotationPolicy in the folder of a policy that is made of rules.

use std::{fs, path::Path};

use anyhow::{Context, anyhow, bail, ensure};

use crate::{
    crd::{AnnotationPolicySpec, InvalidField, Mode},
    engine::{Policy, RuleEvaluator},
    host::{Host, Module},
    yaml::{self, Node},
};

pub const FILE_NAME: &str = "policy.yaml";

pub struct RulesFile {
    pub name: String,
    pub spec: AnnotationPolicySpec,
    pub evaluator: Module,
}

impl RulesFile {
    /// Loads the rules as a replica would. An error names the line at fault.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let shown = path.display();
        let bytes = fs::read(path).with_context(|| format!("cannot read {shown}"))?;
        let text = hypervisor_panel::text::decode(&bytes);
        let line = |offset| yaml::position(&text, offset).0;
        let mut policies = Vec::new();
        for document in yaml::documents(&text) {
            let root = document.map_err(|error| {
                anyhow!("{shown}:{}: this is not valid YAML: {}", line(error.offset), error.message)
            })?;
            if root.get(&["kind"]).and_then(Node::text) == Some("AnnotationPolicy") {
                policies.push(root);
            }
        }
        let [root] = policies.as_slice() else {
            bail!("{shown} must hold one AnnotationPolicy, and it holds {}", policies.len());
        };
        let at_fault = |InvalidField { path, cause }| anyhow!("{shown}:{}: {cause}", line(offset_of(root, &path)));

        let name = root.get(&["metadata", "name"]).and_then(Node::text).filter(|name| !name.is_empty());
        let name = name.with_context(|| format!("{shown}: the policy has no name; set metadata.name"))?.to_owned();
        let spec = root.get(&["spec"]).map(Node::to_json).unwrap_or_default();
        // Cases say what the rules refuse, whatever mode they are being rolled out in.
        let spec = AnnotationPolicySpec {
            mode: Mode::Enforce,
            ..AnnotationPolicySpec::from_manifest(spec).map_err(at_fault)?
        };
        ensure!(spec.has_rules(), "{shown} has no spec.rules; to test a module, pass --module FILE");

        let evaluator = RuleEvaluator::default().load(&Host::new()?)?;
        Policy::new(&name, evaluator.clone(), &spec)
            .map_err(|error| at_fault(InvalidField::new(error.field(), error.to_string())))?;
        Ok(Self { name, spec, evaluator })
    }
}

/// Follows a path such as `spec.rules[1].expression` as far as it leads.
fn offset_of(root: &Node, path: &str) -> usize {
    let (mut node, mut offset) = (root, root.span.start);
    for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
        if let Some(entry) = node.entry(step) {
            (node, offset) = (&entry.value, entry.key_span.start);
        } else if let Some(item) = step.parse().ok().and_then(|index: usize| node.items().get(index)) {
            (node, offset) = (item, item.span.start);
        } else {
            break;
        }
    }
    offset
}
