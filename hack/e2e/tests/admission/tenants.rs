//! What one namespace, or a stranger, can do to the others. `make bench` measures the time and the memory.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use testbed::{Bed, Svc, eventually, traffic};

use crate::verdict;

#[tokio::test]
async fn what_one_namespace_stores_or_sends_gets_no_service_of_another_refused() -> Result<()> {
    let builder = Bed::builder().value("panel.ownedIPs", ["203.0.113.0/24"]).value("tlsSecrets", ["default"]);
    let bed = builder.start().await?;
    let webhook = bed.webhook().start().await?;
    bed.add_namespace("noisy").await?;
    bed.shell.kubectl(&["label", "namespace", "noisy", "lb.hypervisor.io/admission=disabled"]).await?;
    let large = |number| {
        Svc::node_port(&format!("noisy/large-{number}"))
            .spec("type", "ClusterIP")
            .set("public-ip", &"x".repeat(250_000))
    };
    for number in 0..110 {
        bed.apply(&large(number)).await?;
    }
    bed.apply(&Svc::load_balancer("noisy/last").set("public-ip", "203.0.113.1")).await?;
    let pinned = |address| Svc::load_balancer("web").set("public-ip", address);
    verdict(&bed, &pinned("203.0.113.1"), false, "already claimed by Service noisy/last").await?;
    verdict(&bed, &pinned("203.0.113.2"), true, "").await?;

    // One review whose body never ends takes the namespace's whole share, so those behind it are shed.
    let (client, url) = webhook.admission_client().await?;
    let head = r#"{"request": {"uid": "7", "namespace": "noisy", "operation": "CREATE", "object": "#;
    let endless = futures::StreamExt::chain(futures::stream::iter([anyhow::Ok(head)]), futures::stream::pending());
    let _holder =
        tokio::spawn(client.post(format!("{url}?timeout=30s")).body(reqwest::Body::wrap_stream(endless)).send());
    let send = async || {
        let reply = client.post(format!("{url}?timeout=1s")).body(format!("{head}{}}}}}", large(0).0)).send().await?;
        let answer = reply.error_for_status()?.json::<Value>().await?["response"].take();
        ensure!(answer["uid"] == "7" && answer["allowed"] == false && answer["status"]["code"] == 429, "{answer}");
        ensure!(answer["status"]["message"].to_string().contains("try again"), "{answer}");
        Ok(())
    };
    eventually("a review to be shed", send).await?;
    let sound = pinned("203.0.113.2");
    let (_, other) = tokio::try_join!(try_join_all((0..8).map(|_| send())), bed.dry_run(&sound))?;
    assert!(other.allowed(), "{other:?}");
    assert!(webhook.metric("hypervisor_webhook_requests_total", &[r#"verdict="shed""#]).await? >= 9.0);

    let from_secret =
        |name| Svc::load_balancer(name).ports(&[443]).set("ssl-mode", "secret").set("ssl-secret-name", "web");
    verdict(&bed, &from_secret("web"), true, "").await?;
    verdict(&bed, &from_secret("kube-public/web"), false, "tls-secrets-off").await.map(drop)
}

#[tokio::test]
async fn with_a_client_ca_only_the_named_caller_is_answered() -> Result<()> {
    let authority = || {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate()?)
    };
    let (ours, strangers) = (authority()?, authority()?);
    let builder = Bed::builder().value("webhook.tls.clientCA", ours.pem());
    let bed = builder.value("webhook.tls.clientNames", ["kube-apiserver"]).start().await?;
    bed.mount("trust/client-ca.crt", &ours.pem())?;
    let webhook = bed.webhook().spawn().await?;
    webhook.logged("serving admission reviews").await?;
    let (anonymous, url) = eventually("a caBundle", async || webhook.admission_client().await).await?;
    let secret: k8s_openapi::api::core::v1::Secret =
        bed.get("/api/v1/namespaces/kube-system/secrets/hypervisor-ccm-webhook-tls").await?;
    let server_ca = String::from_utf8(secret.data.unwrap_or_default().remove("ca.crt").unwrap_or_default().0)?;

    let review = json!({"request": {"uid": "7", "operation": "CREATE", "object": Svc::load_balancer("web").0}});
    assert!(anonymous.post(&url).json(&review).send().await.is_err());
    for (issuer, name, is_answered) in
        [(&ours, "kube-apiserver", true), (&ours, "system:node:node-1", false), (&strangers, "kube-apiserver", false)]
    {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, name);
        let pem = params.signed_by(&key, issuer)?.pem() + &key.serialize_pem();
        let client =
            traffic::client(Some(&server_ca))?.identity(reqwest::Identity::from_pem(pem.as_bytes())?).build()?;
        assert_eq!(client.post(&url).json(&review).send().await.is_ok(), is_answered, "{name}");
    }
    Ok(())
}
