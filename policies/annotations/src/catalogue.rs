//! Every annotation key, declared once. The parsers, the controller and the reference page all read this.

/// The type of a key's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grammar {
    Bool,
    Keyword(&'static [&'static str]),
    /// `v1`, `v2` or a bool.
    ProxyProtocol,
    Seconds {
        min: u32,
        max: u32,
    },
    Count,
    /// A port number, or `traffic-port`.
    CheckPort,
    /// One line that does not reach HAProxy's configuration.
    Text,
    /// [`Grammar::Text`]s with commas between them.
    Names,
    /// Anything at all.
    Token,
    Address,
    PrivateAddress,
    Ranges,
    DnsName,
    ObjectName,
    Path,
    Expectation,
    /// Base64 of PEM.
    Pem,
    Rules,
    Split,
    /// A label selector, as kubectl takes it.
    Selector,
    /// An object's `metadata.uid`, which is a UUID.
    Uid,
}

/// What the catalogue says of a key.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "independent traits of a key")]
pub struct Spec {
    /// The key without a prefix.
    pub name: &'static str,
    pub grammar: Grammar,
    /// The panel's default in canonical form, if it does not depend on other keys.
    pub default: Option<&'static str>,
    /// Whether `port-{N}-{key}` overrides it for one port.
    pub per_port: bool,
    /// Whether it is fixed once the load balancer exists.
    pub create_only: bool,
    /// Whether the controller acts on it and does not send it.
    pub ours: bool,
    /// Whether only the Service itself can set it, and no default or class.
    pub service_only: bool,
    pub help: &'static str,
}

impl Spec {
    const fn new(name: &'static str, grammar: Grammar, help: &'static str) -> Self {
        Self {
            name,
            grammar,
            default: None,
            per_port: false,
            create_only: false,
            ours: false,
            service_only: false,
            help,
        }
    }

    const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    const fn per_port(self) -> Self {
        Self { per_port: true, ..self }
    }

    const fn create_only(self) -> Self {
        Self { create_only: true, ..self }
    }

    const fn ours(self) -> Self {
        Self { ours: true, ..self }
    }

    const fn service_only(self) -> Self {
        Self { service_only: true, ..self }
    }
}

/// The longest timer that HAProxy accepts, for keys whose range the panel does not document.
const ANY_SECONDS: Grammar = Grammar::Seconds { min: 1, max: 2_147_483 };

macro_rules! catalogue {
    ($($key:ident($name:literal, $grammar:expr) $(.$trait:ident($($argument:expr)?))* => $help:literal,)*) => {
        /// A key of the catalogue.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Key {
            $(#[doc = $help] $key,)*
        }

        impl Key {
            pub const ALL: &[Key] = &[$(Key::$key,)*];

            pub const fn spec(self) -> &'static Spec {
                match self {
                    $(Key::$key => const { &Spec::new($name, $grammar, $help)$(.$trait($($argument)?))* },)*
                }
            }

            /// The key with this bare name.
            pub fn named(name: &str) -> Option<Key> {
                match name {
                    $($name => Some(Key::$key),)*
                    _ => None,
                }
            }
        }
    };
}

