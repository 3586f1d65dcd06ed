//! Validates Services with WebAssembly policies, in the cluster and before it.
//!
//! [`serve`], [`check`] and [`authoring`] are the commands. All three judge through [`engine`], which runs policies in
//! the sandbox of [`host`] and answers their lookups from [`facts`].

pub mod authoring;
mod certificates;
pub mod check;
mod command;
pub mod engine;
pub mod facts;
pub mod host;
mod lane;
mod metrics;
pub mod serve;
pub mod service;
pub mod shipping;
mod text;
mod watch;
pub mod yaml;
