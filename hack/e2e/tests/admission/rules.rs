//! CEL rules in a running cluster: loading, swapping, limits, and a CRD that is too old for them.

use anyhow::{Context, Result, ensure};
use e2e::{POLICIES, apply_policy, policy_status};
use futures::future::try_join_all;
use rcgen::KeyPair;
use serde_json::{Value, json};
use testbed::{Bed, Svc, eventually};

use crate::{said, verdict};

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/annotationpolicies.lb.hypervisor.io";
const NO_DATABASE: &str = "!object.spec.ports.exists(p, p.port == 5432) || 'source-ranges' in annotations";

fn rule(code: &str, expression: &str) -> Value {
    json!({"code": code, "expression": expression, "message": format!("{code} does not hold")})
}

#[tokio::test]
async fn rules_from_the_chart_enforce_and_outlive_a_bad_edit_and_a_restart() -> Result<()> {
    let rules = json!([rule("database", NO_DATABASE), rule("plan", "annotations.plan == 'std-1g'")]);
    let builder = Bed::builder().value("policies.house.rules", rules).value("classes.big.plan", "std-4g");
    let bed = builder.start().await?;
    let webhook = bed.webhook().start().await?;
    policy_status(&bed, "house", "Loaded").await?;
    let database = Svc::load_balancer("db").ports(&[5432]);
    let both = verdict(&bed, &database.clone().unset("plan").set("class", "big"), false, "[house/database]").await?;
    assert!(said(&both).contains("plan does not hold [house/plan]"), "{both:?}");
    verdict(&bed, &database.clone().spec("loadBalancerSourceRanges", ["10.0.0.0/8"]), true, "").await?;
    let garbled = verdict(&bed, &database.clone().set("source-ranges", "office"), false, "[schema/").await?;
    assert!(!said(&garbled).contains("house/"), "{garbled:?}");

    apply_policy(&bed, "house", json!({"rules": [rule("database", "true && 'source-range' in annotations")]})).await?;
    let status = policy_status(&bed, "house", "InvalidRules: spec.rules[0].expression").await?;
    let message = status["conditions"][0]["message"].to_string();
    for piece in ["line 1, column 9", "did you mean source-ranges?", "Generation 1 keeps running"] {
        assert!(message.contains(piece), "{message}");
    }
    webhook.restart().await?;
    verdict(&bed, &database, false, "[house/database]").await?;

    apply_policy(&bed, "house", json!({"mode": "Warn", "rules": [rule("renamed", NO_DATABASE)]})).await?;
    verdict(&bed, &database, true, "[house/renamed]").await?;

    let module = json!({"sha256": "0".repeat(64), "configMap": {"name": "module"}});
    let refusal = apply_policy(&bed, "both", json!({"module": module, "rules": [rule("a", "true")]})).await;
    assert!(refusal.is_err_and(|error| error.to_string().contains("set module or rules, not both")));
    Ok(())
}