catalogue! {
    Plan("plan", Grammar::Text).create_only()
        => "The load balancer's size, such as `std-1g`. Required, unless the cloud config has a default.",
    Public("public", Grammar::Bool).default("true").create_only()
        => "Whether the load balancer has a public address.",
    VpcOnly("vpc-only", Grammar::Bool).default("false").create_only()
        => "The opposite of `public`. It cannot be combined with `public-ip`.",
    Internal("internal", Grammar::Bool).default("false").create_only()
        => "The same as `vpc-only`.",
    PublicIp("public-ip", Grammar::Address).create_only()
        => "A static address of the account, in place of any free one. `spec.loadBalancerIP` means the same.",
    SourceRanges("source-ranges", Grammar::Ranges).default("0.0.0.0/0")
        => "The clients that may connect. `spec.loadBalancerSourceRanges` and its legacy annotation mean the same.",
    SecurityGroups("security-groups", Grammar::Names)
        => "Security groups to attach, by name or UUID. The panel skips any that it does not know.",
    ProxyProtocol("proxy-protocol", Grammar::ProxyProtocol).default("false")
        => "Whether backends are sent the PROXY protocol's header.",
    BackendProtocol("backend-protocol", Grammar::Keyword(&["tcp", "http", "https"])).default("tcp").per_port()
        => "What the backends speak. `http` and `https` make the port layer 7.",
    SslMode("ssl-mode", Grammar::Keyword(&["none", "letsencrypt", "inline", "secret"])).default("none").per_port()
        => "Where the certificate for terminating TLS comes from. The controller turns `secret` into `inline`.",
    SslDomain("ssl-domain", Grammar::DnsName).per_port()
        => "The name to get a certificate for. Required with `letsencrypt`.",
    SslCert("ssl-cert", Grammar::Pem).per_port()
        => "The full certificate chain. Required with `inline`.",
    SslKey("ssl-key", Grammar::Pem).per_port()
        => "The certificate's private key. Required with `inline`.",
    SslRedirect("ssl-redirect", Grammar::Bool).default("false")
        => "Whether HTTP is redirected to HTTPS. It needs a layer-7 port other than 443.",
    IdleTimeout("idle-timeout", Grammar::Seconds { min: 30, max: 86_400 }).per_port()
        => "How long a client may stay silent. By default 50 at layer 7 and 3600 at layer 4.",
    ConnectTimeout("connect-timeout", Grammar::Seconds { min: 1, max: 75 }).default("5").per_port()
        => "How long a backend may take to accept a connection.",
    ServerTimeout("server-timeout", Grammar::Seconds { min: 1, max: 86_400 }).per_port()
        => "How long a backend may stay silent. By default the same as `idle-timeout`.",
    HealthCheckEnabled("health-check-enabled", Grammar::Bool).default("true")
        => "Whether Nodes are probed.",
    HealthCheckProtocol("health-check-protocol", Grammar::Keyword(&["tcp", "http"]))
        => "How Nodes are probed. By default it follows `backend-protocol`.",
    HealthCheckPort("health-check-port", Grammar::CheckPort).default("traffic-port")
        => "The port to probe. By default the NodePort, or `healthCheckNodePort` under `externalTrafficPolicy: Local`.",
    HealthCheckPath("health-check-path", Grammar::Path).default("/")
        => "The path that an HTTP probe asks for.",
    HealthCheckExpect("health-check-expect", Grammar::Expectation)
        => "What an HTTP probe must get back, such as `status 200` or `string OK`.",
    HealthCheckInterval("health-check-interval", ANY_SECONDS).default("5")
        => "The time between probes.",
    HealthCheckTimeout("health-check-timeout", ANY_SECONDS).default("3")
        => "How long a probe may take.",
    HealthCheckHealthyThreshold("health-check-healthy-threshold", Grammar::Count).default("2")
        => "Good probes in a row that bring a Node back.",
    HealthCheckUnhealthyThreshold("health-check-unhealthy-threshold", Grammar::Count).default("3")
        => "Failed probes in a row that take a Node out.",
    PassiveCheckEnabled("passive-check-enabled", Grammar::Bool).default("false")
        => "Whether errors in real traffic count against a Node.",
    PassiveCheckErrorLimit("passive-check-error-limit", Grammar::Count).default("10")
        => "Errors in a row that trigger `passive-check-on-error`.",
    PassiveCheckOnError(
        "passive-check-on-error",
        Grammar::Keyword(&["mark-down", "fail-check", "sudden-death", "fastinter"])
    ).default("mark-down")
        => "What HAProxy does at the error limit.",
    RoutingRules("routing-rules", Grammar::Rules)
        => "Routes by SNI, host or path. `[]` removes all rules; removing the key leaves them in the panel.",
    TrafficSplit("traffic-split", Grammar::Split).default("[]").per_port()
        => "Divides every port's traffic among Services by weight. `[]` or removing the key clears the split. The \
            controller acts on a port's override and does not send it.",
    ForceSync("force-sync", Grammar::Token)
        => "Any change makes the controller send everything again.",
    Class("class", Grammar::Text).ours()
        => "A named set of defaults from the cloud config. The Service's own keys win.",
    SslSecretName("ssl-secret-name", Grammar::ObjectName).per_port().ours()
        => "A `kubernetes.io/tls` Secret in the Service's namespace. Required with `ssl-mode: secret`.",
    PrivateIpv4("private-ipv4", Grammar::PrivateAddress).ours()
        => "A fixed address in the VPC. Experimental; it needs the account API.",
    Paused("paused", Grammar::Bool).default("false").ours()
        => "The controller leaves the load balancer alone, except to delete it with the Service.",
    Hostname("hostname", Grammar::DnsName).ours()
        => "Published in the Service's status in place of the address.",
    DeletionProtection("deletion-protection", Grammar::Bool).default("false").ours().service_only()
        => "The Service cannot be deleted or change its type. It cannot come from defaults or a class.",
    ServiceUid("service-uid", Grammar::Uid).ours().service_only()
        => "The UID that the panel knows the load balancer by. The controller writes it, so that a restored Service \
            gets its load balancer back. It cannot come from defaults or a class.",
    NodeSelector("node-selector", Grammar::Selector).ours()
        => "Only Nodes with these labels get traffic. Empty means every Node.",
    HttpRoute("http-route", Grammar::ObjectName).ours()
        => "An HTTPRoute in the Service's namespace, whose weights take the place of `traffic-split`. It needs \
            `--http-routes`.",
}

impl Key {
    /// The key without a prefix.
    pub const fn name(self) -> &'static str {
        self.spec().name
    }

    /// Whether it is one of the three keys that say if the load balancer is public.
    pub const fn sets_visibility(self) -> bool {
        matches!(self, Key::Public | Key::VpcOnly | Key::Internal)
    }
}
