//! The applied record: what was sent to the panel, which does not tell annotations or splits back.
//!
//! It is the message of a status condition, since `kubectl replace` keeps conditions and a copied Service has none.
//! Each write is noted here before it is sent, so that the record is true whenever the process dies.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::plan::Step;
use super::splits::{Share, Target};
use crate::cluster::Service;

pub const CONDITION: &str = "lb.hypervisor.io/Applied";

const VERSION: u32 = 1;
/// The most that a condition's message may hold.
const ROOM: usize = 32 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The create-only keys, as the load balancer was created.
    pub fixed: BTreeMap<String, String>,
    /// The run of our own leaders that wrote this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epoch: Option<String>,
    /// A create may have succeeded without our hearing of it.
    #[serde(skip_serializing_if = "Not::not")]
    pub creating: bool,
    /// Somebody else has been in charge, and may have made a load balancer or splits that are not listed here.
    #[serde(skip_serializing_if = "Not::not")]
    pub adopting: bool,
    /// The ID of a load balancer that was deleted in the panel, until it is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<String>,
    /// Of the settings in force, if they are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The bare keys that the panel may hold.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<String>,
    /// A target that is not here has no split.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", with = "rows")]
    pub splits: BTreeMap<Target, Applied>,
    /// The private addresses that we may have added, which are the only ones that we release.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub added: BTreeSet<IpAddr>,
}

/// What is known of one split.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    /// What the panel last accepted. `None` if we have never set it.
    pub shares: Option<Vec<Share>>,
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Doubt {
    /// The panel may have dropped or changed it.
    Stale,
    /// These may have replaced it.
    Sending(Vec<Share>),
}

#[derive(Serialize, Deserialize)]
struct Versioned<R> {
    v: u32,
    #[serde(flatten)]
    record: R,
}

impl Record {
    /// The Service's record, trusted only as far as it was written in this `epoch`.
    pub fn of(service: &Service, epoch: Option<&str>) -> Self {
        let mut record = match service.condition(CONDITION) {
            Some(condition) => Self::decode(&condition.message),
            None => Self { adopting: service.has_finalizer || !service.ingress.is_empty(), ..Self::default() },
        };
        if let Some(epoch) = epoch.filter(|epoch| record.epoch.as_deref() != Some(epoch)) {
            if service.condition(CONDITION).is_some() {
                record.distrust();
            }
            record.epoch = Some(epoch.to_owned());
        }
        record
    }

    /// A damaged record, or one of a later version, gives no more than the two fields that every version has.
    pub fn decode(text: &str) -> Self {
        if let Ok(Versioned { v: VERSION, record }) = serde_json::from_str(text) {
            return record;
        }
        let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        let (id, fixed) = (json["id"].as_str().map(str::to_owned), BTreeMap::deserialize(&json["fixed"]));
        Self { id, fixed: fixed.unwrap_or_default(), adopting: true, ..Self::default() }
    }

    pub fn encode(&self) -> String {
        let encode = |record: &Self| serde_json::to_string(&Versioned { v: VERSION, record }).unwrap_or_default();
        let text = encode(self);
        if text.len() <= ROOM {
            return text;
        }
        // The old and new shares of very many splits do not both fit. To know that a split is in doubt is enough.
        let mut brief = self.clone();
        brief
            .splits
            .values_mut()
            .filter(|split| split.doubt.is_some())
            .for_each(|split| split.doubt = Some(Doubt::Stale));
        encode(&brief)
    }

    /// False only if no create can have succeeded.
    pub fn may_exist(&self) -> bool {
        self.id.is_some() || self.lost.is_some() || self.creating || self.adopting
    }

    /// Has everything sent again.
    pub fn distrust(&mut self) {
        (self.fingerprint, self.adopting) = (None, true);
        self.doubt_splits();
    }

    /// The panel shows a load balancer with this ID.
    pub fn found(&mut self, id: &str) {
        if self.id.as_deref() != Some(id) {
            self.distrust();
        }
        (self.id, self.lost, self.creating) = (Some(id.to_owned()), None, false);
    }

    /// The panel shows no load balancer.
    pub fn absent(&mut self) {
        let lost = self.id.take().or(self.lost.take());
        *self = Self {
            // A replacement is made like the original, whatever the defaults have become.
            fixed: if lost.is_some() { std::mem::take(&mut self.fixed) } else { BTreeMap::new() },
            epoch: self.epoch.take(),
            creating: self.creating || self.adopting,
            lost,
            ..Self::default()
        };
    }

