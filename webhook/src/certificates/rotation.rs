//! When to change the certificate, and how it is stored. No I/O and no clock.
//!
//! A renewal takes three steps, an overlap apart, so that whatever any replica serves is trusted by every API server:
//! publish the next CA beside the current one, serve the next certificate, then stop publishing the previous CA.

use std::{collections::BTreeMap, time::Duration};

use anyhow::ensure;
use k8s_openapi::ByteString;

use super::identity::{Identity, Names};

/// The version of the Secret's layout, under the key `format`.
const FORMAT: &str = "1";

type SecretData = BTreeMap<String, ByteString>;

/// What the replicas share.
#[derive(Clone)]
pub(super) struct Keyring {
    pub current: Identity,
    next: Option<Identity>,
    previous_ca: Option<String>,
}

pub(super) struct Facts<'a> {
    /// In Unix seconds.
    pub now: i64,
    pub names: &'a Names,
    pub validity: Duration,
    /// How long this replica has seen the keyring unchanged and its bundle published.
    pub published_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Serve a new certificate at once, since no client accepts the current one.
    Replace,
    Prepare,
    Promote,
    Retire,
}

/// The time that every replica and API server gets to learn of one step before the next.
pub(super) fn overlap(validity: Duration) -> Duration {
    (validity / 10).min(Duration::from_mins(2))
}

impl Keyring {
    pub fn new(facts: &Facts) -> anyhow::Result<Self> {
        Ok(Self { current: Identity::issue(facts.names, facts.now, facts.validity)?, next: None, previous_ca: None })
    }

    pub fn plan(&self, facts: &Facts) -> Option<Step> {
        let serves = |identity: &Identity| identity.serves(facts.names, facts.now);
        let overlap = overlap(facts.validity);
        let settled = facts.published_for.is_some_and(|time| time >= overlap);
        let remaining = self.current.remaining(facts.now);
        match self.next.as_ref().map(serves) {
            Some(true) if settled || !serves(&self.current) => Some(Step::Promote),
            // Pods that restart often never see a whole overlap pass.
            Some(true) => (facts.published_for.is_some() && remaining <= overlap).then_some(Step::Promote),
            _ if !serves(&self.current) => Some(Step::Replace),
            Some(false) => Some(Step::Prepare),
            None if self.previous_ca.is_some() && settled => Some(Step::Retire),
            None => (remaining <= facts.validity / 2).then_some(Step::Prepare),
        }
    }

    pub fn after(&self, step: Step, facts: &Facts) -> anyhow::Result<Self> {
        let issue = || Identity::issue(facts.names, facts.now, facts.validity);
        let serving = |current| Self { current, next: None, previous_ca: Some(self.current.ca.clone()) };
        Ok(match step {
            Step::Replace => serving(issue()?),
            Step::Prepare => Self { next: Some(issue()?), ..self.clone() },
            Step::Promote => serving(self.next.clone().map_or_else(issue, Ok)?),
            Step::Retire => Self { previous_ca: None, ..self.clone() },
        })
    }

    /// Every CA that the API server must trust, in PEM.
    pub fn bundle(&self) -> String {
        let next = self.next.as_ref().map(|next| &next.ca);
        [Some(&self.current.ca), next, self.previous_ca.as_ref()].into_iter().flatten().map(String::as_str).collect()
    }

    /// Gives `None` for a Secret that is empty or damaged, and an error for one that must not be overwritten.
    pub fn from_secret(data: &SecretData) -> anyhow::Result<Option<Self>> {
        let text = |key: &str| data.get(key).and_then(|value| String::from_utf8(value.0.clone()).ok());
        ensure!(
            text("format").is_none_or(|format| format == FORMAT),
            "a newer release wrote it; remove its data, or name another Secret with --tls-secret"
        );
        let identity = |prefix: &str| {
            let [ca, certificate, key] = ["ca.crt", "tls.crt", "tls.key"].map(|key| text(&format!("{prefix}{key}")));
            Identity::from_pem(ca?, certificate?, key?).ok()
        };
        Ok(identity("").map(|current| Self { current, next: identity("next-"), previous_ca: text("previous-ca.crt") }))
    }

    pub fn to_secret(&self) -> SecretData {
        let mut data = SecretData::new();
        let mut put = |key: String, value: &str| data.insert(key, ByteString(value.into()));
        put("format".into(), FORMAT);
        for (prefix, identity) in [("", Some(&self.current)), ("next-", self.next.as_ref())] {
            if let Some(identity) = identity {
                put(format!("{prefix}ca.crt"), &identity.ca);
                put(format!("{prefix}tls.crt"), &identity.certificate);
                put(format!("{prefix}tls.key"), &identity.key);
            }
        }
        if let Some(ca) = &self.previous_ca {
            put("previous-ca.crt".into(), ca);
        }
        data
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::VecDeque, sync::LazyLock};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    static NAMES: LazyLock<Names> = LazyLock::new(|| ["hook.kube-system.svc", "::1"].map(String::from).into());

