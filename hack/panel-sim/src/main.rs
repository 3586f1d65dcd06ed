//! The simulator as a program, for trying the product by hand and for benchmarks.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Parser;
use panel_sim::{
    ACCOUNT_TOKEN, Assumptions, CLUSTER_ID, Effect, Instance, Options, Panel, Provisioning, REGION, TOKEN,
};
use tokio::signal::unix::{SignalKind, signal};

/// Simulates a Hypervisor panel. Prints the environment that points the product at it, then logs calls to stderr.
#[derive(Parser)]
struct Arguments {
    /// Where to serve both APIs [default: a free port on loopback]
    #[arg(long)]
    listen: Option<SocketAddr>,
    /// Serve HTTPS, and write the certificate authority to this file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Run this HAProxy for each load balancer; ports below 1024 are moved up by 10000
    #[arg(long, value_name = "PROGRAM", num_args = 0..=1, default_missing_value = "haproxy")]
    haproxy: Option<PathBuf>,
    /// An instance of the cluster; may be repeated
    #[arg(long, value_name = "UUID=ADDRESS", value_parser = instance)]
    instance: Vec<Instance>,
    /// A further address that the account owns; may be repeated
    #[arg(long, value_name = "ADDRESS")]
    static_ip: Vec<Ipv4Addr>,
    /// How long a new load balancer takes to run
    #[arg(long, default_value_t = 0)]
    provisioning_seconds: u64,
    /// How long each call takes
    #[arg(long, default_value_t = 0)]
    latency_ms: u64,
    /// Answer 501 to traffic splits
    #[arg(long)]
    old_panel: bool,
    /// Turn round the assumptions that must make no difference
    #[arg(long)]
    contrary: bool,
}

fn instance(text: &str) -> Result<Instance> {
    let (uuid, address) = text.split_once('=').context("write it as UUID=ADDRESS")?;
    Ok(Instance { uuid: uuid.into(), ..Instance::new(uuid, address.parse::<IpAddr>()?) })
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let tls = arguments.ca_file.is_some();
    let panel = Panel::start(Options { listen: arguments.listen, tls, haproxy: arguments.haproxy, network: None })?;
    if let Some(file) = arguments.ca_file {
        std::fs::write(&file, panel.authority().pem()).with_context(|| format!("cannot write {}", file.display()))?;
    }
    panel.edit(|state| {
        state.instances.extend(arguments.instance.into_iter().map(|instance| (instance.provider_id(), instance)));
        state.static_ips.extend(arguments.static_ip.into_iter().map(Into::into));
        state.provisioning = Provisioning::Takes(Duration::from_secs(arguments.provisioning_seconds));
        state.old_panel = arguments.old_panel;
        if arguments.contrary {
            state.assumptions = Assumptions::contrary();
        }
    });
    if arguments.latency_ms > 0 {
        panel.inject(Effect::Delay(Duration::from_millis(arguments.latency_ms)));
    }
    println!("HYPERVISOR_API_URL={}\nHYPERVISOR_CLUSTER_ID={CLUSTER_ID}\nHYPERVISOR_REGION={REGION}", panel.api_url());
    println!("HYPERVISOR_TOKEN={TOKEN}\nHYPERVISOR_ACCOUNT_TOKEN={ACCOUNT_TOKEN}");

    loop {
        tokio::select! {
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            () = tokio::time::sleep(Duration::from_millis(200)) => {
                for call in panel.take_answered_calls() {
                    eprintln!("{} {} -> {}", call.method, call.path, call.status.unwrap_or_default());
                }
            }
        }
    }
}
