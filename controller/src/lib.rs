//! The cloud controller manager for the Hypervisor panel.
//!
//! [`run`] starts two controllers once it leads: one for Nodes and one for load balancers. The decisions
//! about load balancers are all in [`hypervisor_core`], and this crate performs them.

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

pub use flags::Flags;
pub use run::run;
