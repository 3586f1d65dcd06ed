//! A load balancer as an HAProxy configuration.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};

use crate::{
    KeyPair, LoadBalancer, Match, MatchKind, Port, State,
    settings::{Frontend, Tls},
};

const PREAMBLE: &str = "  nbthread 1
  maxconn 400
defaults
  retries 3
  option redispatch
";

/// HAProxy refuses times from 25 days up.
const MAX_SECONDS: u32 = 86400;

#[derive(PartialEq, Eq)]
pub struct Config {
    /// Continues the `global` section.
    pub text: String,
    /// By the file name that the text gives them.
    pub certificates: BTreeMap<String, Certificate>,
}

#[derive(PartialEq, Eq)]
pub enum Certificate {
    Given(KeyPair),
    /// To be issued for this domain.
    For(String),
}

macro_rules! line {
    ($config:expr, $($text:tt)*) => { _ = writeln!($config.text, $($text)*) };
}

impl Config {
    pub fn of(balancer: &LoadBalancer, state: &State) -> Self {
        let mut config = Self { text: PREAMBLE.into(), certificates: BTreeMap::new() };
        for port in balancer.ports.iter().filter(|port| port.protocol == "TCP") {
            if let Some(frontend) = balancer.settings.frontends.get(&port.port).filter(|own| own.tls != Tls::Broken) {
                config.port(&Listener { state, balancer, port, frontend });
            }
        }
        config
    }

    fn port(&mut self, listener: &Listener) {
        let Listener { state, balancer, port: &Port { port, .. }, frontend } = *listener;
        let mut rules: Vec<_> = balancer.rules.iter().filter(|rule| rule.port == port).collect();
        if !state.assumptions.rules_in_order {
            rules.sort_by_key(|rule| Reverse(rule.matches.value.len()));
        }
        let issued = |domain: &String| (format!("{}.pem", domain.replace('*', "_")), Certificate::For(domain.clone()));
        let own = match &frontend.tls {
            Tls::Inline(pair) => Some((format!("{port}.pem"), Certificate::Given(pair.clone()))),
            Tls::LetsEncrypt(domain) => Some(issued(domain)),
            Tls::None | Tls::Broken => None,
        };
        let certificates: Vec<_> =
            own.into_iter().chain(rules.iter().filter_map(|rule| rule.ssl_domain.as_ref()).map(issued)).collect();
        let terminates = !certificates.is_empty();

        line!(self, "frontend port-{port}\n  mode {}", listener.mode());
        let files: Vec<_> = certificates.iter().map(|(file, _)| format!(" crt {file}")).collect();
        line!(self, "  bind {}{}{}", balancer.endpoint(port), if terminates { " ssl" } else { "" }, files.concat());
        self.certificates.extend(certificates);
        line!(self, "  timeout client {}s", frontend.idle_timeout);
        for range in &balancer.settings.source_ranges {
            line!(self, "  acl allowed src {range}");
        }
        if !balancer.settings.source_ranges.is_empty() {
            line!(self, "  tcp-request connection reject unless allowed");
        }
        if frontend.redirects {
            line!(self, "  http-request redirect scheme https code 301 unless {{ ssl_fc }}");
        }
        let passes_tls = !terminates && frontend.protocol == "tcp";
        if passes_tls && !rules.is_empty() {
            line!(self, "  tcp-request inspect-delay 5s\n  tcp-request content accept if {{ req.ssl_hello_type 1 }}");
        }
        for (number, rule) in rules.iter().enumerate() {
            line!(self, "  use_backend port-{port}-{number} if {{ {} }}", condition(&rule.matches, passes_tls));
        }
        line!(self, "  default_backend port-{port}-default");

        self.backend(listener, "default", None);
        for (number, rule) in rules.iter().enumerate() {
            self.backend(listener, &number.to_string(), Some(rule.matches.clone()));
        }
    }

    fn backend(&mut self, listener: &Listener, name: &str, matches: Option<Match>) {
        let Listener { state, balancer, port, frontend } = *listener;
        line!(self, "backend port-{}-{name}\n  mode {}\n  balance roundrobin", port.port, listener.mode());
        line!(self, "  timeout connect {}s\n  timeout server {}s", frontend.connect_timeout, frontend.server_timeout);
        let target = (port.port, matches);
        let groups = match balancer.splits.get(&target) {
            Some(entries) => entries.iter().map(|e| (e.node_port, e.health_check_node_port, e.weight)).collect(),
            None => vec![(port.target_port, balancer.health_check_node_port, 1)],
        };
        if let Some(check) = &frontend.health_check {
            line!(self, "  timeout check {}s", check.timeout.min(MAX_SECONDS));
            if check.port.is_none() && groups.iter().all(|(_, local, _)| local.is_some()) {
                line!(self, "  option httpchk GET /healthz");
            } else if check.http {
                line!(self, "  option httpchk GET {}", quoted(&check.path));
                if let Some((kind @ ("status" | "rstatus" | "string" | "rstring"), pattern)) =
                    check.expect.as_deref().and_then(|expect| expect.split_once(' '))
                {
                    line!(self, "  http-check expect {kind} {}", quoted(pattern));
                }
            }
        }
        let instances = balancer.backend_hosts(&target).iter().filter_map(|host| state.instances.get(host));
        let addresses: Vec<_> = instances.filter_map(|instance| instance.address("InternalIP")).collect();
        let heaviest = groups.iter().map(|&(_, _, weight)| u32::from(weight)).fold(256, u32::max);
        for (group, &(node_port, local, weight)) in groups.iter().enumerate() {
            // Rounded up, so that only 0 drains.
            let weight = (u32::from(weight) * 256).div_ceil(heaviest);
            let options = listener.server_options(local);
            for (host, address) in addresses.iter().enumerate() {
                line!(self, "  server s{group}-{host} {address}:{node_port} weight {weight}{options}");
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Listener<'a> {
    state: &'a State,
    balancer: &'a LoadBalancer,
    port: &'a Port,
    frontend: &'a Frontend,
}

impl Listener<'_> {
    fn mode(&self) -> &'static str {
        if self.frontend.protocol == "tcp" { "tcp" } else { "http" }
    }

    fn server_options(&self, health_check_node_port: Option<u16>) -> String {
        let settings = &self.balancer.settings;
        let mut options = String::from(match settings.proxy_protocol {
            None => "",
            Some(1) => " send-proxy",
            Some(_) => " send-proxy-v2",
        });
        if self.frontend.protocol == "https" {
            options += " ssl verify none";
        }
        let Some(check) = &self.frontend.health_check else { return options };
        _ = write!(
            options,
            " check inter {}s rise {} fall {}",
            check.interval.min(MAX_SECONDS),
            check.rise,
            check.fall
        );
        if let Some(port) = check.port.or(health_check_node_port.map(Into::into)) {
            _ = write!(options, " port {port}");
        }
        if let Some((limit, action)) = settings.passive_check {
            let layer = if self.frontend.protocol == "tcp" { 4 } else { 7 };
            _ = write!(options, " observe layer{layer} error-limit {limit} on-error {action}");
        }
        options
    }
}

fn condition(Match { kind, value }: &Match, passes_tls: bool) -> String {
    let name = match kind {
        MatchKind::Path => return format!("path_beg -- {}", quoted(value)),
        MatchKind::Host => "req.hdr(host),field(1,:)",
        MatchKind::Sni if passes_tls => "req.ssl_sni",
        MatchKind::Sni => "ssl_fc_sni",
    };
    match value.strip_prefix('*') {
        Some(suffix) => format!("{name} -i -m end -- {suffix}"),
        None => format!("{name} -i -m str -- {value}"),
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
