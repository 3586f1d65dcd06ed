//! A throwaway control plane with the chart installed, for tests and the demo.
//!
//! etcd, kube-apiserver, Helm, HAProxy and both of our binaries are real. The panel is simulated, and small servers
//! on the NodePorts stand in for pods. Nothing needs root, and nothing outlives the process that started it.
//!
//! ```text
//! let bed = Bed::builder().haproxy().start().await?;
//! let (_controller, _webhook) = (bed.controller().start().await?, bed.webhook().start().await?);
//! bed.add_node("node-1").await?;
//! bed.apply(&Svc::load_balancer("web")).await?;
//! let _pods = bed.pods("web").await?;
//! assert_eq!(traffic::get(bed.endpoint("web", 80).await?, "/").await?, "web");
//! ```

mod api;
mod bed;
mod cluster;
mod front;
mod launch;
pub mod manual;
mod nodes;
mod pods;
mod process;
mod registry;
mod relay;
mod secrecy;
mod services;
mod shell;
pub mod tools;
pub mod traffic;
mod wait;

pub use api::{Api, Event, Verdict};
pub use bed::{Bed, Builder, NAMESPACE, RELEASE};
pub use cluster::{Cluster, Snapshot};
pub use launch::{Launch, Replica};
pub use nodes::{NodeSpec, UNINITIALIZED};
pub use pods::Pods;
pub use process::Process;
pub use registry::Registry;
pub use relay::Relay;
pub use rustix::process::Signal;
pub use services::Svc;
pub use shell::{Output, Shell};
pub use wait::{consistently, eventually, unless_interrupted, within};
