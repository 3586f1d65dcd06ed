//! What the account API returns. Only the fields that we use are kept: its rows can hold passwords.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::lenient;

#[derive(Deserialize)]
pub(super) struct Listing<T> {
    pub current_page: u32,
    pub last_page: u32,
    pub data: Vec<T>,
}

#[derive(Deserialize)]
pub(super) struct PlanPage {
    pub results: Vec<Plan>,
    #[serde(default, deserialize_with = "lenient::nullable")]
    pub pagination: Pagination,
}

#[derive(Deserialize)]
pub(super) struct Plan {
    #[serde(default, deserialize_with = "lenient::optional_text")]
    pub name: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional_text")]
    pub text: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) struct Pagination {
    #[serde(default, deserialize_with = "lenient::optional_flag")]
    pub more: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct StaticIp {
    #[serde(deserialize_with = "lenient::id")]
    pub id: String,
    /// `allocated` or `attached`.
    #[serde(default, deserialize_with = "lenient::text")]
    pub status: String,
    #[serde(deserialize_with = "nested_address")]
    pub ip: Option<IpAddr>,
    /// Its region. Newer panels give only `location_id`.
    #[serde(default)]
    pub hypervisor_group: Option<Group>,
    #[serde(default, deserialize_with = "lenient::optional_text")]
    pub location_id: Option<String>,
}

impl StaticIp {
    pub fn is_attached(&self) -> bool {
        self.status.eq_ignore_ascii_case("attached")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Group {
    #[serde(default, deserialize_with = "lenient::text")]
    pub id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct AccountInstance {
    #[serde(deserialize_with = "lenient::id")]
    pub id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub hostname: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub display_name: String,
    #[serde(default, deserialize_with = "nested_address")]
    pub primary_public_ip: Option<IpAddr>,
    #[serde(default, deserialize_with = "nested_address")]
    pub primary_private_ip: Option<IpAddr>,
}

/// A row of the account's list. That it has a cluster and a Service's UID is an assumption. It is not known to have
/// an address; the controller API shows that for the UID.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct AccountLoadBalancer {
    #[serde(deserialize_with = "lenient::id")]
    pub id: String,
    /// Absent if it was made by hand.
    #[serde(default, rename = "kubernetes_cluster_id", deserialize_with = "lenient::optional_text")]
    pub cluster_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional_text")]
    pub service_uid: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct LoadBalancerVm {
    #[serde(default, deserialize_with = "lenient::text")]
    pub(super) id: String,
    /// Absent until the VM exists.
    #[serde(default, deserialize_with = "lenient::optional_text")]
    pub instance_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::text")]
    pub status: String,
}

/// A private address that an instance holds.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct VpcIp {
    #[serde(deserialize_with = "lenient::id")]
    pub id: String,
    pub ip: IpAddr,
    #[serde(default, deserialize_with = "lenient::optional_flag")]
    pub is_primary: bool,
    #[serde(default, deserialize_with = "lenient::optional_text")]
    pub vpc_subnet_id: Option<String>,
    #[serde(default, rename = "subnet", deserialize_with = "nested_vpc")]
    pub vpc_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Subnet {
    #[serde(default, deserialize_with = "lenient::text")]
    pub(super) id: String,
    pub cidr: IpNet,
    /// Its addresses, free or taken.
    #[serde(default, deserialize_with = "lenient::nullable")]
    pub ips: Vec<SubnetIp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct SubnetIp {
    #[serde(deserialize_with = "lenient::id")]
    pub id: String,
    pub ip: IpAddr,
}

/// `{"ip": "203.0.113.7"}`, or `null`.
fn nested_address<'de, D: Deserializer<'de>>(from: D) -> Result<Option<IpAddr>, D::Error> {
    #[derive(Deserialize)]
    struct Nested {
        ip: Option<IpAddr>,
    }
    Ok(Option::<Nested>::deserialize(from)?.and_then(|nested| nested.ip))
}

/// `{"vpc_id": "..."}`, or `null`.
fn nested_vpc<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    lenient::optional_text(&Value::deserialize(from)?["vpc_id"]).map_err(serde::de::Error::custom)
}
