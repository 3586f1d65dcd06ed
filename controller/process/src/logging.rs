//! Logs on standard error, as text or as one JSON object a line.

use std::io::{IsTerminal, stderr};

use tracing_subscriber::EnvFilter;

/// The value of `--logging-format`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// The logging flags of both binaries.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct LogOptions {
    /// How log lines are written
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    pub logging_format: Format,

    /// Log detail: up to 3 shows changes and problems, 4 adds every pass and call, 6 everything
    #[arg(short = 'v', long = "v", default_value_t = 0, value_name = "LEVEL")]
    pub verbosity: u8,
}

impl LogOptions {
    /// Starts logging. `RUST_LOG` overrides the verbosity.
    pub fn init(&self) {
        let ours = match self.verbosity {
            0..=3 => "info",
            4 | 5 => "debug",
            _ => "trace",
        };
        let wanted = std::env::var("RUST_LOG").ok().filter(|wanted| !wanted.trim().is_empty());
        let wanted = wanted.unwrap_or_else(|| format!("warn,hypervisor={ours}"));
        // kube's client logs each failure that it also returns, and the body of a reply that it cannot decode, which
        // may be a Secret.
        let filter = EnvFilter::new(format!("{wanted},kube_client=off"));
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
        let _already_started = match self.logging_format {
            Format::Text => logs.with_target(false).with_ansi(stderr().is_terminal()).try_init(),
            Format::Json => logs.json().flatten_event(true).with_span_list(false).try_init(),
        };
    }
}
