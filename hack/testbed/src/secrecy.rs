//! Looks for secrets in what the product prints.

use std::panic::resume_unwind;

use anyhow::{Context, Result};
use panel_sim::{ACCOUNT_TOKEN, INSTANCE_PASSWORD, TOKEN};

use crate::Cluster;

const SECRETS: [(&str, &str); 7] = [
    (TOKEN, "the controller's token"),
    (ACCOUNT_TOKEN, "the account's token"),
    (INSTANCE_PASSWORD, "an instance's password"),
    ("PRIVATE KEY-----\n", "a private key"),
    (r"PRIVATE KEY-----\n", "a private key"),
    ("LS0tLS1CRUdJTiBQUklWQVRF", "a private key in base64"),
    (crate::Registry::PASSWORD, "the registry's password"),
];

/// Names the first secret in `text`.
pub fn leak(text: &str) -> Option<&'static str> {
    SECRETS.iter().find(|(secret, _)| text.contains(secret)).map(|(_, name)| *name)
}

/// Every Event as text. It blocks, so that `drop` can call it.
pub fn events(cluster: &Cluster) -> Result<String> {
    let read = || {
        let api = crate::Api::new(cluster.url.clone(), cluster.token.clone(), &cluster.authority.pem())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(api.get::<serde_json::Value>("/api/v1/events"))
    };
    let events = std::thread::scope(|scope| scope.spawn(read).join()).unwrap_or_else(|panic| resume_unwind(panic));
    Ok(events.context("cannot read the Events to search them for secrets")?.to_string())
}
