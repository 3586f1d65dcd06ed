//! The command line: the stock controller's arguments, the standard ones of a cloud controller manager, and ours.

mod ignored;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, ValueEnum};
use hypervisor_process::logging::LogOptions;

/// The cloud controller manager for the Hypervisor panel: it initialises Nodes and runs load balancers.
#[derive(Debug, Parser)]
#[command(name = "hypervisor-ccm", version, args_override_self = true)]
#[command(after_help = "The other standard flags of a cloud controller manager are accepted, and logged as ignored.")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Flags {
    /// What to do in place of running
    pub command: Option<Command>,

    /// The cloud config. HYPERVISOR_* variables override it, or stand in for it
    #[arg(long, value_name = "FILE")]
    pub cloud_config: Option<PathBuf>,

    /// The kubeconfig [default: the pod's service account, else the usual one]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The API server's URL, in place of the one in the kubeconfig
    #[arg(long, value_name = "URL")]
    pub master: Option<String>,

    /// Which parts to run: cloud-node, cloud-node-lifecycle, service. `*` is all, and `-NAME` leaves one out
    #[arg(long, value_name = "LIST", default_value = "*", allow_hyphen_values = true, value_parser = Controllers::parse)]
    pub controllers: Controllers,

    /// The spec.loadBalancerClass to serve, besides Services that have none
    #[arg(long, value_name = "CLASS", default_value = "lb.hypervisor.io/haproxy")]
    pub load_balancer_class: String,

    /// Allow `ssl-mode: secret`, which needs the right to read Secrets
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(value_name = "BOOL", default_value = "false", default_missing_value = "true", value_parser = switch)]
    pub tls_secrets: bool,

    /// The namespaces whose Secrets may be read, for `doctor` to check [default: all]
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',')]
    pub tls_secrets_namespace: Vec<String>,

    /// Allow `http-route`, which needs the rights to watch HTTPRoutes and to write their status
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(value_name = "BOOL", default_value = "false", default_missing_value = "true", value_parser = switch)]
    pub http_routes: bool,

    /// Print what would change and exit. Writes nothing and takes no Lease
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(value_name = "BOOL", default_value = "false", default_missing_value = "true", value_parser = switch)]
    pub dry_run: bool,

    /// Where to serve /healthz, /readyz and /metrics. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9258")]
    pub http_address: SocketAddr,

    #[command(flatten)]
    pub logs: LogOptions,

    #[command(flatten, next_help_heading = "Pace")]
    pub pace: Pace,

    #[command(flatten, next_help_heading = "Leader election")]
    pub election: ElectionFlags,

    #[arg(long, hide = true)]
    cloud_provider: Option<String>,

    #[arg(long, hide = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", value_parser = switch)]
    allocate_node_cidrs: bool,

    #[arg(long, hide = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", value_parser = switch)]
    enable_leader_migration: bool,

    /// The standard flags that were given and mean nothing here.
    #[arg(skip)]
    pub ignored: Vec<ignored::Ignored>,
}

/// A plain argument and no subcommand, so that it can be added anywhere to a Deployment's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Command {
    /// Check the config, the tokens, the panel's replies and our rights, with reads alone
    Doctor,
}

#[derive(Clone, Debug, Args)]
pub struct Pace {
    /// How often each load balancer is read back and repaired
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = period)]
    pub resync_period: Duration,

    /// How often everything is sent again, to repair changes that the panel does not show. 0 is never
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = period_or_never)]
    pub resend_period: Duration,

    /// The most calls to the panel in a second. 0 is unlimited
    #[arg(long, value_name = "COUNT", default_value_t = 50)]
    pub panel_qps: u32,

    /// The time allowed for one call to the panel
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = period)]
    pub panel_timeout: Duration,

    /// How many Services are handled at once
    #[arg(long, value_name = "COUNT", default_value = "16")]
    pub concurrent_service_syncs: NonZeroUsize,

    /// How many Nodes are handled at once
    #[arg(long, value_name = "COUNT", default_value = "8")]
    pub concurrent_node_syncs: NonZeroUsize,

    /// How soon the instance of a NotReady Node is looked up again. The wait grows to six times this
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = period)]
    pub node_monitor_period: Duration,

    /// How often a Node's addresses are refreshed
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = period)]
    pub node_status_update_frequency: Duration,

    /// How long one watch lasts. One that the API server fails to end in time is replaced by a new list
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = period)]
    pub watch_timeout: Duration,
}

