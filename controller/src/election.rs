//! Leader election on a Lease, by the rules of client-go, so that the stock controller can be a candidate too.

use std::sync::Arc;
use std::time::Duration;

use hypervisor_process::LEASE_IDENTITY_PREFIX;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use crate::cluster::{ApiError, within};
use crate::flags::ElectionFlags;
use crate::metrics::Metrics;

/// Names a run of our own leaders, each of which released the Lease to the next. A record from another epoch says nothing
/// sure of what the panel now holds. It is written together with the takeover, so no crash can lose that news.
const EPOCH: &str = "lb.hypervisor.io/epoch";

/// `leaseTransitions` at our last takeover. It gives away a foreign leader who has since released the Lease.
const TRANSITIONS: &str = "lb.hypervisor.io/transitions";

pub struct Election {
    api: Api<Lease>,
    flags: ElectionFlags,
    identity: String,
    metrics: Metrics,
    /// The Lease as last read or written, and when its spec was first seen that way.
    seen: Option<(Lease, Instant)>,
}

/// The right to write.
#[derive(Clone)]
pub struct Term {
    /// Whether one of our own leaders still held the Lease. It has crashed, or etcd has been restored.
    pub is_recovery: bool,
    /// Is told when the Lease turns out to be older than we left it, which only a restore of etcd does.
    pub restored: Arc<Notify>,
    epoch: Arc<Mutex<String>>,
    ends: Arc<Mutex<Option<Instant>>>,
}

impl Term {
    fn new(epoch: String, ends: Option<Instant>) -> Self {
        Self {
            is_recovery: false,
            restored: Arc::default(),
            epoch: Arc::new(Mutex::new(epoch)),
            ends: Arc::new(Mutex::new(ends)),
        }
    }

    pub fn epoch(&self) -> String {
        self.epoch.lock().clone()
    }

    /// The Lease gets it when it is next renewed or released.
    pub fn set_epoch(&self, epoch: String) {
        *self.epoch.lock() = epoch;
    }

    /// A process that was frozen may resume in the middle of a pass, before the election has had its turn.
    pub fn is_over(&self) -> bool {
        self.ends.lock().is_some_and(|end| end <= Instant::now())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("lost the Lease to {0:?}; exiting so that only one controller writes")]
    Taken(String),
    #[error("could not renew the Lease within {0:?}; exiting so that only one controller writes. Check the API server")]
    Expired(Duration),
}

