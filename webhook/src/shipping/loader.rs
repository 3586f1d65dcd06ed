//! Turns one generation of an AnnotationPolicy into an entry for the engine: fetch, verify, compile, keep a copy.

use std::{fmt::Display, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};
use tokio::sync::Semaphore;

use super::{
    Context,
    last_good::{Copy, Shelf},
    registry::Artifact,
    resource::{AnnotationPolicy, AnnotationPolicySpec, ConfigMapSource, Mode, ModuleSource, OciSource, Problem},
};
use crate::{
    engine::Entry,
    host::{Binary, LoadError, Module},
    watch::{ApiError, call},
};

/// Two, so that one module that compiles slowly holds up no other.
const COMPILERS: usize = 2;

const UNAVAILABLE: &str = "ModuleUnavailable";
const DIGEST_MISMATCH: &str = "DigestMismatch";
const NOT_STORED: &str = "CopyNotStored";
const COMPILER_FAILED: &str = "CompilerFailed";

pub(super) struct Loader {
    context: Arc<Context>,
    compilers: Arc<Semaphore>,
}

/// A generation that is ready to be put in force.
#[derive(Clone)]
pub(super) struct Version {
    pub generation: i64,
    pub entry: Entry,
    /// Absent for a built-in.
    pub module: Option<Module>,
}

impl Problem {
    fn new(reason: &str, cause: impl Display) -> Self {
        Self { reason: reason.into(), message: cause.to_string() }
    }

    /// Whether trying the same generation again could end differently.
    pub(super) fn may_pass(&self) -> bool {
        [UNAVAILABLE, DIGEST_MISMATCH, NOT_STORED, COMPILER_FAILED].contains(&self.reason.as_str())
    }
}

impl From<LoadError> for Problem {
    fn from(error: LoadError) -> Self {
        let reason = match error {
            LoadError::Settings(_) => "InvalidSettings",
            LoadError::Selector(_) => "InvalidSelector",
            LoadError::Compiler(_) => COMPILER_FAILED,
            _ => "InvalidModule",
        };
        Self::new(reason, error)
    }
}

