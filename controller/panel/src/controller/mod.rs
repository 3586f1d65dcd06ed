//! The controller API: one cluster's load balancers and instances.

mod model;

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

pub use self::model::*;
use crate::config::{CloudConfig, ConfigError};
use crate::error::Error;
use crate::token::Token;
use crate::transport::{Call, ClientOptions, Priority, Transport};

/// A client. Clones share connections, the rate limit and the panel's pauses.
#[derive(Clone, Debug)]
pub struct ControllerApi {
    transport: Arc<Transport>,
    priority: Priority,
}

impl ControllerApi {
    /// Fails if the config lacks the URL, the cluster's ID or a readable token. It makes no call.
    pub fn new(config: &CloudConfig, options: ClientOptions) -> Result<Self, ConfigError> {
        let missing = |key, variable| ConfigError::Missing { key, variable };
        let mut base = config.required_api_url()?.clone();
        let cluster = config.cluster_id.as_deref().ok_or(missing("cluster-id", "HYPERVISOR_CLUSTER_ID"))?;
        let token = Arc::new(Token::new(config.token.clone().ok_or(missing("token-path", "HYPERVISOR_TOKEN"))?));
        token.current().map_err(ConfigError::Token)?;
        options.metrics.watch("controller", Arc::clone(&token));
        if let Ok(mut path) = base.path_segments_mut() {
            path.pop_if_empty().extend(["cluster", cluster]);
        }
        Ok(Self { transport: Arc::new(Transport::new(config, base, token, options)?), priority: Priority::default() })
    }

    /// A clone whose calls wait in this lane. A new client's are interactive.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..self.clone() }
    }

    /// When the current token expires, if it says so.
    pub fn token_expiry(&self) -> Option<Timestamp> {
        self.transport.token.expiry()
    }

    /// The load balancer of the Service with this UID.
    pub async fn load_balancer(&self, service_uid: &str) -> Result<LoadBalancer, Error> {
        let found: LoadBalancer = self.send(Call::new("GET /lb/service", &[]).query("uid", service_uid)).await?;
        if !found.service_uid.is_empty() && found.service_uid != service_uid {
            let detail = "the panel answered with another Service's load balancer; check for a cache in front of it";
            return Err(Error::Unavailable { detail: detail.into(), sent: true });
        }
        // This answers a create whose reply was lost. Its key must not replay that reply to a later create.
        self.transport.settle(service_uid);
        Ok(found)
    }

    /// Creates a load balancer, or updates the one that the Service has. A 404 may mean that no public IP is free.
    pub async fn create(&self, create: &Create) -> Result<LoadBalancer, Error> {
        self.send(Call::new("POST /lb/service", &[]).body(&create.service_uid, create)).await
    }

    pub async fn update(&self, id: &str, update: &Update) -> Result<LoadBalancer, Error> {
        self.send(Call::new("PATCH /lb/service/{id}", &[id]).body(id, update)).await
    }

    /// Adds and removes hosts by provider ID, and returns the hosts that the load balancer then has.
    pub async fn change_hosts(&self, id: &str, assign: &[String], remove: &[String]) -> Result<Vec<Host>, Error> {
        #[derive(serde::Deserialize)]
        struct Hosts {
            #[serde(default, deserialize_with = "crate::lenient::nullable")]
            hosts: Vec<Host>,
        }
        let body = json!({ "assign": assign, "remove": remove });
        let reply: Hosts = self.send(Call::new("PATCH /lb/service/{id}/hosts", &[id]).body(id, &body)).await?;
        Ok(reply.hosts)
    }

    /// Replaces one split. With no entries it clears it.
    pub async fn set_split(&self, id: &str, split: &Split) -> Result<(), Error> {
        let parts = [id];
        let call = Call::new("PATCH /lb/service/{id}/traffic-split", &parts).body(id, split);
        self.send(call).await.map(|IgnoredAny| ())
    }

    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        self.send(Call::new("DELETE /lb/service/{id}", &[id])).await.map(|IgnoredAny| ())
    }

    pub async fn instance(&self, provider_id: &str) -> Result<Instance, Error> {
        self.send(Call::new("GET /instance", &[]).query("provider_id", provider_id)).await
    }

    async fn send<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Error> {
        self.transport.send(self.priority, call).await
    }
}
