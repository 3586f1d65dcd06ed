//! The registries that may be pulled from, and the URLs that a pull may be led to.

use std::str::FromStr;

use oci_client::Reference;
use reqwest::Url;

use super::{RegistryError, canonical_host};
use crate::text::one_line;

/// A host with its port, if it has one, and optionally the start of a path.
///
/// It matches whole parts only: `example.com/team` covers neither `example.com/team-b` nor `example.com.test`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix {
    host: String,
    path: String,
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let text = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
        let (host, path) = text.split_once('/').unwrap_or((text, ""));
        let is_made_of = |part: &str, marks: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
        if host.is_empty() || !is_made_of(host, ".-_:[]") || !is_made_of(path, ".-_/") {
            return Err(
                "give a host and optionally a path, such as registry.example.com/team, with no wildcard or tag",
            );
        }
        Ok(Self { host: canonical_host(host), path: path.to_owned() })
    }
}

impl Prefix {
    fn covers(&self, host: &str, path: &str) -> bool {
        let under_path = || path.strip_prefix(&self.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let host = canonical_host(host);
        without_default_port(&self.host) == without_default_port(&host) && (self.path.is_empty() || under_path())
    }
}

fn without_default_port(host: &str) -> &str {
    host.strip_suffix(":443").unwrap_or(host)
}

/// An empty list allows everything.
#[derive(Clone, Debug, Default)]
pub struct AllowList(Vec<Prefix>);

impl AllowList {
    pub fn new(prefixes: Vec<Prefix>) -> Self {
        Self(prefixes)
    }

    pub fn check(&self, reference: &Reference) -> Result<(), RegistryError> {
        self.check_parts(reference.registry(), reference.repository())
    }

    pub(super) fn check_url(&self, url: &Url) -> Result<(), RegistryError> {
        let host = url.host_str().unwrap_or_default();
        let host = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        let path = url.path().trim_start_matches('/');
        // A server may decode an escaped slash, and then follow `..` out of the allowed path.
        let path = if path.contains('%') { "" } else { path.strip_prefix("v2/").unwrap_or(path) };
        self.check_parts(&host, path).map_err(|_| RegistryError::NotAllowed(format!("{host}, where the pull leads,")))
    }

    fn check_parts(&self, host: &str, path: &str) -> Result<(), RegistryError> {
        if self.0.is_empty() || self.0.iter().any(|prefix| prefix.covers(host, path)) {
            Ok(())
        } else {
            Err(RegistryError::NotAllowed(one_line(&format!("{host}/{path}"), 300)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowing(prefix: &str) -> AllowList {
        AllowList::new(vec![prefix.parse().unwrap()])
    }

    #[test]
    fn a_prefix_matches_whole_hosts_and_whole_path_segments() {
        for (prefix, reference, allowed) in [
            ("example.com", "example.com/a/b:1", true),
            ("https://Example.com:443/", "example.com/a:1", true),
            ("example.com", "example.com.test/a:1", false),
            ("example.com", "example.com:5000/a:1", false),
            ("example.com:500", "example.com:5000/a:1", false),
            ("example.com/team", "example.com/team:1", true),
            ("example.com/team/", "example.com/team/a:1", true),
            ("example.com/team", "example.com/team-b/a:1", false),
            ("docker.io/library", "busybox", true),
        ] {
            assert_eq!(allowing(prefix).check(&reference.parse().unwrap()).is_ok(), allowed, "{prefix} {reference}");
        }
    }

    #[test]
    fn a_url_cannot_dress_up_as_an_allowed_one() {
        for (url, allowed) in [
            ("https://example.com/v2/team/a/blobs/x", true),
            ("https://example.com/team/token?scope=x", true),
            ("https://example.com@example.test/team/a", false),
            ("https://example.com/v2/team/../other/blobs/x", false),
            ("https://example.com/v2/team/..%2fother/blobs/x", false),
            ("https://example.com:8443/team/a", false),
        ] {
            assert_eq!(allowing("example.com/team").check_url(&url.parse().unwrap()).is_ok(), allowed, "{url}");
        }
    }

    #[test]
    fn a_prefix_that_could_never_match_is_refused() {
        for text in ["", "/", "*.example.com", "example.com/a:1", "a.example.com,b.example.com"] {
            assert!(text.parse::<Prefix>().is_err(), "{text}");
        }
    }
}
