//! Keeps the newest loadable generation of one AnnotationPolicy in force in this replica.

use std::{sync::Arc, time::Duration};

use hypervisor_core::backoff::Backoff;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{
    Context, audit,
    crd_check::CrdCheck,
    loader::{Loaded, Loader, Version},
    observed::Observed,
    problem::NOT_RESTORED,
    replicas::Members,
    report,
    status::FAILS_CLOSED,
};
use crate::{
    crd::{Audit, Mode, Problem, StaleException},
    engine::{Engine, Entry},
    host::Module,
};

/// A ConfigMap is often applied a moment after the policy that names it.
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), limit: Duration::from_secs(30) };
/// How long a starting replica waits for a policy's source.
const SOURCE_PATIENCE: Duration = Duration::from_secs(3);
/// How much longer it waits rather than fail closed. Meanwhile the other replicas answer.
const FAIL_CLOSED_PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it takes the policy out of force.
pub(super) struct Worker {
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

/// What the loading, the audit and the reporting of one policy share.
pub(super) struct State {
    pub context: Arc<Context>,
    pub name: String,
    pub object: watch::Sender<Arc<Observed>>,
    pub progress: watch::Sender<Progress>,
    pub audit: watch::Sender<Option<Audit>>,
    pub crd: CrdCheck,
    loader: Arc<Loader>,
    started: CancellationToken,
    /// Held while the engine is edited, since the task may run on for a moment after it is aborted.
    is_dropped: Mutex<bool>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The last generation that was tried to the end.
    pub tried: i64,
    pub problem: Option<Problem>,
    pub running: Option<Version>,
    /// Nothing runs, and an [`Entry::unavailable`] stands in.
    fails_closed: bool,
}

impl Worker {
    pub fn start(
        context: Arc<Context>,
        loader: Arc<Loader>,
        members: watch::Receiver<Members>,
        crd: CrdCheck,
        observed: Observed,
    ) -> Self {
        let state = Arc::new(State {
            context,
            name: observed.policy.name_any(),
            object: watch::Sender::new(Arc::new(observed)),
            progress: watch::Sender::default(),
            audit: watch::Sender::default(),
            crd,
            loader,
            started: CancellationToken::new(),
            is_dropped: Mutex::new(false),
        });
        state.context.metrics.policy_added(&state.name);
        let (this, span) = (state.clone(), tracing::info_span!("policy", name = state.name));
        let work = async move {
            let _started = this.started.clone().drop_guard();
            let audits = audit::keep_current(&this, members.clone());
            tokio::join!(this.keep_loaded(), audits, report::keep_current(&this, members));
        };
        Self { state, _task: AbortOnDropHandle::new(tokio::spawn(work.instrument(span))) }
    }

    pub fn uid(&self) -> Option<String> {
        self.state.object.borrow().policy.uid()
    }

    pub fn update(&self, observed: Observed) {
        self.state.object.send_replace(Arc::new(observed));
    }

    /// Ends once the replica need no longer wait for this policy before it serves.
    pub fn started(&self) -> impl Future<Output = ()> + use<> {
        self.state.started.clone().cancelled_owned()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let State { context, name, is_dropped, .. } = &*self.state;
        *is_dropped.lock() = true;
        edit(context, |engine| engine.remove(name));
        context.metrics.policy_removed(name);
        tracing::info!(policy = name, "a policy was deleted");
    }
}

impl State {
    async fn keep_loaded(&self) {
        let first = self.object.borrow().clone();
        if first.versions_run().next().is_some() {
            self.fail_closed(&first);
        }
        let mut restore_problem = self.restore(&first).await;
        let generations = async {
            let mut objects = self.object.subscribe();
            loop {
                let observed = objects.borrow_and_update().clone();
                self.crd.check_soon();
                if self.progress.borrow().fails_closed {
                    self.fail_closed(&observed);
                }
                // A rollback must not wait for a registry that hangs.
                tokio::select! {
                    () = self.keep_trying(&observed, &mut restore_problem) => {}
                    _ = objects.wait_for(|now| now.generation() != observed.generation()) => {}
                }
            }
        };
        tokio::join!(self.lose_patience(), generations);
    }

    async fn lose_patience(&self) {
        sleep(SOURCE_PATIENCE).await;
        let _ = timeout(FAIL_CLOSED_PATIENCE, self.progress.subscribe().wait_for(|now| !now.fails_closed)).await;
        self.started.cancel();
    }

