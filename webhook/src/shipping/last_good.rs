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

use super::resource::{AnnotationPolicy, AnnotationPolicySpec};
use crate::watch::{ApiError, call};

const FORMAT: u32 = 1;
const ABOUT_KEY: &str = "policy.json";
const MODULE_KEY: &str = "policy.wasm.gz";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Copy {
    pub generation: i64,
    pub spec: AnnotationPolicySpec,
    /// Gzipped. Absent for a built-in, and for a policy that has only ever been disabled.
    pub module: Option<Vec<u8>>,
}

#[derive(Deserialize, Serialize)]
struct About {
    v: u32,
    uid: String,
    generation: i64,
    spec: AnnotationPolicySpec,
}

/// One reading of the ConfigMap. Writing it back fails if another replica has written since.
pub(super) struct Shelf {
    api: Api<ConfigMap>,
    resource_version: Option<String>,
    pub copy: Option<Copy>,
}

impl Shelf {
    pub async fn read(api: Api<ConfigMap>, policy: &AnnotationPolicy) -> Result<Self, ApiError> {
        let stored = call(api.get_opt(&name(&policy.name_any()))).await?;
        let resource_version = stored.as_ref().and_then(ResourceExt::resource_version);
        Ok(Self { api, resource_version, copy: stored.and_then(|stored| decode(stored, policy)) })
    }

    pub async fn replace(self, policy: &AnnotationPolicy, copy: Copy) -> Result<(), ApiError> {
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

fn encode(policy: &AnnotationPolicy, Copy { generation, spec, module }: Copy) -> ConfigMap {
    let about = About { v: FORMAT, uid: policy.uid().unwrap_or_default(), generation, spec };
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name(&policy.name_any())),
            labels: Some(BTreeMap::from([("app.kubernetes.io/managed-by".into(), "hypervisor-webhook".into())])),
            // Kubernetes deletes the copy with the policy.
            owner_references: policy.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        data: Some(BTreeMap::from([(ABOUT_KEY.into(), serde_json::to_string(&about).unwrap_or_default())])),
        binary_data: module.map(|module| BTreeMap::from([(MODULE_KEY.into(), ByteString(module))])),
        immutable: None,
    }
}

/// The copy of an earlier object of the same name is no copy of this one.
fn decode(stored: ConfigMap, policy: &AnnotationPolicy) -> Option<Copy> {
    let About { v, uid, generation, spec } = serde_json::from_str(stored.data?.get(ABOUT_KEY)?).ok()?;
    let module = stored.binary_data.and_then(|mut data| data.remove(MODULE_KEY)).map(|bytes| bytes.0);
    (v == FORMAT && policy.uid() == Some(uid)).then_some(Copy { generation, spec, module })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every later release must go on reading this.
    const STORED: &str = r#"{
        "metadata": {"name": "hypervisor-last-good.limits"},
        "data": {"policy.json": "{\"v\":1,\"uid\":\"u1\",\"generation\":3,\"spec\":{\"mode\":\"Warn\",\"settings\":{\"a\":1}}}"},
        "binaryData": {"policy.wasm.gz": "AQID"}
    }"#;

    #[test]
    fn the_stored_form_reads_back_unchanged_and_only_for_its_own_object() {
        let stored: ConfigMap = serde_json::from_str(STORED).unwrap();
        let mut policy = AnnotationPolicy::new("limits", AnnotationPolicySpec::default());
        policy.metadata.uid = Some("u2".into());
        assert_eq!(decode(stored.clone(), &policy), None);

        policy.metadata.uid = Some("u1".into());
        let copy = decode(stored.clone(), &policy).unwrap();
        assert_eq!((copy.generation, copy.module.as_deref()), (3, Some(&[1, 2, 3][..])));
        let again = encode(&policy, copy);
        assert_eq!(
            (again.name_any(), again.data, again.binary_data),
            (stored.name_any(), stored.data, stored.binary_data)
        );
    }
}