#[derive(Clone, Debug, Args)]
pub struct ElectionFlags {
    /// Act only while holding the Lease
    #[arg(long = "leader-elect", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(value_name = "BOOL", default_value = "true", default_missing_value = "true", value_parser = switch)]
    pub enabled: bool,

    /// How long a candidate waits after the Lease last changed
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION", default_value = "15s", value_parser = period)]
    pub lease_duration: Duration,

    /// How long a leader that cannot renew goes on before it exits
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub renew_deadline: Duration,

    /// The wait between attempts to take or renew the Lease
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION", default_value = "2s", value_parser = period)]
    pub retry_period: Duration,

    /// The Lease's name
    #[arg(long = "leader-elect-resource-name", value_name = "NAME", default_value = "cloud-controller-manager")]
    pub lease_name: String,

    /// The Lease's namespace
    #[arg(long = "leader-elect-resource-namespace", value_name = "NAMESPACE", default_value = "kube-system")]
    pub lease_namespace: String,

    #[arg(long = "leader-elect-resource-lock", hide = true, default_value = "leases", value_parser = ["leases"])]
    lock: String,
}

impl Flags {
    /// Parses a command line, program name included, and refuses what cannot be honoured.
    pub fn from_args(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, clap::Error> {
        let (args, ignored) = ignored::separate(args.into_iter().map(Into::into));
        let flags = Self { ignored, ..Self::try_parse_from(args)? };
        match flags.refusal() {
            Some(why) => Err(clap::Error::raw(clap::error::ErrorKind::ValueValidation, why + "\n")),
            None => Ok(flags),
        }
    }

    fn refusal(&self) -> Option<String> {
        let ElectionFlags { enabled, lease_duration, renew_deadline, retry_period, .. } = self.election;
        // A white-label panel may put its own name after `external-`.
        let foreign = |name: &&str| !(name.is_empty() || name.starts_with("external") || *name == "hypervisor");
        if self.allocate_node_cidrs {
            Some("--allocate-node-cidrs=true needs routes, and the panel has none: set it to false".into())
        } else if self.enable_leader_migration {
            Some(
                "--enable-leader-migration is for providers built into Kubernetes, which this never was: remove it"
                    .into(),
            )
        } else if let Some(name) = self.cloud_provider.as_deref().filter(foreign) {
            Some(format!("--cloud-provider={name} is another cloud: use external-hypervisor, or remove the flag"))
        } else if enabled && (lease_duration <= renew_deadline || renew_deadline <= retry_period.mul_f64(1.2)) {
            Some(format!(
                "two leaders could overlap: make --leader-elect-lease-duration ({lease_duration:?}) longer than \
                 --leader-elect-renew-deadline ({renew_deadline:?}), and that longer than 1.2 times \
                 --leader-elect-retry-period ({retry_period:?})"
            ))
        } else {
            None
        }
    }
}

/// The parts that `--controllers` selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Controllers {
    pub node: bool,
    pub node_lifecycle: bool,
    pub service: bool,
}

impl Controllers {
    const NAMES: [[&str; 2]; 4] = [
        ["cloud-node", "cloud-node-controller"],
        ["cloud-node-lifecycle", "cloud-node-lifecycle-controller"],
        ["service", "service-lb-controller"],
        // As in any controller manager for a cloud with no routes, it may be named and does nothing.
        ["route", "node-route-controller"],
    ];

    fn parse(list: &str) -> Result<Self, String> {
        let items = || list.split(',').map(str::trim).filter(|item| !item.is_empty());
        let mut selected = [items().any(|item| item == "*"); 4];
        for item in items().filter(|item| *item != "*") {
            let name = item.strip_prefix('-').unwrap_or(item);
            let index = Self::NAMES.iter().position(|names| names.contains(&name)).ok_or_else(|| {
                format!("there is no controller {name:?}: use cloud-node, cloud-node-lifecycle, service or *")
            })?;
            selected[index] = name == item;
        }
        match selected {
            [false, false, false, _] => Err("that leaves nothing to run: add * or a controller's name".into()),
            [node, node_lifecycle, service, _] => Ok(Self { node, node_lifecycle, service }),
        }
    }
}

