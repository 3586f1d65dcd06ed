//! The `hypervisor-ccm` command.

use std::process::ExitCode;

use hypervisor_ccm::Flags;

// The work is waiting for two servers, which one thread does with the least memory.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    hypervisor_process::install_crypto_provider();
    let flags = Flags::from_args(std::env::args_os()).unwrap_or_else(|error| error.exit());
    flags.logs.init();
    Box::pin(hypervisor_ccm::run(flags)).await.unwrap_or_else(|error| {
        eprintln!("error: {}", hypervisor_process::one_line(error.as_ref()));
        ExitCode::FAILURE
    })
}
