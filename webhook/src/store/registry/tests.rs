//! Pulls from scripted servers on loopback, for what the registry of the end-to-end tests does not do.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    client::{DOCUMENT, Limit},
    *,
};
use crate::{
    crd::OciSource,
    store::{Signature, binary::sha256},
};

const MODULE: &[u8] = b"\0asm\x0d\0\x01\0";

#[derive(Clone)]
enum Reply {
    Body(Vec<u8>),
    Redirect(String),
    /// The body for a request with this `Authorization`, and for any other a challenge with this realm.
    Guarded {
        authorization: &'static str,
        realm: String,
        body: Vec<u8>,
    },
    Never,
}

#[derive(Clone, Default)]
struct Server {
    host: String,
    replies: Arc<Mutex<HashMap<String, Reply>>>,
    /// The `Authorization` of each request so far.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Server {
    async fn start() -> Self {
        hypervisor_process::install_crypto_provider();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), ..Self::default() };
        let serving = server.clone();
        let routes = Router::new().fallback(move |request| serving.clone().answer(request));
        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }

    async fn answer(self, request: Request) -> Response {
        let given = request.headers().get(header::AUTHORIZATION).map_or("", |value| value.to_str().unwrap());
        self.seen.lock().push(given.to_owned());
        let reply = self.replies.lock().get(request.uri().path()).cloned();
        match reply {
            None => StatusCode::NOT_FOUND.into_response(),
            Some(Reply::Body(body)) => body.into_response(),
            Some(Reply::Redirect(url)) => (StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, url)]).into_response(),
            Some(Reply::Guarded { authorization, body, .. }) if authorization == given => body.into_response(),
            Some(Reply::Guarded { realm, .. }) => {
                let challenge = format!("Bearer realm=\"{realm}\",service=\"test\"");
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, challenge)]).into_response()
            }
            Some(Reply::Never) => std::future::pending().await,
        }
    }

    /// Returns the URL.
    fn on(&self, path: &str, reply: Reply) -> String {
        self.replies.lock().insert(path.to_owned(), reply);
        format!("http://{}{path}", self.host)
    }

    /// Serves `bytes` under their digest, and returns that.
    fn store(&self, kind: &str, bytes: impl Into<Vec<u8>>) -> String {
        let bytes = bytes.into();
        let digest = format!("sha256:{}", sha256(&bytes));
        self.on(&format!("/v2/limits/{kind}/{digest}"), Reply::Body(bytes));
        digest
    }

    fn tag(&self, manifest: &Value) {
        self.on("/v2/limits/manifests/1", Reply::Body(manifest.to_string().into()));
    }

    async fn client(&self, keychain: &Keychain, allowed: &[&Self]) -> Registry {
        let reference = format!("{}/limits:1", self.host);
        let source = OciSource { reference, plain_http: Some(true), ..OciSource::default() };
        let allowed = AllowList::new(allowed.iter().map(|server| server.host.parse().unwrap()).collect());
        Registry::connect(&source, keychain, allowed).await.unwrap()
    }

    async fn refusal(&self, allowed: &[&Self]) -> String {
        self.client(&Keychain::Anonymous, allowed).await.pull().await.err().unwrap().to_string()
    }
}

