//! Other clouds' load balancer annotations, and what stands for each on this panel.

use crate::Key;

#[derive(Debug)]
pub struct Cloud {
    pub name: &'static str,
    pub prefix: &'static str,
    pub equivalents: &'static [Equivalent],
}

#[derive(Debug)]
pub struct Equivalent {
    /// The other cloud's key: without the cloud's prefix, or whole if it has another.
    pub foreign: &'static str,
    /// `None` if the panel has no such setting.
    pub key: Option<Key>,
    /// What differs, or what to do instead. May be empty.
    pub note: &'static str,
}

const fn same(foreign: &'static str, key: Key, note: &'static str) -> Equivalent {
    Equivalent { foreign, key: Some(key), note }
}

const fn none(foreign: &'static str, note: &'static str) -> Equivalent {
    Equivalent { foreign, key: None, note }
}

const IN_REGION: &str = "a load balancer is made in the cluster's region";
const IN_SUBNET: &str = "a load balancer is made in the cluster's network and subnet";
const FROM_POOL: &str = "the address comes from the panel's pool, unless public-ip pins one";
const FROM_SECRET: &str = "put the certificate in a TLS Secret, and set ssl-mode to secret";
const IN_SECONDS: &str = "it is in seconds, not milliseconds";

pub const CLOUDS: &[Cloud] = &[
    Cloud {
        name: "Hetzner",
        prefix: "load-balancer.hetzner.cloud/",
        equivalents: &[
            same("type", Key::Plan, "the panel's plans have other names"),
            same("disable-public-network", Key::Internal, ""),
            same("private-ipv4", Key::PrivateIpv4, "it needs the account API"),
            same("hostname", Key::Hostname, ""),
            same("protocol", Key::BackendProtocol, "to terminate TLS, set it to http and set ssl-mode"),
            same("uses-proxyprotocol", Key::ProxyProtocol, ""),
            same("certificate-type", Key::SslMode, "managed becomes letsencrypt, and uploaded becomes secret"),
            same("http-certificates", Key::SslSecretName, FROM_SECRET),
            same("http-managed-certificate-domains", Key::SslDomain, "it takes one name; an sni rule adds another"),
            same("http-redirect-http", Key::SslRedirect, "the Service needs a layer-7 port 80"),
            same("health-check-protocol", Key::HealthCheckProtocol, "it takes tcp or http"),
            same("health-check-port", Key::HealthCheckPort, ""),
            same("health-check-interval", Key::HealthCheckInterval, ""),
            same("health-check-timeout", Key::HealthCheckTimeout, ""),
            same("health-check-retries", Key::HealthCheckUnhealthyThreshold, ""),
            same("health-check-http-path", Key::HealthCheckPath, ""),
            same("http-status-codes", Key::HealthCheckExpect, "write it as in \"status 200\""),
            none("location", IN_REGION),
            none("network-zone", IN_REGION),
            none("use-private-ip", "HAProxy always sends to the Nodes' private addresses"),
            none(
                "node-selector",
                "label a Node node.kubernetes.io/exclude-from-external-load-balancers to leave it out",
            ),
        ],
    },
    Cloud {
        name: "Edgecenter",
        prefix: "loadbalancer.edgecenter.com/",
        equivalents: &[
            same("class", Key::Class, "the operator defines classes in the cloud config"),
            same("service.beta.kubernetes.io/edgecenter-internal-load-balancer", Key::Internal, ""),
            same("default-tls-container-ref", Key::SslSecretName, FROM_SECRET),
            same("proxy-protocol", Key::ProxyProtocol, ""),
            same("timeout-client-data", Key::IdleTimeout, IN_SECONDS),
            same("timeout-member-data", Key::ServerTimeout, IN_SECONDS),
            same("timeout-member-connect", Key::ConnectTimeout, IN_SECONDS),
            same("save-floating", Key::PublicIp, "a pinned static address stays with the account after deletion"),
            none("x-forwarded-for", "proxy-protocol passes on the client's address"),
            none("network-id", IN_SUBNET),
            none("subnet-id", IN_SUBNET),
            none("floating-network-id", FROM_POOL),
            none("floating-subnet-id", FROM_POOL),
        ],
    },
];

/// The cloud that a full annotation key belongs to, with its row if it has one.
pub fn find(key: &str) -> Option<(&'static Cloud, Option<&'static Equivalent>)> {
    CLOUDS.iter().find_map(|cloud| {
        let row = |name: &str| cloud.equivalents.iter().find(|row| row.foreign == name);
        match key.strip_prefix(cloud.prefix) {
            Some(bare) => Some((cloud, row(bare))),
            None => row(key).filter(|row| row.foreign.contains('/')).map(|row| (cloud, Some(row))),
        }
    })
}
