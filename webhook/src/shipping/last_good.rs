//! The last version of a policy that loaded, in a ConfigMap, so that a restart needs neither its source nor a good
//! newest version.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::{
    Api, Resource, ResourceExt,
    api::{ObjectMeta, PostParams},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Context, observed::Observed};
use crate::{
    crd::{AnnotationPolicy, AnnotationPolicySpec, Mode},
    store::{Binary, BinaryError, Package, Proofs, Store, StoreError, Verified},
    watch::{ApiError, call},
};

const FORMAT: u32 = 1;
const ABOUT_KEY: &str = "policy.json";
const MODULE_KEY: &str = "policy.wasm.gz";
/// The first release neither writes nor reads this key.
const PROOFS_KEY: &str = "proofs.json";

/// Nothing in it is trusted until [`LastGoodCopy::verify`] has passed it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct LastGoodCopy {
    pub generation: i64,
    pub spec: AnnotationPolicySpec,
    /// Absent for a built-in, and for a policy that has only ever been disabled.
    pub module: Option<StoredModule>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct StoredModule {
    pub gzip: Vec<u8>,
    pub proofs: Proofs,
}

impl StoredModule {
    pub fn pack(package: &Package) -> Result<Self, BinaryError> {
        Ok(Self { gzip: package.binary.gzipped()?, proofs: package.proofs.clone() })
    }

    pub fn unpack(&self) -> Result<Package, StoreError> {
        let binary = Binary::new(self.gzip.clone()).map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Package { binary, proofs: self.proofs.clone() })
    }
}

impl LastGoodCopy {
    /// Returns the module to run, which is absent if the copy needs none.
    ///
    /// A copy of the current generation passes for that generation, so it must have that generation's spec and module.
    /// A copy of an earlier one must have a module that this policy has run or that its spec pins now.
    pub fn verify(&self, observed: &Observed, store: &Store) -> Result<Option<Verified>, StoreError> {
        let Observed { policy, unreadable } = observed;
        let is_current = self.generation == observed.generation();
        if self.generation > observed.generation() || (is_current && unreadable.is_none() && self.spec != policy.spec) {
            return Err(StoreError::Unavailable("it is of a generation that the policy has not had".into()));
        }
        if self.spec.module.is_none() || self.spec.mode == Mode::Disabled {
            return Ok(None);
        }
        let module = self.module.as_ref().ok_or_else(|| StoreError::Unavailable("it holds no module".into()))?;
        let run = observed.versions_run().filter(|(generation, _)| !is_current || *generation == self.generation);
        let known: Vec<_> = run.map(|(_, digest)| digest).collect();
        // Until some replica has written a status, only the copy itself can tell what an earlier generation pinned.
        let spec = if policy.status.is_none() { &self.spec } else { &policy.spec };
        store.restore(module.unpack()?, spec.module.as_ref(), &known).map(Some)
    }
}

#[derive(Deserialize, Serialize)]
struct About {
    v: u32,
    uid: String,
    generation: i64,
    spec: AnnotationPolicySpec,
}

/// One reading of a policy's copy. Replacing it fails if another replica has written since.
pub(super) struct Reading {
    api: Api<ConfigMap>,
    resource_version: Option<String>,
    pub copy: Option<LastGoodCopy>,
}

impl Reading {
    /// Copies are kept in the state namespace if it exists, and else in the webhook's own. The first release kept
    /// them there, so a policy with no copy in the state namespace is looked for there too.
    pub async fn take(context: &Context, policy: &AnnotationPolicy) -> Result<Self, ApiError> {
        if context.facts.snapshot().cluster.namespace_labels(&context.state_namespace).is_none() {
            return Self::take_in(&context.namespace, context, policy).await;
        }
        let mut reading = Self::take_in(&context.state_namespace, context, policy).await?;
        if reading.copy.is_none() {
            reading.copy = Self::take_in(&context.namespace, context, policy).await?.copy;
        }
        Ok(reading)
    }

    async fn take_in(namespace: &str, context: &Context, policy: &AnnotationPolicy) -> Result<Self, ApiError> {
        let api = Api::<ConfigMap>::namespaced(context.client.clone(), namespace);
        let stored = call(api.get_opt(&name(&policy.name_any()))).await?;
        let resource_version = stored.as_ref().and_then(ResourceExt::resource_version);
        Ok(Self { api, resource_version, copy: stored.and_then(|stored| decode(stored, policy)) })
    }

    pub async fn replace(self, policy: &AnnotationPolicy, copy: LastGoodCopy) -> Result<(), ApiError> {
        let mut stored = encode(policy, copy);
        stored.metadata.resource_version = self.resource_version;
        let params = PostParams::default();
        if stored.metadata.resource_version.is_some() {
            call(self.api.replace(&stored.name_any(), &params, &stored)).await.map(drop)
        } else {
            call(self.api.create(&params, &stored)).await.map(drop)
        }
    }
}

fn name(policy: &str) -> String {
    if policy.len() <= 200 {
        format!("hypervisor-last-good.{policy}")
    } else {
        format!("hypervisor-last-good-{}", hex::encode(Sha256::digest(policy)))
    }
}

fn encode(policy: &AnnotationPolicy, LastGoodCopy { generation, spec, module }: LastGoodCopy) -> ConfigMap {
    let about = About { v: FORMAT, uid: policy.uid().unwrap_or_default(), generation, spec };
    let mut data = BTreeMap::from([(ABOUT_KEY.into(), serde_json::to_string(&about).unwrap_or_default())]);
    if let Some(StoredModule { proofs, .. }) = &module
        && *proofs != Proofs::default()
    {
        data.insert(PROOFS_KEY.into(), serde_json::to_string(proofs).unwrap_or_default());
    }
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name(&policy.name_any())),
            labels: Some(BTreeMap::from([("app.kubernetes.io/managed-by".into(), "hypervisor-webhook".into())])),
            // Kubernetes deletes the copy with the policy.
            owner_references: policy.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        data: Some(data),
        binary_data: module.map(|module| BTreeMap::from([(MODULE_KEY.into(), ByteString(module.gzip))])),
        immutable: None,
    }
}

