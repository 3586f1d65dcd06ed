//! The JSON values: `traffic-split` and `routing-rules`.

use hypervisor_annotations::{Annotations, Child, Defaults, Match, MatchKind, Prefixes, Split, Splits};

use crate::{outcome, parse, service};

fn splits_of(key: &str, text: &str) -> Splits {
    Annotations::read(&service(&[(key, text)]), &Prefixes::default(), &Defaults::default()).splits()
}

#[test]
fn lists_are_made_canonical() {
    for (key, text, canonical) in [
        ("traffic-split", " [ ] ", "[]"),
        (
            "traffic-split",
            r#"[{"weight": 1000, "service": "Blue", "namespace": "shop"}, {"service": "green", "weight": 0}]"#,
            r#"[{"service":"blue","weight":1000},{"service":"green","weight":0}]"#,
        ),
        (
            "routing-rules",
            r#"[{"value": "Shop.Example.com.", "match": "HOST", "port": 80}]"#,
            r#"[{"port":80,"match":"host","value":"shop.example.com"}]"#,
        ),
    ] {
        assert_eq!(outcome(key, text), (Some(canonical.into()), vec![]), "{text}");
    }
}

#[test]
fn a_faulty_list_is_not_sent() {
    for (key, text, code) in [
        ("traffic-split", "blue=90", "invalid-json"),
        ("traffic-split", r#"{"service": "blue", "weight": 1}"#, "invalid-json"),
        ("traffic-split", r#"[{"service": "blue", "weight": 1}"#, "invalid-json"),
        ("traffic-split", r#"[{"service": "blue"}]"#, "missing-field"),
        ("traffic-split", r#"[{"service": "blue", "weight": 1, "colour": "red"}]"#, "unknown-field"),
        ("traffic-split", r#"[{"service": "blue", "weight": 1001}]"#, "out-of-range"),
        ("traffic-split", r#"[{"service": "blue", "weight": 0.5}]"#, "invalid-value"),
        ("traffic-split", r#"[{"service": "blue", "weight": 0}]"#, "all-weights-zero"),
        ("traffic-split", r#"[{"service": "blue.shop", "weight": 1}]"#, "invalid-value"),
        ("traffic-split", r#"[{"service": "blue", "weight": 1, "namespace": "other"}]"#, "foreign-child"),
        ("traffic-split", r#"[{"service": "blue", "weight": 1}, {"service": "BLUE", "weight": 1}]"#, "duplicate-child"),
        ("routing-rules", r#"[{"port": 0, "match": "path", "value": "/"}]"#, "out-of-range"),
        ("routing-rules", r#"[{"port": 80, "match": "header", "value": "a"}]"#, "invalid-value"),
        ("routing-rules", r#"[{"port": 80, "match": "path", "value": "/a\nb"}]"#, "unsafe-character"),
    ] {
        assert_eq!(outcome(key, text), (None, vec![code]), "{text}");
    }
}

#[test]
fn deep_nesting_is_refused_without_exhausting_the_stack() {
    assert_eq!(outcome("traffic-split", &"[".repeat(200_000)), (None, vec!["invalid-json"]));
}

#[test]
fn every_mistake_is_reported_at_its_place() {
    let text = r#"[{"service": "blue", "weight": 2000}, {"service": "a/b", "weight": 1}]"#;
    let places: Vec<_> = parse("traffic-split", text, |entry| {
        entry
            .findings()
            .iter()
            .map(|finding| (finding.path.clone(), finding.span.map(|at| &text[at.start..at.end])))
            .collect()
    });
    assert_eq!(places, [(Some("[0].weight".into()), Some("2000")), (Some("[1].service".into()), Some("\"a/b\""))]);
}

#[test]
fn a_faulty_rule_leaves_only_its_own_split_unclear() {
    let rules = r#"[
        {"port": 80, "match": "path", "value": "/good", "backends": [{"service": "blue", "weight": 3}]},
        {"port": 80, "match": "path", "value": "/bad", "backends": [{"service": "blue", "weight": 2000}]}
    ]"#;
    let splits = splits_of("routing-rules", rules);
    let path = |value: &str| Match { kind: MatchKind::Path, value: value.into() };
    let children = vec![Child { service: "blue".into(), weight: 3 }];
    assert_eq!(splits.sound, [Split { port: 80, matcher: Some(path("/good")), children }]);
    let unclear = [Some(path("/bad")), Some(path("/removed")), None].map(|rule| splits.is_unclear(80, rule.as_ref()));
    assert_eq!(unclear, [true, false, false]);
}

#[test]
fn a_list_that_cannot_be_read_is_never_taken_as_a_removed_split() {
    let rule = Match { kind: MatchKind::Path, value: "/".into() };
    for (key, text, matcher) in [
        ("traffic-split", "[", None),
        ("routing-rules", "[", Some(&rule)),
        ("routing-rules", r#"[{"port": 80, "match": "path", "value": "/", "backend": []}]"#, Some(&rule)),
    ] {
        let splits = splits_of(key, text);
        assert!(splits.sound.is_empty() && !splits.refused.is_empty() && splits.is_unclear(80, matcher), "{text}");
    }
}