    /// With a lifetime of 100 s, and so an overlap of 10 s.
    fn at(now: i64, published_for: Option<u64>) -> Facts<'static> {
        let published_for = published_for.map(Duration::from_secs);
        Facts { now, names: &NAMES, validity: Duration::from_secs(100), published_for }
    }

    #[test]
    fn each_step_waits_for_its_time() {
        let fresh = Keyring::new(&at(0, None)).unwrap();
        let prepared = fresh.after(Step::Prepare, &at(50, None)).unwrap();
        let promoted = prepared.after(Step::Promote, &at(60, None)).unwrap();
        for (case, keyring, facts, expected) in [
            ("young", &fresh, at(49, Some(49)), None),
            ("half-way", &fresh, at(50, Some(50)), Some(Step::Prepare)),
            ("expired", &fresh, at(100, None), Some(Step::Replace)),
            ("made by a clock far ahead", &fresh, at(-4000, None), Some(Step::Replace)),
            ("next is not published", &prepared, at(95, None), None),
            ("next is newly published", &prepared, at(59, Some(9)), None),
            ("next has settled", &prepared, at(60, Some(10)), Some(Step::Promote)),
            ("about to expire", &prepared, at(95, Some(0)), Some(Step::Promote)),
            ("expired with a good next", &prepared, at(120, None), Some(Step::Promote)),
            ("both expired", &prepared, at(150, Some(99)), Some(Step::Replace)),
            ("newly promoted", &promoted, at(69, Some(9)), None),
            ("promoted and settled", &promoted, at(70, Some(10)), Some(Step::Retire)),
        ] {
            assert_eq!(keyring.plan(&facts), expected, "{case}");
        }
    }

    #[test]
    fn a_new_name_replaces_the_certificate_once() {
        let keyring = Keyring::new(&at(0, None)).unwrap();
        let names = ["192.0.2.7", "Hook.Example.com", "no certificate matches this"].map(String::from).into();
        let moved = Facts { names: &names, ..at(1, None) };
        assert_eq!(keyring.plan(&moved), Some(Step::Replace));
        assert_eq!(keyring.after(Step::Replace, &moved).unwrap().plan(&moved), None);
    }

    #[test]
    fn the_stored_layout_is_fixed_and_reads_back() {
        let facts = at(0, None);
        let keyring = Keyring::new(&facts).unwrap().after(Step::Replace, &facts).unwrap();
        let data = keyring.after(Step::Prepare, &facts).unwrap().to_secret();
        assert_eq!(
            data.keys().map(String::as_str).collect::<Vec<_>>().join(" "),
            "ca.crt format next-ca.crt next-tls.crt next-tls.key previous-ca.crt tls.crt tls.key"
        );
        assert_eq!(Keyring::from_secret(&data).unwrap().unwrap().to_secret(), data);
    }

    #[test]
    fn a_damaged_secret_is_replaced_but_a_newer_one_is_not() {
        let [ours, other] = [(); 2].map(|()| Keyring::new(&at(0, None)).unwrap().to_secret());
        let with = |key: &str, value: &ByteString| {
            let mut data = ours.clone();
            data.insert(key.into(), value.clone());
            Keyring::from_secret(&data)
        };
        for key in ["ca.crt", "tls.crt", "tls.key"] {
            assert!(with(key, &other[key]).unwrap().is_none(), "a stranger's {key}");
            assert!(with(key, &ByteString(vec![0xff])).unwrap().is_none(), "a garbled {key}");
        }
        assert!(with("format", &ByteString("2".into())).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Replicas and API servers each lag by up to an overlap, and the renewing replica restarts now and then.
        #[test]
        fn whatever_is_served_is_valid_and_trusted(restarts in prop::collection::btree_set(0..400_i64, 0..3)) {
            let mut keyring = Keyring::new(&at(0, None)).unwrap();
            let mut recent = VecDeque::from([keyring.clone()]);
            let (mut since, mut renewals) = (0, 0);
            for now in 0..400 {
                if restarts.contains(&now) {
                    since = now;
                }
                let facts = at(now, Some(now.abs_diff(since)));
                if let Some(step) = keyring.plan(&facts) {
                    prop_assert_ne!(step, Step::Replace);
                    renewals += u32::from(step == Step::Promote);
                    (keyring, since) = (keyring.after(step, &facts).unwrap(), now);
                }
                recent.push_front(keyring.clone());
                recent.truncate(10);
                for replica in &recent {
                    prop_assert!(replica.current.pair.not_after > now);
                    prop_assert!(recent.iter().all(|api_server| api_server.bundle().contains(&replica.current.ca)));
                }
            }
            prop_assert!(renewals >= 4);
        }
    }
}
