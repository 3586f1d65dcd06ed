//! What the panel and this installation offer: plans, the account API, and access to Secrets and HTTPRoutes.

use hypervisor_policy::text::{self, quote};
use hypervisor_policy::{Annotations, Code, Controller, Finding, Key, Plan, Request};

pub const MISSING_PLAN: Code = Code::error("missing-plan", "`plan` is not set, and the cloud config has no default.");
pub const UNKNOWN_PLAN: Code = Code::error("unknown-plan", "The account API does not list the plan.");
pub const NEEDS_ACCOUNT_API: Code =
    Code::error("needs-account-api", "`private-ipv4` is set, but the installation has no account token.");
pub const NO_INTERNAL_ADDRESS: Code = Code::warning(
    "no-internal-address",
    "With no account token, an internal load balancer's address cannot be published.",
);
pub const TLS_SECRETS_OFF: Code =
    Code::error("tls-secrets-off", "`ssl-mode` is `secret`, but the controller may not read Secrets.");
pub const HTTP_ROUTES_OFF: Code =
    Code::error("http-routes-off", "`http-route` is set, but the controller does not read HTTPRoutes.");

const TOKEN_HELP: &str = "ask the cluster's operator to configure an account token (account-token-path)";

pub fn check(request: &Request<'_>, annotations: &Annotations<'_>, findings: &mut Vec<Finding>) {
    findings.extend(plan(request, annotations));
    // The stock controller has none of these features, and the findings about it say so.
    let lacks = |fact| {
        request.lookup.installation(fact).as_deref() == Some("false")
            && request.lookup.controller() != Controller::Stock
    };
    if let Some(entry) = annotations.get(Key::PrivateIpv4).filter(|_| lacks("account-api")) {
        let message = "pinning a private address needs the account API, and there is no account token";
        findings.push(entry.finding(NEEDS_ACCOUNT_API, message).help(format!("remove the key, or {TOKEN_HELP}")));
    }
    if let Some(entry) = annotations.private_by().filter(|_| annotations.get(Key::Hostname).is_none())
        && lacks("account-api")
    {
        let message = "the load balancer will work, but with no account token its address cannot be published";
        let help = format!("read the address in the panel, set hostname, or {TOKEN_HELP}");
        findings.push(entry.finding(NO_INTERNAL_ADDRESS, message).help(help));
    }
    let modes = annotations.entries().filter(|entry| entry.name.is_some_and(|name| name.key == Key::SslMode));
    for entry in modes.filter(|entry| entry.text() == Some("secret") && lacks("tls-secrets")) {
        let help = "ask the cluster's operator to turn on --tls-secrets, or use letsencrypt or inline";
        findings.push(entry.finding(TLS_SECRETS_OFF, "the controller may not read Secrets").value("secret").help(help));
    }
    if let Some(entry) = annotations.get(Key::HttpRoute)
        && lacks("http-routes")
    {
        let help = "ask the cluster's operator to set the chart's httpRoutes (--http-routes), or use traffic-split";
        findings.push(entry.finding(HTTP_ROUTES_OFF, "the controller does not read HTTPRoutes").help(help));
    }
}

fn plan(request: &Request<'_>, annotations: &Annotations<'_>) -> Option<Finding> {
    let Some(entry) = annotations.get(Key::Plan) else {
        let prefixes = &request.prefixes;
        let uses_panel_prefix = request.service.annotations.keys().any(|key| key.starts_with(&prefixes.panel));
        let is_stock = request.lookup.controller() == Controller::Stock;
        let prefix = if uses_panel_prefix || is_stock { &prefixes.panel } else { &prefixes.own };
        let help = match request.lookup.plan("") {
            Plan::NotOffered(plans) => format!("set it to one of: {}", text::list(plans)),
            _ => "set it to the name of one of the panel's load balancer plans, such as std-1g".to_owned(),
        };
        // The class that could not be found may well have a plan.
        return (!annotations.lacks_class())
            .then(|| MISSING_PLAN.on_annotation(format!("{prefix}plan"), "a load balancer needs a plan").help(help));
    };
    // A plan that the panel has retired still runs the load balancers that have it.
    let name = entry.text().filter(|_| !request.service.has_load_balancer)?;
    let Plan::NotOffered(plans) = request.lookup.plan(name) else { return None };
    let unknown = entry.finding(UNKNOWN_PLAN, format!("the panel has no plan {}", quote(name)));
    let unknown = unknown.value(name).help(text::choose(name, &plans));
    // A restored Service needs no new load balancer either, unless its earlier one is gone.
    Some(if request.earlier_uid().is_some() { unknown.into_warning() } else { unknown })
}