/// The copy of an earlier object of the same name is no copy of this one.
fn decode(stored: ConfigMap, policy: &AnnotationPolicy) -> Option<LastGoodCopy> {
    let data = stored.data?;
    let About { v, uid, generation, spec } = serde_json::from_str(data.get(ABOUT_KEY)?).ok()?;
    let proofs = data.get(PROOFS_KEY).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let gzip = stored.binary_data.and_then(|mut data| data.remove(MODULE_KEY));
    let module = gzip.map(|gzip| StoredModule { gzip: gzip.0, proofs });
    (v == FORMAT && policy.uid() == Some(uid)).then_some(LastGoodCopy { generation, spec, module })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Every later release must go on reading these. The first is as the first release wrote it.
    const STORED: [&str; 2] = [
        r#"{
            "metadata": {"name": "hypervisor-last-good.limits"},
            "data": {"policy.json": "{\"v\":1,\"uid\":\"u1\",\"generation\":3,\"spec\":{\"mode\":\"Warn\",\"settings\":{\"a\":1}}}"},
            "binaryData": {"policy.wasm.gz": "AQID"}
        }"#,
        r#"{
            "metadata": {"name": "hypervisor-last-good.limits"},
            "data": {
                "policy.json": "{\"v\":1,\"uid\":\"u1\",\"generation\":3,\"spec\":{\"mode\":\"Warn\"}}",
                "proofs.json": "{\"manifests\":[\"{}\"],\"signatures\":[{\"detached\":\"MEQ=\"},{\"simpleSigning\":{\"payload\":\"{}\",\"signature\":\"MEQ=\"}}]}"
            },
            "binaryData": {"policy.wasm.gz": "AQID"}
        }"#,
    ];

    #[test]
    fn the_stored_form_reads_back_unchanged_and_only_for_its_own_object() {
        for stored in STORED {
            let stored: ConfigMap = serde_json::from_str(stored).unwrap();
            let mut policy = AnnotationPolicy::new("limits", AnnotationPolicySpec::default());
            policy.metadata.uid = Some("u2".into());
            assert_eq!(decode(stored.clone(), &policy), None);

            policy.metadata.uid = Some("u1".into());
            let copy = decode(stored.clone(), &policy).unwrap();
            assert_eq!((copy.generation, &copy.module.as_ref().unwrap().gzip[..]), (3, &[1, 2, 3][..]));
            let again = encode(&policy, copy);
            assert_eq!(
                (again.name_any(), again.data, again.binary_data),
                (stored.name_any(), stored.data, stored.binary_data)
            );
        }
    }

    #[test]
    fn a_copy_runs_only_if_the_spec_or_the_status_vouches_for_it() {
        let [ours, other] = [b"\0asm-ours", b"\0asm-evil"].map(|bytes| Binary::new(&bytes[..]).unwrap());
        let pinned = |binary: &Binary| json!({"module": {"sha256": binary.sha256(), "configMap": {"name": "m"}}});
        let tagged = json!({"module": {"oci": {"reference": "localhost/limits:1"}}});
        let disabled = json!({"module": tagged["module"], "mode": "Disabled"});
        let ran = |generation| json!({"lastGood": {"generation": generation, "digest": ours.sha256()}});
        let first_release = json!({"replicas": [
            {"name": "a", "observedGeneration": 2, "runningGeneration": 2, "digest": ours.sha256()},
        ]});
        let (silent, absent) = (json!({}), Value::Null);
        // The policy is at generation 2.
        for (case, spec, status, (generation, copied_spec, binary), runs) in [
            ("pinned", &pinned(&ours), &silent, (2, &pinned(&ours), &ours), true),
            ("another module", &pinned(&ours), &ran(2), (2, &pinned(&ours), &other), false),
            ("another module and pin", &pinned(&ours), &absent, (2, &pinned(&other), &other), false),
            ("another mode", &tagged, &ran(2), (2, &disabled, &ours), false),
            ("the earlier module", &pinned(&other), &ran(1), (2, &pinned(&other), &ours), false),
            ("a tag that ran", &tagged, &ran(2), (2, &tagged, &ours), true),
            ("a tag that ran in the first release", &tagged, &first_release, (2, &tagged, &ours), true),
            ("a tag with another module", &tagged, &ran(2), (2, &tagged, &other), false),
            ("a tag that never ran", &tagged, &absent, (2, &tagged, &ours), false),
            ("an earlier generation", &tagged, &ran(1), (1, &pinned(&ours), &ours), true),
            ("an earlier generation, never reported", &tagged, &absent, (1, &pinned(&ours), &ours), true),
            ("a forged earlier generation", &tagged, &silent, (1, &pinned(&other), &other), false),
            ("a later generation", &pinned(&ours), &ran(2), (3, &pinned(&ours), &ours), false),
        ] {
            let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
            let observed = serde_json::from_str(&object.to_string()).unwrap();
            let module = Some(StoredModule { gzip: binary.gzipped().unwrap(), proofs: Proofs::default() });
            let copy = LastGoodCopy { generation, spec: serde_json::from_value(copied_spec.clone()).unwrap(), module };
            assert_eq!(copy.verify(&observed, &Store::default()).is_ok(), runs, "{case}");
        }
    }
}
