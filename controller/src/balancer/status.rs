//! Writes a Service's finalizer, addresses and conditions, in one patch of its status and only where they differ.
//!
//! The status subresource takes metadata too, and its writes do not pass through admission webhooks.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::Patch;
use serde_json::{Value, json};

use super::record::{self, Record};
use super::report::Verdict;
use crate::cluster::{FINALIZER, Ingress, Service};
use crate::events::shorten;

pub const READY: &str = "LoadBalancerReady";
pub const SPLIT_READY: &str = "TrafficSplitReady";

/// The message of [`SPLIT_READY`] once a Service's last split has been cleared.
pub const NO_SPLIT: &str = "none";

const MESSAGE_BYTES: usize = 32 * 1024;

pub struct StatusPatch<'a> {
    pub service: &'a Service,
    metadata: serde_json::Map<String, Value>,
    status: serde_json::Map<String, Value>,
    conditions: Vec<Value>,
}

impl<'a> StatusPatch<'a> {
    /// Keeps `record` with the Service. The finalizer goes with it, so one that was lost is put back.
    pub fn keeping(service: &'a Service, record: &Record) -> Self {
        let mut patch = Self::new(service);
        if !service.has_finalizer {
            patch.metadata.insert("finalizers".into(), json!([FINALIZER]));
        }
        patch.condition(record::CONDITION, true, "Recorded", record.encode())
    }

    /// Takes away all that we put on the Service.
    pub fn releasing(service: &'a Service) -> Self {
        let mut patch = Self::new(service);
        if service.has_finalizer {
            patch.metadata.insert("$deleteFromPrimitiveList/finalizers".into(), json!([FINALIZER]));
        }
        let ours = [record::CONDITION, READY, SPLIT_READY].into_iter().filter(|kind| service.condition(kind).is_some());
        patch.conditions.extend(ours.map(|kind| json!({"type": kind, "$patch": "delete"})));
        // An address under another class is that controller's.
        if service.spec.load_balancer_class.is_some() && !service.deleting { patch } else { patch.ingress(&[]) }
    }

    pub fn new(service: &'a Service) -> Self {
        Self { service, metadata: serde_json::Map::new(), status: serde_json::Map::new(), conditions: Vec::new() }
    }

    pub fn ingress(mut self, wanted: &[Ingress]) -> Self {
        // Kubernetes 1.29 drops `ipMode`, so its absence is no difference.
        let is_same = |(have, want): (&Ingress, &Ingress)| {
            (&have.ip, &have.hostname) == (&want.ip, &want.hostname)
                && (have.ip_mode.is_none() || have.ip_mode == want.ip_mode)
        };
        let have = &self.service.ingress;
        if have.len() != wanted.len() || !have.iter().zip(wanted).all(is_same) {
            self.status.insert("loadBalancer".into(), json!({"ingress": (!wanted.is_empty()).then_some(wanted)}));
        }
        self
    }

    pub fn verdict(self, kind: &str, verdict: &Verdict) -> Self {
        let (is_true, reason, message) = match verdict {
            Ok(message) => (true, "Ready", message),
            Err(problem) => (false, problem.reason, &problem.message),
        };
        self.condition(kind, is_true, reason, shorten(message.clone(), MESSAGE_BYTES))
    }

    fn condition(mut self, kind: &str, is_true: bool, reason: &str, message: impl Into<String>) -> Self {
        let (status, message) = (if is_true { "True" } else { "False" }, message.into());
        let unchanged = self.service.condition(kind).filter(|old| old.status == status);
        if !unchanged.is_some_and(|old| old.reason == reason && old.message == message) {
            let since = unchanged.map_or_else(|| Time(jiff::Timestamp::now()), |old| old.last_transition_time.clone());
            self.conditions
                .push(json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since}));
        }
        self
    }

    /// `None` if the Service already is that way.
    pub fn build(mut self) -> Option<Patch<Value>> {
        if !self.conditions.is_empty() {
            self.status.insert("conditions".into(), self.conditions.into());
        }
        if self.metadata.is_empty() && self.status.is_empty() {
            return None;
        }
        // A UID cannot change, so this fails on another Service that has taken the name.
        self.metadata.insert("uid".into(), self.service.id.uid.clone().into());
        Some(Patch::Strategic(json!({"metadata": self.metadata, "status": self.status})))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ip_mode_that_the_server_drops_is_not_written_again() {
        let wanted = [Ingress::proxy([203, 0, 113, 7].into())];
        for (ip_mode, is_written) in [(None, false), (Some("Proxy"), false), (Some("VIP"), true)] {
            let ingress = vec![Ingress { ip_mode: ip_mode.map(String::from), ..wanted[0].clone() }];
            let service = Service { ingress, ..Service::default() };
            assert_eq!(StatusPatch::new(&service).ingress(&wanted).build().is_some(), is_written, "{ip_mode:?}");
        }
    }
}
