//! One AnnotationPolicy in one replica.

use std::{sync::Arc, time::Duration};

use hypervisor_core::backoff::Backoff;
use kube::{Api, ResourceExt, api::PostParams};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{
    Context, audit,
    loader::{Loader, Version},
    resource::{AnnotationPolicy, Audit, Problem, ReplicaStatus},
    roll::Members,
    status,
};
use crate::{engine::Engine, host::Module, watch::call};

/// A ConfigMap is often applied a moment after the policy that names it.
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), limit: Duration::from_secs(30) };
/// How long a starting replica waits for a policy that has never loaded.
const FIRST_LOAD_PATIENCE: Duration = Duration::from_secs(3);
const SHORTEST_AUDIT_PAUSE: Duration = Duration::from_secs(5);

/// Dropping it takes the policy out of force.
pub(super) struct Worker {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    context: Arc<Context>,
    loader: Arc<Loader>,
    name: String,
    object: watch::Sender<Arc<AnnotationPolicy>>,
    progress: watch::Sender<Progress>,
    audit: watch::Sender<Option<Audit>>,
    started: CancellationToken,
    /// Held while the engine is edited, since the task may run on for a moment after it is aborted.
    is_dropped: Mutex<bool>,
}

#[derive(Default)]
struct Progress {
    /// The last generation that was tried to the end.
    tried: i64,
    problem: Option<Problem>,
    running: Option<Version>,
}

impl Worker {
    pub fn start(context: Arc<Context>, loader: Arc<Loader>, members: Members, policy: AnnotationPolicy) -> Self {
        let shared = Arc::new(Shared {
            context,
            loader,
            name: policy.name_any(),
            object: watch::Sender::new(Arc::new(policy)),
            progress: watch::Sender::default(),
            audit: watch::Sender::default(),
            started: CancellationToken::new(),
            is_dropped: Mutex::new(false),
        });
        shared.context.metrics.policy_added(&shared.name);
        let (this, span) = (shared.clone(), tracing::info_span!("policy", name = shared.name));
        let work = async move {
            let _started = this.started.clone().drop_guard();
            tokio::join!(this.keep_loaded(), this.keep_audited(members.clone()), this.keep_reported(members));
        };
        Self { shared, _task: AbortOnDropHandle::new(tokio::spawn(work.instrument(span))) }
    }

    pub fn uid(&self) -> Option<String> {
        self.shared.object.borrow().uid()
    }

    pub fn update(&self, policy: AnnotationPolicy) {
        self.shared.object.send_replace(Arc::new(policy));
    }

    /// Ends once the replica need no longer wait for this policy before it serves.
    pub fn started(&self) -> impl Future<Output = ()> + use<> {
        self.shared.started.clone().cancelled_owned()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Shared { context, name, is_dropped, .. } = &*self.shared;
        *is_dropped.lock() = true;
        self.shared.edit_engine(|engine| engine.remove(name));
        context.metrics.policy_removed(name);
        tracing::info!(policy = name, "a policy was deleted");
    }
}

impl Shared {
    async fn keep_loaded(&self) {
        self.restore().await;
        let impatience = async {
            sleep(FIRST_LOAD_PATIENCE).await;
            self.started.cancel();
        };
        let generations = async {
            let mut objects = self.object.subscribe();
            loop {
                let policy = objects.borrow_and_update().clone();
                // A rollback must not wait for a registry that hangs.
                tokio::select! {
                    () = self.load(&policy) => {}
                    _ = objects.wait_for(|now| now.metadata.generation != policy.metadata.generation) => {}
                }
            }
        };
        tokio::join!(impatience, generations);
    }

