//! Which replicas are alive. Each keeps an annotation of one Lease fresh, and strikes off those that have stopped.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use hypervisor_process::watch::{Event, Watcher};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::Context;
use crate::watch::{ApiError, call};

const LEASE: &str = "hypervisor-webhook-replicas";
const PREFIX: &str = "replicas.lb.hypervisor.io/";
const BEAT: Duration = Duration::from_secs(5);
/// Judged on the reader's clock alone, from when it last saw the annotation change.
const SILENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Members {
    /// The live replicas, this one included.
    pub names: BTreeSet<String>,
    /// Whether this replica's last heartbeat was written. If not, `names` may lack replicas, and the others may take
    /// this one for dead.
    pub is_current: bool,
}

pub(super) struct Membership {
    shared: Arc<Shared>,
    beating: AbortOnDropHandle<()>,
}

struct Shared {
    api: Api<Lease>,
    name: String,
    /// Each annotation's value, and since when it has had it.
    seen: Mutex<HashMap<String, (String, Instant)>>,
    members: watch::Sender<Members>,
}

impl Membership {
    pub async fn join(context: &Context) -> Self {
        let shared = Arc::new(Shared {
            api: Api::namespaced(context.client.clone(), &context.namespace),
            name: context.replica.clone(),
            seen: Mutex::default(),
            members: watch::Sender::new(Members { names: [context.replica.clone()].into(), is_current: false }),
        });
        let mut last = shared.beat(None).await;
        let this = shared.clone();
        let watcher =
            Watcher::namespaced::<Lease>(context.client.clone(), &context.metrics.watches, &context.namespace);
        let beating = tokio::spawn(async move {
            let watching = watcher.named(LEASE).follow(|event| {
                if let Event::Apply(lease) | Event::InitApply(lease) = event {
                    this.read(&lease);
                }
            });
            let beats = async {
                loop {
                    sleep(BEAT).await;
                    last = this.beat(last.take()).await;
                }
            };
            tokio::join!(watching, beats);
        });
        Self { shared, beating: AbortOnDropHandle::new(beating) }
    }

    pub fn members(&self) -> watch::Receiver<Members> {
        self.shared.members.subscribe()
    }

    pub async fn leave(self) {
        drop(self.beating);
        let gone = Map::from_iter([(self.shared.key(), Value::Null)]);
        let _ = timeout(Duration::from_secs(2), self.shared.write(gone)).await;
    }
}

impl Shared {
    /// Returns the failure, which is logged unless it is the same as `last`.
    async fn beat(&self, last: Option<ApiError>) -> Option<ApiError> {
        let mut changes = Map::new();
        if last.is_none() {
            let seen = self.seen.lock();
            let silent = seen.iter().filter(|(_, (_, since))| since.elapsed() > SILENCE);
            changes.extend(silent.map(|(key, _)| (key.clone(), Value::Null)));
        }
        changes.insert(self.key(), format!("{} {}", self.name, jiff::Timestamp::now()).into());
        let error = match self.write(changes).await {
            Ok(lease) => {
                if last.is_some() {
                    // The others could not write during the outage either.
                    self.seen.lock().clear();
                }
                self.read(&lease);
                self.set_current(true);
                return None;
            }
            Err(error) => error,
        };
        self.set_current(false);
        if last.as_ref() != Some(&error) {
            tracing::warn!(%error, "cannot tell the other replicas of this one; a policy's status may leave it out");
        }
        Some(error)
    }

    async fn write(&self, annotations: Map<String, Value>) -> Result<Lease, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"metadata": {"annotations": annotations}})));
        match call(self.api.patch(LEASE, &params, &patch)).await {
            Err(error) if error.is_not_found() => {}
            written => return written,
        }
        let empty = Lease { metadata: ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() }, spec: None };
        // RBAC can limit a create to one name only if it is made by an apply.
        call(self.api.patch(LEASE, &PatchParams::apply("hypervisor-webhook"), &Patch::Apply(empty))).await?;
        call(self.api.patch(LEASE, &params, &patch)).await
    }

    fn read(&self, lease: &Lease) {
        let mut seen = self.seen.lock();
        let mut before = std::mem::take(&mut *seen);
        for (key, value) in lease.annotations().iter().filter(|(key, _)| key.starts_with(PREFIX)) {
            let unchanged = before.remove(key).filter(|(old, _)| old == value);
            seen.insert(key.clone(), unchanged.unwrap_or_else(|| (value.clone(), Instant::now())));
        }
        let names = seen.values().filter_map(|(value, _)| Some(value.rsplit_once(' ')?.0.to_owned()));
        let now: BTreeSet<_> = names.chain([self.name.clone()]).collect();
        self.members.send_if_modified(|members| std::mem::replace(&mut members.names, now) != members.names);
    }

    fn set_current(&self, is_current: bool) {
        self.members.send_if_modified(|members| std::mem::replace(&mut members.is_current, is_current) != is_current);
    }

    /// A pod's name can be longer than a key may be.
    fn key(&self) -> String {
        format!("{PREFIX}{}", hex::encode(&Sha256::digest(&self.name)[..8]))
    }
}
