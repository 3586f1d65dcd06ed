//! `policy`: the commands that make, test and ship a policy.

mod build;
mod cases;
mod inspect;
mod rules_file;
mod scaffold;
mod ship;
mod test;

use std::{path::Path, process::ExitCode};

use anyhow::Context;

use crate::{
    command,
    host::{Host, Module},
    store::{Binary, Store},
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Start a policy in a new folder: CEL rules, or a Rust crate with a copy of the SDK
    New(scaffold::Args),
    /// Compile a policy into DIR/policy.wasm
    Build(build::Args),
    /// Run a policy's YAML cases in the webhook's sandbox, after building it if it is a crate
    Test(test::Args),
    /// Show a module's name, version, digest and finding codes
    Inspect(inspect::Args),
    /// Print a ConfigMap and an AnnotationPolicy, for `kubectl apply --server-side -f -`
    Manifest(ship::ManifestArgs),
    /// Upload a module to an OCI registry, and print its reference by digest
    Push(ship::PushArgs),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let done = match self {
            Self::Test(args) => return args.run(),
            Self::New(args) => args.run(),
            Self::Build(args) => args.run(),
            Self::Inspect(args) => args.run(),
            Self::Manifest(args) => args.run(),
            Self::Push(args) => command::block_on(args.run()),
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

/// Loads a module as a replica would, so that nothing is shipped that a replica would refuse.
fn load(path: &Path) -> anyhow::Result<(Binary, Module)> {
    let verified = Store::default().read_file(path)?;
    let module = Host::new()?.load(&verified).with_context(|| path.display().to_string())?;
    Ok((verified.binary().clone(), module))
}
