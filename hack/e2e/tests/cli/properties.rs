//! What holds for any annotation text, tried on the real built-ins in the real sandbox.

#![expect(clippy::unwrap_used, reason = "statics and strategies cannot return an error")]

use std::{collections::BTreeMap, sync::LazyLock};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use hypervisor_annotations::{Annotations, Defaults, Grammar, Key, Port, Prefixes, Service};
use hypervisor_webhook::{
    engine::{BuiltIns, Engine, Verdict},
    facts::{Facts, Installation},
    host::Host,
    service::{Object, Request},
};
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};
use testbed::Svc;

const KUBERNETES_LIMIT: usize = 256 * 1024;

pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(BuiltIns::load(&Host::new().unwrap()).unwrap()));
static PAIR: LazyLock<panel_sim::KeyPair> =
    LazyLock::new(|| panel_sim::Authority::new().unwrap().issue("a.example.com").unwrap());

type Keys = BTreeMap<String, String>;

fn judge(keys: &Keys) -> Verdict {
    let service =
        keys.iter().fold(Svc::load_balancer("web").ports(&[80, 443]), |service, (key, value)| service.set(key, value));
    let object = Object::from_json(service.0.to_string(), "").unwrap();
    ENGINE.review(&Request::create(object), &Facts::new(Installation::default()))
}

fn native(keys: &Keys) -> Service {
    let service = Service { ports: vec![Port::tcp(80), Port::tcp(443)], ..Service::load_balancer("default", "web") };
    keys.iter().fold(service.annotate("lb.hypervisor.io/plan", "std-1g"), |service, (key, value)| {
        service.annotate(&format!("lb.hypervisor.io/{key}"), value)
    })
}

fn faults(verdict: &Verdict) -> Vec<String> {
    verdict.runs.iter().filter_map(|run| Some(format!("{} {}", run.policy, run.fault.as_ref()?))).collect()
}

