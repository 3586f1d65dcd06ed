//! What users, operators and bad luck do to the world.

use hypervisor_core::service::Status;
use hypervisor_core::{HostSet, Node, PROVIDER_ID_PREFIX};

use crate::api::{Change, Data, Secret};
use crate::manifest::{Edit, Manifest};
use crate::replica::{Flags, PANEL_TIMEOUT};
use crate::world::{Task, World};
use crate::{Millis, SECOND};

/// How long a leader that cannot renew its Lease goes on, and how long the other replica waits for it.
const RENEW_DEADLINE: Millis = 10 * SECOND;
const LEASE_DURATION: Millis = 15 * SECOND;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Creates a Service, unless there is one of that name.
    Create(&'static str, Manifest),
    Edit(&'static str, Edit),
    Delete(&'static str),
    StripFinalizer(&'static str),
    WipeConditions(&'static str),
    Node(u8, NodeState),
    /// Whether the Service has a ready pod.
    Pods(&'static str, bool),
    Secret(Secret),

    /// The leader shuts down and releases its Lease. The other replica, which has these flags, takes over.
    Restart(Flags),
    /// The leader is killed after this many more actions.
    Crash(u32),
    /// The leader loses the API server, but not the panel.
    Partition,

    /// From now on watches take this long.
    WatchLag(Millis),
    /// The watches break, and the leader lists again.
    Relist,
    /// The API server comes back with no data, for this long.
    EmptyApi(Millis),
    Snapshot,
    /// etcd is put back to the last snapshot.
    Restore {
        leader_survives: bool,
    },
    NextStatusWrite(StatusFault),

    NextPanelWrite(WriteFault),
    Outage(Outage, Millis),
    /// Somebody changes a Service's load balancer in the panel.
    Tamper(&'static str, Tampering),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    NotReady,
    Excluded,
    NoProviderId,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusFault {
    Fails,
    ReplyLost,
    /// It takes this long to arrive.
    Slow(Millis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFault {
    /// It is carried out and answered after this long, which is within the timeout.
    Slow(Millis),
    ReplyLost,
    /// It times out and never lands.
    Lost,
    /// The controller gets a 504 or gives up after `fails_after`, and the write lands `lands_after` that.
    Late {
        fails_after: Millis,
        lands_after: Millis,
    },
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    PanelDown,
    Throttled,
    /// Calls wait for the rate limit.
    Congested,
    NotFoundEverywhere,
    NotFoundOnLoadBalancers,
    NoFreeAddress,
    AccountApi,
    EndpointSlices,
    Secrets,
    /// Every call to the API server fails.
    ApiServer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tampering {
    Delete,
    Hosts,
    Ports,
    /// The panel does not show these two, so only the periodic resend repairs them.
    Settings,
    Splits,
    Status(&'static str),
}

impl World {
    pub fn apply(&mut self, event: Event) {
        self.log(|| format!("* {event:?}"));
        self.steps += 1;
        match event {
            Event::Create(name, manifest) if !self.api.data.services.contains_key(name) => {
                self.api.apply(name, manifest);
            }
            Event::Create(..) => {}
            Event::Edit(name, edit) => self.edit(name, edit),
            Event::Delete(name) => {
                self.ledger.asked_to_delete.extend(self.uid_of(name));
                self.api.update(name, |service| service.deleting = true);
            }
            Event::StripFinalizer(name) => {
                self.unmark(name);
                self.api.update(name, |service| service.status.has_finalizer = false);
            }
            Event::WipeConditions(name) => {
                self.unmark(name);
                self.api.update(name, |service| {
                    let Status { has_finalizer, ingress, .. } = std::mem::take(&mut service.status);
                    service.status = Status { has_finalizer, ingress, ..Status::default() };
                });
                self.lose_records(self.uid_of(name).into_iter().collect());
            }
            Event::Node(number, state) => self.set_node(number, state),
            Event::Pods(name, true) => drop(self.api.data.ready.insert(name)),
            Event::Pods(name, false) => drop(self.api.data.ready.remove(name)),
            Event::Secret(secret) => {
                self.api.data.secret = secret;
                self.api.changes.push(Change::Secret(secret));
            }

            Event::Restart(flags) => {
                self.flags = flags;
                self.stop_leader(SECOND, true);
            }
            Event::Crash(0) => self.crash(),
            Event::Crash(actions) => self.crash_after = Some(actions),
            Event::Partition => {
                if let Some(leader) = self.leader.as_mut().filter(|leader| leader.flags.leader_elect) {
                    leader.is_cut_off = true;
                    let pid = leader.pid;
                    self.later(RENEW_DEADLINE, Task::Exit { pid });
                }
            }

            Event::WatchLag(lag) => self.watch_lag = lag,
            Event::Relist => self.relist(),
            Event::EmptyApi(time) => self.empty_api(time),
            Event::Snapshot => self.api.snapshot = Some(self.api.data.clone()),
            Event::Restore { leader_survives } => self.restore(leader_survives),
            Event::NextStatusWrite(fault) => self.status_faults.push_back(fault),
            Event::NextPanelWrite(fault) => self.write_faults.push_back(fault),
            Event::Outage(outage, time) => self.start_outage(outage, time),
            Event::Tamper(name, tampering) => self.tamper(name, tampering),
        }
        self.react();
    }

    pub fn crash(&mut self) {
        self.stop_leader(if self.flags.leader_elect { LEASE_DURATION } else { SECOND }, false);
    }

    pub fn uid_of(&self, name: &str) -> Option<String> {
        self.api.data.services.get(name).map(|object| object.service.id.uid.clone())
    }

    fn edit(&mut self, name: &'static str, edit: Edit) {
        let Some(old) = self.api.data.services.get(name) else { return };
        let manifest = Manifest::clone(&old.manifest).with(edit);
        if !manifest.is_load_balancer() {
            self.ledger.asked_to_delete.insert(old.service.id.uid.clone());
        }
        self.api.apply(name, manifest);
    }

    fn set_node(&mut self, number: u8, state: NodeState) {
        let node = Node {
            provider_id: (state != NodeState::NoProviderId).then(|| format!("{PROVIDER_ID_PREFIX}{number}")),
            ready: state != NodeState::NotReady,
            excluded: state == NodeState::Excluded,
        };
        match state {
            NodeState::Gone => self.api.data.nodes.remove(&number),
            _ => self.api.data.nodes.insert(number, node),
        };
        self.api.changes.push(Change::Nodes(self.api.nodes()));
    }

    /// Somebody takes our marks off a Service, so only a process that has seen them can know of its load balancer.
    fn unmark(&mut self, name: &str) {
        if let Some(uid) = self.uid_of(name) {
            self.ledger.known_only_to.entry(uid).or_insert(self.leader.as_ref().map(|leader| leader.pid));
        }
    }

    /// The record cannot tell of a write that is under way when the record is lost, so the model lets those land first.
    fn lose_records(&mut self, uids: Vec<String>) {
        self.land_all();
        self.ledger.lost_record.extend(uids.clone());
        self.ledger.tampered.extend(uids);
    }

    fn empty_api(&mut self, time: Millis) {
        self.start_outage(Outage::ApiServer, time);
        self.later(time, Task::Relist);
        let nothing = Data { services: [].into(), nodes: [].into(), ready: [].into(), secret: Secret::Missing };
        if let Some(leader) = self.leader.as_mut().filter(|leader| !leader.is_cut_off) {
            leader.list(&nothing);
            self.rewind();
        }
    }

    fn restore(&mut self, leader_survives: bool) {
        let Some(snapshot) = self.api.snapshot.clone() else { return };
        let can_notice =
            self.leader.as_ref().is_some_and(|leader| !leader.is_cut_off) && !self.is_out(Outage::ApiServer);
        // With no election there is no Lease to tell a new process of the restore.
        if !self.flags.leader_elect {
            return;
        }
        self.land_all();
        let uids: Vec<_> = self.panel.balancers.iter().map(|balancer| balancer.uid.clone()).collect();
        self.lose_records(uids.clone());
        self.ledger.tampered.extend(snapshot.services.values().map(|object| object.service.id.uid.clone()));
        self.api.data = snapshot;
        self.restores += 1;
        self.is_lease_released = false;
        let survivor = self.leader.as_ref().filter(|_| leader_survives && can_notice).map(|leader| leader.pid);
        for uid in uids {
            self.ledger.known_only_to.entry(uid).or_insert(survivor);
        }
        if survivor.is_some() {
            self.relist();
            self.rewind();
        } else {
            self.crash();
        }
    }

    /// The leader sees resource versions run backwards.
    fn rewind(&mut self) {
        self.epoch += 1;
        if let Some(leader) = &mut self.leader {
            let triggers = leader.controller.start_epoch(self.epoch.to_string());
            leader.enqueue(triggers);
        }
    }

    fn start_outage(&mut self, outage: Outage, time: Millis) {
        // A witness cannot expose 404s that stop and start again within one lookup.
        if matches!(outage, Outage::NotFoundEverywhere | Outage::NotFoundOnLoadBalancers) {
            let ends = [Outage::NotFoundEverywhere, Outage::NotFoundOnLoadBalancers].map(|own| self.outages.get(&own));
            if ends.into_iter().flatten().any(|end| self.now < end + 3 * PANEL_TIMEOUT) {
                return;
            }
        }
        let end = self.outages.entry(outage).or_default();
        *end = (*end).max(self.now + time);
    }

    fn tamper(&mut self, name: &str, tampering: Tampering) {
        let Some(uid) = self.uid_of(name) else { return };
        let Some(index) = self.panel.balancers.iter().position(|balancer| balancer.uid == uid) else { return };
        self.ledger.tampered.insert(uid);
        let balancer = &mut self.panel.balancers[index];
        match tampering {
            Tampering::Delete => drop(self.panel.balancers.remove(index)),
            Tampering::Hosts => balancer.hosts = HostSet::new([format!("{PROVIDER_ID_PREFIX}stranger")].into()),
            Tampering::Ports => drop(balancer.ports.insert(80, 1)),
            Tampering::Settings => drop(balancer.keys.remove("source-ranges")),
            Tampering::Splits => balancer.splits.clear(),
            Tampering::Status(status) => balancer.status = status,
        }
    }
}
