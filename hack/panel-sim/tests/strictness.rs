//! A simulator that accepted anything would let every other test pass, so its refusals are tests too.

use anyhow::{Context, Result};
use panel_sim::{
    ACCOUNT_TOKEN, Assumptions, CLUSTER_ID, Effect, Instance, Options, PREFIX, Panel, Provisioning, Route, TOKEN,
    validate_body,
};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

struct Caller {
    panel: Panel,
    http: reqwest::Client,
}

impl Caller {
    fn new(assumptions: Assumptions) -> Result<Self> {
        _ = panel_sim::crypto_provider().install_default();
        let panel = Panel::start(Options::default())?;
        panel.edit(|state| state.assumptions = assumptions);
        Ok(Self { panel, http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()? })
    }

    /// With no `Idempotency-Key`.
    fn request(&self, method: Method, path: &str, token: &str) -> RequestBuilder {
        let url = format!("{}/cluster/{CLUSTER_ID}{path}", self.panel.api_url());
        self.http.request(method, url).bearer_auth(token).header("accept", "application/json")
    }

    async fn write(&self, method: Method, path: &str, body: &Value) -> Result<(u16, Value)> {
        let key = uuid::Uuid::new_v4().to_string();
        send(self.request(method, path, TOKEN).header("idempotency-key", key).json(body)).await
    }

    /// Returns the load balancer's path.
    async fn create(&self, body: &Value) -> Result<String> {
        let (_, created) = self.write(Method::POST, "/lb/service", body).await?;
        Ok(format!("/lb/service/{}", created["id"].as_str().with_context(|| created.to_string())?))
    }

    async fn account(&self, path: &str, token: &str) -> Result<(u16, Value)> {
        let request = self.http.get(format!("{}/api{path}", self.panel.url()));
        send(request.bearer_auth(token).header("accept", "application/json")).await
    }
}

async fn send(request: RequestBuilder) -> Result<(u16, Value)> {
    let reply = request.send().await?;
    Ok((reply.status().as_u16(), reply.json().await.unwrap_or_default()))
}

fn service(annotations: &[(&str, &str)]) -> Value {
    let annotations = [("plan", "std-1g")].iter().chain(annotations);
    json!({
        "service_uid": "uid-1",
        "service_namespace": "default",
        "service_name": "web",
        "annotations": annotations.map(|(key, value)| (format!("{PREFIX}{key}"), *value)).collect::<Value>(),
        "ports": [{"port": 80, "target_port": 30080, "protocol": "TCP"}],
        "node_provider_ids": [],
    })
}

fn split(namespace: &str, weight: u16, node_port: u16) -> Value {
    let entry = json!({"ref_name": "blue", "ref_namespace": namespace, "weight": weight, "node_port": node_port});
    json!({"frontend_port": 80, "entries": [entry]})
}

