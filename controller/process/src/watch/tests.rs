//! The loop against scripted replies, for what a real API server cannot be made to say.

use std::collections::VecDeque;
use std::convert::Infallible;

use k8s_openapi::api::core::v1::Secret;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::*;

#[derive(Debug, serde::Deserialize)]
struct Sample {
    size: u8,
}

/// A list's reply, or a watch's, which then ends.
enum Reply {
    List(u16, Value),
    Watch(Vec<Value>),
}

fn object(name: &str, version: u32, size: impl Into<Value>) -> Value {
    json!({"metadata": {"name": name, "uid": "u", "resourceVersion": version.to_string()}, "size": size.into()})
}

fn list(version: u32, items: &[Value]) -> Reply {
    Reply::List(200, json!({"metadata": {"resourceVersion": version.to_string()}, "items": items}))
}

fn status(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": "Refused", "message": "refused"})
}

fn line(kind: &str, object: Value) -> Value {
    Value::from_iter([("type", kind.into()), ("object", object)])
}

fn describe(event: Event<Sample>) -> String {
    match event {
        Event::Init => "list".into(),
        Event::InitApply(sample) | Event::Apply(sample) => format!("size {}", sample.size),
        Event::InitDone(listing) => {
            let names: String = ["a", "b", "c"].into_iter().filter(|name| listing.contains("", name)).collect();
            format!("listed {names}{}", if listing.rewound { ", rewound" } else { "" })
        }
        Event::Delete { name, .. } => format!("deleted {name}"),
        Event::Unreadable(Unreadable { name, cause, .. }) => format!("{name}: {cause}"),
        Event::Failed(error) => format!("failed with {:?}", error.code()),
    }
}

struct Outcome {
    events: Vec<String>,
    health: Result<(), String>,
    metrics: String,
}

/// Follows until the loop asks for more than the script holds. Each request must be of the kind that is next.
async fn follow(script: Vec<Reply>, configure: impl FnOnce(Watcher) -> Watcher) -> Outcome {
    let (mut script, (ended, mut end)) = (VecDeque::from(script), mpsc::unbounded_channel());
    let server = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (reply, ended) = (script.pop_front(), ended.clone());
        async move {
            let (code, body) = match (reply, request.uri().to_string().contains("watch=true")) {
                (Some(Reply::List(code, body)), false) => (code, body.to_string()),
                (Some(Reply::Watch(lines)), true) => (200, lines.iter().map(|line| line.to_string() + "\n").collect()),
                (unexpected, _) => {
                    ended.send(unexpected.is_none()).unwrap();
                    std::future::pending().await
                }
            };
            Ok::<_, Infallible>(
                http::Response::builder().status(code).body(kube::client::Body::from(body.into_bytes())).unwrap(),
            )
        }
    });
    let (monitor, mut registry, mut events) = (Monitor::default(), Registry::default(), Vec::new());
    monitor.register(&mut registry);
    let watcher = configure(Watcher::all::<Secret>(Client::new(server, "default"), &monitor));
    let mut following = Box::pin(watcher.follow(|event| events.push(describe(event))));
    tokio::select! {
        () = &mut following => unreachable!("it follows for ever"),
        is_complete = end.recv() => assert_eq!(is_complete, Some(true), "it asked for the wrong thing"),
    }
    let (health, mut metrics) = (monitor.check(), String::new());
    prometheus_client::encoding::text::encode(&mut metrics, &registry).unwrap();
    drop(following);
    assert_eq!(monitor.check(), Ok(()), "a watch that has ended is no problem");
    Outcome { events, health, metrics }
}

