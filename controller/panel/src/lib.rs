//! Clients for the panel's two APIs, and the cloud config.
