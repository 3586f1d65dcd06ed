//! The catalogue of load balancer annotations, and their parsers.
//!
//! The controller and the policies read a Service through this crate, so they cannot disagree about a value. It does
//! no I/O, and builds natively and for WebAssembly.
//!
//! ```
//! use hypervisor_annotations::{Annotations, Defaults, Key, Prefixes, Service};
//!
//! let service = Service::load_balancer("shop", "web").annotate("lb.hypervisor.io/idle-timeout", " 5m ");
//! let (prefixes, defaults) = (Prefixes::default(), Defaults::default());
//! let annotations = Annotations::read(&service, &prefixes, &defaults);
//!
//! assert_eq!(annotations.number(Key::IdleTimeout), Some(300));
//! assert_eq!(annotations.outgoing().keys["idle-timeout"], "300");
//! ```

mod annotations;
mod backends;
mod catalogue;
pub mod codes;
mod defaults;
mod entry;
mod fields;
mod finding;
pub mod foreign;
mod json;
mod name;
mod outgoing;
mod rules;
mod scalar;
mod selector;
mod service;
mod splits;
pub mod text;
pub mod tls;
mod unsupported;
mod value;
mod weights;

pub use annotations::{Annotations, HTTPS_PORT, LEGACY_SOURCE_RANGES};
pub use backends::{Backend, MAX_WEIGHT};
pub use catalogue::{Grammar, Key, Spec};
pub use defaults::Defaults;
pub use entry::{Entry, Origin};
pub use fields::{At, Place};
pub use finding::{Code, Finding, Severity, Span, Subject};
pub use name::{Name, OWN_PREFIX, PANEL_PREFIX, Prefixes};
pub use outgoing::{Outgoing, SecretUse};
pub use rules::{MatchKind, Rule};
pub use selector::Selector;
pub use service::{Port, Service, SpecOptions, TargetPort};
pub use splits::{Child, Match, SPLIT_BUDGET, Split, Splits, duplicate_rule};
pub use unsupported::{misspelt_class, unsupported_fields};
pub use value::Value;
pub use weights::{MAX_HAPROXY_WEIGHT, haproxy_weights};
