//! The functions that a rule can call. Declaring one costs fuel, so a group is declared only if a rule needs it.

mod collections;
mod hosts;
mod lookups;
mod network;

use std::sync::Arc;

use cel::{Context, DeclarationError, Env, ExecutionError, common::value::CowVal, extensions};
use hypervisor_policy::Request;

use crate::expression::Expression;

/// What can stand before the dot in a function's name.
pub const NAMESPACES: [&str; 6] = ["ip", "lists", "lookup", "optional", "sets", "strings"];

/// The names that are values of their own, as in `type(port.targetPort) == string`.
pub const TYPES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

#[rustfmt::skip]
const STANDARD: &[&str] = &[
    "bool", "bytes", "contains", "double", "dyn", "endsWith", "int", "matches", "size", "startsWith", "string", "type",
    "uint", "hasValue", "optional.none", "optional.of", "optional.ofNonZeroValue", "or", "orValue", "value",
];

#[rustfmt::skip]
const STRINGS: &[&str] = &[
    "charAt", "format", "indexOf", "join", "lastIndexOf", "lowerAscii", "replace", "reverse", "split", "strings.quote",
    "substring", "trim", "upperAscii",
];

const LISTS: &[&str] = &["distinct", "flatten", "lists.range", "reverse", "slice", "sort"];

type Declared = Result<(), DeclarationError>;
type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Returned<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;
/// The names of some functions, and what declares them.
type Group = (&'static [&'static str], fn(&mut Env) -> Declared);

const EXTENSIONS: [Group; 4] = [
    (STRINGS, extensions::strings),
    (LISTS, extensions::lists),
    (collections::FUNCTIONS, collections::declare),
    (network::FUNCTIONS, network::declare),
];

/// The name of every function.
pub fn functions() -> impl Iterator<Item = &'static str> {
    let extensions = EXTENSIONS.into_iter().flat_map(|(names, _)| names);
    STANDARD.iter().chain(extensions).chain(lookups::FUNCTIONS).copied()
}

/// A context with no variables yet, in which `expressions` find their functions.
pub fn context<'e>(
    request: &Request<'_>,
    expressions: impl Iterator<Item = &'e Expression>,
) -> Result<Context<'static, 'static>, DeclarationError> {
    let (mut calls, mut names_a_type) = (Vec::new(), false);
    for expression in expressions {
        calls.extend(expression.calls.iter().map(String::as_str));
        names_a_type |= expression.reads.iter().any(|read| TYPES.contains(&read.variable.as_str()));
    }
    let needs = |group: &[&str]| calls.iter().any(|call| group.contains(call));

    let mut env = Env::default();
    if names_a_type || needs(STANDARD) {
        env = env.with_stdlib();
    }
    for (names, declare) in EXTENSIONS {
        if needs(names) {
            declare(&mut env)?;
        }
    }
    let mut context = Context::with_env(Arc::new(env));
    if needs(lookups::FUNCTIONS) {
        lookups::declare(&mut context, request)?;
    }
    Ok(context)
}

/// The error of a function that was given a value that it cannot use.
fn refuse(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, "bad argument")
}
