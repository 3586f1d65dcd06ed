//! Turns one step into its call to the panel.

use hypervisor_annotations::Key;
use hypervisor_panel::Error;
use hypervisor_panel::controller::{Annotations, Create, Match, Split, SplitEntry, Update};

use super::desired::Settings;
use super::plan::{Observed, Outcome, Planner, Step};
use super::private_address;
use super::splits::{Share, Target};
use crate::cluster::Identity;
use crate::context::Panel;
use crate::problem::Problem;

pub struct Applier<'a> {
    pub panel: &'a Panel,
    pub service: &'a Identity,
    /// The annotation prefix that the panel reads.
    pub prefix: &'a str,
}

pub struct Failure {
    pub outcome: Outcome,
    pub problem: Problem,
}

impl Applier<'_> {
    /// Returns the load balancer as it now is, if the step changed what can be seen of it.
    pub async fn apply(&self, step: &Step, planner: &Planner) -> Result<Option<Observed>, Failure> {
        let (api, hosts) = (&self.panel.api, &planner.desired.hosts.ids);
        // The planner gives no step but a create while there is no load balancer.
        let have = planner.observed.clone().unwrap_or_default();
        match step {
            Step::Create(settings) => match api.create(&self.create(settings, planner)).await {
                Ok(created) => Ok(Some(Observed::new(created, hosts))),
                Err(error @ Error::NotFound { .. }) => Err(Failure {
                    outcome: Outcome::Refused,
                    problem: Problem::new(
                        "NoFreeAddress",
                        format!(
                            "{error}, as it does when no public IP is free; free one, or check api-url and cluster-id"
                        ),
                    ),
                }),
                Err(error) => Err(error.into()),
            },
            Step::Update(settings) => {
                let updated = api.update(&have.id, &self.update(settings)).await?;
                Ok(Some(Observed { vm: have.vm, ..Observed::new(updated, hosts) }))
            }
            Step::Hosts { assign, remove } => {
                api.change_hosts(&have.id, assign, remove).await?;
                Ok(Some(Observed { hosts: hosts.clone(), ..have }))
            }
            Step::Split { target, shares } => match api.set_split(&have.id, &self.split(target, shares)).await {
                // A panel with no splits has none to clear, and neither has a port or rule that is gone.
                Err(Error::Unsupported) if shares.is_empty() => Ok(None),
                Err(Error::Refused(_) | Error::NotFound { .. }) if planner.is_retired(target) => Ok(None),
                reply => Ok(reply.map(|()| None)?),
            },
            Step::AddAddress(address) => {
                private_address::add(self.panel, &have, *address).await?;
                self.read_back(planner).await
            }
            Step::ReleaseAddress(address) => {
                private_address::release(self.panel, &have, *address).await?;
                self.read_back(planner).await
            }
        }
    }

    /// A change of the VM's addresses may have cost it its hosts.
    async fn read_back(&self, planner: &Planner) -> Result<Option<Observed>, Failure> {
        let read = async {
            let shown = self.panel.api.load_balancer(&self.service.uid).await?;
            let vm = private_address::read(self.panel, &shown.id).await?;
            Ok(Some(Observed { vm, ..Observed::new(shown, &planner.desired.hosts.ids) }))
        };
        read.await.map_err(|problem| Failure { outcome: Outcome::Unknown, problem })
    }

    fn create(&self, settings: &Settings, planner: &Planner) -> Create {
        let mut annotations = self.annotations(settings);
        if let Some(lost) = &planner.record.lost {
            // The panel drops a create whose body it has seen before.
            annotations.0.insert(format!("{}{}", self.prefix, Key::ForceSync.name()), format!("replaces-{lost}"));
        }
        Create {
            service_uid: self.service.uid.clone(),
            service_namespace: self.service.namespace.clone(),
            service_name: self.service.name.clone(),
            annotations,
            ports: settings.ports.clone(),
            node_provider_ids: planner.desired.hosts.ids.iter().cloned().collect(),
            external_traffic_policy: Some(settings.traffic_policy.clone()),
            health_check_node_port: settings.health_check_port,
        }
    }

    fn update(&self, settings: &Settings) -> Update {
        Update {
            annotations: Some(self.annotations(settings)),
            ports: Some(settings.ports.clone()),
            node_provider_ids: None,
            external_traffic_policy: Some(settings.traffic_policy.clone()),
            health_check_node_port: settings.health_check_port,
        }
    }

    fn annotations(&self, settings: &Settings) -> Annotations {
        let keys = settings.resets.iter().chain(&settings.keys);
        Annotations(keys.map(|(key, value)| (format!("{}{key}", self.prefix), value.clone())).collect())
    }

    fn split(&self, target: &Target, shares: &[Share]) -> Split {
        let entry = |share: &Share| SplitEntry {
            ref_name: share.service.clone(),
            ref_namespace: self.service.namespace.clone(),
            weight: share.weight,
            node_port: share.node_port,
            health_check_node_port: share.health_check_port,
        };
        Split {
            frontend_port: target.port,
            entries: shares.iter().map(entry).collect(),
            rule: target.rule.clone().map(|(kind, value)| Match { kind, value }),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let outcome = match error {
            Error::Refused(_) | Error::Unsupported => Outcome::Refused,
            _ if error.may_have_applied() => Outcome::Unknown,
            _ => Outcome::NotSent,
        };
        Self { outcome, problem: error.into() }
    }
}
