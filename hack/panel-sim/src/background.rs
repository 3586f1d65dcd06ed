//! Servers and child processes that run beside a test, whatever its own thread is doing, and end with it.

use std::{
    io,
    net::{Shutdown, SocketAddr, TcpListener},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, ExitStatus},
    sync::{LazyLock, mpsc},
};

use rustix::process::{self, Pid, Signal};
use tokio::{net::TcpStream, runtime::Runtime};
use tokio_util::sync::{CancellationToken, DropGuard};

#[expect(clippy::expect_used, reason = "nothing can run without threads")]
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the system refuses new threads"));

/// A TCP server. Dropping it closes its port and every connection.
pub struct Server {
    address: SocketAddr,
    /// The listening socket, as the only type that can be shut down.
    listener: std::net::TcpStream,
    _stop: DropGuard,
}

impl Server {
    /// Listens on `address` and gives each connection to `handle`.
    pub fn start<F>(address: SocketAddr, handle: impl Fn(TcpStream) -> F + Send + 'static) -> io::Result<Self>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let _runtime = RUNTIME.enter();
        let accepting = tokio::net::TcpListener::from_std(listener.try_clone()?)?;
        let stop = CancellationToken::new();
        let connections = stop.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            loop {
                if let Ok((stream, _)) = accepting.accept().await {
                    _ = stream.set_nodelay(true);
                    tokio::spawn(connections.clone().run_until_cancelled_owned(handle(stream)));
                } else {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
            }
        }));
        Ok(Self { address: listener.local_addr()?, listener: OwnedFd::from(listener).into(), _stop: stop.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    /// Frees the port now. The task that accepts would only do so when it next runs.
    fn drop(&mut self) {
        _ = self.listener.shutdown(Shutdown::Both);
    }
}

/// A process in a group of its own. The group is killed when this is dropped, and the kernel kills the process when
/// ours ends, even by `kill -9`.
pub struct Child(std::process::Child);

type Order = (Command, mpsc::Sender<io::Result<std::process::Child>>);

/// The kernel signals a child when the *thread* that started it ends, so one that never ends starts them all.
static PARENT: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
    let (orders, queue) = mpsc::channel::<Order>();
    std::thread::spawn(move || queue.iter().for_each(|(mut command, reply)| drop(reply.send(command.spawn()))));
    orders
});

impl Child {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let parent = process::getpid();
        let die_with_parent = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        };
        // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
        #[expect(unsafe_code, reason = "the death signal can only be set by the child itself")]
        unsafe {
            command.process_group(0).pre_exec(die_with_parent)
        };
        let (reply, started) = mpsc::channel();
        PARENT.send((command, reply)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        started.recv().map_err(io::Error::other)?.map(Self)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// How it ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().ok().flatten()
    }

    /// Signals its whole group, as a terminal does.
    pub fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its ID may be somebody else's.
        if self.exited().is_none() {
            _ = process::kill_process_group(Pid::from_child(&self.0), signal);
        }
    }

    /// `kill -9`, and waits until it is gone.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        _ = self.0.wait();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
