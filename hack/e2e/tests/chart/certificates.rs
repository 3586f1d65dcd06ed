//! The webhook's certificate, as a real API server sees it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use serde_json::{Value, json};
use testbed::{Bed, Replica, eventually, within};

use crate::writes::{Writes, refuses_a_typo};

pub const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/hypervisor-ccm";
const SECRET: &str = "/api/v1/namespaces/kube-system/secrets/hypervisor-ccm-webhook-tls";
const EXPIRY: &str = "hypervisor_webhook_certificate_expiry_timestamp_seconds";

#[tokio::test]
async fn two_replicas_outlive_their_certificate_and_its_ca_with_no_failed_request() -> Result<()> {
    let bed = Bed::builder().value("webhook.tls.validity", "50s").start().await?;
    let replicas = <[Replica; 2]>::from(tokio::try_join!(bed.webhook().start(), bed.webhook().start())?);
    let first_ca = stored(&bed, "ca.crt").await?;
    let first_expiry = expiry(&replicas[0]).await?;

    let writes = Writes::start(&bed);
    within(Duration::from_mins(3), "the first certificate to expire", async || {
        ensure!(jiff::Timestamp::now().as_second() > first_expiry + 1);
        Ok(())
    })
    .await?;
    writes.finish().await?;

    assert!(!published(&bed).await?.contains(&first_ca));
    for replica in &replicas {
        assert!(replica.exited().is_none() && expiry(replica).await? > first_expiry);
        handshake(replica).await?;
    }
    Ok(())
}

/// The Secrets are made here, key by key, as the first release wrote them.
#[tokio::test]
async fn a_stored_secret_is_served_if_it_is_good_and_replaced_if_it_has_expired() -> Result<()> {
    let bed = Bed::start().await?;
    let store = async |[ca, certificate, key]: &[String; 3]| {
        let data = json!({"format": "1", "ca.crt": ca, "tls.crt": certificate, "tls.key": key});
        bed.patch(SECRET, &json!({"data": null, "stringData": data})).await?.object::<Value>()
    };

    let good = issue(&bed, 2999)?;
    store(&good).await?;
    let webhook = bed.webhook().start().await?;
    refuses_a_typo(&bed).await?;
    assert_eq!((&published(&bed).await?, &stored(&bed, "tls.crt").await?), (&good[0], &good[1]));

    webhook.kill();
    let expired = issue(&bed, 2001)?;
    store(&expired).await?;
    webhook.restart().await?;
    refuses_a_typo(&bed).await?;
    assert_ne!(stored(&bed, "tls.crt").await?, expired[1]);

    // As `kubectl replace` does.
    let mut configuration: Value = bed.get(CONFIGURATION).await?;
    configuration["webhooks"][0]["clientConfig"]["caBundle"].take();
    bed.patch(CONFIGURATION, &json!({"webhooks": configuration["webhooks"]})).await?.object::<Value>()?;
    eventually("caBundle to be put back", async || handshake(&webhook).await).await
}

#[tokio::test]
async fn a_certificate_of_the_users_is_served_and_followed() -> Result<()> {
    let bed = Bed::builder().not_installed().start().await?;
    let (old, new) = (issue(&bed, 2998)?, issue(&bed, 2999)?);
    std::fs::write(bed.folder().join("both.crt"), format!("{}{}", old[0], new[0]))?;
    let own = "webhook.tls.source=secret,webhook.tls.secretName=mine";
    bed.helm_upgrade(&["--set", own, "--set-file", "webhook.tls.caBundle=both.crt"]).await?;
    let mount = |[_, certificate, key]: &[String; 3]| {
        bed.mount("tls/tls.crt", certificate)?;
        bed.mount("tls/tls.key", key)
    };
    mount(&old)?;
    let webhook = bed.webhook().start().await?;
    let before = expiry(&webhook).await?;

    let writes = Writes::start(&bed);
    mount(&new)?;
    eventually("the new certificate", async || {
        ensure!(expiry(&webhook).await? > before);
        handshake(&webhook).await
    })
    .await?;
    writes.finish().await
}

/// A CA, a certificate for the bed's webhook and its key, in PEM. They last from 2000 until `year`.
fn issue(bed: &Bed, year: i32) -> Result<[String; 3]> {
    let params = |names: Vec<String>, common_name: String| {
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, common_name);
        (params.not_before, params.not_after) = (date_time_ymd(2000, 1, 1), date_time_ymd(year, 1, 1));
        anyhow::Ok(params)
    };
    let mut ca = params(vec![], format!("CA until {year}"))?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (ca, key) = (CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?, KeyPair::generate()?);
    let names = vec![bed.network.host().to_string(), "localhost".into(), "127.0.0.1".into()];
    Ok([ca.pem(), params(names, "webhook".into())?.signed_by(&key, &ca)?.pem(), key.serialize_pem()])
}

/// The API server keeps its connections, so only a new one shows what a replica serves now.
async fn handshake(replica: &Replica) -> Result<()> {
    replica.validate().await?.body("{}").send().await?;
    Ok(())
}

#[expect(clippy::cast_possible_truncation, reason = "whole seconds")]
async fn expiry(replica: &Replica) -> Result<i64> {
    Ok(replica.metric(EXPIRY, &[]).await? as i64)
}

async fn stored(bed: &Bed, key: &str) -> Result<String> {
    decode(&bed.get::<Value>(SECRET).await?["data"][key])
}

async fn published(bed: &Bed) -> Result<String> {
    decode(&bed.get::<Value>(CONFIGURATION).await?["webhooks"][0]["clientConfig"]["caBundle"])
}

fn decode(field: &Value) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(field.as_str().context("it is not set")?)?)?)
}
