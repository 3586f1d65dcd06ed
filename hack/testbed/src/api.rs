//! The Kubernetes API as an administrator, without the cost of starting kubectl.

use std::fmt;

use anyhow::{Context, Result, ensure};
use kube::core::{ApiResource, GroupVersionKind};
use reqwest::{Method, StatusCode, header};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::traffic;

const CLUSTER_SCOPED: [&str; 9] = [
    "AnnotationPolicy",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

#[derive(Clone)]
pub struct Api {
    pub(crate) url: String,
    pub(crate) token: String,
    pub(crate) http: reqwest::Client,
}

/// The API server's answer to a request.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub status: StatusCode,
    /// The object, or the `Status` that refuses it.
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Verdict {
    pub fn allowed(&self) -> bool {
        self.status.is_success()
    }

    /// Why it was refused. Empty if it was not.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    /// The object, or the refusal as an error.
    pub fn object<T: DeserializeOwned>(self) -> Result<T> {
        ensure!(self.allowed(), "{}: {}", self.status, self.message());
        Ok(serde_json::from_value(self.body)?)
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub reason: String,
    pub message: String,
    pub warning: bool,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}

impl Api {
    pub(crate) fn new(url: String, token: String, authority: &str) -> Result<Self> {
        Ok(Self { url, token, http: traffic::client(Some(authority))?.build()? })
    }

    /// Any request. An error means that no answer came.
    pub async fn request(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Verdict> {
        let mut request = self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token);
        if !body.is_null() {
            request = request.header(header::CONTENT_TYPE, content_type).body(body.to_string());
        }
        let reply = request.send().await?;
        let warnings = reply.headers().get_all(header::WARNING).iter().map(|header| {
            let quoted = String::from_utf8_lossy(header.as_bytes());
            serde_json::from_str(quoted.trim_start_matches("299 - ")).unwrap_or_else(|_| quoted.to_string())
        });
        Ok(Verdict { status: reply.status(), warnings: warnings.collect(), body: reply.json().await? })
    }

    /// The object or list at a path such as `/api/v1/nodes/node-1`.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.find(path).await?.with_context(|| format!("{path} does not exist"))
    }

    /// [`Self::get`], with None for 404.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let verdict = self.request(Method::GET, path, "", &Value::Null).await?;
        if verdict.status == StatusCode::NOT_FOUND { Ok(None) } else { verdict.object().map(Some) }
    }

    /// A JSON merge patch.
    pub async fn patch(&self, path: &str, changes: &Value) -> Result<Verdict> {
        self.request(Method::PATCH, path, "application/merge-patch+json", changes).await
    }

    /// Asks for an object's deletion, without waiting for its finalizers.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.request(Method::DELETE, path, "", &Value::Null).await?.object::<Value>().map(drop)
    }

    /// [`Self::delete`], of an object that may be gone already.
    pub async fn delete_if_present(&self, path: &str) -> Result<()> {
        let verdict = self.request(Method::DELETE, path, "", &Value::Null).await?;
        if verdict.status == StatusCode::NOT_FOUND { Ok(()) } else { verdict.object::<Value>().map(drop) }
    }

    /// Creates or updates any object by server-side apply, in `default` unless it names a namespace.
    pub async fn apply(&self, object: &impl Serialize) -> Result<Value> {
        self.try_apply(object).await?.object()
    }

    /// [`Self::apply`], for when a refusal or the warnings are what matters.
    pub async fn try_apply(&self, object: &impl Serialize) -> Result<Verdict> {
        self.apply_with(object, "").await
    }

    /// [`Self::try_apply`] as `--dry-run=server`.
    pub async fn dry_run(&self, object: &impl Serialize) -> Result<Verdict> {
        self.apply_with(object, "&dryRun=All").await
    }

    /// Applies each document of a YAML text.
    pub async fn apply_yaml(&self, yaml: &str) -> Result<()> {
        for object in serde_saphyr::from_multiple::<Value>(yaml)? {
            self.apply(&object).await?;
        }
        Ok(())
    }

    pub async fn add_namespace(&self, name: &str) -> Result<()> {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await.map(drop)
    }

    /// Writes the controller's Lease as the stock controller would on taking it, for this many seconds.
    pub async fn lend_lease_to_stock(&self, seconds: u32) -> Result<()> {
        let metadata = json!({"name": "cloud-controller-manager", "namespace": "kube-system"});
        let spec = json!({"holderIdentity": "node-1_stock", "leaseDurationSeconds": seconds});
        self.apply(
            &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}),
        )
        .await
        .map(drop)
    }

    /// The Events about objects with this name, of any kind and in any namespace.
    pub async fn events(&self, name: &str) -> Result<Vec<Event>> {
        let list: Value = self.get(&format!("/api/v1/events?fieldSelector=involvedObject.name={name}")).await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let event = |item: &Value| Event {
            reason: text(&item["reason"]),
            message: text(&item["message"]),
            warning: item["type"] == "Warning",
        };
        Ok(list["items"].as_array().into_iter().flatten().map(event).collect())
    }

    /// Waits for an Event about `name` that has `text` in its `Reason: message`.
    pub async fn event(&self, name: &str, text: &str) -> Result<Event> {
        let check = async || {
            let events = self.events(name).await?;
            events
                .iter()
                .find(|event| event.to_string().contains(text))
                .cloned()
                .with_context(|| format!("{events:#?}"))
        };
        crate::eventually(&format!("an Event on {name} with {text:?}"), check).await
    }

    async fn apply_with(&self, object: &impl Serialize, options: &str) -> Result<Verdict> {
        let object = serde_json::to_value(object)?;
        let path = format!("{}?fieldManager=testbed&force=true{options}", path_of(&object)?);
        self.request(Method::PATCH, &path, "application/apply-patch+yaml", &object).await
    }
}

fn path_of(object: &Value) -> Result<String> {
    let field = |pointer| object.pointer(pointer).and_then(Value::as_str).with_context(|| format!("no {pointer}"));
    let (version, kind, name) = (field("/apiVersion")?, field("/kind")?, field("/metadata/name")?);
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural;
    let root = if version.contains('/') { "apis" } else { "api" };
    Ok(if CLUSTER_SCOPED.contains(&kind) {
        format!("/{root}/{version}/{plural}/{name}")
    } else {
        format!("/{root}/{version}/namespaces/{}/{plural}/{name}", field("/metadata/namespace").unwrap_or("default"))
    })
}
