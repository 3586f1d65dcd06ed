//! Whether each child of a split exists and can take the parent's traffic.

use std::borrow::Cow;
use std::collections::BTreeMap;

use hypervisor_policy::annotations::{At, Backend};
use hypervisor_policy::{Code, Entry, Finding, Port, Request, Service, Severity, text};

pub const MISSING_CHILD: Code = Code::warning("missing-child", "A split names a Service that does not exist yet.");
pub const CHILD_WITHOUT_NODE_PORT: Code =
    Code::error("child-without-node-port", "A child has no NodePort. It is a warning at weight 0.");
pub const NO_MATCHING_PORT: Code =
    Code::error("no-matching-port", "No port of a child stands for the parent's. It is a warning at weight 0.");

/// Finding the nearest name is dear in a large namespace.
const MOST_HINTS: usize = 10;

pub struct Children<'a> {
    request: &'a Request<'a>,
    are_required: bool,
    /// Each child is looked up once, however many rules name it.
    found: BTreeMap<&'a str, Option<Cow<'a, Service>>>,
    hints: usize,
}

impl<'a> Children<'a> {
    pub fn new(request: &'a Request<'a>, are_required: bool) -> Self {
        Self { request, are_required, found: BTreeMap::new(), hints: 0 }
    }

    /// The first thing that keeps `backend` from taking the traffic of `ports`.
    pub fn check(&mut self, entry: &Entry<'_>, backend: &'a Backend, ports: &[&Port]) -> Option<Finding> {
        let (name, parent) = (backend.service.as_ref()?, &self.request.service);
        let child = self.found.entry(&name.value).or_insert_with(|| {
            if name.value == parent.name {
                return Some(Cow::Borrowed(parent));
            }
            self.request.lookup.service(&parent.namespace, &name.value).map(Cow::Owned)
        });
        let finding = match child {
            Some(child) => ports.iter().find_map(|port| unusable(entry, name, child, port))?,
            None => self.missing(entry, name),
        };
        // The controller leaves out an idle child that it cannot use, and nothing may block a rollback.
        if backend.weight.is_some_and(|weight| weight.value == 0) {
            return Some(finding.into_warning());
        }
        Some(finding)
    }

    fn missing(&mut self, entry: &Entry<'_>, At { value: name, place }: &At<String>) -> Finding {
        let namespace = &self.request.service.namespace;
        self.hints += 1;
        let neighbours =
            if self.hints <= MOST_HINTS { self.request.lookup.service_names_near(namespace, name) } else { Vec::new() };
        let help = match text::nearest(name, neighbours.iter().map(String::as_str)) {
            Some(near) => format!("did you mean \"{near}\"?"),
            None => "create it; while it has a weight above 0, the split waits for it".to_owned(),
        };
        let message = format!("there is no Service \"{name}\" in namespace {namespace}");
        let mut finding = entry.finding_at(*place, MISSING_CHILD, message).value(name).help(help);
        if self.are_required {
            finding.severity = Severity::Error;
        }
        finding
    }
}

fn unusable(
    entry: &Entry<'_>,
    At { value: name, place }: &At<String>,
    child: &Service,
    port: &Port,
) -> Option<Finding> {
    let counterpart = port.counterpart(&child.ports);
    if counterpart.is_some_and(|counterpart| child.gets_node_port(counterpart)) {
        return None;
    }
    if counterpart.is_none() && child.ports.iter().any(|port| child.gets_node_port(port)) {
        let message = format!("no port of \"{name}\" stands for port {}", port.port);
        let theirs = text::list(child.ports.iter().map(|port| format!("{}/{}", port.port, port.protocol)));
        let help = format!("give it a TCP port with the same targetPort, number or name; it has {theirs}");
        let finding = entry.finding_at(*place, NO_MATCHING_PORT, message);
        return Some(finding.value(format_args!("{name} {}", port.port)).help(help));
    }
    let message = format!("\"{name}\" is of type {} and has no NodePort for HAProxy to send to", child.service_type);
    let help = if child.is_load_balancer() { "let it allocate NodePorts" } else { "set its spec.type to NodePort" };
    Some(entry.finding_at(*place, CHILD_WITHOUT_NODE_PORT, message).value(name).help(help))
}
