//! The controller API: one cluster's load balancers and instances.

mod model;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

pub use self::model::*;
use crate::config::{CloudConfig, ConfigError};
use crate::error::{Error, check_subject, wrong_subject};
use crate::token::Token;
use crate::transport::{Call, ClientOptions, Priority, Slot, Transport};

/// A client. Clones share connections, the rate limit and the panel's pauses.
///
/// A reply that names another object than the request did is [`Error::Unavailable`].
#[derive(Clone, Debug)]
pub struct ControllerApi {
    transport: Arc<Transport>,
    priority: Priority,
    /// The slot from [`Self::reserve`], until a call uses it.
    reserved: Arc<Mutex<Option<Slot>>>,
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
        let transport = Arc::new(Transport::new(config, base, token, options)?);
        Ok(Self { transport, priority: Priority::default(), reserved: Arc::default() })
    }

    /// A clone whose calls wait in this lane. A new client's are interactive.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..self.clone() }
    }

    /// Waits for a slot in this client's lane, and returns a client whose next call uses it without waiting. So a write
    /// can be planned after the wait, from what is wanted then.
    ///
    /// If the panel asks for a pause in between, that call is not sent and fails with [`Error::Throttled`]. Later calls
    /// wait as usual. Clones of the result share the one slot, and dropping them all gives an unused slot back.
    pub async fn reserve(&self) -> Self {
        let slot = self.transport.admit(self.priority).await;
        Self { reserved: Arc::new(Mutex::new(Some(slot))), ..self.clone() }
    }

    /// What is left of the panel's `Retry-After`, during which no call starts.
    pub fn paused_for(&self) -> Option<Duration> {
        self.transport.paused_for()
    }

    /// When the current token expires, if it says so.
    pub fn token_expiry(&self) -> Option<Timestamp> {
        self.transport.token.expiry()
    }

    /// The load balancer of the Service with this UID.
    pub async fn load_balancer(&self, service_uid: &str) -> Result<LoadBalancer, Error> {
        let found: LoadBalancer = self.send(Call::new("GET /lb/service", &[]).query("uid", service_uid)).await?;
        check_subject(service_uid, &found.service_uid, "another Service's load balancer")?;
        // This answers a create whose reply was lost. Its key must not replay that reply to a later create.
        self.transport.supersede_writes(service_uid);
        Ok(found)
    }

    /// Creates a load balancer, or updates the one that the Service has. A 404 may mean that no public IP is free.
    ///
    /// The panel drops a create whose body it has seen, so only [`Self::update`] is sure to overwrite a late write.
    pub async fn create(&self, create: &Create) -> Result<LoadBalancer, Error> {
        let uid = &create.service_uid;
        let made: LoadBalancer = self.send(Call::new("POST /lb/service", &[]).body(create).once_for(uid)).await?;
        check_subject(uid, &made.service_uid, "another Service's load balancer")?;
        Ok(made)
    }

    pub async fn update(&self, id: &str, update: &Update) -> Result<LoadBalancer, Error> {
        let updated: LoadBalancer = self.send(Call::new("PATCH /lb/service/{id}", &[id]).body(update)).await?;
        check_subject(id, &updated.id, "another load balancer")?;
        Ok(updated)
    }

    /// Adds and removes hosts by provider ID, and returns the hosts that the load balancer then has.
    pub async fn change_hosts(&self, id: &str, assign: &[String], remove: &[String]) -> Result<Vec<Host>, Error> {
        #[derive(serde::Deserialize)]
        struct Hosts {
            #[serde(default, deserialize_with = "crate::lenient::nullable")]
            hosts: Vec<Host>,
        }
        let body = json!({ "assign": assign, "remove": remove });
        let reply: Hosts = self.send(Call::new("PATCH /lb/service/{id}/hosts", &[id]).body(&body)).await?;
        // This reply names no load balancer. A host to assign may be missing from it, as the panel may not know one.
        if reply.hosts.iter().any(|host| remove.contains(&host.provider_id())) {
            return Err(wrong_subject("a host that it was asked to remove"));
        }
        Ok(reply.hosts)
    }

    /// Replaces one split. With no entries it clears it.
    pub async fn set_split(&self, id: &str, split: &Split) -> Result<(), Error> {
        let parts = [id];
        let call = Call::new("PATCH /lb/service/{id}/traffic-split", &parts).body(split);
        self.send(call).await.map(|IgnoredAny| ())
    }

    pub async fn delete(&self, id: &str) -> Result<(), Error> {
        self.send(Call::new("DELETE /lb/service/{id}", &[id])).await.map(|IgnoredAny| ())
    }

    pub async fn instance(&self, provider_id: &str) -> Result<Instance, Error> {
        let found: Instance = self.send(Call::new("GET /instance", &[]).query("provider_id", provider_id)).await?;
        let [asked, shown] = [provider_id, &found.provider_id].map(|id| id.trim_start_matches(PROVIDER_ID_PREFIX));
        check_subject(asked, shown, "another instance")?;
        Ok(found)
    }

    async fn send<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Error> {
        let reserved = self.reserved.lock().take();
        let slot = match reserved {
            Some(slot) => slot,
            None => self.transport.admit(self.priority).await,
        };
        self.transport.send(slot, call).await
    }
}
