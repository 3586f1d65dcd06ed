//! Tells a new mistake from one that the Service already had.

use crate::{
    contract::{Finding, Service, Subject},
    facts::Installation,
    service::Request,
};

/// The create that is judged to learn which mistakes were already there. Absent if the old Service excuses nothing,
/// as when it was no load balancer and so was never checked as one.
pub(super) fn baseline(request: &Request) -> Option<Request> {
    let old = request.old.as_ref()?;
    let same_owner = old.service.load_balancer_class == request.object.service.load_balancer_class;
    (old.service.is_load_balancer() && same_owner)
        .then(|| Request { user: request.user.clone(), ..Request::create(old.clone()) })
}

/// What makes two findings of one policy the same mistake. Its position and the key's prefix do not.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Mistake<'a> {
    code: &'a str,
    /// A bare key, or a field's path in pieces.
    place: Vec<&'a str>,
    value: Option<&'a str>,
}

impl<'a> Mistake<'a> {
    pub fn of(finding: &'a Finding, service: &'a Service, installation: &Installation) -> Self {
        let value = finding.value.as_deref();
        let (place, value) = match &finding.subject {
            Subject::Annotation(key) => {
                let prefixes = [&installation.own_prefix, &installation.panel_prefix];
                let bare = prefixes.into_iter().find_map(|prefix| key.strip_prefix(prefix.as_str()));
                (vec![bare.unwrap_or(key)], value.or_else(|| service.annotation(key)))
            }
            // The value says which item is meant, so one that only moved within its list is still the same.
            Subject::Field(path) if value.is_some() => {
                (path.split(['[', ']']).filter(|piece| piece.parse::<usize>().is_err()).collect(), value)
            }
            Subject::Field(path) => (vec![path.as_str()], None),
        };
        Self { code: &finding.code, place, value }
    }
}
