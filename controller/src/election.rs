//! Leader election on a Lease, by the rules of client-go, so that the stock controller can be a candidate too.

use std::sync::Arc;
use std::time::Duration;

use hypervisor_process::LEASE_IDENTITY_PREFIX;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use crate::cluster::{ApiError, within};
use crate::flags::ElectionFlags;
use crate::metrics::Metrics;

/// Names an unbroken run of our own leaders. A record from another epoch says nothing of what the panel now holds.
/// It is written together with the takeover, so no crash can lose the news that somebody else has led.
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
    pub epoch: String,
    ends: Arc<Mutex<Option<Instant>>>,
}

impl Term {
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

    /// The term that a takeover would start, for a dry run.
    pub fn prospect(&self) -> Term {
        Term { epoch: next_epoch(self.seen.as_ref().map(|(lease, _)| lease)), ends: Arc::default() }
    }

    /// Waits until this process leads. `standing_by` is called whenever another is found to.
    pub async fn acquire(&mut self, standing_by: impl Fn()) -> Term {
        loop {
            match self.try_acquire().await {
                Ok(Some(term)) => {
                    info!(identity = self.identity, epoch = term.epoch, "leading");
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
        Ok(Some(Term { epoch, ends: Arc::new(Mutex::new(Some(ends))) }))
    }

    /// Renews the Lease for as long as that works.
    pub async fn hold(&mut self, term: &Term) -> Lost {
        loop {
            let ends = term.ends.lock().unwrap_or_else(Instant::now);
            let attempt = async {
                sleep(self.flags.retry_period).await;
                // Counted from before the call, which is no later than when a candidate can see its effect.
                (Instant::now(), self.renew().await)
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
    pub async fn release(&mut self) {
        let free = |spec: &mut LeaseSpec| {
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
        };
        match self.edit_own(free).await {
            Ok(true) => info!("released the Lease"),
            Ok(false) => {}
            Err(error) => warn!(%error, "cannot release the Lease; the next leader will wait for it to expire"),
        }
    }

    async fn renew(&mut self) -> Result<bool, ApiError> {
        self.edit_own(|spec| spec.renew_time = Some(now())).await
    }

    /// Edits the Lease if it is ours, and says whether it was.
    async fn edit_own(&mut self, edit: impl Fn(&mut LeaseSpec)) -> Result<bool, ApiError> {
        let mut reread = false;
        loop {
            let Some((mut lease, _)) = self.seen.clone().filter(|(lease, _)| holder(lease) == self.identity) else {
                return Ok(false);
            };
            edit(lease.spec.get_or_insert_default());
            match self.write(lease).await {
                Err(error) if !reread && (error.is_conflict() || error.is_not_found()) => self.observe().await?,
                result => return result.map(|()| true),
            }
            reread = true;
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

/// The epoch goes on only if nobody but us has led since it began.
fn next_epoch(lease: Option<&Lease>) -> String {
    lease
        .filter(|lease| !is_foreign(holder(lease)))
        .filter(|lease| lease.annotations().get(TRANSITIONS) == Some(&transitions(lease).to_string()))
        .and_then(|lease| lease.annotations().get(EPOCH).cloned())
        .unwrap_or_else(|| format!("{:08x}", fastrand::u32(..)))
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
    fn the_epoch_changes_whenever_a_foreign_controller_may_have_led() {
        for (case, holder, transitions, goes_on) in [
            ("one of ours crashed", "hypervisor-ccm/a_1", 3, true),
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
