//! The keys of `[Global]`, and the environment variables that override them.

use url::Url;

use super::{AddressFamily, CONTROLLER_API_PATH, CloudConfig, ConfigError};
use crate::token::TokenSource;

type Setter = fn(&mut CloudConfig, &str) -> Result<(), String>;

pub(super) const KEYS: [(&str, Setter); 10] = [
    ("account-token-path", |config, value| set(&mut config.account_token, TokenSource::File(value.into()))),
    ("address-family", address_family),
    ("annotation-prefix", annotation_prefix),
    ("api-url", api_url),
    ("ca-file", |config, value| set(&mut config.ca_file, value.into())),
    ("cluster-id", cluster_id),
    ("region", region),
    ("ssl-no-verify", ssl_no_verify),
    ("token-path", |config, value| set(&mut config.token, TokenSource::File(value.into()))),
    ("zone", |config, value| set(&mut config.zone, value.into())),
];

const VARIABLES: [(&str, Setter); 6] = [
    ("ANNOTATION_PREFIX", annotation_prefix),
    ("HYPERVISOR_ACCOUNT_TOKEN", |config, value| set(&mut config.account_token, TokenSource::Value(value.into()))),
    ("HYPERVISOR_API_URL", api_url),
    ("HYPERVISOR_CLUSTER_ID", cluster_id),
    ("HYPERVISOR_REGION", region),
    ("HYPERVISOR_TOKEN", |config, value| set(&mut config.token, TokenSource::Value(value.into()))),
];

/// An empty variable counts as unset, since templates render those for values that were left out.
pub(super) fn apply_environment(
    config: &mut CloudConfig,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<(), ConfigError> {
    for (name, setter) in VARIABLES {
        if let Some(value) = environment(name).filter(|value| !value.trim().is_empty()) {
            setter(config, value.trim()).map_err(|problem| ConfigError::Invalid { place: name.into(), problem })?;
        }
    }
    Ok(())
}

#[expect(clippy::unnecessary_wraps, reason = "it is the body of a Setter")]
fn set<T>(field: &mut Option<T>, value: T) -> Result<(), String> {
    *field = Some(value);
    Ok(())
}

fn region(config: &mut CloudConfig, value: &str) -> Result<(), String> {
    set(&mut config.region, value.into())
}

fn api_url(config: &mut CloudConfig, value: &str) -> Result<(), String> {
    // The value is never quoted, because a URL can hold a password.
    let refuse = |problem| format!("api-url {problem}; write it as https://PANEL{CONTROLLER_API_PATH}");
    let url = Url::parse(value.trim_end_matches('/')).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.filter(|_| !value.contains(char::is_whitespace)).ok_or_else(|| refuse("is not an http(s) URL"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(refuse("may not hold a user, a password, a query or a fragment"));
    }
    set(&mut config.api_url, url)
}

fn cluster_id(config: &mut CloudConfig, value: &str) -> Result<(), String> {
    if value.contains(|c: char| c.is_whitespace() || "/?#;$<{".contains(c)) || value.chars().all(|c| c == '.') {
        return Err(format!("cluster-id {value:?} is not an ID; copy it from the cluster's page in the panel"));
    }
    set(&mut config.cluster_id, value.into())
}

fn annotation_prefix(config: &mut CloudConfig, value: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    if !value.chars().all(allowed) || value.matches('/').count() > 1 {
        return Err(format!("{value:?} cannot begin an annotation's key; write a prefix such as example.com/lb-"));
    }
    config.annotation_prefix = value.into();
    Ok(())
}

fn ssl_no_verify(config: &mut CloudConfig, value: &str) -> Result<(), String> {
    config.ssl_no_verify = match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => true,
        "false" | "no" | "off" | "0" => false,
        _ => return Err(format!("ssl-no-verify is {value:?}; write true or false")),
    };
    Ok(())
}

fn address_family(config: &mut CloudConfig, value: &str) -> Result<(), String> {
    config.address_family = match value.to_ascii_lowercase().as_str() {
        "ipv4" => AddressFamily::Ipv4,
        "ipv6" => AddressFamily::Ipv6,
        "dualstack" | "dual-stack" => AddressFamily::DualStack,
        _ => return Err(format!("address-family is {value:?}; write ipv4, ipv6 or dualstack")),
    };
    Ok(())
}
