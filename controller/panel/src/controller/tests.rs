//! The clients against the simulated panel.

use futures::FutureExt;
use hypervisor_process::text::is_unprintable;
use panel_sim::{Effect, Options, Panel, Route};

use super::*;
use crate::{AccountApi, TokenSource};

/// A panel with two instances, and a load balancer for each of the Services `web` and `other`.
struct Fixture {
    panel: Panel,
    config: CloudConfig,
    api: ControllerApi,
    instance: String,
    web: String,
}

impl Fixture {
    async fn new() -> Self {
        let panel = Panel::start(Options::default()).unwrap();
        let [instance, _] = [1, 2]
            .map(|host| panel.edit(|state| state.add_instance(panel_sim::Instance::new("node", [10, 0, 0, host]))));
        let config = CloudConfig {
            api_url: Some(panel.api_url().parse().unwrap()),
            cluster_id: Some(panel_sim::CLUSTER_ID.into()),
            token: Some(TokenSource::Value(panel_sim::TOKEN.into())),
            account_token: Some(TokenSource::Value(panel_sim::ACCOUNT_TOKEN.into())),
            ..CloudConfig::default()
        };
        let api = ControllerApi::new(&config, ClientOptions::default()).unwrap();
        let web = api.create(&create("web")).await.unwrap().id;
        api.create(&Create { node_provider_ids: vec![instance.clone()], ..create("other") }).await.unwrap();
        panel.clear_calls();
        Self { panel, config, api, instance, web }
    }
}

fn create(name: &str) -> Create {
    Create {
        service_uid: format!("uid-{name}"),
        service_namespace: "default".into(),
        service_name: name.into(),
        annotations: Annotations([(format!("{}plan", panel_sim::PREFIX), "std-1g".into())].into()),
        ports: vec![Port { port: 80, target_port: 30080, protocol: "TCP".into() }],
        ..Create::default()
    }
}

fn split(weight: u16) -> Split {
    let (ref_name, ref_namespace) = ("blue".into(), "default".into());
    let entry = SplitEntry { ref_name, ref_namespace, weight, node_port: 30081, health_check_node_port: None };
    Split { frontend_port: 80, entries: vec![entry], rule: None }
}

#[tokio::test]
async fn a_resend_overwrites_a_write_of_an_earlier_process_that_landed_late() {
    let Fixture { panel, config, api, web, .. } = Fixture::new().await;
    panel.inject(Effect::StatusThenLand(504).on(Route::Split).times(1));
    assert!(api.set_split(&web, &split(1)).await.unwrap_err().may_have_applied());

    let restarted = ControllerApi::new(&config, ClientOptions::default()).unwrap();
    panel.inject(Effect::ApplyThenDisconnect.on(Route::Split).times(1));
    assert!(restarted.set_split(&web, &split(2)).await.unwrap_err().may_have_applied());
    panel.land_all().unwrap();
    assert_eq!(panel.load_balancer("web").unwrap().weights(80), [("blue", 1)]);

    restarted.set_split(&web, &split(2)).await.unwrap();
    assert_eq!(panel.load_balancer("web").unwrap().weights(80), [("blue", 2)]);
}

