//! Single values, as people type them.

use crate::{outcome, parse};

#[test]
fn accepted_values_get_one_canonical_form() {
    for (key, text, canonical) in [
        ("public", " YES\n", "true"),
        ("public", "0", "false"),
        ("backend-protocol", "HTTPS", "https"),
        ("proxy-protocol", "V2", "v2"),
        ("proxy-protocol", "off", "false"),
        ("idle-timeout", "30", "30"),
        ("idle-timeout", "1h 30m5S", "5405"),
        ("idle-timeout", "24h", "86400"),
        ("health-check-healthy-threshold", "007", "7"),
        ("health-check-port", "Traffic-Port", "traffic-port"),
        ("health-check-port", "65535", "65535"),
        ("health-check-path", "/healthz?deep=1", "/healthz?deep=1"),
        ("health-check-expect", "!STATUS  200-299,404", "! status 200-299,404"),
        ("public-ip", "::ffff:203.0.113.10", "203.0.113.10"),
        ("private-ipv4", "10.20.0.9", "10.20.0.9"),
        ("source-ranges", "2001:DB8::/32, 192.0.2.7,10.0.0.0/8,10.0.0.0/8", "10.0.0.0/8,192.0.2.7/32,2001:db8::/32"),
        ("security-groups", " web , db", "web,db"),
        ("ssl-domain", "Shop.Example.COM.", "shop.example.com"),
        ("ssl-secret-name", "Shop-TLS", "shop-tls"),
        ("force-sync", "", ""),
    ] {
        assert_eq!(outcome(key, text), (Some(canonical.into()), vec![]), "{key}: {text:?}");
    }
}

#[test]
fn doubtful_values_are_accepted_with_a_warning() {
    for (key, text, canonical) in [
        ("source-ranges", "192.0.2.7/24", "192.0.2.0/24"),
        ("private-ipv4", "203.0.113.10", "203.0.113.10"),
        ("ssl-domain", "*.Example.com", "*.example.com"),
        ("ssl-domain", "a_b.example.com", "a_b.example.com"),
    ] {
        assert_eq!(outcome(key, text), (Some(canonical.into()), vec!["doubtful-value"]), "{key}: {text:?}");
    }
}

#[test]
fn refused_values_have_no_canonical_form_and_say_what_would_do() {
    for (key, text, code, help) in [
        ("internal", "ture", "invalid-value", "true"),
        ("plan", " ", "invalid-value", "remove the key"),
        ("plan", "std-1g\nbackend x", "unsafe-character", "one line"),
        ("backend-protocol", "htp", "invalid-value", "http"),
        ("idle-timeout", "29", "out-of-range", "30 to 86400"),
        ("idle-timeout", "24h1s", "out-of-range", "30 to 86400"),
        ("idle-timeout", "99999999999999999999999h", "out-of-range", "30 to 86400"),
        ("idle-timeout", "1.5m", "invalid-value", "whole number"),
        ("idle-timeout", "5m30", "invalid-value", "whole number"),
        ("idle-timeout", "500ms", "invalid-value", "s, m or h"),
        ("health-check-healthy-threshold", "-1", "out-of-range", "from 1"),
        ("health-check-port", "65536", "out-of-range", "or traffic-port"),
        ("health-check-path", "healthz", "invalid-value", "start it with /"),
        ("health-check-path", "/a b", "unsafe-character", "%20"),
        ("health-check-path", "/a#b", "unsafe-character", "percent-encode"),
        ("health-check-expect", "status 600", "invalid-value", "100 to 599"),
        ("health-check-expect", "string two words", "invalid-value", "one word"),
        ("public-ip", "203.0.113.10/32", "invalid-value", "write 203.0.113.10"),
        ("private-ipv4", "fd00::1", "invalid-value", "IPv4"),
        ("source-ranges", "10.0.0.0/8,010.0.0.1", "invalid-value", "192.0.2.0/24"),
        ("source-ranges", "10.0.0.0/33", "invalid-value", "at most 32"),
        ("source-ranges", "", "invalid-value", "remove the key to admit everyone"),
        ("ssl-domain", "https://shop.example.com/", "invalid-value", ": shop.example.com"),
        ("ssl-domain", "bücher.example", "invalid-value", "xn--"),
        ("ssl-secret-name", "other/tls", "invalid-value", "own namespace"),
    ] {
        assert_eq!(outcome(key, text), (None, vec![code]), "{key}: {text:?}");
        let given = parse(key, text, |entry| entry.findings()[0].help.clone().unwrap_or_default());
        assert!(given.contains(help), "{key}: {text:?} gets the help {given:?}");
    }
}
