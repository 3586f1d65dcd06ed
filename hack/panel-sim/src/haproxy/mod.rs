//! One real HAProxy for each running load balancer.

mod config;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use self::config::{Certificate, Config};
use crate::{Authority, State, background::Child};

const PATIENCE: Duration = Duration::from_mins(1);

pub struct Fleet {
    program: PathBuf,
    /// By load balancer ID.
    running: BTreeMap<String, Haproxy>,
}

struct Haproxy {
    config: Option<Config>,
    /// The last one takes new connections. The others are finishing theirs.
    processes: Vec<Child>,
    folder: TempDir,
}

impl Fleet {
    pub fn new(program: PathBuf) -> Result<Self> {
        let found = Command::new(&program).arg("-v").output();
        found.with_context(|| format!("cannot run {}; install haproxy", program.display()))?;
        Ok(Self { program, running: BTreeMap::new() })
    }

    pub fn follow(&mut self, state: &State, authority: &Authority) -> Result<()> {
        let wanted = state.load_balancers.values().filter(|balancer| balancer.status != "provisioning");
        let wanted: BTreeMap<_, _> = wanted.map(|balancer| (&balancer.id, balancer)).collect();
        self.running.retain(|id, _| wanted.contains_key(id));
        for (id, balancer) in wanted {
            if balancer.has_oversized_weight() && !state.assumptions.large_weights_scaled {
                continue;
            }
            let config = Config::of(balancer, state);
            let mut haproxy = match self.running.remove(id) {
                Some(haproxy) => haproxy,
                None => Haproxy { config: None, processes: Vec::new(), folder: TempDir::with_prefix("haproxy-")? },
            };
            let loaded = haproxy.load(&self.program, config, authority);
            self.running.insert(id.clone(), haproxy);
            loaded?;
        }
        Ok(())
    }
}

impl Haproxy {
    /// A new process takes over the old one's listening sockets, so no connection is refused or cut.
    fn load(&mut self, program: &Path, config: Config, authority: &Authority) -> Result<()> {
        if self.config.as_ref() == Some(&config) {
            return Ok(());
        }
        // Noted even if it fails, so that one bad configuration does not fail every later call.
        let config = self.config.insert(config);
        let folder = self.folder.path();
        for (file, certificate) in &config.certificates {
            let pair = match certificate {
                Certificate::Given(pair) => pair.clone(),
                Certificate::For(_) if folder.join(file).exists() => continue,
                Certificate::For(domain) => authority.issue(domain)?,
            };
            fs::write(folder.join(file), format!("{}\n{}", pair.cert, pair.key))?;
        }
        let socket = folder.join("admin");
        let global = format!("global\n  stats socket {} level admin expose-fd listeners\n", socket.display());
        fs::write(folder.join("haproxy.cfg"), global + &config.text)?;

        let log = File::create(folder.join("log"))?;
        let mut command = Command::new(program);
        command.current_dir(folder).args(["-db", "-f", "haproxy.cfg"]);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.processes.retain_mut(|process| process.exited().is_none());
        if let Some(old) = self.processes.last() {
            command.arg("-x").arg(&socket).args(["-sf", &old.id().to_string()]);
        }
        let mut new = Child::spawn(command)?;
        let started = Instant::now();
        while !answers(&socket, new.id()).unwrap_or(false) {
            if new.exited().is_some() {
                bail!("HAProxy did not start: {}", fs::read_to_string(folder.join("log"))?);
            }
            ensure!(started.elapsed() < PATIENCE, "HAProxy did not answer within {PATIENCE:?}");
            std::thread::sleep(Duration::from_millis(5));
        }
        self.processes.push(new);
        Ok(())
    }
}

/// A process answers only after it has told its predecessor to stop listening.
fn answers(socket: &Path, pid: u32) -> std::io::Result<bool> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    stream.write_all(b"show info\n")?;
    let mut info = String::new();
    stream.read_to_string(&mut info)?;
    Ok(info.contains(&format!("\nPid: {pid}\n")))
}