    async fn restore(&self) {
        let policy = self.object.borrow().clone();
        loop {
            match self.loader.restore(&policy).await {
                Ok(None) => return,
                Ok(Some(Ok(version))) => return self.put_in_force(version),
                Ok(Some(Err(Problem { message, .. }))) => {
                    return tracing::warn!(problem = message, "cannot load the last good copy");
                }
                Err(error) if error.code == Some(403) => return,
                Err(error) => tracing::warn!(%error, "cannot read the last good copy"),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Tries one generation until it is in force or hopeless, and then waits for ever.
    async fn load(&self, policy: &AnnotationPolicy) {
        let generation = policy.metadata.generation.unwrap_or_default();
        for attempt in 0.. {
            let running =
                self.progress.borrow().running.as_ref().map(|version| (version.generation, version.module.clone()));
            let loaded = match running.unzip() {
                (Some(running), _) if running == generation => Ok(()),
                (_, module) => {
                    self.loader.load(policy, module.flatten()).await.map(|version| self.put_in_force(version))
                }
            };
            let problem = loaded.err();
            self.context.metrics.policy_ready(&self.name, problem.is_none());
            self.progress.send_if_modified(|progress| {
                let is_news = (progress.tried, &progress.problem) != (generation, &problem);
                if let Some(Problem { reason, message }) = problem.as_ref().filter(|_| is_news) {
                    tracing::warn!(generation, reason, problem = message, "cannot load a policy");
                }
                (progress.tried, progress.problem) = (generation, problem.clone());
                is_news
            });
            self.started.cancel();
            if !problem.is_some_and(|problem| problem.may_pass()) {
                return std::future::pending().await;
            }
            sleep(RETRY.delay(attempt, fastrand::f64())).await;
        }
    }

    fn put_in_force(&self, version: Version) {
        let is_dropped = self.is_dropped.lock();
        if !*is_dropped {
            self.edit_engine(|engine| engine.put(version.entry.clone()));
            tracing::info!(
                generation = version.generation,
                digest = version.module.as_ref().map(Module::sha256),
                "a policy is in force"
            );
            self.progress.send_modify(|progress| progress.running = Some(version));
        }
    }

    fn edit_engine(&self, edit: impl Fn(&mut Engine)) {
        self.context.engine.rcu(|engine| {
            let mut engine = Engine::clone(engine);
            edit(&mut engine);
            engine
        });
    }

    /// The first replica on the roll tries the running version on the Services that exist, whenever either changes.
    async fn keep_audited(&self, mut members: Members) {
        let (mut progress, mut facts) = (self.progress.subscribe(), self.context.facts.changes());
        loop {
            facts.mark_unchanged();
            let is_first = members.borrow_and_update().first() == Some(&self.context.replica);
            let running = progress.borrow_and_update().running.clone().filter(|_| is_first);
            let round = async {
                let Some((generation, policy)) =
                    running.as_ref().and_then(|own| Some((own.generation, own.entry.policy()?)))
                else {
                    self.audit.send_if_modified(|audit| audit.take().is_some());
                    return std::future::pending().await;
                };
                let began = Instant::now();
                let audited = audit::run(&self.context, policy, generation).await;
                if let Ok(audit) = &audited {
                    self.audit.send_replace(Some(audit.clone()));
                }
                // However busy the cluster, a policy is audited for no more than a twentieth of the time.
                sleep((began.elapsed() * 20).max(SHORTEST_AUDIT_PAUSE)).await;
                if audited.is_ok() {
                    let _ = facts.changed().await;
                }
            };
            tokio::select! {
                () = round => {}
                _ = progress.changed() => {}
                _ = members.changed() => {}
            }
        }
    }

    async fn keep_reported(&self, mut members: Members) {
        let (mut objects, mut progress, mut audit) =
            (self.object.subscribe(), self.progress.subscribe(), self.audit.subscribe());
        let api = Api::<AnnotationPolicy>::all(self.context.client.clone());
        loop {
            let mut policy = AnnotationPolicy::clone(&objects.borrow_and_update());
            let own = self.own_status(&progress.borrow_and_update());
            let wanted = status::merge(&policy, &own, &members.borrow_and_update(), audit.borrow_and_update().as_ref());
            if own.observed_generation > 0 && policy.status.as_ref() != Some(&wanted) {
                policy.status = Some(wanted);
                match call(api.replace_status(&self.name, &PostParams::default(), &policy)).await {
                    // The watch will bring the version that came between.
                    Err(error) if !error.is_conflict() && !error.is_not_found() => {
                        tracing::warn!(%error, "cannot write a policy's status");
                        sleep(Duration::from_secs(2)).await;
                        continue;
                    }
                    _ => {}
                }
            }
            tokio::select! {
                _ = objects.changed() => {}
                _ = progress.changed() => {}
                _ = members.changed() => {}
                _ = audit.changed() => {}
            }
        }
    }

    fn own_status(&self, Progress { tried, problem, running }: &Progress) -> ReplicaStatus {
        let module = running.as_ref().and_then(|version| version.entry.policy()).map(|policy| policy.module());
        let version = module.map(|module| module.metadata().version.clone());
        let built_in =
            self.context.engine.load().built_ins().get(&self.name).map(|module| module.metadata().version.clone());
        ReplicaStatus {
            name: self.context.replica.clone(),
            observed_generation: *tried,
            running_generation: running.as_ref().map(|version| version.generation),
            digest: module.map(|module| module.sha256().to_owned()),
            newer_built_in: built_in
                .filter(|built_in| version.as_ref().is_some_and(|own| status::is_newer(built_in, own))),
            problem: problem.clone(),
            version,
        }
    }
}
