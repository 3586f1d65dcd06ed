//! What the commands that soon end have in common.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::host::Binary;

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Writes to standard output, in colour only on a terminal. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match anstream::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(()),
    }
}

pub fn read_module(path: &Path) -> anyhow::Result<Binary> {
    let name = path.display();
    let bytes = fs::read(path).map_err(|cause| {
        anyhow::anyhow!(
            "cannot read the module {name}: {cause}; `hypervisor-webhook policy build DIR` makes DIR/policy.wasm"
        )
    })?;
    Binary::new(bytes).with_context(|| name.to_string())
}

/// The registry logins that `docker login` has stored, if any.
pub fn docker_config() -> Option<Vec<u8>> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let folder = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker")))?;
    fs::read(folder.join("config.json")).ok()
}