#[tokio::test]
async fn a_realm_a_redirect_and_a_layers_url_lead_only_to_allowed_hosts() {
    let digest = format!("sha256:{}", sha256(MODULE));
    for way in ["realm", "redirect", "url"] {
        let (registry, elsewhere) = (Server::start().await, Server::start().await);
        let module = elsewhere.on("/module", Reply::Body(MODULE.into()));
        let realm = elsewhere.on("/token", Reply::Body(r#"{"token": "t"}"#.into()));
        let blob = format!("/v2/limits/blobs/{digest}");
        registry.tag(&json!({"layers": [{"digest": digest, "urls": (way == "url").then_some([&module])}]}));
        match way {
            "realm" => registry.on(&blob, Reply::Guarded { authorization: "Bearer t", realm, body: MODULE.into() }),
            "redirect" => registry.on(&blob, Reply::Redirect(module)),
            _ => module,
        };

        let refusal = registry.refusal(&[&registry]).await;
        assert!(refusal.starts_with(&elsewhere.host) && refusal.contains("not an allowed registry"), "{refusal}");
        assert_eq!(elsewhere.seen.lock().len(), 0, "{way}");
        for allowed in [&[&registry, &elsewhere][..], &[]] {
            let pulled = registry.client(&Keychain::Anonymous, allowed).await.pull().await.unwrap();
            assert_eq!(pulled.binary.wasm(), MODULE, "{way}");
        }
    }
}

#[tokio::test]
async fn each_matching_login_is_tried_and_no_credential_follows_a_redirect() {
    let (registry, bucket) = (Server::start().await, Server::start().await);
    let (token, digest) = (r#"{"access_token": "t"}"#.into(), format!("sha256:{}", sha256(MODULE)));
    // `right:p`.
    let realm = registry
        .on("/token", Reply::Guarded { authorization: "Basic cmlnaHQ6cA==", realm: String::new(), body: token });
    let body = json!({"layers": [{"digest": digest}]}).to_string().into();
    registry.on("/v2/limits/manifests/1", Reply::Guarded { authorization: "Bearer t", realm, body });
    registry.on(&format!("/v2/limits/blobs/{digest}"), Reply::Redirect(bucket.on("/a", Reply::Body(MODULE.into()))));

    let login = |user| json!({"username": user, "password": "p"});
    let auths = json!({&registry.host: login("right"), format!("{}/limits", registry.host): login("stale")});
    let keychain = Keychain::PullSecret(json!({"auths": auths}).to_string().into());
    registry.client(&keychain, &[]).await.pull().await.unwrap();
    assert_eq!(*bucket.seen.lock(), [""]);
    assert!(registry.refusal(&[]).await.contains("the registry refused access"));
}

#[tokio::test]
async fn an_answer_that_is_too_large_too_slow_or_not_what_was_named_is_refused() {
    let registry = Server::start().await;
    let forged = format!("sha256:{}", "0".repeat(64));
    registry.on(&format!("/v2/limits/blobs/{forged}"), Reply::Body(MODULE.into()));
    registry.on(&format!("/v2/limits/manifests/{forged}"), Reply::Body("{}".into()));
    for (manifest, expected) in [
        (json!({"padding": "x".repeat(DOCUMENT.bytes)}), "larger than the limit of 256 KiB"),
        (json!({"layers": [{"digest": forged}]}), "another layer than"),
        (json!({"manifests": [{"digest": forged}]}), "another manifest than"),
        (json!({"layers": [{"digest": "sha256:../../other"}]}), "a digest that is not valid"),
        (json!({"layers": []}), "no single WebAssembly layer"),
    ] {
        registry.tag(&manifest);
        let refusal = registry.refusal(&[]).await;
        assert!(refusal.contains(expected), "{refusal}");
    }
    registry.on("/v2/limits/manifests/1", Reply::Redirect("/v2/limits/manifests/1".into()));
    assert!(registry.refusal(&[]).await.contains("redirects too often"));

    registry.on("/v2/limits/manifests/1", Reply::Never);
    let limit = Limit { time: Duration::from_millis(50), ..DOCUMENT };
    let late = registry.client(&Keychain::Anonymous, &[]).await.get("manifests/1", limit).await.unwrap_err();
    assert!(late.to_string().contains("did not answer within 50ms"), "{late}");
}

#[tokio::test]
async fn bundles_are_found_through_the_referrers_api_and_other_referrers_are_not_fetched() {
    let registry = Server::start().await;
    let inner = json!({"layers": [{"digest": registry.store("blobs", MODULE)}]});
    let index = json!({"manifests": [{"digest": registry.store("manifests", inner.to_string())}]});
    registry.tag(&index);
    let kind = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let bundle = json!({"layers": [{"mediaType": kind, "digest": registry.store("blobs", "the bundle")}]});
    let referrers = json!({"manifests": [
        {"artifactType": kind, "digest": registry.store("manifests", bundle.to_string())},
        {"artifactType": "application/spdx+json", "digest": "not even a digest"},
    ]});
    let path = format!("/v2/limits/referrers/sha256:{}", sha256(index.to_string().as_bytes()));
    registry.on(&path, Reply::Body(referrers.to_string().into()));

    let mut client = registry.client(&Keychain::Anonymous, &[]).await;
    let proofs = client.pull().await.unwrap().proofs;
    assert_eq!(proofs.manifests, [index.to_string(), inner.to_string()]);
    assert_eq!(client.signatures(&proofs).await.unwrap(), [Signature::Detached("the bundle".into())]);
}
