//! What the chart grants, held to the table in `docs/security.md`.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{Bed, NAMESPACE, RELEASE, eventually, tools};

use crate::helm::{self, items};

const STATE: &str = "hypervisor-ccm-state";

/// Each is `VERB RESOURCE.GROUP NAME`.
type Rights = BTreeSet<String>;

fn account(component: &str) -> String {
    format!("--as=system:serviceaccount:{NAMESPACE}:{RELEASE}-{component}")
}

fn documented(component: &str, namespace: &str) -> Result<Rights> {
    let page = fs::read_to_string(tools::root().join("docs/security.md"))?;
    let mut rights = Rights::new();
    for line in page.lines() {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        if let ["", who, resource, place, name, verbs, ""] = cells[..]
            && who == component
            && (place == "any" || place == namespace)
        {
            rights.extend(verbs.split(", ").map(|verb| format!("{verb} {resource} {name}")));
        }
    }
    Ok(rights)
}

/// Everything that the API server says this user may do in a namespace, apart from what any ServiceAccount may.
async fn granted(bed: &Bed, user: &str, namespace: &str) -> Result<Rights> {
    let (own, common) = (rules(bed, user, namespace).await?, rules(bed, &account("nobody"), namespace).await?);
    Ok(&own - &common)
}

async fn rules(bed: &Bed, user: &str, namespace: &str) -> Result<Rights> {
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": namespace}});
    let args = [user, "create", "--raw", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", "-f", "-"];
    let answer: Value = serde_json::from_str(&bed.shell.run("kubectl", &args, &review.to_string()).await?.success()?)?;
    ensure!(answer["status"]["incomplete"] == false, "{answer}");
    let mut rights = Rights::new();
    for rule in items(&answer["status"]["resourceRules"]) {
        let texts = |field: &str| items(&rule[field]).filter_map(Value::as_str).collect::<Vec<_>>();
        let names = if rule["resourceNames"].is_null() { vec!["any"] } else { texts("resourceNames") };
        for group in texts("apiGroups") {
            for resource in texts("resources") {
                let resource = format!("{resource}.{group}");
                for verb in texts("verbs") {
                    rights.extend(names.iter().map(|name| format!("{verb} {} {name}", resource.trim_end_matches('.'))));
                }
            }
        }
    }
    Ok(rights)
}

#[tokio::test]
async fn both_accounts_have_exactly_the_rights_that_the_manual_lists() -> Result<()> {
    let bed = Bed::start().await?;
    for component in ["controller", "webhook"] {
        for namespace in ["default", NAMESPACE, STATE] {
            let documented = documented(component, namespace)?;
            assert_eq!(granted(&bed, &account(component), namespace).await?, documented, "{component} in {namespace}");
        }
    }

    let webhook = format!("kubectl {}", account("webhook"));
    bed.shell.sh(&format!("{webhook} -n {STATE} create configmap own")).await?.success()?;
    for command in [
        format!("{webhook} -n {NAMESPACE} get configmap {RELEASE}-config -o json | {webhook} replace -f -"),
        format!("{webhook} -n {NAMESPACE} create configmap cloud-controller-manager-config"),
        format!("{webhook} -n {NAMESPACE} get secret {RELEASE}-token"),
        format!("kubectl {} -n {NAMESPACE} get secret {RELEASE}-token", account("controller")),
    ] {
        let refusal = bed.shell.sh(&command).await?.failure().context(command)?;
        assert!(refusal.contains("is forbidden"), "{refusal}");
    }

    for (value, readable) in [("tlsSecrets={default}", [true, false]), ("tlsSecrets=true", [true, true])] {
        bed.helm_upgrade(&["--set", value]).await?;
        for (namespace, is_readable) in ["default", NAMESPACE].into_iter().zip(readable) {
            let mut expected = documented("controller", namespace)?;
            if is_readable {
                expected.extend(["get", "list", "watch"].map(|verb| format!("{verb} secrets any")));
            }
            eventually(&format!("the rights of {value} in {namespace}"), async || {
                let granted = granted(&bed, &account("controller"), namespace).await?;
                ensure!(granted == expected, "{granted:?}");
                Ok(())
            })
            .await?;
        }
    }
    bed.helm_upgrade(&["--set", "httpRoutes=true"]).await?;
    let mut expected = documented("controller", "default")?;
    expected.extend(["get", "list", "watch"].map(|verb| format!("{verb} httproutes.gateway.networking.k8s.io any")));
    expected.extend(["update", "patch"].map(|verb| format!("{verb} httproutes/status.gateway.networking.k8s.io any")));
    eventually("the rights of httpRoutes", async || {
        let granted = granted(&bed, &account("controller"), "default").await?;
        ensure!(granted == expected, "{granted:?}");
        Ok(())
    })
    .await?;
    assert_eq!(granted(&bed, &account("webhook"), "default").await?, documented("webhook", "default")?);

    // No controller aggregates roles here, so this looks at what would be added to a namespace's editors.
    for role in ["view", "edit", "admin"] {
        let selector = format!("rbac.authorization.k8s.io/aggregate-to-{role},app.kubernetes.io/name=hypervisor-ccm");
        let added = bed.shell.kubectl(&["get", "clusterroles", "-l", &selector, "-o", "jsonpath={..verbs}"]).await?;
        assert_eq!(added, r#"["get","list","watch"]"#, "{role}");
    }

    let hosting = "--set hosted.controllerKubeconfigSecret=a,hosted.webhookKubeconfigSecret=b";
    for (more, warns) in [("", true), ("--set 'webhook.trust.registries={localhost}'", false)] {
        let install = format!("helm install tenant '{}' -n tenant -f values.yaml --dry-run=client", helm::chart());
        let notes = bed.shell.sh(&format!("{install} {hosting} {more}")).await?.success()?;
        assert_eq!(notes.contains("can name any registry"), warns, "{more}");
    }
    Ok(())
}