    /// Allows for `step` having been sent with no reply. Noting it twice changes nothing.
    pub fn note(&mut self, step: &Step) {
        match step {
            Step::Create(settings) => {
                (self.creating, self.fixed) = (true, settings.fixed.clone());
                self.keys.extend(settings.keys.keys().cloned());
            }
            Step::Update(settings) => {
                self.fingerprint = None;
                self.keys.extend(settings.keys.keys().cloned());
                self.doubt_splits();
            }
            Step::Split { target, shares } => {
                // With no load balancer yet, no traffic goes to the Service's own pods.
                let before = Applied { shares: self.id.is_some().then(Vec::new), doubt: None };
                let split = self.splits.entry(target.clone()).or_insert(before);
                let is_repeat =
                    split.shares.as_ref() == Some(shares) && !matches!(split.doubt, Some(Doubt::Sending(_)));
                split.doubt = Some(if is_repeat { Doubt::Stale } else { Doubt::Sending(shares.clone()) });
            }
            Step::AddAddress(address) => {
                self.added.insert(*address);
                self.doubt_splits();
            }
            Step::ReleaseAddress(_) => self.doubt_splits(),
            Step::Hosts { .. } => {}
        }
    }

    /// `step` succeeded.
    pub fn confirm(&mut self, step: &Step) {
        self.note(step);
        match step {
            Step::Create(settings) | Step::Update(settings) => {
                self.fingerprint = Some(settings.fingerprint.clone());
                self.keys = settings.keys.keys().cloned().collect();
            }
            Step::Split { target, shares } if shares.is_empty() => drop(self.splits.remove(target)),
            Step::Split { target, shares } => {
                self.splits.insert(target.clone(), Applied { shares: Some(shares.clone()), doubt: None });
            }
            Step::ReleaseAddress(address) => drop(self.added.remove(address)),
            Step::AddAddress(_) | Step::Hosts { .. } => {}
        }
    }

    /// Whatever makes the panel write HAProxy's configuration anew may lose the splits.
    fn doubt_splits(&mut self) {
        for split in self.splits.values_mut() {
            split.doubt.get_or_insert(Doubt::Stale);
        }
    }
}

/// Splits as rows of `[port, rule, shares, doubt]`, since names of fields would take most of the room.
mod rows {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Applied, BTreeMap, Target};

    pub fn serialize<S: Serializer>(splits: &BTreeMap<Target, Applied>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(splits.iter().map(|(target, split)| (target.port, &target.rule, &split.shares, &split.doubt)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Target, Applied>, D::Error> {
        let rows = Vec::deserialize(from)?.into_iter();
        Ok(rows.map(|(port, rule, shares, doubt)| (Target { port, rule }, Applied { shares, doubt })).collect())
    }
}

#[cfg(test)]
mod tests {
    use hypervisor_annotations::SPLIT_BUDGET;

    use super::*;

    /// Every later release must go on reading this.
    const STORED: &str = concat!(
        r#"{"v":1,"id":"lb-1","fixed":{"plan":"std-1g"},"epoch":"0a1b2c3d","fingerprint":"f00d","keys":["plan"],"#,
        r#""splits":[[80,null,[["blue",90,30080,null]],null],"#,
        r#"[80,["host","a.example.com"],null,{"sending":[["green",1,30081,31000]]}],[443,null,[],"stale"]],"#,
        r#""added":["10.0.0.9"]}"#,
    );

    #[test]
    fn the_stored_form_reads_back_unchanged() {
        let record = Record::decode(STORED);
        assert_eq!((record.adopting, record.splits.len()), (false, 3));
        assert_eq!(record.encode(), STORED);
    }

    #[test]
    fn an_unreadable_record_leads_to_adoption() {
        let later = Record::decode(&STORED.replace(r#""v":1"#, r#""v":2"#));
        assert_eq!((later.id.as_deref(), later.fixed["plan"].as_str()), (Some("lb-1"), "std-1g"));
        for record in [later, Record::decode("{"), Record::decode("[]"), Record::decode("")] {
            assert!(record.adopting && record.fingerprint.is_none() && record.may_exist());
        }
    }

    #[test]
    fn the_most_splits_that_are_admitted_fit_while_all_of_them_change() {
        let share = |weight| Share { service: "a".into(), weight, node_port: 32767, health_check_port: Some(32766) };
        let mut record = Record::decode(STORED);
        for port in (10_000..).take(SPLIT_BUDGET / (40 + 1 + 25)) {
            let target = Target { port, rule: Some(("path".into(), "/".into())) };
            record.confirm(&Step::Split { target: target.clone(), shares: vec![share(1000)] });
            record.note(&Step::Split { target, shares: vec![share(999)] });
        }
        let stored = record.encode();
        assert!(stored.len() <= ROOM, "{}", stored.len());
        assert!(
            Record::decode(&stored).splits.iter().all(|(target, split)| target.port == 80 || split.doubt.is_some())
        );
    }
}
