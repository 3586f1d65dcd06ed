//! Policies that are shipped, replaced, broken and unruly.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use e2e::{POLICIES, PROBE, PROBE_KEY, apply_policy, policy_status, probe, store_module};
use serde_json::{Value, json};
use testbed::{Bed, Registry, Svc, eventually};

use crate::{ask, probing, said, verdict};

#[tokio::test]
async fn under_load_each_request_sees_one_whole_version_and_ready_means_every_replica() -> Result<()> {
    let bed = Bed::start().await?;
    let relay = bed.relay()?;
    let (first, second) = tokio::try_join!(bed.webhook().start(), bed.webhook().via(&relay).start())?;
    let ship = async |edition: u8| {
        let settings = json!({"say": char::from(edition)});
        apply_policy(&bed, "probe", json!({"module": store_module(&bed, &probe(edition)).await?, "settings": settings}))
            .await
    };
    let says = |edition: u8| format!("edition-{0} says {0}", char::from(edition));
    ship(b'A').await?;
    policy_status(&bed, "probe", "Loaded: this generation is in force on 2 replicas").await?;

    let done = Cell::new(false);
    let load = async {
        while !done.get() {
            let said = said(&bed.dry_run(&probing("speak")).await?);
            ensure!(
                said.contains("has 1 error") && b"ABC".iter().any(|edition| said.contains(&says(*edition))),
                "{said}"
            );
            bed.dry_run(&Svc::load_balancer("good")).await?.object::<Value>()?;
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        Ok(())
    };
    let swaps = async {
        for edition in *b"BA" {
            ship(edition).await?;
            policy_status(&bed, "probe", "Loaded").await?;
            ensure!(ask(&first).await?.contains(&says(edition)) && ask(&second).await?.contains(&says(edition)));
        }
        relay.hold("configmaps");
        ship(b'C').await?;
        policy_status(&bed, "probe", "Loading: this generation is in force on 1 of 2 replicas").await?;
        relay.heal();
        policy_status(&bed, "probe", "Loaded").await?;
        done.set(true);
        Ok(())
    };
    tokio::try_join!(load, swaps)?;

    second.kill();
    policy_status(&bed, "probe", "in force on 1 replica").await?;
    bed.delete(&format!("{POLICIES}/probe")).await?;
    verdict(&bed, &probing("speak"), true, "").await.map(drop)
}

#[tokio::test]
async fn a_version_that_cannot_load_never_replaces_a_good_one_even_across_a_restart() -> Result<()> {
    let bed = Bed::start().await?;
    let webhook = bed.webhook().start().await?;
    let good = store_module(&bed, PROBE).await?;
    apply_policy(&bed, "probe", json!({"module": good, "settings": {"say": "good"}})).await?;
    apply_policy(&bed, "schema", json!({"settings": {"extraKeys": ["newer"]}})).await?;
    for name in ["probe", "schema"] {
        policy_status(&bed, name, "Loaded").await?;
    }

    let (cut, stranger) = (
        store_module(&bed, &PROBE[..PROBE.len() / 2]).await?,
        wat::parse_str(r#"(component (import "wasi:clocks/now" (func)))"#)?,
    );
    for (spec, expected) in [
        (json!({"module": cut}), "InvalidModule: the module is damaged"),
        (json!({"module": {"sha256": "0".repeat(64), "configMap": cut["configMap"]}}), "DigestMismatch"),
        (
            json!({"module": {"sha256": good["sha256"], "configMap": {"name": "absent"}}}),
            "kube-system/absent does not exist",
        ),
        (json!({"module": store_module(&bed, &stranger).await?}), "wasi:clocks/now"),
        (
            json!({"module": good, "settings": {"sya": "bad"}}),
            "InvalidSettings: the settings are not valid: unknown field `sya`",
        ),
    ] {
        apply_policy(&bed, "probe", spec).await?;
        let status = policy_status(&bed, "probe", expected).await?;
        assert!(
            status["digest"] == good["sha256"] && status.to_string().contains("Generation 1 keeps running"),
            "{status}"
        );
        assert!(ask(&webhook).await?.contains("says good"));
    }
    apply_policy(&bed, "schema", json!({"settings": {"extraKeys": 5}})).await?;
    apply_policy(&bed, "never", json!({"module": cut})).await?;
    policy_status(&bed, "never", "The policy is skipped").await?;

    bed.delete(&format!("/api/v1/namespaces/kube-system/configmaps/{}", good["sha256"].as_str().context("no digest")?))
        .await?;
    webhook.restart().await?;
    assert!(ask(&webhook).await?.contains("says good"));
    assert!(bed.dry_run(&Svc::load_balancer("web").set("newer", "1")).await?.allowed());
    assert!(webhook.metric("hypervisor_webhook_policy_ready", &[r#"policy="never""#]).await? < 1.0);

    let invalid = apply_policy(&bed, "invalid", json!({"module": {"configMap": {"name": "a"}}})).await;
    assert!(invalid.is_err_and(|error| error.to_string().contains("sha256 is required")));
    Ok(())
}

#[tokio::test]
async fn an_unruly_policy_is_stopped_by_name_and_holds_up_no_other_request() -> Result<()> {
    let bed = Bed::start().await?;
    let _webhook = bed.webhook().start().await?;
    let module = store_module(&bed, PROBE).await?;
    apply_policy(&bed, "probe", json!({"module": module})).await?;
    policy_status(&bed, "probe", "Loaded").await?;
    for (what, limit) in [
        ("loop", "ran out of fuel"),
        ("pester", "limit"),
        ("panic", "panicked: on request"),
        ("recurse", "stack limit"),
        ("grow", "memory limit"),
        ("shout", "size of an answer"),
    ] {
        let refusal = bed.dry_run(&probing(what)).await?;
        assert!(
            refusal.message().contains("policy `probe`") && refusal.message().contains(limit),
            "{what}: {}",
            refusal.message()
        );
    }

    // A request that comes after ten that loop is answered before the last of them.
    let looping = probing("loop");
    let answered = Cell::new(0);
    let loops = futures::future::try_join_all(
        (0..10).map(async |_| bed.dry_run(&looping).await.map(|_| answered.set(answered.get() + 1))),
    );
    let bystander = async {
        eventually("the first to be stopped", async || (answered.get() > 0).then_some(()).context("none is")).await?;
        bed.dry_run(&Svc::load_balancer("good")).await?.object::<Value>().map(|_| answered.get())
    };
    assert!(tokio::try_join!(loops, bystander)?.1 < 10);

    apply_policy(&bed, "probe", json!({"module": module, "mode": "Warn"})).await?;
    verdict(&bed, &probing("panic"), true, "policy `probe` panicked").await.map(drop)
}

#[tokio::test]
async fn a_tag_is_resolved_once_and_a_restart_needs_no_registry() -> Result<()> {
    let bed = Bed::builder().value("webhook.pullSecrets", ["pull"]).start().await?;
    let (registry, webhook) = tokio::try_join!(bed.private_registry(), bed.webhook().start())?;
    let (reference, login) = (format!("{}/probe:latest", registry.address()), registry.docker_config().to_string());
    std::fs::write(bed.folder().join("config.json"), &login)?;
    let push = async |edition| {
        std::fs::write(bed.folder().join("probe.wasm"), probe(edition))?;
        bed.shell
            .env("DOCKER_CONFIG", bed.folder())
            .sh(&format!("hypervisor-webhook policy push probe.wasm {reference} --ca-file ca.crt"))
            .await?
            .success()
    };
    assert!(push(b'A').await?.contains("/probe@sha256:"));

    let spec = |mode| json!({"mode": mode, "module": {"oci": {"reference": reference, "pullSecret": "pull", "caBundle": bed.authority.pem()}}});
    apply_policy(&bed, "probe", spec("Enforce")).await?;
    policy_status(&bed, "probe", "cannot use the pull secret pull").await?;
    let (metadata, data) = (
        json!({"name": "pull", "namespace": "kube-system"}),
        json!({".dockerconfigjson": BASE64_STANDARD.encode(login)}),
    );
    bed.apply(&json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/dockerconfigjson", "metadata": metadata, "data": data})).await?;
    policy_status(&bed, "probe", "Loaded").await?;

    push(b'B').await?;
    assert!(ask(&bed.webhook().start().await?).await?.contains("edition-A"));
    registry.kill();
    webhook.restart().await?;
    assert!(ask(&webhook).await?.contains("edition-A"));
    apply_policy(&bed, "probe", spec("Warn")).await?;
    verdict(&bed, &probing("speak"), true, "edition-A").await?;
    let status = policy_status(&bed, "probe", "apply to the earlier module. Generation 1 keeps running").await?;
    assert_eq!(status["conditions"][0]["status"], "False");
    registry.restart().await?;
    policy_status(&bed, "probe", "Loaded").await?;
    verdict(&bed, &probing("speak"), true, "edition-B").await.map(drop)
}

#[tokio::test]
async fn push_asks_dockers_credential_helper_and_a_pull_secret_is_matched_by_path() -> Result<()> {
    let bed = Bed::builder().value("webhook.pullSecrets", ["pull"]).start().await?;
    let (registry, _webhook) = tokio::try_join!(bed.private_registry(), bed.webhook().start())?;
    let (host, user, password) = (registry.address(), Registry::USER, Registry::PASSWORD);
    let login = json!({"ServerURL": host, "Username": user, "Secret": password});
    let helper = format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{login}'\n");
    std::fs::write(bed.folder().join("docker-credential-test"), helper)?;
    std::fs::write(
        bed.folder().join("config.json"),
        json!({"auths": {host.to_string(): {}}, "credsStore": "test"}).to_string(),
    )?;
    std::fs::write(bed.folder().join("probe.wasm"), PROBE)?;
    let push = format!(
        "chmod +x docker-credential-test
        PATH=$PWD:$PATH DOCKER_CONFIG=. hypervisor-webhook policy push probe.wasm {host}/team-b/probe:1 --ca-file ca.crt"
    );
    let reference = bed.shell.sh(&push).await?.success()?;

    let auths = json!({
        format!("{host}/team-a"): {"username": "another-team", "password": "wrong"},
        format!("{host}/team-b"): {"username": user, "password": password},
    });
    let (metadata, data) = (json!({"name": "pull", "namespace": "kube-system"}), json!({"auths": auths}).to_string());
    bed.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {".dockerconfigjson": data}}),
    )
    .await?;
    let oci = json!({"reference": reference.trim(), "pullSecret": "pull", "caBundle": bed.authority.pem()});
    apply_policy(&bed, "probe", json!({"module": {"oci": oci}})).await?;
    policy_status(&bed, "probe", "Loaded").await.map(drop)
}

#[tokio::test]
async fn an_author_is_told_the_mode_can_take_settings_back_and_learns_of_a_policy_that_always_traps() -> Result<()> {
    let bed = Bed::start().await?;
    let _webhook = bed.webhook().start().await?;
    bed.apply(&Svc::load_balancer("web").set(PROBE_KEY, "panic")).await?;
    std::fs::write(bed.folder().join("probe.wasm"), PROBE)?;
    let ship = async |flags: &str, how: &str| {
        let script =
            format!("hypervisor-webhook policy manifest probe.wasm --name probe {flags} | kubectl apply {how} -f -");
        let output = bed.shell.sh(&script).await?;
        ensure!(output.code == Some(0) && output.stderr.contains("has mode Enforce"), "{output}");
        anyhow::Ok(bed.get::<Value>(&format!("{POLICIES}/probe")).await?["spec"]["settings"].take())
    };
    for how in ["--server-side", "--server-side=false"] {
        assert_eq!(ship("--settings '{say: more}'", "--server-side --force-conflicts").await?, json!({"say": "more"}));
        assert_eq!(ship("", how).await?, Value::Null, "{how}");
    }

    apply_policy(&bed, "schema", json!({"settings": {"extraKyes": ["newer"]}})).await?;
    policy_status(&bed, "schema", "The built-in `schema` enforces everywhere, with its default settings").await?;
    // This is how the first release's `policy manifest` wrote no settings.
    apply_policy(&bed, "schema", json!({"settings": {}})).await?;
    policy_status(&bed, "schema", "Loaded").await?;

    eventually("the status to tell of the traps", async || {
        let status = policy_status(&bed, "probe", "Loaded").await?;
        ensure!(status["conditions"][1]["type"] == "Failing" && status["audit"]["failed"] == 1, "{status}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_rollout_goes_from_audit_through_warn_to_enforce() -> Result<()> {
    let bed = Bed::start().await?;
    let _webhook = bed.webhook().start().await?;
    bed.apply(&Svc::load_balancer("old").set(PROBE_KEY, "speak")).await?;
    bed.apply(&Svc::load_balancer("fine")).await?;
    std::fs::write(bed.folder().join("probe.wasm"), PROBE)?;
    let trial = bed.shell.sh("hypervisor-webhook check --cluster --policy probe.wasm").await?;
    assert!(
        trial.code == Some(1) && trial.stdout.contains("default/old") && !trial.stdout.contains("default/fine"),
        "{trial}"
    );

    // It bears a built-in's name, so it replaces that one, but only where it enforces.
    let (module, no_plan) = (store_module(&bed, PROBE).await?, Svc::load_balancer("web").unset("plan"));
    for (mode, allowed, warned) in [("Audit", true, false), ("Warn", true, true), ("Enforce", false, false)] {
        apply_policy(&bed, "schema", json!({"module": module, "mode": mode})).await?;
        eventually("the audit", async || {
            let status = policy_status(&bed, "schema", "Loaded").await?;
            let examples = json!([{"namespace": "default", "name": "old", "code": "probed"}]);
            ensure!(status["audit"] == json!({"generation": status["observedGeneration"], "checked": 2, "refused": 1, "examples": examples}), "{status}");
            Ok(())
        })
        .await?;
        let answer = bed.dry_run(&probing("speak")).await?;
        assert_eq!((answer.allowed(), !answer.warnings.is_empty()), (allowed, warned), "{mode}");
        assert_eq!(bed.dry_run(&no_plan).await?.allowed(), mode == "Enforce");
    }
    let table = bed.shell.kubectl(&["get", "annotationpolicy", "schema", "--no-headers"]).await?;
    let digest = &module["sha256"].as_str().context("no digest")?[..12];
    assert!(table.split_whitespace().take(6).eq(["schema", "Enforce", "1.0.0", digest, "True", "1"]), "{table}");

    let selector = json!({"matchLabels": {"tier": "gold"}});
    apply_policy(&bed, "schema", json!({"module": module, "namespaceSelector": selector})).await?;
    verdict(&bed, &no_plan, false, "missing-plan").await?;
    bed.shell.kubectl(&["label", "namespace", "default", "tier=gold"]).await?;
    verdict(&bed, &no_plan, true, "").await.map(drop)
}