#[tokio::test]
async fn a_rule_that_runs_away_is_stopped_by_name_while_others_are_answered() -> Result<()> {
    let bed = Bed::start().await?;
    let webhook = bed.webhook().start().await?;
    bed.add_namespace("noisy").await?;
    let endless = "[lists.range(2000)].all(l, l.all(a, l.all(b, l.all(c, a + b + c >= 0))))";
    let huge = format!("size('aaaaaaaaaaaaaaaa'{}) > 0", ".replace('a', 'aaaaaaaaaaaaaaaa')".repeat(8));
    let doubled = format!("size(['a']{}[0]) > 0", ".map(s, s + s)".repeat(30));
    let only_for =
        |name: &str, expression: &str| rule(name, &format!("object.metadata.name != '{name}' || {expression}"));
    let rules =
        [rule("sound", "true"), only_for("endless", endless), only_for("huge", &huge), only_for("doubled", &doubled)];
    apply_policy(&bed, "house", json!({"rules": rules})).await?;
    policy_status(&bed, "house", "Loaded").await?;

    for (name, limit) in [("endless", "ran out of fuel"), ("huge", ""), ("doubled", "passed its memory limit")] {
        let stopped = format!("policy `house`, in the rule `{name}`, {limit}");
        verdict(&bed, &Svc::load_balancer(&format!("noisy/{name}")), false, &stopped).await?;
    }
    let (runaway, sound) = (Svc::load_balancer("noisy/endless"), Svc::load_balancer("web"));
    let (flood, other) = tokio::try_join!(try_join_all((0..8).map(|_| bed.dry_run(&runaway))), bed.dry_run(&sound))?;
    assert!(other.allowed() && flood.iter().all(|verdict| !verdict.allowed()), "{other:?}");
    assert!(webhook.metric("hypervisor_webhook_policy_failures_total", &[r#"policy="house""#]).await? >= 3.0);
    Ok(())
}

#[tokio::test]
async fn the_evaluator_is_loaded_only_for_rules_and_needs_no_signature() -> Result<()> {
    let bed = Bed::start().await?;
    let key = bed.mount("keys/release.pub", &KeyPair::generate()?.public_key_pem())?;
    let webhook = bed.webhook().arg(format!("--trusted-key={}", key.display())).start().await?;
    let loads =
        || bed.logs().iter().map(|(_, text)| text.matches("loaded the evaluator of rules").count()).sum::<usize>();

    let rules = [rule("database", NO_DATABASE)];
    apply_policy(&bed, "house", json!({"mode": "Disabled", "rules": rules})).await?;
    policy_status(&bed, "house", "Loaded").await?;
    assert_eq!(loads(), 0);
    for name in ["house", "second"] {
        apply_policy(&bed, name, json!({"mode": "Enforce", "rules": rules})).await?;
        policy_status(&bed, name, "Loaded").await?;
    }
    webhook.logged("loaded the evaluator of rules").await?;
    assert_eq!(loads(), 1);
    verdict(&bed, &Svc::load_balancer("db").ports(&[5432]), false, "[house/database]").await.map(drop)
}

#[tokio::test]
async fn a_crd_that_drops_rules_is_named_in_the_log_the_status_and_the_charts_test() -> Result<()> {
    let bed = Bed::start().await?;
    let current = bed.get::<Value>(CRD).await?["spec"]["versions"].take();
    let mut older = current.clone();
    let spec = older[0]["schema"]["openAPIV3Schema"]["properties"]["spec"].as_object_mut().context("no spec")?;
    spec.remove("x-kubernetes-validations");
    spec["properties"].as_object_mut().context("no fields")?.retain(|name, _| name != "rules" && name != "exceptions");
    bed.patch(CRD, &json!({"spec": {"versions": older}})).await?.object::<Value>()?;
    let webhook = bed.webhook().start().await?;

    let policy = json!({
        "apiVersion": "lb.hypervisor.io/v1alpha1",
        "kind": "AnnotationPolicy",
        "metadata": {"name": "house"},
        "spec": {"rules": [rule("database", NO_DATABASE)]},
    });
    bed.request(reqwest::Method::POST, POLICIES, "application/json", &policy).await?.object::<Value>()?;
    let dropped = "the API server drops spec.exceptions, spec.rules;";
    webhook.logged(dropped).await?;
    let status = policy_status(&bed, "house", "the outdated CRD has dropped them").await?;
    assert!(status["conditions"][1]["type"] == "CRDOutdated" && status.to_string().contains(dropped), "{status}");

    // Like the pod of `helm test`, this account has no right to read CRDs.
    let self_test = "kubectl config view --raw > own; export KUBECONFIG=own
        kubectl config set users.$(kubectl config view -o 'jsonpath={.users[0].name}').act-as system:serviceaccount:default:test
        hypervisor-webhook self-test";
    assert!(bed.shell.sh(self_test).await?.failure()?.contains(dropped));

    bed.patch(CRD, &json!({"spec": {"versions": current}})).await?.object::<Value>()?;
    eventually("the status to clear", async || {
        let policy: Value = bed.get(&format!("{POLICIES}/house")).await?;
        ensure!(!policy["status"].to_string().contains("CRDOutdated"), "{}", policy["status"]);
        Ok(())
    })
    .await?;
    bed.shell.sh(&format!("{self_test} --crd-only")).await?.success().map(drop)
}
