//! `node-selector`. The expected results follow Kubernetes' documentation of label selectors.

use std::collections::BTreeMap;

use hypervisor_annotations::Selector;
use proptest::prelude::*;
use proptest::sample::select;

use crate::{outcome, read, service};

#[test]
fn every_operator_matches_as_in_kubectl() {
    let labels = BTreeMap::from([("pool", "edge"), ("example.com/cores", "8"), ("role", ""), ("in", "notin")]);
    for (text, expected) in [
        ("", true),
        ("pool=edge", true),
        ("pool == edge", true),
        ("pool=Edge", false),
        ("pool!=edge", false),
        ("zone!=a", true),
        ("pool in (core, edge)", true),
        ("zone in (a)", false),
        ("pool notin(core,edge)", false),
        ("zone notin (a)", true),
        ("role", true),
        ("role=", true),
        ("role in ()", true),
        ("zone=", false),
        ("! role", false),
        ("!zone", true),
        ("example.com/cores>7", true),
        ("example.com/cores > 8", false),
        ("example.com/cores<10", true),
        ("pool<10", false),
        ("zone<10", false),
        ("in in (notin)", true),
        ("pool in (core,edge), !role", false),
    ] {
        let selector: Selector = text.parse().unwrap();
        assert_eq!(selector.matches(|key| labels.get(key).copied()), expected, "{text}");
    }
}

#[test]
fn a_selector_is_read_as_people_type_it() {
    let typed = "zone in (b, a, b),\n  pool == edge, !spot,\n";
    assert_eq!(outcome("node-selector", typed), (Some("pool=edge,!spot,zone in (a,b)".into()), vec![]));
    let read = read(&service(&[("node-selector", typed)]), |annotations| annotations.node_selector().cloned());
    assert_eq!(read, "!spot,pool in (edge),zone in (a,b)".parse().ok());
}

#[test]
fn a_mistake_names_its_piece() {
    for (text, expected) in [
        ("pool: edge", r#""pool:" is not a label's key"#),
        (r#"{"pool": "edge"}"#, "is not a label's key"),
        ("Example.com/pool=edge", "is not a label's key"),
        ("=edge", "is not a label's key"),
        ("!pool=edge", "is not a label's key"),
        ("pool='edge'", r#""'edge'" is not a label's value"#),
        ("pool=edge\nzone=a", "put a comma between requirements"),
        ("zone=a,pool in edge", r#""pool in edge" is not a requirement"#),
        ("pool in (a, b", "is not a requirement"),
        ("cores>=8", "there is no >="),
        ("cores>-1", "is not a whole number"),
        ("a,,b", "a comma with no requirement"),
        (",", "a comma with no requirement"),
    ] {
        let error = text.parse::<Selector>().unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

fn requirement() -> impl Strategy<Value = String> {
    let tests = ["", "=1", " == x", "=", "!=1", " != x", " in (1, 2)", " in (,x)", " notin (x,2)", ">1", " < 2"];
    let tested = (select(&["a", "b.io/c"]), select(tests.to_vec())).prop_map(|(key, test)| format!("{key}{test}"));
    prop_oneof![9 => tested, 1 => Just("!a".to_owned())]
}

fn labels() -> impl Strategy<Value = BTreeMap<&'static str, &'static str>> {
    prop::collection::btree_map(select(&["a", "b.io/c", "d"]), select(&["", "1", "2", "x"]), 0..3)
}

#[cfg(test)]
fn matches(text: &str, labels: &BTreeMap<&str, &str>) -> bool {
    text.parse::<Selector>().unwrap().matches(|key| labels.get(key).copied())
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_selector_matches_if_each_requirement_does(all in prop::collection::vec(requirement(), 0..4), labels in labels()) {
        prop_assert_eq!(matches(&all.join(", "), &labels), all.iter().all(|one| matches(one, &labels)));
    }

    #[test]
    fn neither_order_nor_printing_changes_a_selector(mut all in prop::collection::vec(requirement(), 0..5)) {
        let selector: Selector = all.join(",").parse().unwrap();
        all.reverse();
        prop_assert_eq!(all.join(" , ").parse(), Ok(selector.clone()));
        prop_assert_eq!(selector.to_string().parse(), Ok(selector));
    }

    #[test]
    fn a_negated_operator_matches_the_other_labels(labels in labels()) {
        for (one, other) in [("a", "!a"), ("a=1", "a!=1"), ("a in (1,x)", "a notin (1,x)")] {
            prop_assert_ne!(matches(one, &labels), matches(other, &labels));
        }
    }
}