#[test]
fn only_canonical_annotations_are_accepted() {
    let cases = [
        ("plan", "", "missing_annotation"),
        ("plan", "std-1g\nbackend x", "invalid_value"),
        ("public", "yes", "invalid_value"),
        ("idle-timeout", "5m", "invalid_value"),
        ("idle-timeout", "29", "invalid_value"),
        ("port-80-connect-timeout", "76", "invalid_value"),
        ("backend-protocol", "HTTP", "invalid_value"),
        ("source-ranges", "10.0.0.1", "invalid_cidr"),
        ("source-ranges", "10.0.0.0/8,", "invalid_cidr"),
        ("ssl-mode", "secret", "invalid_value"),
        ("ssl-mode", "letsencrypt", "missing_annotation"),
        ("ssl-mode", "inline", "missing_annotation"),
        ("ssl-redirect", "true", "invalid_value"),
        ("health-check-path", "healthz", "invalid_value"),
        ("traffic-split", r#"[{"service": "blue", "weight": 1001}]"#, "invalid_value"),
        ("traffic-split", r#"[{"service": "blue", "weight": "10"}]"#, "invalid_value"),
        ("routing-rules", r#"[{"port": 443, "match": "sni", "value": "a.example"}]"#, "invalid_value"),
        ("routing-rules", r#"[{"port": 80, "match": "path", "value": "/at-layer-4"}]"#, "invalid_value"),
        ("routing-rules", r#"[{"port": 80, "match": "sni", "value": "a.example }"}]"#, "invalid_value"),
    ];
    for (key, value, code) in cases {
        let refusal = validate_body(&service(&[(key, value)])).expect_err(value);
        assert_eq!(refusal.code, code, "{key}: {value}");
    }
    let settings = validate_body(&service(&[("port-80-idle-timeout", "30"), ("newer-key", "anything")])).unwrap();
    assert_eq!(settings.frontends[&80].idle_timeout, 30);
}

#[test]
fn a_body_has_only_known_fields_of_the_right_shape() {
    let cases = [
        ("zone", json!("fra1")),
        ("ports", json!([])),
        ("ports", json!([{"port": 80, "target_port": 0, "protocol": "TCP"}])),
        ("ports", json!([{"port": 80, "target_port": 30080, "protocol": "tcp"}])),
        ("node_provider_ids", json!(["node-1"])),
        ("external_traffic_policy", json!("local")),
    ];
    for (field, value) in cases {
        let mut body = service(&[]);
        body[field] = value;
        assert!(validate_body(&body).is_err(), "{body}");
    }
}

#[tokio::test]
async fn a_call_needs_its_own_token_and_its_headers() -> Result<()> {
    let caller = Caller::new(Assumptions::default())?;
    let create = |token| caller.request(Method::POST, "/lb/service", token).json(&service(&[]));
    assert_eq!(send(create(ACCOUNT_TOKEN)).await?.0, 401);
    assert_eq!(send(create(TOKEN)).await?.0, 400, "it has no Idempotency-Key");
    assert_eq!(caller.account("/static-ips", TOKEN).await?.0, 401);
    let other_cluster = format!("{}/cluster/other/lb/service?uid=uid-1", caller.panel.api_url());
    let missing = caller.request(Method::GET, "/lb/service?uid=uid-1", TOKEN);
    assert_eq!(send(caller.http.get(other_cluster)).await?, send(missing).await?, "a 404 tells nothing");
    assert!(caller.panel.load_balancers().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_create_needs_a_plan_and_an_address_of_the_account() -> Result<()> {
    let caller = Caller::new(Assumptions::default())?;
    let cases = [
        ("plan", "huge", "unknown_lb_plan"),
        ("plan", "elsewhere-1g", "lb_plan_not_in_region"),
        ("plan", "single-1g", "plan_not_ha_capable"),
        ("public-ip", "198.51.100.7", "invalid_value"),
    ];
    for (key, value, code) in cases {
        let (status, error) = caller.write(Method::POST, "/lb/service", &service(&[(key, value)])).await?;
        assert_eq!((status, &error["code"]), (422, &json!(code)));
    }
    caller.panel.edit(|state| state.pool_exhausted = true);
    assert_eq!(caller.write(Method::POST, "/lb/service", &service(&[])).await?.0, 404);
    assert!(caller.panel.load_balancers().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_bad_split_changes_nothing() -> Result<()> {
    let caller = Caller::new(Assumptions::default())?;
    let path = caller.create(&service(&[])).await? + "/traffic-split";
    assert_eq!(caller.write(Method::PATCH, &path, &split("default", 7, 30081)).await?.0, 200);
    let mut no_such_rule = split("default", 1, 30081);
    no_such_rule["match"] = json!({"type": "sni", "value": "a.example"});
    let null = json!({"frontend_port": 80, "entries": null});
    for body in [split("other", 1, 30081), split("default", 1001, 30081), split("default", 1, 0), no_such_rule, null] {
        assert_eq!(caller.write(Method::PATCH, &path, &body).await?.0, 422, "{body}");
    }
    assert_eq!(caller.panel.load_balancers()[0].weights(80), [("blue", 7)]);
    caller.panel.edit(|state| state.old_panel = true);
    assert_eq!(caller.write(Method::PATCH, &path, &split("default", 1, 30081)).await?.0, 501);
    Ok(())
}

#[tokio::test]
async fn an_update_follows_the_assumptions_both_ways() -> Result<()> {
    for (assumptions, replaces) in [(Assumptions::default(), true), (Assumptions::contrary(), false)] {
        let caller = Caller::new(assumptions)?;
        let host = caller.panel.edit(|state| state.add_instance(Instance::new("node-1", [10, 0, 0, 1])));
        let rules = r#"[{"port": 80, "match": "sni", "value": "a.example"}]"#;
        let path = caller.create(&service(&[("idle-timeout", "60"), ("routing-rules", rules)])).await?;
        caller.write(Method::PATCH, &format!("{path}/traffic-split"), &split("default", 7, 30081)).await?;
        let update = json!({"annotations": service(&[("plan", "std-2g")])["annotations"], "node_provider_ids": [host]});
        assert_eq!(caller.write(Method::PATCH, &path, &update).await?.0, 200);

        let balancer = &caller.panel.load_balancers()[0];
        assert_eq!(balancer.settings.frontends[&80].idle_timeout, if replaces { 3600 } else { 60 });
        assert_eq!((balancer.hosts.contains(&host), balancer.splits.is_empty()), (replaces, replaces));
        assert_eq!((balancer.plan.as_str(), balancer.rules.len()), ("std-1g", 1), "the plan and the rules stay");
    }
    Ok(())
}

#[tokio::test]
async fn a_repeated_create_or_key_repairs_nothing() -> Result<()> {
    let caller = Caller::new(Assumptions::default())?;
    let path = caller.create(&service(&[])).await?;
    let key = uuid::Uuid::new_v4().to_string();
    for weight in [1, 2] {
        let request = caller.request(Method::PATCH, &format!("{path}/traffic-split"), TOKEN);
        assert_eq!(send(request.header("idempotency-key", &key).json(&split("default", weight, 30081))).await?.0, 200);
    }
    assert_eq!(caller.panel.load_balancers()[0].weights(80), [("blue", 1)]);
    caller.panel.edit(|state| state.load_balancers.values_mut().for_each(|balancer| balancer.ports.clear()));
    assert_eq!(caller.create(&service(&[])).await?, path);
    assert_eq!(caller.panel.load_balancers()[0].ports, []);
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_leaves_a_load_balancer_whose_address_comes_later() -> Result<()> {
    let caller = Caller::new(Assumptions::default())?;
    caller.panel.edit(|state| state.provisioning = Provisioning::Held);
    caller.panel.inject(Effect::ApplyThenDisconnect.on(Route::Create));
    assert!(caller.create(&service(&[("public-ip", "203.0.113.10")])).await.is_err());
    let address = async || {
        let (status, balancer) = send(caller.request(Method::GET, "/lb/service?uid=uid-1", TOKEN)).await?;
        anyhow::Ok((status, balancer["public_ip"].clone()))
    };
    assert_eq!(address().await?, (200, Value::Null));
    caller.panel.edit(|state| state.provisioning = Provisioning::Instant);
    assert_eq!(address().await?, (200, json!("203.0.113.10")));
    Ok(())
}

#[tokio::test]
async fn the_account_lists_twelve_rows_to_a_page() -> Result<()> {
    let caller = Caller::new(Assumptions::default())?;
    let owned = (1..=25).map(|host| std::net::Ipv4Addr::new(203, 0, 113, host).into());
    caller.panel.edit(|state| state.static_ips = owned.collect());
    let (_, page) = caller.account("/static-ips?page=3", ACCOUNT_TOKEN).await?;
    assert_eq!((&page["last_page"], &page["data"][0]["ip"]["ip"]), (&json!(3), &json!("203.0.113.25")));
    caller.panel.edit(|state| state.billing = false);
    assert_eq!(caller.account("/static-ips", ACCOUNT_TOKEN).await?.0, 403);
    Ok(())
}

#[tokio::test]
async fn late_writes_land_only_when_told_and_in_the_order_chosen() -> Result<()> {
    let caller = Caller::new(Assumptions::default())?;
    let path = caller.create(&service(&[])).await? + "/traffic-split";
    caller.panel.inject(Effect::StatusThenLand(504).on(Route::Split).times(1));
    caller.panel.inject(Effect::HangThenLand.on(Route::Split));
    assert_eq!(caller.write(Method::PATCH, &path, &split("default", 1, 30081)).await?.0, 504);
    let heal_once_it_hangs = async {
        while caller.panel.late_calls().len() < 2 {
            tokio::task::yield_now().await;
        }
        caller.panel.heal();
    };
    let second = split("default", 2, 30081);
    assert!(tokio::join!(caller.write(Method::PATCH, &path, &second), heal_once_it_hangs).0.is_err());
    assert_eq!(caller.panel.load_balancers()[0].weights(80), []);

    for (index, weight) in [(1, 2), (0, 1)] {
        assert_eq!(caller.panel.land(index)?, 200);
        assert_eq!(caller.panel.load_balancers()[0].weights(80), [("blue", weight)]);
    }
    assert!(caller.panel.land_all().is_err());
    Ok(())
}

#[tokio::test]
async fn a_split_may_keep_its_hosts_until_it_is_sent_again() -> Result<()> {
    for hosts_reach_splits in [true, false] {
        let caller = Caller::new(Assumptions { hosts_reach_splits, ..Assumptions::default() })?;
        let host = caller.panel.edit(|state| state.add_instance(Instance::new("node", [10, 0, 0, 1])));
        let path = caller.create(&service(&[])).await?;
        let send_split =
            async || caller.write(Method::PATCH, &format!("{path}/traffic-split"), &split("default", 257, 1)).await;
        let has_host = || caller.panel.load_balancers()[0].backend_hosts(&(80, None)).contains(&host);
        send_split().await?;
        caller.write(Method::PATCH, &format!("{path}/hosts"), &json!({"assign": [host]})).await?;
        assert_eq!(has_host(), hosts_reach_splits);
        send_split().await?;
        assert!(has_host() && caller.panel.load_balancers()[0].has_oversized_weight());
    }
    Ok(())
}

#[tokio::test]
async fn an_internal_load_balancer_may_show_its_vpc_address() -> Result<()> {
    for (internal_address_shown, expected) in [(false, Value::Null), (true, json!("10.20.0.2"))] {
        let caller = Caller::new(Assumptions { internal_address_shown, ..Assumptions::default() })?;
        let (status, made) = caller.write(Method::POST, "/lb/service", &service(&[("public", "false")])).await?;
        assert_eq!((status, &made["public_ip"]), (201, &expected));
    }
    Ok(())
}
