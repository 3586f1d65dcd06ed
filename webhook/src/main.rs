//! The `hypervisor-webhook` command.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser};
use hypervisor_webhook::{authoring, check, host::CompileArgs, serve};

/// Validates Services with WebAssembly policies, in the cluster and before it
#[derive(Parser)]
#[command(name = "hypervisor-webhook", version)]
enum Command {
    /// Answer the API server's admission reviews
    Serve(Box<serve::Args>),
    /// Check manifests, or a live cluster's Services, as the webhook would
    Check(Box<check::Args>),
    /// Write, test and ship a policy
    #[command(subcommand)]
    Policy(authoring::Command),
    /// Have the API server try a bad Service, as a dry run, and expect a refusal
    SelfTest(serve::SelfTestArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Compile(CompileArgs),
}

fn main() -> ExitCode {
    hypervisor_process::install_crypto_provider();
    let (outcome, on_error) = match Command::parse() {
        Command::Serve(args) => (args.run().map(|()| ExitCode::SUCCESS), ExitCode::FAILURE),
        Command::Check(args) => (args.run(), check::Status::Incomplete.into()),
        Command::Policy(command) => (command.run(), ExitCode::FAILURE),
        Command::SelfTest(args) => (args.run().map(|()| ExitCode::SUCCESS), ExitCode::FAILURE),
        Command::Completions { shell } => (completions(shell), ExitCode::FAILURE),
        Command::Compile(args) => return args.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {}", hypervisor_process::one_line(error.as_ref()));
        on_error
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write, as when a pipe is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "hypervisor-webhook", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
