//! The controller's decisions, with no I/O, clock or randomness.

pub mod backoff;
