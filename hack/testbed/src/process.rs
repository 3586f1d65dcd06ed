//! A child process with its output in a file.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use panel_sim::background::Child;
use parking_lot::Mutex;
use rustix::process::Signal;

use crate::eventually;

/// The developer's own settings, which must not lead a test to a real cluster, panel or proxy.
const NOT_INHERITED: [&str; 8] = [
    "HYPERVISOR_",
    "ANNOTATION_PREFIX",
    "KUBERNETES_",
    "KUBECONFIG",
    "HELM_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
];

/// How to start a process, kept so that it can be started again.
#[derive(Clone, Default)]
pub(crate) struct Spec {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, OsString>,
}

impl Spec {
    pub fn new(program: impl Into<PathBuf>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { program: program.into(), args: args.into_iter().map(Into::into).collect(), env: BTreeMap::new() }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in std::env::vars_os() {
            if NOT_INHERITED.iter().any(|prefix| name.to_string_lossy().to_uppercase().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // Compiled policies are shared by every test, and kept out of the developer's own cache.
        command
            .env("HYPERVISOR_CACHE_DIR", crate::tools::binaries().unwrap_or_default().with_file_name("policy-cache"));
        command.args(&self.args).envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn start(self, log: PathBuf) -> Result<Process> {
        Ok(Process { child: Mutex::new(self.spawn(&log)?), spec: self, log })
    }

    fn spawn(&self, log: &Path) -> Result<Child> {
        let log = File::options().create(true).append(true).open(log)?;
        let mut command = self.command();
        command.stdout(log.try_clone()?).stderr(log);
        Child::spawn(command).with_context(|| format!("cannot run {}", self.program.display()))
    }
}

/// Dropping it is `kill -9`.
pub struct Process {
    spec: Spec,
    log: PathBuf,
    child: Mutex<Child>,
}

impl Process {
    /// Starts a program with stdout and stderr going to `log`.
    pub fn start(program: impl Into<PathBuf>, args: &[&str], log: impl Into<PathBuf>) -> Result<Self> {
        Spec::new(program, args.iter().copied()).start(log.into())
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// All that it has printed, before any restart too.
    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    /// Waits until it has printed this.
    pub async fn logged(&self, text: &str) -> Result<()> {
        let what = format!("{text:?} in {}", self.name());
        self.until(&what, async || self.log().contains(text).then_some(()).context("not there")).await
    }

    /// How it ended, if it has.
    pub fn exited(&self) -> Option<ExitStatus> {
        self.child.lock().exited()
    }

    pub fn signal(&self, signal: Signal) {
        self.child.lock().signal(signal);
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.child.lock().kill();
    }

    /// Waits until it ends.
    pub async fn wait(&self) -> Result<ExitStatus> {
        eventually(&format!("{} to exit", self.name()), async || self.exited().context("still running")).await
    }

    /// Sends SIGTERM and waits until it ends.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::TERM);
        self.wait().await
    }

    /// Kills it if it still runs, and starts it as before. Does not wait for it to be ready.
    pub fn respawn(&self) -> Result<()> {
        let mut child = self.child.lock();
        child.kill();
        *child = self.spec.spawn(&self.log)?;
        Ok(())
    }

    /// [`eventually`], but it gives up at once if the process ends first.
    pub async fn until<T>(&self, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let outcome = eventually(what, async || {
            let exited = self.exited();
            match check().await {
                Ok(value) => Ok(Some(value)),
                Err(_) if exited.is_some() => Ok(None),
                Err(error) => bail!(error),
            }
        });
        outcome.await?.with_context(|| format!("{} ended before {what}:\n{}", self.name(), tail(&self.log(), 5)))
    }

    /// Waits until a GET of `url` succeeds.
    pub(crate) async fn answers(&self, client: &reqwest::Client, url: &str) -> Result<()> {
        let check = async || {
            let reply = client.get(url).send().await?;
            ensure!(reply.status().is_success(), "{}: {}", reply.status(), reply.text().await?);
            Ok(())
        };
        self.until(&format!("{url} to answer"), check).await
    }

    fn name(&self) -> String {
        self.log.file_stem().unwrap_or_default().to_string_lossy().into()
    }
}

pub(crate) fn read_lossy(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into()
}

pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