impl Election {
    pub fn new(client: kube::Client, flags: ElectionFlags, metrics: Metrics) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{LEASE_IDENTITY_PREFIX}{host}_{}", uuid::Uuid::new_v4());
        Self { api: Api::namespaced(client, &flags.lease_namespace), flags, identity, metrics, seen: None }
    }

    /// Reads the Lease.
    pub async fn observe(&mut self) -> Result<(), ApiError> {
        let read = self.api.get_opt(&self.flags.lease_name);
        let lease = within(self.flags.renew_deadline / 2, "read the Lease", read).await?;
        let before = self.seen.take();
        let new_holder = lease.as_ref().map(holder).filter(|now| Some(*now) != before.as_ref().map(|(l, _)| holder(l)));
        match new_holder {
            Some(holder) if is_foreign(holder) => warn!(holder, "another kind of controller holds the Lease"),
            Some(holder) if !holder.is_empty() && holder != self.identity => info!(holder, "standing by"),
            _ => {}
        }
        self.metrics.foreign_leader.set(lease.as_ref().map(holder).is_some_and(is_foreign).into());
        self.seen = lease.map(|lease| {
            let since = before.filter(|(old, _)| old.spec == lease.spec).map_or_else(Instant::now, |(_, since)| since);
            (lease, since)
        });
        Ok(())
    }

    /// Who held the Lease when it was last read, if anybody did.
    pub fn holder(&self) -> Option<&str> {
        self.seen.as_ref().map(|(lease, _)| holder(lease)).filter(|holder| !holder.is_empty())
    }

    /// The term that a takeover would start, for a dry run. A leader of ours is taken to release the Lease.
    pub fn prospect(&self) -> Term {
        Term::new(self.seen.as_ref().and_then(|(lease, _)| own_epoch(lease)).unwrap_or_else(new_epoch), None)
    }

    /// Waits until this process leads. `standing_by` is called whenever another is found to.
    pub async fn acquire(&mut self, standing_by: impl Fn()) -> Term {
        loop {
            match self.try_acquire().await {
                Ok(Some(term)) => {
                    info!(identity = self.identity, epoch = term.epoch(), "leading");
                    self.metrics.foreign_leader.set(0);
                    return term;
                }
                Ok(None) => standing_by(),
                Err(error) if error.is_conflict() => {}
                Err(error) => warn!(%error, "cannot take part in the election"),
            }
            sleep(self.flags.retry_period.mul_f64(1.0 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn try_acquire(&mut self) -> Result<Option<Term>, ApiError> {
        self.observe().await?;
        // Expiry is judged on our own clock alone, since the holder's may differ.
        let taken = |(lease, since): &(Lease, Instant)| {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or_default();
            let live = since.elapsed() < Duration::from_secs(seconds.try_into().unwrap_or_default());
            live && !holder(lease).is_empty() && holder(lease) != self.identity
        };
        if self.seen.as_ref().is_some_and(taken) {
            return Ok(None);
        }

        let old = self.seen.as_ref().map(|(lease, _)| lease);
        let (epoch, transitions) = (next_epoch(old), old.map_or(0, |old| transitions(old).saturating_add(1)));
        let is_recovery = old.is_some_and(|old| holder(old).starts_with(LEASE_IDENTITY_PREFIX));
        let mut lease = old.cloned().unwrap_or_else(|| Lease {
            metadata: ObjectMeta { name: Some(self.flags.lease_name.clone()), ..ObjectMeta::default() },
            spec: None,
        });
        lease.annotations_mut().extend([(EPOCH.into(), epoch.clone()), (TRANSITIONS.into(), transitions.to_string())]);
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            // Rounded up, since a shorter time could let a candidate in before our deadline.
            lease_duration_seconds: self.flags.lease_duration.as_millis().div_ceil(1000).try_into().ok(),
            acquire_time: Some(now()),
            renew_time: Some(now()),
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        });
        let ends = Instant::now() + self.flags.renew_deadline;
        self.write(lease).await?;
        Ok(Some(Term { is_recovery, ..Term::new(epoch, Some(ends)) }))
    }

    /// Renews the Lease for as long as that works.
    pub async fn hold(&mut self, term: &Term) -> Lost {
        loop {
            let ends = term.ends.lock().unwrap_or_else(Instant::now);
            let attempt = async {
                sleep(self.flags.retry_period).await;
                // Counted from before the call, which is no later than when a candidate can see its effect.
                (Instant::now(), self.edit_own(Some(term), |spec| spec.renew_time = Some(now())).await)
            };
            match timeout_at(ends, attempt).await {
                Ok((started, Ok(true))) if started < ends => {
                    *term.ends.lock() = Some(started + self.flags.renew_deadline);
                }
                Ok((_, Ok(false))) => {
                    return Lost::Taken(self.seen.as_ref().map_or("", |(lease, _)| holder(lease)).to_owned());
                }
                Ok((_, Err(error))) => warn!(%error, "cannot renew the Lease"),
                Ok(_) | Err(_) => return Lost::Expired(self.flags.renew_deadline),
            }
        }
    }

    /// Frees the Lease for the next candidate. Nothing may be writing any more.
    pub async fn release(&mut self, term: Option<&Term>) {
        let free = |spec: &mut LeaseSpec| {
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
        };
        match self.edit_own(term, free).await {
            Ok(true) => info!("released the Lease"),
            Ok(false) => {}
            Err(error) => warn!(%error, "cannot release the Lease; the next leader will wait for it to expire"),
        }
    }

    /// Edits the Lease if it is ours, and says whether it was.
    async fn edit_own(&mut self, term: Option<&Term>, edit: impl Fn(&mut LeaseSpec)) -> Result<bool, ApiError> {
        let mut reread = false;
        loop {
            let Some((mut lease, _)) = self.seen.clone().filter(|(lease, _)| holder(lease) == self.identity) else {
                return Ok(false);
            };
            let renewed = renew_time(&lease);
            if let Some(term) = term {
                lease.annotations_mut().insert(EPOCH.into(), term.epoch());
            }
            edit(lease.spec.get_or_insert_default());
            match self.write(lease).await {
                Err(error) if !reread && (error.is_conflict() || error.is_not_found()) => self.observe().await?,
                result => return result.map(|()| true),
            }
            reread = true;
            let is_older = self.seen.as_ref().is_some_and(|(stored, _)| renew_time(stored) < renewed);
            if is_older && let Some(term) = term {
                term.restored.notify_one();
            }
        }
    }

    async fn write(&mut self, lease: Lease) -> Result<(), ApiError> {
        let (params, limit) = (PostParams::default(), self.flags.renew_deadline / 2);
        let written = if lease.metadata.resource_version.is_some() {
            within(limit, "update the Lease", self.api.replace(&self.flags.lease_name, &params, &lease)).await?
        } else {
            within(limit, "create the Lease", self.api.create(&params, &lease)).await?
        };
        self.seen = Some((written, Instant::now()));
        Ok(())
    }
}

/// The epoch goes on only if the last leader was ours and released the Lease. One that is still held tells of a crash,
/// or of a restore of etcd, whose snapshot has it held.
fn next_epoch(lease: Option<&Lease>) -> String {
    lease.filter(|lease| holder(lease).is_empty()).and_then(own_epoch).unwrap_or_else(new_epoch)
}

/// The Lease's epoch, if nobody but us has led since it began.
fn own_epoch(lease: &Lease) -> Option<String> {
    let is_unbroken = lease.annotations().get(TRANSITIONS) == Some(&transitions(lease).to_string());
    if is_foreign(holder(lease)) || !is_unbroken {
        return None;
    }
    lease.annotations().get(EPOCH).cloned()
}

pub fn new_epoch() -> String {
    format!("{:08x}", fastrand::u32(..))
}

fn renew_time(lease: &Lease) -> Option<jiff::Timestamp> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn transitions(lease: &Lease) -> i32 {
    lease.spec.as_ref().and_then(|spec| spec.lease_transitions).unwrap_or_default()
}

pub fn is_foreign(holder: &str) -> bool {
    !holder.is_empty() && !holder.starts_with(LEASE_IDENTITY_PREFIX)
}

fn now() -> MicroTime {
    MicroTime(jiff::Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_epoch_goes_on_only_after_a_clean_release_by_one_of_ours() {
        for (case, holder, transitions, goes_on) in [
            ("one of ours crashed", "hypervisor-ccm/a_1", 3, false),
            ("one of ours released it", "", 3, true),
            ("the stock controller holds it", "node-1_2", 4, false),
            ("it was handed over by hand", "node-1_2", 3, false),
            ("a foreign controller released it", "", 4, false),
        ] {
            let lease = serde_json::from_value(serde_json::json!({
                "metadata": {"annotations": {EPOCH: "old", TRANSITIONS: "3"}},
                "spec": {"holderIdentity": holder, "leaseTransitions": transitions},
            }));
            assert_eq!(next_epoch(Some(&lease.unwrap())) == "old", goes_on, "{case}");
        }
    }
}
