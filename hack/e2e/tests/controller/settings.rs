//! What the panel is sent for a Service's annotations, class and defaults.

use anyhow::Result;
use hypervisor_annotations::Key;
use panel_sim::{Assumptions, PREFIX, Route};
use serde_json::json;
use testbed::Svc;

use crate::{READY, balancer, bed_with_a_node, builder, create, hasty, take_writes};

/// Every key that can change in place and has a value that means "not set".
const SETTABLE: [(&str, &str); 25] = [
    ("source-ranges", "192.0.2.0/24"),
    ("proxy-protocol", "v2"),
    ("backend-protocol", "http"),
    ("ssl-mode", "letsencrypt"),
    ("ssl-domain", "www.example.com"),
    ("ssl-redirect", "true"),
    ("idle-timeout", "99"),
    ("connect-timeout", "9"),
    ("server-timeout", "98"),
    ("port-443-idle-timeout", "97"),
    ("port-443-backend-protocol", "https"),
    ("health-check-enabled", "false"),
    ("health-check-protocol", "http"),
    ("health-check-port", "8080"),
    ("health-check-path", "/healthz"),
    ("health-check-expect", "status 204"),
    ("health-check-interval", "9"),
    ("health-check-timeout", "8"),
    ("health-check-healthy-threshold", "7"),
    ("health-check-unhealthy-threshold", "6"),
    ("passive-check-enabled", "true"),
    ("passive-check-error-limit", "5"),
    ("passive-check-on-error", "fastinter"),
    ("traffic-split", r#"[{"service": "web", "weight": 1}]"#),
    ("force-sync", "1"),
];

#[tokio::test]
async fn a_removed_annotation_leaves_the_panel_as_if_it_had_never_been_set() -> Result<()> {
    let untried = Key::ALL.iter().filter(|key| {
        !key.spec().create_only && !key.spec().ours && !SETTABLE.iter().any(|(own, _)| *own == key.name())
    });
    // A certificate means nothing without its mode. The manual names the other two.
    assert!(untried.map(|key| key.name()).eq(["security-groups", "ssl-cert", "ssl-key", "routing-rules"]));

    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    let plain = Svc::load_balancer("web").ports(&[80, 443]);
    for assumptions in [Assumptions::default(), Assumptions::contrary()] {
        bed.panel.edit(|state| state.assumptions = assumptions);
        let never_set = create(&bed, &plain).await?.settings;
        bed.apply(&SETTABLE.iter().fold(plain.clone(), |service, (key, value)| service.set(key, value))).await?;
        balancer(&bed, "web", |own| own.annotations.len() > SETTABLE.len() && own.splits.len() == 2).await?;
        bed.apply(&plain).await?;
        balancer(&bed, "web", |own| own.settings == never_set && own.splits.is_empty()).await?;
        bed.delete_service("web").await?;
    }
    Ok(())
}

#[tokio::test]
async fn only_our_keys_are_sent_and_only_what_cannot_be_read_is_refused() -> Result<()> {
    let bed = bed_with_a_node(builder()).await?;
    let _controller = hasty(&bed).start().await?;
    let web = Svc::load_balancer("web").set("idle-timeout", " 5m\n").set(&format!("{PREFIX}security-groups"), "a, b,");
    let web = web.set("newer-key", "As Typed").set("example.com/private", "x").spec("loadBalancerIP", "203.0.113.10");
    let web = web.spec("loadBalancerSourceRanges", json!(["192.0.2.0/24"]));
    create(&bed, &web).await?;
    let sent = [
        ("idle-timeout", "300"),
        ("newer-key", "As Typed"),
        ("plan", "std-1g"),
        ("public-ip", "203.0.113.10"),
        ("security-groups", "a,b"),
        ("source-ranges", "192.0.2.0/24"),
    ];
    assert_eq!(
        bed.panel.writes()[0].body["annotations"],
        sent.iter().map(|(key, value)| (format!("{PREFIX}{key}"), *value)).collect::<serde_json::Value>()
    );
    assert_eq!(bed.address("web").await?, "203.0.113.10");
    assert!(bed.event("web", "newer-key").await?.warning);

    bed.panel.clear_calls();
    bed.apply(&web.clone().set("force-sync", "1")).await?;
    balancer(&bed, "web", |own| own.annotations.contains_key("force-sync")).await?;
    assert_eq!(take_writes(&bed), [Route::Update]);

    for (service, said) in [
        (Svc::load_balancer("ranges").set("source-ranges", " , "), "source-ranges"),
        (Svc::load_balancer("aliases").set(&format!("{PREFIX}plan"), "std-2g"), "differs"),
        (Svc::load_balancer("control").set("health-check-path", "/a\nb"), "line break"),
        (Svc::load_balancer("ports").spec("allocateLoadBalancerNodePorts", false), "no NodePort"),
        (Svc::load_balancer("secret").set("ssl-mode", "secret").set("ssl-secret-name", "a"), "--tls-secrets"),
    ] {
        let name = bed.apply(&service).await?["metadata"]["name"].take();
        bed.condition(name.as_str().unwrap_or_default(), READY, false, said).await?;
    }
    bed.apply(&Svc::load_balancer("theirs").spec("loadBalancerClass", "example.com/other")).await?;
    create(&bed, &Svc::load_balancer("ours").spec("loadBalancerClass", "lb.hypervisor.io/haproxy")).await?;
    assert_eq!(take_writes(&bed), [Route::Create]);
    assert_eq!(bed.service("theirs").await?.metadata.finalizers, None);
    Ok(())
}

#[tokio::test]
async fn defaults_and_classes_supply_keys_and_a_changed_default_spares_create_only_ones() -> Result<()> {
    let values = testbed::Bed::builder().value("defaults", json!({"plan": "std-1g", "idle-timeout": 60}));
    let bed = bed_with_a_node(values.value("classes.large", json!({"plan": "std-4g", "connect-timeout": 9}))).await?;
    let (controller, webhook) = tokio::try_join!(bed.controller().start(), bed.webhook().start())?;
    let plain = |name| Svc::load_balancer(name).unset("plan");
    assert_eq!(create(&bed, &plain("third-party")).await?.plan, "std-1g");
    let large = create(&bed, &plain("large").set("class", "large").set("connect-timeout", "7")).await?;
    assert_eq!(json!(large.annotations), json!({"plan": "std-4g", "idle-timeout": "60", "connect-timeout": "7"}));
    assert!(bed.try_apply(&plain("typo").set("class", "larg")).await?.message().contains("did you mean \"large\""));

    controller.terminate().await?;
    drop(webhook);
    bed.panel.edit(|state| state.assumptions.fixed_at_creation = false);
    bed.helm_upgrade(&["--set", "defaults.plan=std-2g,defaults.idle-timeout=90"]).await?;
    let _running = tokio::try_join!(bed.controller().start(), bed.webhook().start())?;
    let edited = bed.try_apply(&plain("third-party").set("connect-timeout", "8")).await?;
    assert!(edited.allowed() && edited.warnings.is_empty(), "{edited:?}");
    assert_eq!(balancer(&bed, "third-party", |own| own.annotations["idle-timeout"] == "90").await?.plan, "std-1g");
    assert_eq!(create(&bed, &plain("newer")).await?.plan, "std-2g");
    Ok(())
}
