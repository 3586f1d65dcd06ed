//! The keys that protect, restore and steer a load balancer, none of which the panel gets.

use hypervisor_annotations::{Annotations, Defaults, Key, PANEL_PREFIX, Port, Prefixes, Service, Splits};

use crate::{outcome, read, service};

const UID: &str = "0b7e6c1e-52f4-4b0a-9d53-7f1f6f3c2a10";
const BLUE: &str = r#"[{"service": "blue", "weight": 1}]"#;
const GREEN: &str = r#"[{"service": "green", "weight": 1}]"#;

fn two_ports(keys: &[(&str, &str)]) -> Service {
    Service { ports: vec![Port::tcp(80), Port::tcp(443)], ..service(keys) }
}

/// What becomes of the default split of ports 80 and 443: its first child, `none` or `unclear`.
fn default_splits(splits: &Splits) -> [String; 2] {
    [80, 443].map(|port| match splits.sound.iter().find(|split| split.port == port) {
        Some(split) => split.children[0].service.clone(),
        None if splits.is_unclear(port, None) => "unclear".to_owned(),
        None => "none".to_owned(),
    })
}

fn defaults(base: &[(&str, &str)], class: &[(&str, &str)]) -> Defaults {
    let keys = |pairs: &[(&str, &str)]| pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Defaults { base: keys(base), classes: [("gold".to_owned(), keys(class))].into() }
}

#[test]
fn none_is_sent_and_a_bad_one_holds_no_setting_back() {
    for (key, good) in [
        ("deletion-protection", "Yes"),
        ("service-uid", UID),
        ("node-selector", "pool=edge"),
        ("http-route", "web"),
        ("port-80-traffic-split", BLUE),
    ] {
        let clashing = service(&[(key, good)]).annotate(&format!("{PANEL_PREFIX}{key}"), "a: b");
        for (service, is_odd) in
            [(service(&[(key, good)]), false), (service(&[(key, "a:\nb")]), true), (clashing, true)]
        {
            let (outgoing, splits) = read(&service, |annotations| (annotations.outgoing(), annotations.splits()));
            assert!(outgoing.keys.is_empty() && outgoing.refused.is_empty(), "{key}: {:?}", outgoing.refused);
            assert_eq!(!outgoing.odd.is_empty() || !splits.refused.is_empty(), is_odd, "{key}");
        }
        assert_eq!(read(&service(&[]), |annotations| annotations.reset_value(key)), None, "{key}");
    }
}

#[test]
fn a_uid_is_a_uuid_in_any_case() {
    assert_eq!(outcome("service-uid", &format!(" {}\n", UID.to_uppercase())), (Some(UID.into()), vec![]));
    for text in ["", "web", &UID[1..], &UID.replace('-', "&")] {
        assert_eq!(outcome("service-uid", text), (None, vec!["invalid-value"]), "{text}");
    }
}

#[test]
fn only_a_clear_false_leaves_a_service_with_the_key_unprotected() {
    let is_protected = |service: &Service| read(service, |annotations| annotations.protected_by().is_some());
    for (text, expected) in [("true", true), (" On\n", true), ("ture", true), ("", true), ("No", false), ("0", false)] {
        assert_eq!(is_protected(&service(&[("deletion-protection", text)])), expected, "{text}");
    }
    let both =
        service(&[("deletion-protection", "false")]).annotate(&format!("{PANEL_PREFIX}deletion-protection"), "1");
    assert!(is_protected(&both) && !is_protected(&service(&[])));
}

#[test]
fn protection_and_the_uid_never_come_from_the_cloud_config() {
    let defaults = defaults(&[("service-uid", UID)], &[("deletion-protection", "true")]);
    let service = service(&[("class", "gold")]);
    let annotations = Annotations::read(&service, &Prefixes::default(), &defaults);
    assert!(annotations.protected_by().is_none() && annotations.get(Key::ServiceUid).is_none());
    let ignored: Vec<_> = annotations.ignored_defaults().collect();
    assert!(ignored.len() == 2 && ignored[0].message.ends_with("(from class gold)"), "{ignored:?}");
    assert_eq!(defaults.ignored().len(), 2);
}

#[test]
fn a_ports_own_split_wins_and_fails_alone() {
    for (keys, expected, refused) in [
        (&[("traffic-split", BLUE), ("port-443-traffic-split", GREEN)][..], ["blue", "green"], None),
        (&[("traffic-split", BLUE), ("port-443-traffic-split", "[]")], ["blue", "none"], None),
        (&[("port-80-traffic-split", GREEN)], ["green", "none"], None),
        (&[("traffic-split", BLUE), ("port-443-traffic-split", "[")], ["blue", "unclear"], Some("invalid-json")),
        (&[("traffic-split", "["), ("port-443-traffic-split", "[]")], ["unclear", "none"], Some("invalid-json")),
        (&[("traffic-split", BLUE), ("port-8443-traffic-split", GREEN)], ["blue", "blue"], Some("unknown-port")),
        (&[("http-route", "web"), ("port-443-traffic-split", GREEN)], ["none", "green"], None),
        (&[("http-route", "shop/web")], ["unclear", "unclear"], Some("invalid-value")),
        (
            &[("http-route", "web"), ("traffic-split", BLUE), ("port-443-traffic-split", GREEN)],
            ["unclear", "green"],
            Some("conflict"),
        ),
    ] {
        let (splits, outgoing) = read(&two_ports(keys), |annotations| (annotations.splits(), annotations.outgoing()));
        assert_eq!(default_splits(&splits), expected, "{keys:?}");
        assert_eq!(splits.refused.iter().map(|finding| finding.code).collect::<Vec<_>>(), refused.as_slice());
        assert!(outgoing.refused.is_empty() && outgoing.keys.keys().all(|key| key == "traffic-split"), "{keys:?}");
    }
}

#[test]
fn the_services_own_route_or_split_wins_over_a_default_of_the_other_kind() {
    for (own, default, expected) in [
        (("http-route", "web"), ("traffic-split", BLUE), "none"),
        (("http-route", "web"), ("port-80-traffic-split", BLUE), "none"),
        (("traffic-split", BLUE), ("http-route", "web"), "blue"),
    ] {
        let (service, defaults) = (two_ports(&[own]), defaults(&[default], &[]));
        let splits = Annotations::read(&service, &Prefixes::default(), &defaults).splits();
        assert_eq!((default_splits(&splits), splits.refused), ([expected; 2].map(String::from), vec![]));
    }
}

#[test]
fn a_ports_own_split_counts_in_the_budget() {
    let children: Vec<_> = (0..500).map(|n| format!(r#"{{"service": "child-{n}", "weight": 1}}"#)).collect();
    let half = format!("[{}]", children.join(","));
    let is_over = |keys: &[(&str, &str)]| read(&two_ports(keys), |annotations| annotations.too_many_splits().is_some());
    let (wide, own, none) =
        (("traffic-split", &*half), ("port-80-traffic-split", &*half), ("port-443-traffic-split", "[]"));
    assert!(is_over(&[own, ("port-443-traffic-split", &half)]) && is_over(&[wide]));
    assert!(!is_over(&[wide, none]) && !is_over(&[own]));
}
