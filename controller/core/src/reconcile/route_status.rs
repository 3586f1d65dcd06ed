//! Tells an HTTPRoute, in its status, whether its weights are in force.
//!
//! **`Accepted` becomes true at a generation only once the panel has that generation's weights.** Flagger waits on
//! exactly that. The one exception is a change that is held for a ready pod: Flagger cannot roll back while it waits, so
//! such a route is `Accepted` and not `Programmed`.

use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::{Value, json};

use super::{Action, Reconcile, Step};
use crate::desired::DesiredSplits;
use crate::route::{CONTROLLER_NAME, Route, ports_of, reported_service};
use crate::service::{Condition, ConditionStatus};
use crate::split::{Target, weights};
use crate::traffic::{self, Choices, NO_READY_PODS};
use crate::{Problem, Service};

/// An API server that alters what we write must not make us write for ever.
const MOST_WRITES: u8 = 16;

/// How far the reconcile has come.
#[derive(Clone, Copy)]
pub(super) enum Stage<'a> {
    /// No call has been made. A tool that finds no entry would not wait, so a route that has none gets one now.
    Starting,
    /// It is over. `choices` is `None` if it stood back, and `trouble` says why anything is not in force.
    Ending { choices: Option<&'a Choices>, trouble: Option<&'a Condition> },
}

impl Reconcile {
    /// Brings our entries about this Service up to date in its own route, and takes them out of every other.
    pub(super) fn report_to_routes(
        &mut self,
        step: &Step,
        linked: Option<(&Service, &DesiredSplits, Stage)>,
    ) -> ControlFlow<Action> {
        if !step.config.http_routes || self.is_dry_run || self.progress.has_route_failed {
            return Continue(());
        }
        let name = self.key.name.as_str();
        for route in step.cluster.routes(&self.key.namespace) {
            let (old, mut parents): (Vec<_>, Vec<_>) =
                route.statuses.iter().cloned().partition(|entry| reported_service(entry) == Some(name));
            let mut new = Vec::new();
            if let Some((service, splits, stage)) =
                linked.filter(|(_, splits, _)| splits.route.as_ref() == Some(&route.id.name))
            {
                for parent in route.parents_naming(name) {
                    let before = old.iter().find(|entry| entry["parentRef"] == *parent);
                    new.push(match (stage, before) {
                        (Stage::Starting, Some(before)) => before.clone(),
                        _ => {
                            entry(&route, parent, before, self.conditions(step, service, splits, &route, parent, stage))
                        }
                    });
                }
            }
            if new != old && self.progress.route_writes < MOST_WRITES {
                self.progress.route_writes += 1;
                parents.extend(new);
                return Break(Action::WriteRouteStatus { route, parents });
            }
        }
        Continue(())
    }

    /// `Accepted`, `ResolvedRefs` and `Programmed`, in that order.
    fn conditions(
        &self,
        step: &Step,
        service: &Service,
        splits: &DesiredSplits,
        route: &Route,
        parent: &Value,
        stage: Stage,
    ) -> [Condition; 3] {
        let holds = |reason: &str, message: &str| Condition { reason: reason.into(), ..Condition::ready(message) };
        let refused = |problem: Problem| {
            let unresolved = Condition::unknown(Problem { reason: "Pending", ..problem.clone() });
            [Condition::not_ready(problem.clone()), unresolved, Condition::not_ready(problem)]
        };
        let children = match &route.backends {
            Ok(children) => children,
            Err(why) => return refused(Problem::new("UnsupportedValue", why)),
        };
        let ports: Vec<_> = ports_of(parent, service).filter(|port| !splits.overridden.contains(port)).collect();
        if ports.is_empty() {
            return refused(Problem::new(
                "NoMatchingParent",
                "the Service has no such TCP port, or the port has a split of its own",
            ));
        }

        let unresolved = children.iter().filter_map(|child| traffic::why_unresolved(child, service, step.cluster));
        let resolved = match Problem::listing("BackendNotFound", unresolved) {
            Some(problem) => Condition::not_ready(problem),
            None => holds("ResolvedRefs", "every backend has a NodePort"),
        };
        let accepted = holds("Accepted", "the route sets the load balancer's split");
        let mut waiting =
            Condition::not_ready(Problem::new("Pending", "the load balancer does not have the split yet"));
        if let Stage::Ending { choices, trouble } = stage {
            let targets = ports.into_iter().map(|port| Target { port, rule: None });
            let chosen: Vec<_> =
                choices.iter().flat_map(|all| targets.clone().filter_map(|own| all.get_key_value(&own))).collect();
            let is_sent = chosen.iter().all(|(target, choice)| {
                choice.shares.as_ref().is_some_and(|shares| self.store.record.has_split(target, shares))
            });
            match chosen.iter().find_map(|(_, choice)| choice.obstacle.clone()) {
                Some(held) if held.reason == NO_READY_PODS => return [accepted, resolved, Condition::not_ready(held)],
                Some(obstacle) => waiting = Condition::not_ready(obstacle),
                None if is_sent && !chosen.is_empty() => {
                    let weights = weights(children.iter().map(|child| (&child.service, child.weight)));
                    return [accepted, resolved, holds("Programmed", &weights)];
                }
                None => {
                    waiting =
                        trouble.map_or(waiting, |own| Condition { status: ConditionStatus::False, ..own.clone() });
                }
            }
        }
        [Condition::unknown(Problem::new("Pending", &waiting.message)), resolved, waiting]
    }
}

/// Flagger compares `parentRef` field by field, so it is copied exactly. A condition whose status is new is left
/// without a `lastTransitionTime`, for the caller to fill in.
fn entry(route: &Route, parent: &Value, before: Option<&Value>, conditions: [Condition; 3]) -> Value {
    let conditions = ["Accepted", "ResolvedRefs", "Programmed"].into_iter().zip(conditions).map(|(kind, condition)| {
        let status = condition.status.as_str();
        let mut old = before.and_then(|entry| entry["conditions"].as_array()).into_iter().flatten();
        let since =
            old.find(|old| old["type"] == kind && old["status"] == status).map(|old| &old["lastTransitionTime"]);
        json!({
            "type": kind, "status": status, "reason": condition.reason, "message": condition.message,
            "observedGeneration": route.generation, "lastTransitionTime": since,
        })
    });
    json!({"parentRef": parent, "controllerName": CONTROLLER_NAME, "conditions": conditions.collect::<Vec<_>>()})
}
