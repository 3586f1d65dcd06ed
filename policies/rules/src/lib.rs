//! The evaluator of `spec.rules`: an ordinary policy whose settings are CEL expressions.
//!
//! [`lint`] finds at load what can be found without a Service. Each request then parses the rules again, because an
//! instance keeps nothing, and sets up only the [`variables`] and the parts of the [`library`] that they mention.

mod errors;
mod expression;
mod library;
mod lint;
mod object;
mod rule;
#[cfg(test)]
mod tests;
mod values;
mod variables;

use hypervisor_policy::{Code, Finding, Policy, Request};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::{
    rule::{Parsed, Rule},
    variables::Variables,
};

/// The fields of the AnnotationPolicy's spec that have the same names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Evaluator {
    rules: Vec<Rule>,
    #[serde(default)]
    scope: Scope,
    #[serde(default)]
    settings: Map<String, Value>,
}

#[derive(Default, PartialEq, Deserialize)]
enum Scope {
    #[default]
    Ours,
    All,
}

impl Policy for Evaluator {
    /// Each rule brings its own code.
    const CODES: &[Code] = &[];

    fn check_settings(&self) -> Result<(), String> {
        lint::check(&self.rules, &self.settings)
    }

    fn validate(&self, request: &Request<'_>) -> Vec<Finding> {
        if self.scope == Scope::Ours && !request.is_ours() {
            return Vec::new();
        }
        self.evaluate(request).unwrap_or_else(|cause| {
            // The same rules have passed `check_settings`, so this is our own fault. It must not admit the Service.
            vec![Code::error("policy-failed", "").on_field("spec", format!("the rules cannot run: {cause}"))]
        })
    }
}

impl Evaluator {
    fn evaluate(&self, request: &Request<'_>) -> Result<Vec<Finding>, String> {
        let mut rules = Vec::with_capacity(self.rules.len());
        for rule in &self.rules {
            if let Some(severity) = rule.severity(&self.settings) {
                rules.push(Parsed::new(rule, severity)?);
            }
        }
        let expressions = || rules.iter().flat_map(Parsed::expressions);
        let mut context = library::context(request, expressions()).map_err(|error| error.to_string())?;
        let variables = Variables::bind(&mut context, request, &self.settings, expressions())?;
        let findings = rules.iter().filter_map(|rule| rule.evaluate(&context, &variables, request)).collect();
        if cfg!(target_arch = "wasm32") {
            // The instance is thrown away after one call, so freeing would only burn fuel.
            std::mem::forget((context, variables, rules));
        }
        Ok(findings)
    }
}

hypervisor_policy::export!(Evaluator);
