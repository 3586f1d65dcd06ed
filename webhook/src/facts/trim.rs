//! Bounds the memory that a stored Service takes. Anybody may store a megabyte in one, and every replica keeps them all.
//!
//! Only what lookups return is trimmed. The Service under review is always judged whole.

use super::index::ip_address;
use crate::contract::{Pairs, Port, Service, TargetPort};

/// What an item of a list takes beyond its text: its allocations, and its entry in the index.
const ITEM_BYTES: usize = 128;

/// About how much memory the lists of a Service take. The API server keeps its other fields short.
pub(super) fn weight(service: &Service) -> usize {
    let texts = service.addresses.iter().chain(&service.load_balancer_source_ranges).chain(&service.load_balancer_ip);
    texts.map(text_weight).sum::<usize>()
        + service.ports.iter().map(port_weight).sum::<usize>()
        + service.annotations.iter().chain(&service.labels).map(pair_weight).sum::<usize>()
}

/// Leaves a Service as it is if it weighs at most `limit`. Otherwise it loses items until it does, and keeps those
/// longest that other Services depend on: addresses, then ports, then short annotations.
///
/// A value is kept or dropped whole, since the start of a value could mean something that the value does not.
pub(super) fn trim(service: &mut Service, limit: usize) {
    if weight(service) <= limit {
        return;
    }
    // Padding must not hide a claim on an address.
    for value in service.annotations.iter_mut().map(|(_, value)| value).chain(&mut service.load_balancer_ip) {
        if ip_address(value).is_some() {
            *value = value.trim().to_owned();
        }
    }
    let mut room = limit;
    let mut requested = Vec::from_iter(service.load_balancer_ip.take());
    room -= keep_first(&mut requested, room / 4, text_weight);
    service.load_balancer_ip = requested.pop();
    room -= keep_first(&mut service.addresses, room / 4, text_weight);
    room -= keep_first(&mut service.ports, room / 2, port_weight);
    room -= keep_smallest(&mut service.annotations, room * 3 / 4);
    room -= keep_smallest(&mut service.labels, room);
    keep_first(&mut service.load_balancer_source_ranges, room, text_weight);
}

/// Returns the weight of what it keeps.
fn keep_first<T>(items: &mut Vec<T>, room: usize, weight: fn(&T) -> usize) -> usize {
    let mut used = 0;
    items.retain(|item| {
        let fits = used + weight(item) <= room;
        if fits {
            used += weight(item);
        }
        fits
    });
    items.shrink_to_fit();
    used
}

fn keep_smallest(pairs: &mut Pairs, room: usize) -> usize {
    pairs.sort_by_cached_key(|pair| (ip_address(&pair.1).is_none(), pair_weight(pair)));
    let used = keep_first(pairs, room, pair_weight);
    pairs.sort();
    used
}

#[expect(clippy::ptr_arg, reason = "it weighs the items of a Vec<String>")]
fn text_weight(text: &String) -> usize {
    ITEM_BYTES + text.len()
}

fn pair_weight((key, value): &(String, String)) -> usize {
    ITEM_BYTES + key.len() + value.len()
}

fn port_weight(port: &Port) -> usize {
    let target = if let TargetPort::Name(name) = &port.target_port { name.len() } else { 0 };
    ITEM_BYTES + port.name.len() + target
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::service::Object;

    fn with_annotations(annotations: impl IntoIterator<Item = (String, String)>) -> Service {
        let manifest = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"ports": [{"port": 80}]}});
        let mut service = Object::from_json(manifest.to_string(), "shop").unwrap().service;
        service.annotations.extend(annotations);
        service.annotations.sort();
        service
    }

    #[test]
    fn neither_padding_nor_a_crowd_of_annotations_hides_an_address() {
        let crowd = (0..35_000).map(|number| (format!("a{number}"), String::new()));
        let padded = ("z/public-ip".to_owned(), format!("{}192.0.2.1", " ".repeat(100_000)));
        let mut service = with_annotations(crowd.chain([padded]));
        trim(&mut service, 64 << 10);
        assert_eq!(service.annotation("z/public-ip"), Some("192.0.2.1"));
        assert_eq!((service.ports.len(), service.labels.len()), (1, 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_kept_is_within_the_limit_and_unaltered(
            lengths in proptest::collection::vec(0..900usize, 0..20),
            limit in 0..10_000usize,
        ) {
            let whole = with_annotations(lengths.iter().enumerate().map(|(key, &length)| (key.to_string(), "x".repeat(length))));
            let mut trimmed = whole.clone();
            trim(&mut trimmed, limit);
            prop_assert!(weight(&trimmed) <= limit);
            prop_assert!(trimmed.annotations.is_sorted() && trimmed.annotations.iter().all(|pair| whole.annotations.contains(pair)));
            prop_assert_eq!(trimmed == whole, weight(&whole) <= limit);
        }
    }
}
