//! Which controller acts, as its Lease tells.

use std::time::Duration;

use hypervisor_process::LEASE_IDENTITY_PREFIX;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use crate::contract::Controller;

/// The namespace and name of the Lease that cloud controller managers compete for.
pub const CONTROLLER_LEASE: (&str, &str) = ("kube-system", "cloud-controller-manager");

/// What client-go asks for, unless it is told otherwise.
const USUAL_TERM_SECONDS: u64 = 15;
/// How far behind ours the holder's clock may be.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// Who acts, going by one reading of the Lease. A Lease that expired long ago has no holder.
pub fn acting_controller(lease: &Lease) -> Controller {
    if has_expired(lease, Timestamp::now()) { Controller::Unknown } else { holder(lease) }
}

/// Who the Lease names, however long ago that was written.
pub(super) fn holder(lease: &Lease) -> Controller {
    match lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()) {
        None | Some("") => Controller::Unknown,
        Some(holder) if holder.starts_with(LEASE_IDENTITY_PREFIX) => Controller::Ours,
        Some(_) => Controller::Stock,
    }
}

/// How long the Lease holds without a renewal.
pub(super) fn term(lease: &Lease) -> Duration {
    let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
    Duration::from_secs(seconds.unwrap_or(USUAL_TERM_SECONDS))
}

fn has_expired(lease: &Lease, now: Timestamp) -> bool {
    let Some(renewed) = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref()) else { return false };
    Duration::try_from(now.duration_since(renewed.0) - CLOCK_SKEW).is_ok_and(|silence| silence > term(lease))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_reading_finds_a_lease_expired_only_beyond_any_skew_of_clocks() {
        let now = "2030-01-01T12:00:00Z".parse().unwrap();
        for (renewed, seconds, expired) in [
            (Some("2030-01-01T11:59:30.000000Z"), Some(15), false),
            (Some("2030-01-01T11:58:00.000000Z"), Some(15), true),
            (Some("2030-01-01T11:58:00.000000Z"), None, true),
            (Some("2030-01-01T11:58:00.000000Z"), Some(600), false),
            (Some("2031-01-01T00:00:00.000000Z"), Some(15), false),
            (None, Some(15), false),
        ] {
            let spec = json!({"holderIdentity": "node-1_stock", "renewTime": renewed, "leaseDurationSeconds": seconds});
            let lease = serde_json::from_value(json!({"spec": spec})).unwrap();
            assert_eq!(has_expired(&lease, now), expired, "{renewed:?} {seconds:?}");
        }
    }
}