    /// Tries one generation until it is in force or hopeless, and then waits for ever.
    async fn keep_trying(&self, observed: &Observed, restore_problem: &mut Option<Problem>) {
        let may_restore = |problem: &Option<Problem>| problem.as_ref().is_some_and(|own| own.reason == NOT_RESTORED);
        for attempt in 0.. {
            let load_problem = self.load(observed).await.err();
            if self.progress.borrow().running.is_some() {
                *restore_problem = None;
            } else if !may_restore(restore_problem) {
                self.stop_failing_closed();
            }
            let mut problem = load_problem.map(|problem| with_restore_problem(problem, restore_problem.as_ref()));
            if let Some(problem) = &mut problem
                && self.progress.borrow().fails_closed
            {
                problem.message += FAILS_CLOSED;
            }
            self.record(observed.generation(), problem.as_ref());
            if !self.progress.borrow().fails_closed {
                self.started.cancel();
            }
            if !problem.is_some_and(|problem| problem.may_pass()) {
                break;
            }
            sleep(RETRY.delay(attempt, fastrand::f64())).await;
            if may_restore(restore_problem) {
                *restore_problem = self.restore(observed).await;
            }
        }
        std::future::pending::<()>().await;
    }

    async fn restore(&self, observed: &Observed) -> Option<Problem> {
        match self.loader.restore(observed).await {
            Ok(Some(version)) => self.put_in_force(version),
            Ok(None) => {}
            Err(problem) => {
                tracing::warn!(reason = problem.reason, problem = problem.message, "cannot restore a policy");
                return Some(problem);
            }
        }
        None
    }

    async fn load(&self, observed: &Observed) -> Result<(), Problem> {
        let running = self.progress.borrow().running.clone();
        if running.as_ref().is_some_and(|version| version.generation == observed.generation()) {
            return Ok(());
        }
        match self.loader.load(observed.clone(), &self.object, running.and_then(|version| version.module)).await? {
            Loaded::Whole(version) => {
                self.put_in_force(version);
                Ok(())
            }
            Loaded::WithEarlierModule(version, problem) => {
                if !self.has_recorded(observed.generation(), Some(&problem)) {
                    self.put_in_force(version);
                }
                Err(problem)
            }
        }
    }

    fn has_recorded(&self, generation: i64, problem: Option<&Problem>) -> bool {
        let progress = self.progress.borrow();
        progress.tried == generation && progress.problem.as_ref() == problem
    }

    fn record(&self, generation: i64, problem: Option<&Problem>) {
        if self.has_recorded(generation, problem) {
            return;
        }
        if let Some(Problem { reason, message }) = problem {
            tracing::warn!(generation, reason, problem = message, "cannot load a policy");
        }
        self.context.metrics.policy_ready(&self.name, problem.is_none());
        self.progress.send_modify(|progress| {
            progress.tried = generation;
            progress.problem = problem.cloned();
        });
    }

    fn put_in_force(&self, version: Version) {
        self.edit_engine(|engine| engine.put(version.entry.clone()));
        let digest = version.module.as_ref().map(Module::sha256);
        tracing::info!(generation = version.generation, digest, key = version.signed_by, "a policy is in force");
        self.progress.send_modify(|progress| {
            progress.running = Some(version);
            progress.fails_closed = false;
        });
    }

    /// A policy that has run and that enforces is not skipped merely because its copy cannot be read just now. It is
    /// skipped only once the copy is known to be missing or is refused.
    fn fail_closed(&self, Observed { policy, unreadable }: &Observed) {
        let stand_in = Entry::unavailable(&self.name, &policy.spec, self.context.engine.load().built_ins());
        match stand_in {
            Ok(entry) if policy.spec.mode == Mode::Enforce && unreadable.is_none() => {
                self.edit_engine(|engine| engine.put(entry.clone()));
                self.progress.send_modify(|progress| progress.fails_closed = true);
            }
            _ => self.stop_failing_closed(),
        }
    }

    fn stop_failing_closed(&self) {
        if self.progress.send_if_modified(|progress| std::mem::take(&mut progress.fails_closed)) {
            self.edit_engine(|engine| engine.remove(&self.name));
        }
    }

    /// Sets the gauge, unless the policy is gone and its series with it.
    pub fn count_stale_exceptions(&self, stale: &[StaleException]) {
        let is_dropped = self.is_dropped.lock();
        if !*is_dropped {
            self.context.metrics.stale_exceptions(&self.name, stale);
        }
    }

    fn edit_engine(&self, change: impl Fn(&mut Engine)) {
        let is_dropped = self.is_dropped.lock();
        if !*is_dropped {
            edit(&self.context, change);
        }
    }
}

fn edit(context: &Context, change: impl Fn(&mut Engine)) {
    context.engine.rcu(|engine| {
        let mut engine = Engine::clone(engine);
        change(&mut engine);
        engine
    });
}

/// Tells both why the newest generation does not run and why no earlier one does.
fn with_restore_problem(load: Problem, restore: Option<&Problem>) -> Problem {
    match restore {
        None => load,
        Some(restore) if restore.reason == NOT_RESTORED => restore.clone(),
        Some(restore) => Problem { message: format!("{}; and {}", load.message, restore.message), ..load },
    }
}
