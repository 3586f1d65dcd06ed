//! A simulated Hypervisor panel: both of its APIs, a log of calls, faults on demand, and a real HAProxy for each
//! load balancer when asked. It shares no code with the product, so that the two cannot agree on a mistake.
//!
//! ```text
//! let panel = Panel::start(Options::default())?;
//! panel.inject(Effect::Status(500).on(Route::Create).times(2));
//! panel.edit(|state| state.provisioning = Provisioning::Held);
//! assert_eq!(panel.load_balancer("web").unwrap().weights(80), [("blue", 90), ("green", 10)]);
//! ```

mod api;
mod assumptions;
mod authority;
pub mod background;
mod calls;
mod faults;
mod haproxy;
mod load_balancer;
mod network;
mod panel;
mod rules;
mod server;
pub mod settings;
mod state;

pub use api::validate_body;
pub use assumptions::Assumptions;
pub use authority::{Authority, KeyPair, crypto_provider};
pub use calls::{Call, Route};
pub use faults::{Effect, Fault};
pub use load_balancer::{Entry, LoadBalancer, Port, Target};
pub use network::Network;
pub use panel::{Options, Panel};
pub use rules::{Match, MatchKind, Rule};
pub use server::acceptor;
pub use settings::{Refusal, Settings, validate};
pub use state::{Instance, Plan, Provisioning, State, StaticIp};

/// The one cluster that the simulator knows.
pub const CLUSTER_ID: &str = "7c1f6a52-3b0e-4d8a-9f45-2e6b8d90c7a1";
/// Where that cluster is.
pub const REGION: &str = "fra1";
/// The controller API's token, until a test changes [`State::tokens`].
pub const TOKEN: &str = "simulated-controller-token";
/// The account API's token.
pub const ACCOUNT_TOKEN: &str = "simulated-account-token";
/// Every row of the account's instance list holds this password, which must never show in the product's output.
pub const INSTANCE_PASSWORD: &str = "simulated-root-password";
/// The prefix of the annotations that the panel reads, until a test changes [`State::annotation_prefix`].
pub const PREFIX: &str = "service.beta.kubernetes.io/managed-loadbalancer-";
