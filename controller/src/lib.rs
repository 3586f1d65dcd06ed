//! The cloud controller manager for the Hypervisor panel.
//!
//! [`run`] starts two controllers once it leads: one for Nodes and one for load balancers. Each parses what the
//! cluster and the panel show, plans steps with no I/O, and applies them.

mod balancer;
mod cluster;
mod context;
mod doctor;
mod dry_run;
mod election;
mod events;
mod flags;
mod metrics;
mod nodes;
mod problem;
mod queue;
mod run;
mod witness;

pub use flags::Flags;
pub use run::run;