/// The spellings that Go's flag package takes.
fn switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("use true or false"),
    }
}

fn period(text: &str) -> Result<Duration, &'static str> {
    let sane = Duration::from_millis(1)..=Duration::from_hours(24 * 365);
    humantime::parse_duration(text)
        .ok()
        .filter(|period| sane.contains(period))
        .ok_or("use a time with its unit, such as 30s or 1m30s, above zero and within a year")
}

fn period_or_never(text: &str) -> Result<Duration, &'static str> {
    if text == "0" || humantime::parse_duration(text) == Ok(Duration::ZERO) {
        return Ok(Duration::ZERO);
    }
    period(text).map_err(|_| "use a time with its unit, such as 30m or 1h, within a year, or 0 for never")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Flags, String> {
        Flags::from_args(["hypervisor-ccm"].into_iter().chain(line.split_whitespace())).map_err(|e| e.to_string())
    }

    fn ignored(flags: &Flags) -> Vec<&str> {
        flags.ignored.iter().map(|flag| flag.name.as_str()).collect()
    }

    #[test]
    fn the_stock_controllers_arguments_are_accepted() {
        let flags = parse(
            "--cloud-provider=external-hypervisor --cloud-config=/etc/cloud-config/cloud-config --leader-elect=true \
             --use-service-account-credentials=true --controllers=cloud-node,cloud-node-lifecycle,service --v=2",
        )
        .unwrap();
        assert_eq!(flags.controllers, Controllers { node: true, node_lifecycle: true, service: true });
        assert!(flags.election.enabled);
        assert_eq!(flags.logs.verbosity, 2);
        assert_eq!(ignored(&flags), ["use-service-account-credentials"]);
    }

    #[test]
    fn flags_are_read_as_go_reads_them() {
        let flags = parse(
            "-v=1 -v=4 --allow-untagged-cloud --leader-elect=F --cluster-name prod --tls-secrets --cluster-name=x \
             --tls-cert-file /a --resync-period 1m30s --node_monitor_period=1.5s --controllers=*,-service \
             --allocate-node-cidrs=false --authentication-skip-lookup --secure-port 0",
        )
        .unwrap();
        assert_eq!((flags.logs.verbosity, flags.election.enabled, flags.tls_secrets), (4, false, true));
        assert_eq!(flags.pace.resync_period, Duration::from_secs(90));
        assert_eq!(flags.pace.node_monitor_period, Duration::from_millis(1500));
        assert_eq!(flags.controllers, Controllers { node: true, node_lifecycle: true, service: false });
        assert_eq!(
            ignored(&flags),
            ["allow-untagged-cloud", "cluster-name", "tls-cert-file", "authentication-skip-lookup", "secure-port"]
        );
    }

    #[test]
    fn the_resend_period_is_an_hour_and_can_be_switched_off() {
        let seconds = ["", "--resend-period=0", "--resend-period=0s", "--resend-period=90s"]
            .map(|line| parse(line).unwrap().pace.resend_period.as_secs());
        assert_eq!(seconds, [3600, 0, 0, 90]);
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (line, expected) in [
            ("--allocate-node-cidrs", "the panel has none"),
            ("--allocate-node-cidrs=true", "set it to false"),
            ("--enable-leader-migration", "remove it"),
            ("--cloud-provider=aws", "another cloud"),
            ("--controllers=servce", "no controller \"servce\""),
            ("--controllers=route", "nothing to run"),
            ("--leader-elect-resource-lock=endpoints", "leases"),
            ("--leader-elect-renew-deadline=20s", "two leaders could overlap"),
            ("--resync-period=0s", "above zero"),
            ("--resend-period=60", "or 0 for never"),
            ("--concurrent-service-syncs=0", "zero"),
            ("--tls-secret", "--tls-secrets"),
        ] {
            let error = parse(line).unwrap_err();
            assert!(error.contains(expected), "{line}: {error}");
        }
    }
}
