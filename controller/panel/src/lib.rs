//! Clients for the panel's two APIs, and the cloud config.
//!
//! A client makes one attempt at each call and leaves retrying to its caller. No token, key or password appears in an
//! error or in `Debug` output, even when the panel echoes one.

pub mod account;
pub mod config;
pub mod controller;
mod error;
mod lenient;
mod metrics;
pub mod text;
mod token;
mod transport;

pub use account::AccountApi;
pub use config::{AddressFamily, CloudConfig, ConfigError};
pub use controller::ControllerApi;
pub use error::{Error, Refusal};
pub use metrics::Metrics;
pub use token::TokenSource;
pub use transport::{ClientOptions, Priority};
