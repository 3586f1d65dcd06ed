//! Turns one generation of an AnnotationPolicy into an entry for the engine: fetch, compile, keep a copy.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use tokio::{
    sync::{Semaphore, watch},
    time::sleep,
};

use super::{
    Context,
    last_good::{LastGoodCopy, Reading, StoredModule},
    observed::Observed,
    problem::{COMPILER_FAILED, INVALID_SPEC, NOT_RESTORED, NOT_STORED, UNAVAILABLE},
};
use crate::{
    crd::{AnnotationPolicySpec, Mode, ModuleSource, OciSource, Problem},
    engine::{Entry, PolicyError, RuleEvaluator},
    host::{LoadError, Module},
    store::{Objects, Verified, registry::Keychain},
    watch::call,
};

/// Two, so that one module that compiles slowly holds up no other.
const COMPILERS: usize = 2;
/// How long our watch may be behind a replica that has just stored a copy.
const WATCH_LAG: Duration = Duration::from_secs(2);

pub(super) struct Loader {
    context: Arc<Context>,
    compilers: Arc<Semaphore>,
    evaluator: Arc<RuleEvaluator>,
}

/// A generation that is ready to be put in force.
#[derive(Clone)]
pub(super) struct Version {
    pub generation: i64,
    pub entry: Entry,
    /// Absent for a built-in.
    pub module: Option<Module>,
    pub signed_by: Option<String>,
}

pub(super) enum Loaded {
    Whole(Version),
    /// The source did not answer, so this is the earlier generation's module under the new mode and settings. A policy
    /// that misbehaves must be able to go to `Warn` while its registry is down.
    WithEarlierModule(Version, Problem),
}

