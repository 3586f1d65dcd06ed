//! Validates Services with WebAssembly policies, in the cluster and before it.

pub mod authoring;
pub mod certificates;
pub mod check;
pub mod engine;
pub mod facts;
pub mod host;
pub mod service;
pub mod shipping;
mod text;
