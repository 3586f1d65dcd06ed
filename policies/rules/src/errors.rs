//! Words an error of evaluation for the person whose Service met it.

use cel::ExecutionError;
use hypervisor_policy::text::quote;

/// The crate's own messages print whole operands, and an operand can be a private key. These name only types and keys.
pub fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("no such key {}", quote(key)),
        ExecutionError::NoSuchOverload(overload) => overload.to_string(),
        ExecutionError::UndeclaredReference(name) => format!("{name} cannot be used in this way"),
        ExecutionError::InvalidArgumentCount { expected, actual } => {
            format!("a function that takes {expected} arguments was given {actual}")
        }
        ExecutionError::UnexpectedType { want, .. } => format!("a value is not of the type {want}"),
        ExecutionError::ValuesNotComparable(left, right) => {
            format!("{} cannot be compared with {}", left.type_of(), right.type_of())
        }
        ExecutionError::UnsupportedBinaryOperator(operator, left, right) => {
            format!("the operator `{operator}` does not take {} and {}", left.type_of(), right.type_of())
        }
        ExecutionError::FunctionError { function, .. } if function == "matches" => {
            "the pattern of matches() is not a regular expression".to_owned()
        }
        ExecutionError::FunctionError { function, .. } => {
            format!("{function}() cannot take the value that it was given")
        }
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".to_owned(),
        ExecutionError::Overflow(..) => "a number overflows".to_owned(),
        ExecutionError::IndexOutOfBounds(_) => "an index is past the end of its list".to_owned(),
        ExecutionError::DuplicateKey(_) => "a map repeats a key".to_owned(),
        _ => "a value is of a type that its operation does not take".to_owned(),
    }
}
