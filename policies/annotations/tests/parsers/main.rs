//! The annotation parsers, through the API that the controller and the policies use.
//!
//! These tests are outside `src`, because a line added there can change the bytes of the modules in `policies/dist`.

mod keys;
mod lists;
mod own_keys;
mod properties;
mod scalars;
mod selectors;
mod tls;

use hypervisor_annotations::{Annotations, Defaults, Entry, OWN_PREFIX, Prefixes, Service};

/// A Service `shop/web` with TCP port 80 and these bare keys.
fn service(keys: &[(&str, &str)]) -> Service {
    let annotate =
        |service: Service, (key, value): &(&str, &str)| service.annotate(&format!("{OWN_PREFIX}{key}"), value);
    keys.iter().fold(Service::load_balancer("shop", "web"), annotate)
}

/// Reads a Service with no defaults.
fn read<T>(service: &Service, inspect: impl FnOnce(&Annotations) -> T) -> T {
    inspect(&Annotations::read(service, &Prefixes::default(), &Defaults::default()))
}

/// Parses one annotation.
fn parse<T>(key: &str, text: &str, inspect: impl FnOnce(&Entry) -> T) -> T {
    read(&service(&[(key, text)]), |annotations| {
        let entries: Vec<_> = annotations.entries().collect();
        assert_eq!(entries.len(), 1);
        inspect(entries[0])
    })
}

/// The value as the panel gets it, if it is valid, and the codes of its findings.
fn outcome(key: &str, text: &str) -> (Option<String>, Vec<&'static str>) {
    parse(key, text, |entry| (entry.canonical(), entry.findings().iter().map(|finding| finding.code).collect()))
}