/// Mostly valid, as people type it, and sometimes damaged.
fn value(grammar: Grammar) -> BoxedStrategy<String> {
    let words = |words: &[&str]| select(words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>()).boxed();
    let backends = || {
        prop::collection::vec((select(vec!["web", "blue"]), select(vec![json!(0), json!(7), json!("1000")])), 0..3)
            .prop_map(|children| {
                children.iter().map(|(name, weight)| json!({"service": name, "weight": weight})).collect::<Value>()
            })
    };
    let matcher = select(vec![
        ("sni", "A.example.com."),
        ("host", "*.example.com"),
        ("HOST", "b.example.com"),
        ("path", "/a"),
        ("path", "/a%20b/"),
    ]);
    let rule = (select(vec![json!(80), json!("443")]), matcher, backends()).prop_map(
        |(port, (kind, value), backends)| json!({"port": port, "match": kind, "value": value, "backends": backends}),
    );
    let typed = match grammar {
        Grammar::Bool => words(&["true", "No", " on\n", "0"]),
        Grammar::Keyword(keywords) => (words(keywords), any::<bool>())
            .prop_map(|(word, shout)| if shout { word.to_uppercase() } else { word })
            .boxed(),
        Grammar::ProxyProtocol => words(&["V1", "v2", "yes", "false"]),
        Grammar::Seconds { .. } | Grammar::Count | Grammar::CheckPort => {
            words(&["1", "30", "75", "1m", "45s", "24h", "traffic-port", "060"])
        }
        Grammar::Address | Grammar::PrivateAddress => words(&["203.0.113.10", "2001:DB8::1", "10.0.0.9"]),
        Grammar::Ranges => words(&["10.0.0.1/8, 192.0.2.1,", "::/0", "0.0.0.0/0"]),
        Grammar::DnsName => words(&["a.example.com", "WWW.Example.com.", "*.example.com"]),
        Grammar::Path => words(&["/", "/health?full=1"]),
        Grammar::Expectation => words(&["status 200", "string all good", "! rstatus ^5"]),
        Grammar::Pem => words(&[&BASE64_STANDARD.encode(&PAIR.cert), &BASE64_STANDARD.encode(&PAIR.key)]),
        Grammar::Rules => prop::collection::vec(rule, 0..3).prop_map(|rules| format!("{:#}", json!(rules))).boxed(),
        Grammar::Split => backends().prop_map(|split| split.to_string()).boxed(),
        Grammar::Selector => words(&["pool=edge", "zone in (a, b), !spot,", ""]),
        Grammar::Uid => words(&["0B7E6C1E-52F4-4B0A-9D53-7F1F6F3C2A10"]),
        _ => words(&["std-1g", "a, b", "x y"]),
    };
    let damage = (any::<prop::sample::Index>(), r#"[\PC\n\r\x00"'\\#,\[\]{} ]{1,2}"#, 0..3_usize);
    let damaged = |(text, damage): (String, Option<(prop::sample::Index, String, usize)>)| {
        let Some((at, piece, cut)) = damage else { return text };
        let at = at.index(text.len() + 1);
        format!("{}{piece}{}", &text[..at], text.get(at + cut..).unwrap_or_default())
    };
    (typed, prop::option::weighted(0.2, damage)).prop_map(damaged).boxed()
}

fn keys() -> impl Strategy<Value = Keys> {
    // These depend on each other, so they are chosen more often.
    let related =
        [Key::BackendProtocol, Key::SslMode, Key::SslDomain, Key::SslRedirect, Key::RoutingRules, Key::TrafficSplit];
    let key = (prop_oneof![select(Key::ALL), select(related.to_vec())], select(vec!["", "", "port-80-", "port-443-"]));
    let entry = key.prop_flat_map(|(key, port)| {
        (Just(format!("{}{}", if key.spec().per_port { port } else { "" }, key.name())), value(key.spec().grammar))
    });
    prop::collection::vec(entry, 1..4).prop_map(Keys::from_iter)
}

/// The controller can send what was admitted, and the simulator accepts it.
fn assert_sendable(keys: &Keys) {
    let (service, defaults) = (native(keys), Defaults::default());
    let annotations = Annotations::read(&service, &Prefixes::default(), &defaults);
    let (outgoing, splits) = (annotations.outgoing(), annotations.splits());
    assert_eq!((outgoing.refused, splits.refused), (vec![], vec![]));
    if annotations.tls_secrets().is_empty() {
        let sent =
            outgoing.keys.into_iter().map(|(key, value)| (format!("{}{key}", panel_sim::PREFIX), value)).collect();
        assert_eq!(panel_sim::validate(&sent, &[80, 443]).err(), None);
    }
}

proptest! {
    #[test]
    fn whatever_is_admitted_can_be_sent_and_is_accepted(sets in prop::collection::vec(keys(), 8)) {
        // Each set that is admitted is kept, so that later ones meet it.
        let mut admitted = Keys::new();
        for set in sets {
            let keys = admitted.clone().into_iter().chain(set).collect();
            let verdict = judge(&keys);
            prop_assert_eq!(faults(&verdict), [""; 0]);
            if verdict.allowed() {
                assert_sendable(&keys);
                admitted = keys;
            }
        }
    }

    #[test]
    fn no_text_panics_a_parser(key in select(Key::ALL), text in r#"(\PC|[\n\x00"'\\,:\[\]{}0-9]|port|weight|\\u[0-9a-f]{4}){0,40}"#) {
        let (service, defaults) = (native(&Keys::from([(key.name().into(), text)])), Defaults::default());
        let annotations = Annotations::read(&service, &Prefixes::default(), &defaults);
        let outgoing = annotations.outgoing();
        prop_assert!(outgoing.keys.values().all(|sent| !sent.contains(char::is_control)));
        prop_assert!(annotations.splits().sound.iter().all(|split| split.children.iter().any(|child| child.weight > 0)));
    }
}

/// Keys that fill Kubernetes' limit with numbered copies of `piece`: in one value, or as keys of their own.
fn filled(key: &str, (open, piece, close): (&str, &str, &str)) -> Keys {
    let numbered = |text: &str, number: usize| text.replace('N', &number.to_string());
    if key.contains('N') {
        let count = KUBERNETES_LIMIT / ("lb.hypervisor.io/".len() + key.len() + 4 + piece.len());
        return (1..count).map(|number| (numbered(key, number), piece.to_owned())).collect();
    }
    let mut text = open.to_owned();
    for number in 0.. {
        if text.len() + 200 + piece.len() > KUBERNETES_LIMIT {
            break;
        }
        text += &numbered(piece, number);
    }
    Keys::from([(key.to_owned(), format!("{}{close}", text.trim_end_matches(',')))])
}

#[test]
fn the_most_costly_texts_known_stay_within_every_budget() {
    let rule = |rest: &str| format!(r#"{{"port":80,"match":"sni","value":"N.a"{rest}}},"#);
    let (plain, with_split) = (rule(""), rule(r#","backends":[{"service":"sN","weight":1}]"#));
    let items = [
        "{},",
        "1,",
        "[",
        r#"{"servise":1},"#,
        r#"{"service":"sN","weight":1},"#,
        r#"{"port":81,"match":"path","value":"/"},"#,
        &plain,
        &with_split,
    ];
    let json =
        ["routing-rules", "traffic-split"].into_iter().flat_map(|key| items.map(|item| filled(key, ("[", item, "]"))));
    let fields = filled("routing-rules", ("[{", r#""aN":1,"#, "}]"));
    let lists = ["source-ranges", "security-groups", "backend-protocol", "ssl-key", "class"]
        .into_iter()
        .flat_map(|key| ["x,", "::N,", "é"].map(|item| filled(key, ("", item, ""))));
    let many =
        ["N", "helth-check-N", "port-N-ssl-mode", "port-N-idle-timeout", "a.b/N-plan", "load-balancer.hetzner.cloud/N"]
            .map(|key| filled(key, ("", "inline", "")));
    for keys in json.chain([fields]).chain(lists).chain(many) {
        let sample: Vec<_> = keys.iter().take(1).map(|(key, value)| format!("{key}: {value:.60}")).collect();
        assert_eq!(faults(&judge(&keys)), [""; 0], "{sample:?}");
    }
}

proptest! {
    // Each case is a quarter of a megabyte.
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases / 10, ..ProptestConfig::default() })]

    #[test]
    fn no_text_up_to_the_limit_of_kubernetes_exhausts_a_budget(
        (key, piece) in select(Key::ALL).prop_flat_map(|key| (Just(key), value(key.spec().grammar))),
    ) {
        let inner = piece.trim().trim_start_matches('[').trim_end_matches(']');
        let (open, close) = if piece.starts_with('[') { ("[", "]") } else { ("", "") };
        prop_assert_eq!(faults(&judge(&filled(key.name(), (open, &format!("{inner},"), close)))), [""; 0]);
    }
}
