//! Keys: their prefixes, their ports, and which of several settings wins.

use std::collections::BTreeMap;

use hypervisor_annotations::{Annotations, Defaults, Key, Name, PANEL_PREFIX, Prefixes, Service};

use crate::{outcome, read, service};

#[test]
fn a_port_override_has_one_spelling_and_only_some_keys_have_one() {
    let idle = |port| Some(Name { key: Key::IdleTimeout, port });
    for (bare, expected) in [
        ("idle-timeout", idle(None)),
        ("port-443-idle-timeout", idle(Some(443))),
        ("port-0443-idle-timeout", None),
        ("port-+443-idle-timeout", None),
        ("port-0-idle-timeout", None),
        ("port-65536-idle-timeout", None),
        ("port-443-plan", None),
        ("Idle-Timeout", None),
    ] {
        assert_eq!(Name::parse(bare), expected, "{bare}");
    }
}

#[test]
fn an_unknown_key_is_told_the_one_that_was_meant() {
    assert_eq!(outcome("idle-timout", "30"), (None, vec!["unknown-key"]));
    for (bare, help) in [
        ("port-443-idle-timout", "did you mean port-443-idle-timeout?"),
        ("port-443-plan", "for the whole Service"),
        ("allow-cidrs", "use source-ranges"),
    ] {
        assert!(Name::suggest(bare).contains(help), "{bare}: {}", Name::suggest(bare));
    }
}

#[test]
fn the_longer_of_two_nested_prefixes_is_meant() {
    let prefixes = Prefixes::new("lb.hypervisor.io/panel-");
    let bare =
        ["lb.hypervisor.io/panel-plan", "lb.hypervisor.io/plan", "example.com/plan"].map(|key| prefixes.strip(key));
    assert_eq!(bare, [Some("plan"), Some("plan"), None]);
}

#[test]
fn every_default_of_the_catalogue_is_in_canonical_form() {
    let defaults: Vec<_> = Key::ALL.iter().filter_map(|key| Some((key.name(), key.spec().default?))).collect();
    assert!(!defaults.is_empty());
    for (key, default) in defaults {
        assert_eq!(outcome(key, default), (Some(default.into()), vec![]), "{key}");
    }
}

#[test]
fn two_spellings_conflict_only_if_their_values_differ() {
    for (other, conflicts) in [("300", 0), ("301", 1), ("soon", 1)] {
        let both = service(&[("idle-timeout", "5m")]).annotate(&format!("{PANEL_PREFIX}idle-timeout"), other);
        assert_eq!(read(&both, |annotations| annotations.conflicts().count()), conflicts, "{other}");
    }
    let ranges = Service {
        load_balancer_source_ranges: vec!["10.0.0.0/8".into()],
        ..service(&[("source-ranges", "192.0.2.0/24")])
    };
    assert_eq!(read(&ranges, |annotations| annotations.conflicts().count()), 1);
}

#[test]
fn the_service_wins_over_its_class_and_the_class_over_the_defaults() {
    let keys = |pairs: &[(&str, &str)]| -> BTreeMap<_, _> {
        pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
    };
    let defaults = Defaults {
        base: keys(&[("idle-timeout", "31"), ("connect-timeout", "1"), ("server-timeout", "1")]),
        classes: [("large".to_owned(), keys(&[("idle-timeout", "32"), ("connect-timeout", "2")]))].into(),
    };
    let service = service(&[("class", "Large"), ("idle-timeout", "33")]);
    let annotations = Annotations::read(&service, &Prefixes::default(), &defaults);
    let timeouts = [Key::IdleTimeout, Key::ConnectTimeout, Key::ServerTimeout].map(|key| annotations.number(key));
    assert_eq!(timeouts, [Some(33), Some(2), Some(1)]);
}
