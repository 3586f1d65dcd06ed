//! Keeps the shared Secret and the webhook configuration's `caBundle` in step with the rotation.
//!
//! Every replica does this. None leads: each write names the version that it read, so one wins and the rest read again.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use hypervisor_core::backoff::Backoff;
use hypervisor_process::watch::{Event, Monitor, Watcher};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{ValidatingWebhookConfiguration, WebhookClientConfig},
        core::v1::Secret,
    },
};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    Args, Served,
    identity::Names,
    rotation::{Facts, Keyring, Step, overlap},
};

const FIELD_MANAGER: &str = "hypervisor-webhook";
const ROUND_DEADLINE: Duration = Duration::from_secs(20);
/// At an install, the pod can be running before its rights have reached every API server.
const STARTUP_PATIENCE: Duration = Duration::from_secs(10);
/// Bounds the rate of writes if something else insists on another `caBundle`.
const PAUSE: Duration = Duration::from_millis(200);

/// Returns once a certificate is served and published, and goes on renewing it.
pub(super) async fn start(
    args: &Args,
    client: Client,
    namespace: &str,
    monitor: &Monitor,
    served: Arc<Served>,
) -> anyhow::Result<()> {
    let watchers = [
        Watcher::namespaced::<Secret>(client.clone(), monitor, namespace).named(&args.tls_secret),
        Watcher::all::<ValidatingWebhookConfiguration>(client.clone(), monitor).named(&args.webhook_configuration),
    ];
    let mut renewal = Renewal {
        args: args.clone(),
        secrets: Api::namespaced(client.clone(), namespace),
        configurations: Api::all(client),
        served,
        held: None,
        published: None,
    };
    let began = Instant::now();
    while let Err(error) = renewal.round().await {
        if began.elapsed() > STARTUP_PATIENCE && !lost_a_race(&error) {
            return Err(error.context(format!(
                "cannot make a certificate in the namespace {namespace}; install the chart there, or pass \
                 --tls-cert-file and --tls-key-file"
            )));
        }
        sleep(PAUSE).await;
    }
    let changed = Arc::new(Notify::new());
    for watcher in watchers {
        let changed = changed.clone();
        tokio::spawn(watcher.follow(move |event: Event<IgnoredAny>| {
            if matches!(event, Event::InitDone(_) | Event::Apply(_) | Event::Delete { .. }) {
                changed.notify_one();
            }
        }));
    }
    tokio::spawn(renewal.run(changed));
    Ok(())
}

struct Renewal {
    args: Args,
    secrets: Api<Secret>,
    configurations: Api<ValidatingWebhookConfiguration>,
    served: Arc<Served>,
    /// The keyring as last read or written.
    held: Option<Keyring>,
    /// The bundle last seen in `caBundle`, and since when.
    published: Option<(String, Instant)>,
}

