//! The handle that tests hold on a running simulator.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    Authority, Call, Fault, LoadBalancer, Network, State,
    api::{self, Replies, Request},
    background::Server,
    haproxy::Fleet,
    server,
};

#[derive(Default)]
pub struct Options {
    /// Where to serve both APIs. By default, a free port on loopback.
    pub listen: Option<SocketAddr>,
    /// Serve HTTPS, with a certificate from [`Panel::authority`].
    pub tls: bool,
    /// The HAProxy program to run for each load balancer. Without one, load balancers carry no traffic.
    pub haproxy: Option<PathBuf>,
    /// The loopback addresses to use. By default it claims its own.
    pub network: Option<Arc<Network>>,
}

/// A running simulator. It has threads of its own, and stops when this is dropped.
pub struct Panel {
    shared: Arc<Shared>,
    url: String,
    _server: Server,
}

pub(crate) struct Shared {
    pub state: Mutex<State>,
    pub traffic: Mutex<Traffic>,
    pub replies: Mutex<Replies>,
    pub network: Arc<Network>,
    pub authority: Authority,
    pub fleet: Mutex<Option<Fleet>>,
}

/// The calls so far, and what awaits the next ones.
#[derive(Default)]
pub(crate) struct Traffic {
    /// By order of arrival, which a call keeps while the log is cleared around it.
    pub calls: BTreeMap<u64, Call>,
    pub arrived: u64,
    /// Services' names by any ID that a URL may hold.
    pub names: BTreeMap<String, String>,
    pub faults: Vec<Fault>,
    pub healed: CancellationToken,
    /// The calls that wait for [`Panel::land`], oldest first, each with its key in `calls`.
    pub late: Vec<(u64, Request)>,
}

impl Shared {
    pub fn answer(&self, request: &Request) -> api::Reply {
        api::answer(&mut self.state.lock(), &mut self.replies.lock(), &self.network, request)
    }

    pub fn note_handled(&self, number: u64) {
        self.traffic.lock().calls.entry(number).and_modify(|call| call.handled = true);
    }

    /// Brings the HAProxy processes in line with the state, and waits for them.
    pub fn reload(&self) -> Result<()> {
        let mut fleet = self.fleet.lock();
        let Some(fleet) = fleet.as_mut() else { return Ok(()) };
        let state = self.state.lock().clone();
        fleet.follow(&state, &self.authority)
    }
}

impl Panel {
    pub fn start(options: Options) -> Result<Self> {
        let network = options.network.map_or_else(|| Network::claim().map(Arc::new), Ok)?;
        let listen = options.listen.unwrap_or((network.host(), 0).into());
        let authority = Authority::new()?;
        let tls = options.tls.then(|| server::acceptor(&authority.issue(&listen.ip().to_string())?)).transpose()?;
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            traffic: Mutex::default(),
            replies: Mutex::default(),
            network,
            authority,
            fleet: Mutex::new(options.haproxy.map(Fleet::new).transpose()?),
        });
        let serving = shared.clone();
        let server = Server::start(listen, move |stream| server::connection(serving.clone(), tls.clone(), stream))
            .with_context(|| format!("the panel cannot listen on {listen}"))?;
        let url = format!("{}://{}", if options.tls { "https" } else { "http" }, server.address());
        Ok(Self { shared, url, _server: server })
    }

    /// The panel's root, as in the chart's `panel.url`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The controller API's base, as in the cloud config's `api-url`.
    pub fn api_url(&self) -> String {
        format!("{}/api/internal/cluster-controller/v1", self.url)
    }

    /// Signs the panel's own certificate, and stands in for Let's Encrypt.
    pub fn authority(&self) -> &Authority {
        &self.shared.authority
    }

    /// Reads or changes the state behind the controller's back. HAProxy follows before this returns.
    #[expect(clippy::expect_used, reason = "only a test's own edit can get here")]
    pub fn edit<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let result = {
            let mut state = self.shared.state.lock();
            let result = edit(&mut state);
            state.finish_provisioning();
            result
        };
        self.shared.reload().expect("HAProxy cannot serve the edited state");
        result
    }

    /// Every load balancer, once HAProxy has caught up with it.
    pub fn load_balancers(&self) -> Vec<LoadBalancer> {
        self.edit(|state| state.load_balancers.values().cloned().collect())
    }

    /// The load balancer of the Service with this name, once HAProxy has caught up with it.
    pub fn load_balancer(&self, service: &str) -> Option<LoadBalancer> {
        self.edit(|state| state.load_balancer(service).cloned())
    }

    /// The calls since the last [`Self::clear_calls`], oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.traffic.lock().calls.values().cloned().collect()
    }

    /// Those of [`Self::calls`] that ask for a change, whether or not they got it.
    pub fn writes(&self) -> Vec<Call> {
        self.shared.traffic.lock().calls.values().filter(|call| call.route.is_write()).cloned().collect()
    }

    pub fn clear_calls(&self) {
        self.shared.traffic.lock().calls.clear();
    }

    /// [`Self::calls`] and [`Self::clear_calls`] in one, so that none is missed between the two.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.traffic.lock().calls).into_values().collect()
    }

    /// Moves the calls that have had a reply out of the log, so that a long run sees each once.
    pub fn take_answered_calls(&self) -> Vec<Call> {
        self.shared.traffic.lock().calls.extract_if(.., |_, call| call.status.is_some()).map(|(_, call)| call).collect()
    }

    /// Adds a fault. Of those that match a call, the one added first strikes.
    pub fn inject(&self, fault: impl Into<Fault>) {
        self.shared.traffic.lock().faults.push(fault.into());
    }

    /// The calls that [`Effect::HangThenLand`](crate::Effect::HangThenLand) or
    /// [`Effect::StatusThenLand`](crate::Effect::StatusThenLand) has held back and that have not landed, oldest first.
    pub fn late_calls(&self) -> Vec<Call> {
        self.shared.traffic.lock().late.iter().map(|(_, request)| request.call.clone()).collect()
    }

    /// Acts on the one of [`Self::late_calls`] with this index, so a test chooses their order. Returns the status that
    /// its caller never heard, once HAProxy has followed.
    pub fn land(&self, index: usize) -> Result<u16> {
        let (number, request) = {
            let late = &mut self.shared.traffic.lock().late;
            ensure!(index < late.len(), "only {} calls wait to land", late.len());
            late.remove(index)
        };
        let reply = self.shared.answer(&request);
        self.shared.reload()?;
        self.shared.note_handled(number);
        Ok(reply.status)
    }

    /// Lands all of [`Self::late_calls`], oldest first. It is an error if there is none.
    pub fn land_all(&self) -> Result<()> {
        self.land(0)?;
        while !self.late_calls().is_empty() {
            self.land(0)?;
        }
        Ok(())
    }

    /// Removes every fault, and lets go of the calls that wait on one.
    pub fn heal(&self) {
        let mut traffic = self.shared.traffic.lock();
        traffic.faults.clear();
        std::mem::take(&mut traffic.healed).cancel();
    }
}

impl Drop for Panel {
    fn drop(&mut self) {
        self.shared.fleet.lock().take();
        self.heal();
    }
}
