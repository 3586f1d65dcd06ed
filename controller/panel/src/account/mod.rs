//! The account API, which is optional: static addresses, plans, load balancers, instances and their private addresses.

mod model;

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

pub use self::model::*;
use crate::config::{CONTROLLER_API_PATH, CloudConfig, ConfigError};
use crate::error::{Error, check_subject};
use crate::lenient;
use crate::token::Token;
use crate::transport::{Call, ClientOptions, Priority, Transport};

/// Ends the reading of a list that a faulty panel would never end.
const MOST_PAGES: u32 = 1000;

/// A client. Clones share connections, the rate limit and the panel's pauses. A list comes whole or not at all.
#[derive(Clone, Debug)]
pub struct AccountApi {
    transport: Arc<Transport>,
    priority: Priority,
}

impl AccountApi {
    /// `None` if the config has no account token. It makes no call, and a token file that cannot be read yet fails
    /// only the calls: nothing that works without this API should stop for it.
    pub fn new(config: &CloudConfig, options: ClientOptions) -> Result<Option<Self>, ConfigError> {
        let Some(source) = config.account_token.clone() else { return Ok(None) };
        let mut base = config.required_api_url()?.clone();
        let root = base.path().strip_suffix(CONTROLLER_API_PATH).unwrap_or_default().to_owned();
        base.set_path(&format!("{root}/api"));
        let token = Arc::new(Token::new(source));
        options.metrics.watch("account", Arc::clone(&token));
        let transport = Arc::new(Transport::new(config, base, token, options)?);
        Ok(Some(Self { transport, priority: Priority::default() }))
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

    /// The account's static addresses. The panel answers 403 when billing is off.
    pub async fn static_ips(&self) -> Result<Vec<StaticIp>, Error> {
        self.all_pages("GET /static-ips", &[]).await
    }

    /// The names of the load balancer plans.
    pub async fn plans(&self) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for number in 1..=MOST_PAGES {
            let page: PlanPage = self.page("GET /kubernetes/search/lb-plans", &[], number).await?;
            let known = names.len();
            for name in page.results.into_iter().filter_map(|plan| plan.name.or(plan.text)) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
            if !page.pagination.more {
                return Ok(names);
            }
            if names.len() == known {
                break;
            }
        }
        Err(endless_list())
    }

    /// Every instance of the account, not only this cluster's.
    pub async fn instances(&self) -> Result<Vec<AccountInstance>, Error> {
        self.all_pages("GET /instances", &[]).await
    }

    /// Every load balancer of the account, not only this cluster's.
    pub async fn load_balancers(&self) -> Result<Vec<AccountLoadBalancer>, Error> {
        #[derive(Deserialize)]
        struct Reply {
            load_balancers: Listing<AccountLoadBalancer>,
        }
        self.all_pages_in("GET /load-balancers", &[], |reply: Reply| reply.load_balancers).await
    }

    /// The VM behind a load balancer.
    pub async fn load_balancer(&self, id: &str) -> Result<LoadBalancerVm, Error> {
        #[derive(Deserialize)]
        struct Reply {
            load_balancer: LoadBalancerVm,
        }
        let reply: Reply = self.send(Call::new("GET /load-balancer/{id}", &[id])).await?;
        check_subject(id, &reply.load_balancer.id, "another load balancer")?;
        Ok(reply.load_balancer)
    }

    /// The private addresses that an instance holds.
    pub async fn vpc_ips(&self, instance: &str) -> Result<Vec<VpcIp>, Error> {
        self.all_pages("GET /instance/{id}/vpc/ips", &[instance]).await
    }

    /// The lowest 50 free addresses of an instance's subnet. [`Self::subnet`] has the others.
    pub async fn available_vpc_ips(&self, instance: &str) -> Result<Vec<SubnetIp>, Error> {
        self.send(Call::new("GET /instance/{id}/vpc/available-ips", &[instance])).await
    }

    pub async fn subnet(&self, vpc: &str, subnet: &str) -> Result<Subnet, Error> {
        #[derive(Deserialize)]
        struct Reply {
            subnet: Subnet,
        }
        let reply: Reply = self.send(Call::new("GET /vpc/{vpc}/subnet/{subnet}", &[vpc, subnet])).await?;
        check_subject(subnet, &reply.subnet.id, "another subnet")?;
        Ok(reply.subnet)
    }

    /// Gives an instance one more private address. This is not idempotent: read [`Self::vpc_ips`] before a retry.
    pub async fn add_vpc_ip(&self, instance: &str, ip_id: &str) -> Result<(), Error> {
        let parts = [instance];
        let call = Call::new("POST /instance/{id}/vpc/ip/add", &parts).body(&json!({ "ip_id": ip_id }));
        let reply: Value = self.send(call.once_for(instance)).await?;
        check_subject(ip_id, &lenient::text(&reply["vpc_ip"]["id"]).unwrap_or_default(), "another private address")
    }

    /// Takes a private address from an instance. The panel refuses to take the last one.
    pub async fn remove_vpc_ip(&self, instance: &str, ip_id: &str) -> Result<(), Error> {
        self.transport.supersede_writes(instance);
        self.send(Call::new("DELETE /instance/{id}/vpc/ip/{ip_id}", &[instance, ip_id])).await.map(|IgnoredAny| ())
    }

    async fn all_pages<T: DeserializeOwned>(&self, route: &'static str, parts: &[&str]) -> Result<Vec<T>, Error> {
        self.all_pages_in(route, parts, |page: Listing<T>| page).await
    }

    /// For a route that wraps each page in another object.
    async fn all_pages_in<R: DeserializeOwned, T>(
        &self,
        route: &'static str,
        parts: &[&str],
        page_of: impl Fn(R) -> Listing<T>,
    ) -> Result<Vec<T>, Error> {
        let mut rows = Vec::new();
        for number in 1..=MOST_PAGES {
            let page = page_of(self.page(route, parts, number).await?);
            if page.current_page != number {
                break;
            }
            rows.extend(page.data);
            if number >= page.last_page {
                return Ok(rows);
            }
        }
        Err(endless_list())
    }

    async fn page<T: DeserializeOwned>(&self, route: &'static str, parts: &[&str], number: u32) -> Result<T, Error> {
        self.send(Call::new(route, parts).query("page", &number.to_string())).await
    }

    async fn send<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Error> {
        self.transport.send(self.transport.admit(self.priority).await, call).await
    }
}

fn endless_list() -> Error {
    Error::Unavailable { detail: "the panel's list repeats a page or has no last one".into(), sent: true }
}