impl Renewal {
    /// `changed` only cuts a wait short. Each round reads afresh, so a watch that goes silent delays, at worst.
    async fn run(mut self, changed: Arc<Notify>) {
        let period = overlap(self.args.tls_validity) / 4;
        let retry = Backoff { first: PAUSE, limit: period };
        let (mut wait, mut failures) = (period, 0);
        loop {
            let _ = timeout(wait, changed.notified()).await;
            (wait, failures) = match self.round().await {
                Ok(()) => (period, 0),
                Err(error) if lost_a_race(&error) => (Duration::ZERO, 0),
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot keep the certificate current");
                    (retry.delay(failures, fastrand::f64()), failures.saturating_add(1))
                }
            };
            sleep(PAUSE).await;
        }
    }

    async fn round(&mut self) -> anyhow::Result<()> {
        timeout(ROUND_DEADLINE, self.reconcile()).await.context("the API server did not answer")?
    }

    async fn reconcile(&mut self) -> anyhow::Result<()> {
        let Args { tls_secret, webhook_configuration, tls_validity, .. } = self.args.clone();
        // In this order, a bundle older than the published one cannot be written: its patch would conflict.
        let configuration = (self.configurations.get_opt(&webhook_configuration).await)
            .with_context(|| format!("cannot read the ValidatingWebhookConfiguration {webhook_configuration}"))?
            .unwrap_or_default();
        let secret =
            self.secrets.get_opt(&tls_secret).await.with_context(|| format!("cannot read the Secret {tls_secret}"))?;
        let stored = match secret.as_ref().and_then(|secret| secret.data.as_ref()) {
            Some(data) => Keyring::from_secret(data).with_context(|| format!("cannot use the Secret {tls_secret}"))?,
            None => None,
        };

        let facts = Facts {
            now: jiff::Timestamp::now().as_second(),
            names: &names(&configuration),
            validity: tls_validity,
            published_for: self.published_for(stored.as_ref(), &configuration),
        };
        let (keyring, step) = match (stored, &self.held) {
            (Some(stored), _) => match stored.plan(&facts) {
                Some(step) => (stored.after(step, &facts)?, Some(step)),
                None => (stored, None),
            },
            // Emptying the Secret is how an operator asks for a new key, and that gets the usual overlap too.
            (None, Some(held)) => (held.after(Step::Prepare, &facts)?, Some(Step::Prepare)),
            (None, None) => (Keyring::new(&facts)?, Some(Step::Replace)),
        };
        if let Some(step) = step {
            self.store(secret, &keyring).await.with_context(|| format!("cannot write the Secret {tls_secret}"))?;
            tracing::info!(?step, secret = tls_secret, "rotated the certificate");
        }

        self.served.set(&keyring.current.pair);
        let bundle = keyring.bundle();
        self.held = Some(keyring);
        self.publish(&configuration, bundle)
            .await
            .with_context(|| format!("cannot write the caBundle of {webhook_configuration}"))
    }

    fn published_for(&self, keyring: Option<&Keyring>, to: &ValidatingWebhookConfiguration) -> Option<Duration> {
        let (bundle, since) = self.published.as_ref()?;
        (*bundle == keyring?.bundle() && carries(to, bundle)).then(|| since.elapsed())
    }

    async fn store(&self, secret: Option<Secret>, keyring: &Keyring) -> kube::Result<Secret> {
        let name = &self.args.tls_secret;
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let data = Some(keyring.to_secret());
        if let Some(secret) = secret {
            return self.secrets.replace(name, &params, &Secret { data, ..secret }).await;
        }
        let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
        self.secrets.create(&params, &Secret { metadata, data, ..Secret::default() }).await
    }

    async fn publish(&mut self, to: &ValidatingWebhookConfiguration, bundle: String) -> kube::Result<()> {
        if !carries(to, &bundle) {
            self.published = None;
            let client_config = json!({ "caBundle": ByteString(bundle.clone().into()) });
            let webhooks = to.webhooks.iter().flatten();
            let webhooks: Vec<_> = webhooks.map(|w| json!({ "name": w.name, "clientConfig": client_config })).collect();
            // A strategic merge touches this one field, which leaves the rest to Helm or a GitOps tool.
            let patch =
                json!({ "metadata": { "resourceVersion": to.metadata.resource_version }, "webhooks": webhooks });
            let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
            self.configurations.patch(&self.args.webhook_configuration, &params, &Patch::Strategic(patch)).await?;
            tracing::info!(configuration = self.args.webhook_configuration, "published the CA");
        }
        if self.published.as_ref().is_none_or(|(published, _)| *published != bundle) {
            self.published = Some((bundle, Instant::now()));
        }
        Ok(())
    }
}

fn clients(configuration: &ValidatingWebhookConfiguration) -> impl Iterator<Item = &WebhookClientConfig> {
    configuration.webhooks.iter().flatten().map(|webhook| &webhook.client_config)
}

fn carries(configuration: &ValidatingWebhookConfiguration, bundle: &str) -> bool {
    clients(configuration).all(|client| client.ca_bundle.as_ref().is_some_and(|ca| ca.0 == bundle.as_bytes()))
}

/// The names by which the API server calls the webhook, and those of a port-forward.
fn names(configuration: &ValidatingWebhookConfiguration) -> Names {
    let called = clients(configuration).filter_map(|client| match (&client.service, &client.url) {
        (Some(service), _) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        (None, url) => Some(url.as_ref()?.parse::<hyper::Uri>().ok()?.host()?.trim_matches(['[', ']', '.']).to_owned()),
    });
    called.chain(["localhost", "127.0.0.1"].map(String::from)).collect()
}

fn lost_a_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_services_and_urls() {
        let webhooks = [
            json!({ "service": { "name": "hook", "namespace": "ccm" } }),
            json!({ "url": "https://hook.example.com./validate" }),
            json!({ "url": "https://[2001:db8::1]:9443/validate" }),
        ]
        .map(|client| json!({ "name": "", "sideEffects": "", "admissionReviewVersions": [], "clientConfig": client }));
        let configuration = serde_json::from_value(json!({ "webhooks": webhooks })).unwrap();
        assert_eq!(
            Vec::from_iter(names(&configuration)),
            ["127.0.0.1", "2001:db8::1", "hook.ccm.svc", "hook.example.com", "localhost"]
        );
    }
}
