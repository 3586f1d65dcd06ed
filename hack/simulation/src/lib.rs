//! Runs the controller's real core and queue in virtual time, against models of the API server and the panel.
//!
//! A seed gives a [`Schedule`]: how the panel behaves, the flags, and a list of edits and faults. A [`World`] plays it,
//! checks the invariants after every step, and at the end stops the faults and checks that all comes right. The models
//! and the checks share no decision with the core.

mod api;
#[cfg(test)]
mod cases;
mod checks;
mod convergence;
mod event;
mod manifest;
mod panel;
mod perform;
mod replica;
mod schedule;
mod world;

pub use schedule::{Schedule, Tally};
pub use world::World;

/// Virtual time, in milliseconds.
type Millis = u64;

const SECOND: Millis = 1000;