#[tokio::test]
async fn an_unreadable_object_stops_no_other_stays_listed_and_is_not_quoted() {
    let items = [object("a", 1, 1), object("b", 2, "hunter2"), object("c", 3, 3)];
    let changes = vec![line("MODIFIED", object("a", 4, "hunter2")), line("MODIFIED", object("c", 5, 5))];
    let Outcome { events, health, metrics } = follow(vec![list(3, &items), Reply::Watch(changes)], |own| own).await;
    let unreadable = |name| format!("{name}: the field size has an unexpected shape");
    assert_eq!(events, ["list", "size 1", &unreadable("b"), "size 3", "listed abc", &unreadable("a"), "size 5"]);
    assert_eq!(health.unwrap_err(), "cannot decode 2 of the secrets; the log names them");
    assert!(metrics.contains("unreadable_objects{resource=\"secrets\"} 2"), "{metrics}");
}

#[tokio::test]
async fn an_unreadable_object_is_forgotten_once_it_is_mended_deleted_or_unlisted() {
    let items = ["a", "b", "c"].map(|name| object(name, 1, "odd"));
    let changes = vec![line("MODIFIED", object("a", 2, 2)), line("DELETED", object("b", 3, "odd"))];
    let script = || vec![list(1, &items), Reply::Watch([changes.clone(), vec![line("ERROR", status(410))]].concat())];
    let Outcome { events, health, .. } = follow(script(), |own| own).await;
    assert_eq!(events[5..], ["size 2", "deleted b", "list"]);
    assert_eq!(health.unwrap_err(), "cannot decode 1 of the secrets; the log names them");

    let relisted = script().into_iter().chain([list(4, &[object("a", 2, 2)])]).collect();
    let Outcome { health, metrics, .. } = follow(relisted, |own| own).await;
    assert_eq!(health, Ok(()));
    assert!(metrics.contains("unreadable_objects{resource=\"secrets\"} 0"), "{metrics}");
}

#[tokio::test]
async fn a_watch_is_not_resumed_from_a_version_in_the_future() {
    let bookmark = line("BOOKMARK", json!({"metadata": {"resourceVersion": "100"}}));
    let script = vec![list(9, &[]), Reply::Watch(vec![bookmark]), list(99, &[]), list(99, &[object("a", 7, 7)])];
    assert_eq!(follow(script, |own| own).await.events, ["list", "listed ", "list", "size 7", "listed a, rewound"]);
}

#[tokio::test]
async fn a_watch_is_resumed_from_a_version_that_the_server_has_reached() {
    let script =
        vec![list(9, &[]), Reply::Watch(vec![]), list(9, &[]), Reply::Watch(vec![line("ADDED", object("a", 10, 1))])];
    assert_eq!(follow(script, |own| own).await.events, ["list", "listed ", "size 1"]);
}

#[tokio::test]
async fn a_refusal_is_told_with_its_status_and_only_a_missing_crd_is_not_stale() {
    for (code, is_stale) in [(403, true), (404, false)] {
        let outcome = follow(vec![Reply::List(code, status(code))], Watcher::may_be_undefined).await;
        assert_eq!(outcome.events, ["list", &format!("failed with Some({code})"), "list"]);
        assert_eq!(outcome.health.is_err(), is_stale);
        assert_eq!(outcome.metrics.contains("stale_caches{resource=\"secrets\"} 1"), is_stale);
    }
}

#[tokio::test]
async fn a_cache_is_stale_until_its_watch_is_open_again() {
    let script = || vec![Reply::List(404, status(404)), list(1, &[])];
    assert!(follow(script(), |own| own).await.health.unwrap_err().starts_with("the cache of secrets is stale"));
    let reopened = script().into_iter().chain([Reply::Watch(vec![])]).collect();
    assert_eq!(follow(reopened, |own| own).await.health, Ok(()));
}

#[tokio::test]
async fn a_reply_that_is_no_list_or_has_a_nameless_item_never_completes_a_list() {
    for reply in [Reply::List(200, json!({"metadata": {}})), list(1, &[json!({"metadata": {}, "size": 1})])] {
        assert_eq!(follow(vec![reply], |own| own).await.events, ["list", "failed with None", "list"]);
    }
}
