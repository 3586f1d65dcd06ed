//! Other clouds' load balancer annotations, and what stands for each on this panel.

use crate::Key;

#[derive(Debug)]
pub struct Cloud {
    pub name: &'static str,
    pub prefix: &'static str,
    pub equivalents: &'static [Equivalent],
    /// Whether a key under the prefix that has no row is worth a warning too. Public charts carry the large clouds'
    /// tuning keys wherever they are installed, so of those only the keys that guard or shape traffic count.
    pub warns_of_every_key: bool,
}

#[derive(Debug)]
pub struct Equivalent {
    /// The other cloud's key: without the cloud's prefix, or whole if it has another.
    pub foreign: &'static str,
    /// `None` if the panel has no such setting.
    pub key: Option<Key>,
    /// What differs, or what to do instead. May be empty.
    pub note: &'static str,
    /// Present if the key can make the other cloud's load balancer internal.
    pub internal_if: Option<Trigger>,
}

/// The values with which a key makes a load balancer internal. Letter case is ignored.
#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    /// Anything but a spelling of false. AWS long took `0.0.0.0/0` for true, and Tencent takes a subnet's ID.
    Set,
    Is(&'static str),
    /// A JSON value that holds this string.
    Holds(&'static str),
}

impl Equivalent {
    pub fn makes_internal(&self, value: &str) -> bool {
        let value = value.trim().to_ascii_lowercase();
        match self.internal_if {
            None => false,
            Some(Trigger::Set) => !["", "false", "f", "no", "off", "0"].contains(&value.as_str()),
            Some(Trigger::Is(word)) => value.eq_ignore_ascii_case(word),
            Some(Trigger::Holds(word)) => value.contains(&format!("\"{word}\"")),
        }
    }
}

const fn same(foreign: &'static str, key: Key, note: &'static str) -> Equivalent {
    Equivalent { foreign, key: Some(key), note, internal_if: None }
}

const fn none(foreign: &'static str, note: &'static str) -> Equivalent {
    Equivalent { foreign, key: None, note, internal_if: None }
}

const fn internal(foreign: &'static str, trigger: Trigger) -> Equivalent {
    Equivalent { internal_if: Some(trigger), ..same(foreign, Key::Internal, "") }
}

const fn allow_list(foreign: &'static str) -> Equivalent {
    same(foreign, Key::SourceRanges, "list the clients' ranges, or everyone can connect")
}

const fn firewall(foreign: &'static str) -> Equivalent {
    same(foreign, Key::SecurityGroups, "name groups of the panel, or use source-ranges")
}

const fn proxy_protocol(foreign: &'static str) -> Equivalent {
    same(foreign, Key::ProxyProtocol, "pods that expect the header refuse connections without it")
}

const fn certificate(foreign: &'static str) -> Equivalent {
    same(foreign, Key::SslSecretName, FROM_SECRET)
}

const fn tls_ports(foreign: &'static str) -> Equivalent {
    same(foreign, Key::SslMode, "set it for each TLS port, as in port-443-ssl-mode")
}

const fn large(name: &'static str, prefix: &'static str, equivalents: &'static [Equivalent]) -> Cloud {
    Cloud { name, prefix, equivalents, warns_of_every_key: false }
}

const IN_REGION: &str = "a load balancer is made in the cluster's region";
const IN_SUBNET: &str = "a load balancer is made in the cluster's network and subnet";
const FROM_POOL: &str = "the address comes from the panel's pool, unless public-ip pins one";
const FROM_SECRET: &str = "put the certificate in a TLS Secret, and set ssl-mode to secret";
const NO_CIPHERS: &str = "the panel chooses the TLS versions and ciphers";
const IN_SECONDS: &str = "it is in seconds, not milliseconds";

pub const CLOUDS: &[Cloud] = &[
    Cloud {
        name: "Hetzner",
        prefix: "load-balancer.hetzner.cloud/",
        warns_of_every_key: true,
        equivalents: &[
            same("type", Key::Plan, "the panel's plans have other names"),
            internal("disable-public-network", Trigger::Set),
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
        warns_of_every_key: true,
        equivalents: &[
            same("class", Key::Class, "the operator defines classes in the cloud config"),
            internal("service.beta.kubernetes.io/edgecenter-internal-load-balancer", Trigger::Set),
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
    large(
        "AWS",
        "service.beta.kubernetes.io/aws-load-balancer-",
        &[
            internal("internal", Trigger::Set),
            internal("scheme", Trigger::Is("internal")),
            firewall("security-groups"),
            firewall("extra-security-groups"),
            allow_list("security-group-prefix-lists"),
            proxy_protocol("proxy-protocol"),
            certificate("ssl-cert"),
            tls_ports("ssl-ports"),
            none("ssl-negotiation-policy", NO_CIPHERS),
        ],
    ),
    large(
        "Azure",
        "service.beta.kubernetes.io/azure-",
        &[
            internal("load-balancer-internal", Trigger::Set),
            allow_list("allowed-ip-ranges"),
            allow_list("allowed-service-tags"),
            proxy_protocol("pls-proxy-protocol"),
        ],
    ),
    large(
        "Google Cloud",
        "networking.gke.io/",
        &[
            internal("load-balancer-type", Trigger::Is("Internal")),
            internal("cloud.google.com/load-balancer-type", Trigger::Is("Internal")),
        ],
    ),
    large(
        "Oracle Cloud",
        "service.beta.kubernetes.io/oci-load-balancer-",
        &[
            internal("internal", Trigger::Set),
            internal("oci-network-load-balancer.oraclecloud.com/internal", Trigger::Set),
            firewall("oci.oraclecloud.com/oci-network-security-groups"),
            firewall("oci-network-load-balancer.oraclecloud.com/oci-network-security-groups"),
            proxy_protocol("connection-proxy-protocol-version"),
            proxy_protocol("oci-network-load-balancer.oraclecloud.com/is-ppv2-enabled"),
            certificate("tls-secret"),
            tls_ports("ssl-ports"),
        ],
    ),
    large(
        "IBM Cloud",
        "service.kubernetes.io/ibm-load-balancer-cloud-provider-",
        &[
            internal("ip-type", Trigger::Is("private")),
            firewall("vpc-security-group"),
            proxy_protocol("enable-features"),
        ],
    ),
    large(
        "Alibaba Cloud",
        "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-",
        &[
            internal("address-type", Trigger::Is("intranet")),
            internal("service.beta.kubernetes.io/alicloud-loadbalancer-address-type", Trigger::Is("intranet")),
            allow_list("acl-id"),
            proxy_protocol("proxy-protocol"),
            certificate("cert-id"),
        ],
    ),
    large(
        "Tencent Cloud",
        "service.cloud.tencent.com/",
        &[
            internal("service.kubernetes.io/qcloud-loadbalancer-internal-subnetid", Trigger::Set),
            firewall("security-groups"),
        ],
    ),
    large(
        "Huawei Cloud",
        "kubernetes.io/elb.",
        &[internal("autocreate", Trigger::Holds("inner")), allow_list("acl-id"), certificate("cert-id")],
    ),
    large("Baidu Cloud", "service.beta.kubernetes.io/cce-load-balancer-", &[internal("internal-vpc", Trigger::Set)]),
    large("Yandex Cloud", "yandex.cloud/", &[internal("load-balancer-type", Trigger::Is("internal"))]),
    large(
        "OpenStack",
        "loadbalancer.openstack.org/",
        &[
            internal("service.beta.kubernetes.io/openstack-internal-load-balancer", Trigger::Set),
            proxy_protocol("proxy-protocol"),
            certificate("default-tls-container-ref"),
        ],
    ),
    large(
        "DigitalOcean",
        "service.beta.kubernetes.io/do-loadbalancer-",
        &[
            internal("network", Trigger::Is("INTERNAL")),
            allow_list("allow-rules"),
            none("deny-rules", "source-ranges lists the clients that may connect"),
            proxy_protocol("enable-proxy-protocol"),
            certificate("certificate-id"),
            certificate("certificate-name"),
            tls_ports("tls-ports"),
            same("redirect-http-to-https", Key::SslRedirect, ""),
        ],
    ),
    large(
        "Scaleway",
        "service.beta.kubernetes.io/scw-loadbalancer-",
        &[
            internal("private", Trigger::Set),
            proxy_protocol("proxy-protocol-v1"),
            proxy_protocol("proxy-protocol-v2"),
            certificate("certificate-ids"),
        ],
    ),
    large(
        "Linode",
        "service.beta.kubernetes.io/linode-loadbalancer-",
        &[
            allow_list("firewall-acl"),
            firewall("firewall-id"),
            proxy_protocol("default-proxy-protocol"),
            proxy_protocol("proxy-protocol"),
            certificate("port-443"),
        ],
    ),
    large(
        "Vultr",
        "service.beta.kubernetes.io/vultr-loadbalancer-",
        &[allow_list("firewall-rules"), proxy_protocol("proxy-protocol"), certificate("ssl")],
    ),
    large(
        "OVHcloud",
        "service.beta.kubernetes.io/ovh-loadbalancer-",
        &[allow_list("allowed-sources"), proxy_protocol("proxy-protocol")],
    ),
    large("STACKIT", "lb.stackit.cloud/", &[internal("internal-lb", Trigger::Set)]),
];

/// The cloud that a full annotation key belongs to, with its row if it has one.
pub fn find(key: &str) -> Option<(&'static Cloud, Option<&'static Equivalent>)> {
    CLOUDS.iter().find_map(|cloud| {
        let row = |name: &str| cloud.equivalents.iter().find(|row| row.foreign == name);
        match key.strip_prefix(cloud.prefix) {
            Some(bare) if cloud.warns_of_every_key => Some((cloud, row(bare))),
            Some(bare) => Some((cloud, Some(row(bare)?))),
            None => row(key).filter(|row| row.foreign.contains('/')).map(|row| (cloud, Some(row))),
        }
    })
}