impl Loader {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, compilers: Arc::new(Semaphore::new(COMPILERS)), evaluator: Arc::default() }
    }

    /// The last version that loaded, if any has. The problem's reason is [`NOT_RESTORED`] if trying again may help.
    pub async fn restore(&self, observed: &Observed) -> Result<Option<Version>, Problem> {
        let not_restored =
            |cause: String| Problem::new(NOT_RESTORED, format!("cannot load the last good copy: {cause}"));
        let refused =
            |Problem { reason, message }| Problem::new(&reason, format!("the last good copy is refused: {message}"));

        let reading = Reading::take(&self.context, &observed.policy).await;
        let Some(copy) = reading.map_err(|error| not_restored(error.to_string()))?.copy else { return Ok(None) };
        let verified = copy.verify(observed, &self.context.store).map_err(|error| refused(error.into()))?;
        match self.compile(observed, copy.generation, &copy.spec, verified, None).await {
            Ok(version) => Ok(Some(version)),
            Err(problem) if problem.may_pass() => Err(not_restored(problem.message)),
            Err(problem) => Err(refused(problem)),
        }
    }

    /// Loads the generation in `observed`. `latest` has the newest status, and `running` saves compiling a module again
    /// when only the mode or the settings have changed.
    pub async fn load(
        &self,
        mut observed: Observed,
        latest: &watch::Sender<Arc<Observed>>,
        mut running: Option<Module>,
    ) -> Result<Loaded, Problem> {
        if let Some(cause) = &observed.unreadable {
            return Err(Problem::new(
                INVALID_SPEC,
                format!("this release of the webhook cannot read the spec: {cause}"),
            ));
        }
        let (generation, spec) = (observed.generation(), observed.policy.spec.clone());
        let not_stored = |error| Problem::new(NOT_STORED, format!("cannot keep a copy in a ConfigMap: {error}"));
        let mut has_waited = false;
        loop {
            let reading = Reading::take(&self.context, &observed.policy).await.map_err(not_stored)?;
            observed.policy.status.clone_from(&latest.borrow().policy.status);
            let stored = reading.copy.as_ref();
            // The replica that stores a generation first decides what its tag means for all.
            if let Some(copy) = stored.filter(|copy| copy.generation == generation)
                && let Ok(verified) = copy.verify(&observed, &self.context.store)
            {
                return self.compile(&observed, generation, &spec, verified, running).await.map(Loaded::Whole);
            }

            let kept = stored.filter(|copy| copy.spec.module == spec.module).and_then(|copy| copy.module.as_ref());
            let verified = match &spec.module {
                Some(source) if spec.mode != Mode::Disabled => match self.fetch(source, kept).await {
                    Ok(verified) => Some(verified),
                    Err(problem) => return self.with_earlier_module(&observed, kept, running, problem).await,
                },
                _ => None,
            };
            let module = match verified.clone() {
                Some(verified) => Some(self.pack(verified).await?),
                None => kept.cloned(),
            };
            let version = self.compile(&observed, generation, &spec, verified, running).await?;
            running = version.module.clone();

            let copy = LastGoodCopy { generation, spec: spec.clone(), module };
            if stored == Some(&copy) {
                return Ok(Loaded::Whole(version));
            }
            // Either this is forged, or our watch will soon bring the generation or the status that vouches for it.
            if !has_waited && stored.is_some_and(|stored| stored.generation >= generation) {
                sleep(WATCH_LAG).await;
                has_waited = true;
                continue;
            }
            match reading.replace(&observed.policy, copy).await {
                Ok(()) => return Ok(Loaded::Whole(version)),
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(not_stored(error)),
            }
        }
    }

    /// A module that `source` pins by digest is taken from the copy, if that has it.
    async fn fetch(&self, source: &ModuleSource, kept: Option<&StoredModule>) -> Result<Verified, Problem> {
        let store = &self.context.store;
        if let Some(Ok(verified)) = kept.map(|kept| store.restore(kept.unpack()?, Some(source), &[])) {
            return Ok(verified);
        }
        Ok(store.fetch(source, &*self.context).await?)
    }

    async fn with_earlier_module(
        &self,
        observed: &Observed,
        kept: Option<&StoredModule>,
        running: Option<Module>,
        problem: Problem,
    ) -> Result<Loaded, Problem> {
        let Some(package) = kept.and_then(|kept| kept.unpack().ok()) else { return Err(problem) };
        let earlier = observed.versions_run().filter(|(generation, _)| *generation < observed.generation()).max();
        let (Some((generation, digest)), UNAVAILABLE) = (earlier, problem.reason.as_str()) else { return Err(problem) };
        let Ok(verified) = self.context.store.restore(package, None, &[digest]) else { return Err(problem) };
        let version = self.compile(observed, generation, &observed.policy.spec, Some(verified), running).await?;
        let message = format!("{}. The new mode and settings apply to the earlier module", problem.message);
        Ok(Loaded::WithEarlierModule(version, Problem { message, ..problem }))
    }

    async fn pack(&self, verified: Verified) -> Result<StoredModule, Problem> {
        self.off_thread(move || Ok(StoredModule::pack(verified.package()).map_err(LoadError::from)?)).await
    }

    async fn compile(
        &self,
        observed: &Observed,
        generation: i64,
        spec: &AnnotationPolicySpec,
        verified: Option<Verified>,
        running: Option<Module>,
    ) -> Result<Version, Problem> {
        let (context, name, spec) = (self.context.clone(), observed.policy.name_any(), spec.clone());
        let evaluator = self.evaluator.clone();
        self.off_thread(move || {
            let module = match (&verified, running) {
                _ if spec.has_rules() && spec.mode != Mode::Disabled => Some(evaluator.load(&context.host)?),
                (None, _) => None,
                (Some(verified), Some(running)) if running.sha256() == verified.binary().sha256() => Some(running),
                (Some(verified), _) => Some(context.host.load(verified)?),
            };
            let entry = Entry::new(&name, &spec, module.clone(), context.engine.load().built_ins())?;
            let signed_by = verified.as_ref().and_then(Verified::signed_by).map(str::to_owned);
            Ok(Version { generation, entry, module, signed_by })
        })
        .await
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, PolicyError> + Send + 'static,
    ) -> Result<T, Problem> {
        // The permit goes with the work, which runs on if a newer generation makes its caller give up.
        let permit = self.compilers.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
        Ok(done.map_err(|error| Problem::new(COMPILER_FAILED, error))??)
    }
}

impl Objects for Context {
    async fn config_map(&self, name: &str) -> Result<ConfigMap, String> {
        let namespace = &self.namespace;
        match call(Api::<ConfigMap>::namespaced(self.client.clone(), namespace).get_opt(name)).await {
            Ok(Some(found)) => Ok(found),
            Ok(None) => Err(format!("the ConfigMap {namespace}/{name} does not exist; apply it in that namespace")),
            Err(error) => Err(format!("the ConfigMap {namespace}/{name} cannot be read: {error}")),
        }
    }

    async fn keychain(&self, source: &OciSource) -> Result<Keychain, String> {
        let Some(name) = &source.pull_secret else { return Ok(Keychain::Anonymous) };
        let cause = match call(Api::<Secret>::namespaced(self.client.clone(), &self.namespace).get(name)).await {
            Ok(secret) => match secret.data.and_then(|mut data| data.remove(".dockerconfigjson")) {
                Some(config) => return Ok(Keychain::PullSecret(config.0)),
                None => "it has no .dockerconfigjson".into(),
            },
            Err(error) if error.code == Some(403) => {
                "the webhook may not read it; list it in the chart's webhook.pullSecrets".into()
            }
            Err(error) => error.to_string(),
        };
        Err(format!("cannot use the pull secret {name}: {cause}"))
    }
}
