//! Settings that are fixed once the load balancer exists: its plan, its visibility and its public address.

use hypervisor_policy::annotations::Defaults;
use hypervisor_policy::{Annotations, Code, Entry, Finding, Key, Request, Service, text};

pub const CREATE_ONLY: Code =
    Code::error("create-only", "The plan, visibility or public address of an existing load balancer would change.");

const SETTINGS: [(&str, &[Key]); 3] = [
    ("plan", &[Key::Plan]),
    ("visibility", &[Key::Public, Key::VpcOnly, Key::Internal]),
    ("pinned address", &[Key::PublicIp]),
];

/// What one set of annotations says of one setting.
struct Said<'a> {
    entry: Option<&'a Entry<'a>>,
    /// For messages, and equal whenever the meaning is. `None` if it cannot be read.
    value: Option<String>,
}

impl<'a> Said<'a> {
    fn by(annotations: &'a Annotations<'a>, keys: &[Key]) -> Self {
        let entries = || keys.iter().filter_map(|&key| annotations.get(key));
        let entry = entries().find(|entry| entry.is_own()).or_else(|| entries().next());
        let value = match entry {
            _ if !entries().all(Entry::is_valid) => None,
            _ if keys.contains(&Key::Public) => Some(if annotations.is_public() { "public" } else { "private" }.into()),
            Some(entry) => entry.canonical().as_deref().map(text::quote),
            None => Some("none".to_owned()),
        };
        Self { entry, value }
    }

    fn is_own(&self) -> bool {
        self.entry.is_some_and(Entry::is_own)
    }
}

pub fn check(request: &Request<'_>, findings: &mut Vec<Finding>) {
    let exists = |old: &&Service| old.has_load_balancer && old.is_served_by(&request.load_balancer_class);
    let (Some(old), Some(in_effect)) = (request.old.as_ref().filter(exists), request.old_annotations()) else { return };
    let (before, after) = (request.read(old), request.read(&request.service));
    let (blank, no_defaults) = (Service::default(), Defaults::default());
    let record = Annotations::read(&blank, &request.prefixes, &no_defaults).held_to(request.created_with());
    for (what, keys) in SETTINGS {
        let [was, before, now, created] = [&in_effect, &before, &after, &record].map(|read| Said::by(read, keys));
        let has_record = !request.created_with().is_empty();
        let (Some(from), Some(to)) = (if has_record { &created.value } else { &was.value }, &now.value) else {
            continue;
        };
        // A default that the operator changed since is not this edit's doing, and the controller keeps it away.
        let is_edited = now.value != before.value || (now.is_own() && !before.is_own());
        let pins_what_it_has = now.entry.and_then(Entry::canonical).is_some_and(|pin| old.addresses.contains(&pin));
        if !is_edited || from == to || now.value == was.value || pins_what_it_has || after.lacks_class() {
            continue;
        }
        let Some(entry) = now.entry.or(was.entry) else { continue };
        let message = format!("the {what} of an existing load balancer cannot change from {from} to {to}");
        let help = "undo the change; to get a new load balancer, create another Service or delete this one first";
        findings.push(entry.finding(CREATE_ONLY, message).value(to).help(help));
    }
}
