//! Commands as a cluster's administrator would type them.

use std::{
    env,
    ffi::OsString,
    fmt,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use panel_sim::background::Child;

use crate::{
    process::{Spec, read_lossy},
    tools,
    wait::PATIENCE,
    within,
};

/// Runs commands in a folder, with `KUBECONFIG` set and with kubectl, Helm and our binaries on `PATH`.
#[derive(Clone)]
pub struct Shell {
    folder: PathBuf,
    spec: Spec,
}

/// What a command left.
#[derive(Debug)]
pub struct Output {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its stdout if it succeeded, and otherwise an error with all that it printed.
    pub fn success(self) -> Result<String> {
        ensure!(self.code == Some(0), "exit status {:?}:\n{self}", self.code);
        Ok(self.stdout)
    }

    /// Its stderr if it failed, and otherwise an error.
    pub fn failure(self) -> Result<String> {
        ensure!(self.code != Some(0), "it succeeded:\n{self}");
        Ok(self.stderr)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.stderr, self.stdout)
    }
}

impl Shell {
    /// The caches of kubectl and Helm go into `folder` too.
    pub fn new(kubeconfig: &Path, folder: &Path) -> Result<Self> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = [tools::kubernetes()?, tools::binaries()?].into_iter().chain(env::split_paths(&inherited));
        let mut shell = Self { folder: folder.into(), spec: Spec::default() };
        for name in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            shell = shell.env(name, folder.join(".cache"));
        }
        Ok(shell.env("PATH", env::join_paths(path)?).env("KUBECONFIG", kubeconfig).env("GOGC", "400"))
    }

    /// The same shell with one more variable.
    #[must_use]
    pub fn env(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut shell = self.clone();
        shell.spec.env.insert(name.into(), value.into());
        shell
    }

    /// The same shell in another folder.
    #[must_use]
    pub fn cd(&self, folder: impl AsRef<Path>) -> Self {
        Self { folder: self.folder.join(folder), spec: self.spec.clone() }
    }

    /// Runs a bash script, which stops at its first failing command.
    pub async fn sh(&self, script: &str) -> Result<Output> {
        self.run("bash", &["-euo", "pipefail", "-c", script], "").await
    }

    /// Runs kubectl, and returns its stdout if it succeeds.
    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.run("kubectl", args, "").await?.success().with_context(|| format!("kubectl {}", args.join(" ")))
    }

    /// Runs Helm, and returns its stdout if it succeeds.
    pub async fn helm(&self, args: &[&str]) -> Result<String> {
        self.run("helm", args, "").await?.success().with_context(|| format!("helm {}", args.join(" ")))
    }

    /// Runs a program to its end, with `input` as its stdin.
    pub async fn run(&self, program: &str, args: &[&str], input: &str) -> Result<Output> {
        let streams = tempfile::tempdir()?;
        let [stdin, stdout, stderr] = ["stdin", "stdout", "stderr"].map(|name| streams.path().join(name));
        fs::write(&stdin, input)?;
        let mut command = Spec { program: program.into(), ..self.spec.clone() }.command();
        command.args(args).current_dir(&self.folder);
        command.stdin(File::open(stdin)?).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let mut child = Child::spawn(command).with_context(|| format!("cannot run {program}"))?;
        // A script may compile something.
        let status = within(PATIENCE * 5, program, async || child.exited().context("still running")).await?;
        Ok(Output { code: status.code(), stdout: read_lossy(&stdout), stderr: read_lossy(&stderr) })
    }
}