#[tokio::test]
async fn a_create_repeats_its_key_only_after_no_answer() {
    let Fixture { panel, api, .. } = Fixture::new().await;
    for (name, effect, is_repeated) in [
        ("cut", Effect::Disconnect, true),
        ("bad-gateway", Effect::Html(502), true),
        ("late", Effect::Reply(504, r#"{"code": "invalid_cidr"}"#.into()), true),
        ("failed", Effect::Status(500), false),
    ] {
        panel.inject(effect.on(Route::Create).times(1));
        assert!(api.create(&create(name)).await.unwrap_err().may_have_applied(), "{name}");
        api.create(&create(name)).await.unwrap();
        let calls = panel.take_calls();
        assert_eq!(calls[0].idempotency_key == calls[1].idempotency_key, is_repeated, "{name}");
    }
}

#[tokio::test]
async fn a_reply_about_another_object_is_no_answer() {
    let Fixture { panel, config, api, instance, web } = Fixture::new().await;
    let account = AccountApi::new(&config, ClientOptions::default()).unwrap().unwrap();
    let vm = account.load_balancer(&web).await.unwrap().instance_id.unwrap();
    let held = account.vpc_ips(&vm).await.unwrap().remove(0);
    let free = account.available_vpc_ips(&vm).await.unwrap().remove(0);
    panel.inject(Effect::Alter("/subnet/id", "another".into()).on(Route::Subnet));
    panel.inject(Effect::Alter("/vpc_ip/id", "another".into()).on(Route::AddIp));
    panel.inject(Effect::AnotherObject);
    for error in [
        api.load_balancer("uid-web").await.unwrap_err(),
        api.create(&create("web")).await.unwrap_err(),
        api.update(&web, &Update::default()).await.unwrap_err(),
        api.change_hosts(&web, &[], std::slice::from_ref(&instance)).await.unwrap_err(),
        api.instance(&instance).await.unwrap_err(),
        account.load_balancer(&web).await.unwrap_err(),
        account.subnet(&held.vpc_id.unwrap(), &held.vpc_subnet_id.unwrap()).await.unwrap_err(),
        account.add_vpc_ip(&vm, &free.id).await.unwrap_err(),
    ] {
        assert!(error.may_have_applied() && error.to_string().starts_with("the panel answered with a"), "{error}");
    }
}

#[tokio::test]
async fn a_reserved_call_does_not_wait_and_the_next_one_does() {
    let Fixture { panel, config, .. } = Fixture::new().await;
    let api = ControllerApi::new(&config, ClientOptions { qps: 0.001, ..ClientOptions::default() }).unwrap();
    let reserved = api.reserve().await;
    assert!(api.reserve().now_or_never().is_none());
    reserved.load_balancer("uid-web").await.unwrap();
    assert!(reserved.load_balancer("uid-web").now_or_never().is_none());
    assert_eq!(panel.calls().len(), 1);
    drop(reserved);
    assert!(api.reserve().now_or_never().is_none());
}

#[tokio::test]
async fn a_reserved_call_is_not_sent_once_the_panel_has_asked_for_a_pause() {
    let Fixture { panel, api, web, .. } = Fixture::new().await;
    let reserved = api.with_priority(Priority::Weights).reserve().await;
    assert_eq!(api.paused_for(), None);
    panel.inject(Effect::Throttle(600));
    api.load_balancer("uid-web").await.unwrap_err();
    assert!(reserved.paused_for().is_some_and(|left| left <= Duration::from_mins(10)));

    let error = reserved.set_split(&web, &split(1)).await.unwrap_err();
    assert!(matches!(error, Error::Throttled { .. }) && !error.may_have_applied());
    assert!(panel.writes().is_empty());
}

#[tokio::test]
async fn text_from_the_panel_is_one_short_line() {
    let Fixture { panel, api, instance, .. } = Fixture::new().await;
    let odd = format!("a\nINFO forged\u{1b}[2J\u{202e}{}", "b ".repeat(9000));
    let alter = |pointer| panel.inject(Effect::Alter(pointer, odd.clone().into()).when(|_| true).times(1));
    let mut texts = Vec::new();
    for pointer in ["/status", "/public_ip", "/plan_name", "/hosts/0/uuid"] {
        alter(pointer);
        let mut shown = api.load_balancer("uid-other").await.unwrap();
        texts.extend([shown.status, shown.public_ip.unwrap(), shown.plan_name, shown.hosts.remove(0).uuid]);
    }
    for pointer in ["/region", "/addresses/0/type", "/addresses/0/address"] {
        alter(pointer);
        let mut shown = api.instance(&instance).await.unwrap();
        let Address { kind, address } = shown.addresses.remove(0);
        texts.extend([shown.region, kind, address]);
    }
    panel.inject(Effect::Reply(500, json!({"message": odd}).to_string()).on(Route::Lookup).times(1));
    texts.push(api.load_balancer("uid-web").await.unwrap_err().to_string());

    assert_eq!(texts.iter().filter(|text| text.contains("forged")).count(), 8);
    for text in texts {
        assert!(text.len() < 600 && !text.contains(is_unprintable), "{text:?}");
    }
}

#[tokio::test]
async fn a_load_balancer_id_that_cannot_be_sent_back_as_it_came_is_refused() {
    let Fixture { panel, api, .. } = Fixture::new().await;
    for id in ["a\nb", "..", &"a".repeat(300)] {
        panel.inject(Effect::Alter("/id", id.into()).on(Route::Lookup).times(1));
        assert!(api.load_balancer("uid-web").await.unwrap_err().to_string().contains("unexpected shape"), "{id}");
    }
}