impl Loader {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, compilers: Arc::new(Semaphore::new(COMPILERS)) }
    }

    /// The last version that loaded, if any has.
    pub async fn restore(&self, policy: &AnnotationPolicy) -> Result<Option<Result<Version, Problem>>, ApiError> {
        let Some(copy) = Shelf::read(self.config_maps(), policy).await?.copy else { return Ok(None) };
        Ok(Some(self.open(policy, &copy, None).await))
    }

    /// `running` saves compiling a module again when only the mode or the settings have changed.
    pub async fn load(&self, policy: &AnnotationPolicy, mut running: Option<Module>) -> Result<Version, Problem> {
        let generation = policy.metadata.generation.unwrap_or_default();
        let not_stored = |error| Problem::new(NOT_STORED, format!("cannot keep a copy in a ConfigMap: {error}"));
        loop {
            let kept = Shelf::read(self.config_maps(), policy).await.map_err(not_stored)?;
            // The replica that stores a generation first decides what its tag means for all.
            if let Some(copy) =
                kept.copy.as_ref().filter(|copy| copy.generation == generation && copy.spec == policy.spec)
                && let Ok(version) = self.open(policy, copy, running.clone()).await
            {
                return Ok(version);
            }
            let module = self.module(&policy.spec, kept.copy.as_ref()).await?;
            let copy = Copy { generation, spec: policy.spec.clone(), module };
            let version = self.open(policy, &copy, running).await?;
            // Our watch is behind, and will bring that generation.
            if kept.copy.as_ref().is_some_and(|stored| stored.generation > generation) {
                return Ok(version);
            }
            match kept.replace(policy, copy).await {
                Ok(()) => return Ok(version),
                Err(error) if error.is_conflict() => running = version.module,
                Err(error) => return Err(not_stored(error)),
            }
        }
    }

    /// The gzipped module that `spec` names.
    async fn module(&self, spec: &AnnotationPolicySpec, stored: Option<&Copy>) -> Result<Option<Vec<u8>>, Problem> {
        let Some(source) = &spec.module else { return Ok(None) };
        let kept = stored.filter(|copy| copy.spec.module == spec.module).and_then(|copy| copy.module.clone());
        let is_pinned = source.sha256.is_some() || source.oci.as_ref().is_some_and(|oci| oci.reference.contains('@'));
        if spec.mode == Mode::Disabled || (is_pinned && kept.is_some()) {
            return Ok(kept);
        }
        let binary = match self.fetch(source).await {
            // A policy that misbehaves must be able to go to Warn while its registry is down.
            Err(problem) if problem.reason == UNAVAILABLE && kept.is_some() => return Ok(kept),
            fetched => fetched?,
        };
        if let Some(expected) = source.sha256.as_ref().filter(|expected| !binary.has_digest(expected)) {
            let cause = format!(
                "the module's SHA-256 is {}, not {expected}; it is cut short, or another build",
                binary.sha256()
            );
            return Err(Problem::new(DIGEST_MISMATCH, cause));
        }
        Ok(Some(self.off_thread(move || binary.gzipped()).await?))
    }

    async fn fetch(&self, source: &ModuleSource) -> Result<Binary, Problem> {
        match (&source.config_map, &source.oci) {
            (Some(config_map), _) => self.read_config_map(config_map).await,
            (None, Some(oci)) => self.pull(oci).await,
            (None, None) => Err(Problem::new("InvalidModule", "spec.module has neither configMap nor oci")),
        }
    }

    async fn read_config_map(&self, ConfigMapSource { name, key }: &ConfigMapSource) -> Result<Binary, Problem> {
        let unavailable = |cause: &dyn Display| {
            Problem::new(UNAVAILABLE, format!("the ConfigMap {}/{name} {cause}", self.context.namespace))
        };
        let found = call(self.config_maps().get_opt(name))
            .await
            .map_err(|error| unavailable(&format!("cannot be read: {error}")))?;
        let found = found.ok_or_else(|| unavailable(&"does not exist; apply it in that namespace"))?;
        let bytes = found.binary_data.and_then(|mut data| data.remove(key));
        let bytes = bytes.ok_or_else(|| unavailable(&format!("has no {key} in its binaryData")))?;
        // What a ConfigMap holds can be corrected with no new generation.
        Binary::new(bytes.0).map_err(|error| unavailable(&format!("cannot be used: {error}")))
    }

    async fn pull(&self, source: &OciSource) -> Result<Binary, Problem> {
        let mut login = None;
        if let Some(name) = &source.pull_secret {
            let unusable =
                |cause: &dyn Display| Problem::new(UNAVAILABLE, format!("cannot use the pull secret {name}: {cause}"));
            let secrets = Api::<Secret>::namespaced(self.context.client.clone(), &self.context.namespace);
            let secret = call(secrets.get(name)).await.map_err(|error| match error.code {
                Some(403) => unusable(&"the webhook may not read it; list it in the chart's webhook.pullSecrets"),
                _ => unusable(&error),
            })?;
            let config = secret.data.and_then(|mut data| data.remove(".dockerconfigjson"));
            login = Some(config.ok_or_else(|| unusable(&"it has no .dockerconfigjson"))?.0);
        }
        let pulled = async { Artifact::open(source, login.as_deref()).await?.pull().await };
        pulled.await.map_err(|error| Problem::new(UNAVAILABLE, error))
    }

    async fn open(&self, policy: &AnnotationPolicy, copy: &Copy, running: Option<Module>) -> Result<Version, Problem> {
        let (context, name, Copy { generation, spec, module }) =
            (self.context.clone(), policy.name_any(), copy.clone());
        self.off_thread(move || {
            let binary = module.filter(|_| spec.mode != Mode::Disabled).map(Binary::new).transpose()?;
            let compile = |binary: Binary| {
                running
                    .filter(|running| running.sha256() == binary.sha256())
                    .map_or_else(|| context.host.load(&binary), Ok)
            };
            let module = binary.map(compile).transpose()?;
            let entry = Entry::new(&name, &spec, module.clone(), context.engine.load().built_ins())?;
            Ok(Version { generation, entry, module })
        })
        .await
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, LoadError> + Send + 'static,
    ) -> Result<T, Problem> {
        // The permit goes with the work, which runs on if a newer generation makes its caller give up.
        let permit = self.compilers.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
        Ok(done.map_err(|error| Problem::new(COMPILER_FAILED, error))??)
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.context.client.clone(), &self.context.namespace)
    }
}
