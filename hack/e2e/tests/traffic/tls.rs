//! Certificates, as a TLS client sees them.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use panel_sim::KeyPair;
use serde_json::json;
use testbed::{Bed, Svc, consistently, eventually, traffic};

use crate::serve;

const DOMAIN: &str = "www.example.com";

pub async fn an_inline_certificate_is_served_and_http_redirects_to_it(bed: &Bed) -> Result<()> {
    let pair = bed.authority.issue(DOMAIN)?;
    // As `base64` prints it.
    let wrapped = |pem: &str| {
        pem.as_bytes().chunks(57).fold(String::new(), |text, line| text + &BASE64_STANDARD.encode(line) + "\n")
    };
    let service = Svc::load_balancer("inline")
        .ports(&[80, 443])
        .set("backend-protocol", "http")
        .set("ssl-redirect", "yes")
        .set("port-443-ssl-mode", "inline")
        .set("port-443-ssl-cert", &wrapped(&pair.cert))
        .set("port-443-ssl-key", &wrapped(&pair.key));
    let _pods = serve(bed, &service).await?;
    let https = bed.endpoint("inline", 443).await?;
    eventually("the certificate", async || serves(bed, https, &pair).await).await?;

    let request = traffic::client(None)?.build()?.get(format!("http://{}/cart", bed.endpoint("inline", 80).await?));
    let reply = request.header("host", DOMAIN).send().await?;
    ensure!(reply.status() == 301 && reply.headers()["location"] == "https://www.example.com/cart", "{reply:?}");
    Ok(())
}

pub async fn a_secret_is_served_once_it_exists_and_when_it_is_renewed(bed: &Bed) -> Result<()> {
    let store = async |pair: &KeyPair| {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "www-tls"},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": pair.cert, "tls.key": pair.key},
        });
        bed.apply(&secret).await
    };
    let service = Svc::load_balancer("renewed").ports(&[80, 443]);
    let service = service.set("port-443-ssl-mode", "secret").set("port-443-ssl-secret-name", "www-tls");
    let _pods = serve(bed, &service).await?;

    // An HTTP-01 challenge needs the address and port 80 before there is any certificate.
    let (http, https) = (bed.endpoint("renewed", 80).await?, bed.endpoint("renewed", 443).await?);
    crate::reaches(http, &["renewed"]).await?;
    bed.event("renewed", "www-tls does not exist").await?;
    ensure!(traffic::get(https, "/").await.is_err(), "port 443 serves in the clear");

    let (first, second) = (bed.authority.issue(DOMAIN)?, bed.authority.issue(DOMAIN)?);
    for pair in [&first, &second] {
        store(pair).await?;
        eventually("the new certificate", async || serves(bed, https, pair).await).await?;
    }

    store(&KeyPair { key: first.key, ..bed.authority.issue(DOMAIN)? }).await?;
    ensure!(bed.event("renewed", "www-tls cannot be used").await?.warning);
    // An edit makes the controller send its settings again.
    bed.annotate("renewed", "idle-timeout", "77").await?;
    eventually("the edit to be sent", async || {
        let balancer = bed.panel.load_balancer("renewed");
        ensure!(balancer.is_some_and(|balancer| balancer.settings.frontends[&80].idle_timeout == 77));
        Ok(())
    })
    .await?;
    consistently(Duration::from_secs(1), "the last good pair is served", async || serves(bed, https, &second).await)
        .await
}

async fn serves(bed: &Bed, endpoint: SocketAddr, pair: &KeyPair) -> Result<()> {
    let (_, served) = traffic::get_tls(endpoint, DOMAIN, &bed.authority.pem()).await?;
    ensure!(pair.cert.replace('\n', "").contains(&BASE64_STANDARD.encode(served)), "it serves another certificate");
    Ok(())
}
