//! Validates Services with WebAssembly policies, in the cluster and before it.

pub mod authoring;
pub mod certificates;
pub mod check;
