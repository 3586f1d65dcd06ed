//! Compiles a module in a child process.
//!
//! Cranelift cannot be interrupted, and a module can be built to make it slow or hungry. In a process of its own it
//! can be given limits, and the memory that it used goes back to the system.

use std::{
    io::{self, Read, Write},
    path::PathBuf,
    process::{self, Command, ExitCode, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Resource, Rlimit, setrlimit};

use super::{LoadError, engine_config};
use crate::{store::Binary, text::one_line};

const MEMORY_MIB: u64 = 256;
const INVALID: u8 = 3;
const TIMED_OUT: u8 = 4;

/// The arguments of the hidden `compile` command, which reads a module and writes machine code.
#[derive(Debug, clap::Args)]
pub struct CompileArgs {
    #[arg(long, value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl CompileArgs {
    /// The child's side.
    pub fn run(self) -> ExitCode {
        thread::spawn(move || {
            thread::sleep(self.timeout);
            process::exit(TIMED_OUT.into());
        });
        match compile_standard_input() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("{}", error.root_cause());
                ExitCode::from(INVALID)
            }
        }
    }
}

fn compile_standard_input() -> wasmtime::Result<()> {
    // These fail only where a lower limit is in force already.
    let _ = setrlimit(Resource::Data, Rlimit { current: Some(MEMORY_MIB << 20), maximum: Some(MEMORY_MIB << 20) });
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    let code = wasmtime::Engine::new(&engine_config())?.precompile_component(&wasm)?;
    let mut output = io::stdout().lock();
    output.write_all(&code)?;
    Ok(output.flush()?)
}

/// The parent's side.
pub(super) fn compile_in_child(binary: &Binary, timeout: Duration) -> Result<Vec<u8>, LoadError> {
    let timeout = humantime::format_duration(timeout).to_string();
    let run = || {
        let mut child = Command::new(own_program()?)
            .args(["compile", "--timeout", &timeout])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // If the child stops reading, its exit status says why.
            let _ = input.write_all(binary.wasm());
        }
        child.wait_with_output()
    };
    let output = run().map_err(|error| LoadError::Compiler(format!("could not start: {error}")))?;
    match output.status.code().and_then(|code| u8::try_from(code).ok()) {
        Some(0) => Ok(output.stdout),
        Some(INVALID) => Err(LoadError::Invalid(one_line(String::from_utf8_lossy(&output.stderr).trim(), 300))),
        Some(TIMED_OUT) => Err(LoadError::Compiler(format!("passed its time limit of {timeout}"))),
        _ => Err(LoadError::Compiler(format!("died ({}); its memory limit is {MEMORY_MIB} MiB", output.status))),
    }
}

/// On Linux this is the running program even if its file has since been replaced by another version.
fn own_program() -> io::Result<PathBuf> {
    let link = PathBuf::from("/proc/self/exe");
    if link.exists() { Ok(link) } else { std::env::current_exe() }
}
