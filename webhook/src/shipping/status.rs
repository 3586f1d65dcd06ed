//! Merges one replica's news into a policy's status. Every replica derives the same conditions from the same entries,
//! so none undoes another's write.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::resource::{AnnotationPolicy, AnnotationPolicyStatus, Audit, Mode, ReplicaStatus};
use crate::text::count;

pub(super) fn merge(
    policy: &AnnotationPolicy,
    own: &ReplicaStatus,
    members: &BTreeSet<String>,
    audit: Option<&Audit>,
) -> AnnotationPolicyStatus {
    let (old, generation) = (policy.status.clone().unwrap_or_default(), policy.metadata.generation);
    let mut replicas = old.replicas;
    replicas.retain(|replica| replica.name != own.name && members.contains(&replica.name));
    replicas.push(own.clone());
    replicas.sort_by(|a, b| a.name.cmp(&b.name));

    let condition = |kind: &str, is_true: bool, reason: &str, message: String| {
        let status = if is_true { "True" } else { "False" };
        let unchanged = old.conditions.iter().find(|old| old.type_ == kind && old.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: generation,
            last_transition_time: unchanged
                .map_or_else(|| Time(jiff::Timestamp::now()), |old| old.last_transition_time.clone()),
        }
    };
    let current = replicas.iter().filter(|replica| replica.running_generation == generation).count();
    let failed = replicas.iter().find_map(|replica| {
        Some((
            replica.problem.as_ref().filter(|_| Some(replica.observed_generation) == generation)?,
            replica.running_generation,
        ))
    });
    let ready = match failed {
        Some((problem, Some(running))) => condition(
            "Ready",
            false,
            &problem.reason,
            format!("{}. Generation {running} keeps running", problem.message),
        ),
        Some((problem, None)) => {
            condition("Ready", false, &problem.reason, format!("{}. The policy is skipped", problem.message))
        }
        None if current == members.len() => {
            condition("Ready", true, "Loaded", format!("this generation is in force on {}", count(current, "replica")))
        }
        None => condition(
            "Ready",
            false,
            "Loading",
            format!("this generation is in force on {current} of {}", count(members.len(), "replica")),
        ),
    };
    let outdated = replicas.iter().find_map(|replica| replica.newer_built_in.as_ref()).map(|version| {
        let message = format!(
            "the built-in that it replaces is at {version}; remove spec.module, or rebase with `policy new --from`"
        );
        condition("Outdated", true, "NewerBuiltIn", message)
    });

    let newest = replicas.iter().max_by_key(|replica| replica.running_generation).cloned().unwrap_or_default();
    let audit = audit.cloned().or(old.audit.clone());
    AnnotationPolicyStatus {
        observed_generation: generation,
        conditions: std::iter::once(ready).chain(outdated).collect(),
        short_digest: newest.digest.as_ref().map(|digest| digest.chars().take(12).collect()),
        audit: audit
            .filter(|audit| Some(audit.generation) == newest.running_generation && policy.spec.mode != Mode::Disabled),
        version: newest.version,
        digest: newest.digest,
        replicas,
    }
}

/// Compares the numbers of two versions, and leaves out whatever follows a `-` or `+`.
pub(super) fn is_newer(one: &str, other: &str) -> bool {
    let numbers = |version: &str| -> Vec<u64> {
        version.split(['.', '-', '+']).take(3).map_while(|part| part.parse().ok()).collect()
    };
    numbers(one) > numbers(other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shipping::resource::{AnnotationPolicySpec, Problem};

    fn replica(name: &str, running: i64) -> ReplicaStatus {
        ReplicaStatus {
            name: name.into(),
            observed_generation: 2,
            running_generation: Some(running),
            ..ReplicaStatus::default()
        }
    }

    /// Writes the status as `own` would, and returns its conditions.
    fn report(policy: &mut AnnotationPolicy, own: &ReplicaStatus, members: &[&str]) -> String {
        let members = members.iter().map(|name| (*name).to_owned()).collect();
        let status = merge(policy, own, &members, None);
        policy.status = Some(status.clone());
        assert_eq!(merge(policy, own, &members, None), status);
        status
            .conditions
            .iter()
            .map(|own| format!("{}={} {}", own.type_, own.status, own.reason))
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[test]
    fn ready_waits_for_every_replica_on_the_roll_and_for_no_other() {
        let mut policy = AnnotationPolicy::new("limits", AnnotationPolicySpec::default());
        policy.metadata.generation = Some(2);
        assert_eq!(report(&mut policy, &replica("a", 2), &["a", "b"]), "Ready=False Loading");
        let problem = Some(Problem { reason: "InvalidModule".into(), message: String::new() });
        assert_eq!(
            report(&mut policy, &ReplicaStatus { problem, ..replica("b", 1) }, &["a", "b"]),
            "Ready=False InvalidModule"
        );
        assert_eq!(report(&mut policy, &replica("a", 2), &["a"]), "Ready=True Loaded");
        let upgraded = ReplicaStatus { newer_built_in: Some("0.2.0".into()), ..replica("c", 2) };
        assert_eq!(report(&mut policy, &upgraded, &["a", "c"]), "Ready=True Loaded, Outdated=True NewerBuiltIn");
    }

    #[test]
    fn versions_compare_by_number() {
        assert!(is_newer("0.10.0", "0.9.1-team.3"));
        assert!(!is_newer("0.1.0", "0.1.0+team"));
    }
}
