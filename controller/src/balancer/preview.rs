//! What a pass would do to a Service, in words.

use hypervisor_annotations::{Annotations, Entry, Grammar, Origin};

use super::desired::Settings;
use super::memory::Key;
use super::plan::Step;
use super::record::{self, Record};
use super::report::Report;
use super::{Balancers, Duty};
use crate::cluster::Service;
use crate::events::shorten;
use crate::problem::Problem;
use crate::queue::Priority;

impl Balancers {
    /// A line for each step and each warning. `None` if the Service is not ours.
    pub async fn preview(&self, service: &Service) -> Option<Result<Vec<String>, Problem>> {
        Some(match self.duty(service)? {
            Duty::Ensure => self.preview_ensure(service).await,
            Duty::CleanUp => {
                Ok(vec!["would delete the load balancer, if there is one, and remove the finalizer".into()])
            }
        })
    }

    async fn preview_ensure(&self, service: &Service) -> Result<Vec<String>, Problem> {
        let key = Key::of(service);
        let pass = self.pass(&key, Priority::Normal);
        if pass.is_paused(service) {
            return Ok(vec!["is paused, and would be left alone".into()]);
        }
        let (planner, failures) = pass.survey(service, Record::of(service, self.context.epoch())).await?;
        let adopted = planner.observed.as_ref().filter(|_| service.condition(record::CONDITION).is_none());
        let mut lines: Vec<_> =
            adopted.map(|have| format!("would adopt load balancer {}", have.id)).into_iter().collect();
        for step in planner.steps() {
            lines.push(format!("would {step}"));
            match &step {
                Step::Update(settings) if adopted.is_some() => {
                    let annotations = self.context.annotations(service).held_to(&planner.record.fixed);
                    lines.extend(self.newly_in_effect(&annotations, settings));
                }
                Step::Hosts { assign, remove } => {
                    lines.extend(assign.iter().map(|host| format!("  + {host}")));
                    lines.extend(remove.iter().map(|host| format!("  - {host}")));
                }
                _ => {}
            }
        }
        let warnings = Report::new(&planner, &failures).warnings.into_iter().chain(failures.load_balancer);
        lines.extend(warnings.map(|problem| format!("warning: {problem}")));
        lines.dedup();
        Ok(lines)
    }

    /// The settings that the stock controller never passed on.
    fn newly_in_effect(&self, annotations: &Annotations, settings: &Settings) -> Vec<String> {
        let was_sent = |entry: &Entry| match entry.origin {
            Origin::Annotation(key) => key.starts_with(&self.context.prefixes.panel),
            origin => origin == Origin::Record,
        };
        let is_new = |entry: &&Entry| !annotations.spellings().any(|other| other.bare == entry.bare && was_sent(other));
        let line = |entry: &Entry| {
            // An unknown key may be a misspelt ssl-key.
            let is_shown = entry.name.is_some_and(|name| name.key.spec().grammar != Grammar::Pem);
            let value = settings.keys.get(entry.bare)?;
            let value = if is_shown { shorten(value.clone(), 120) } else { "(not shown)".into() };
            let origin = if entry.is_own() { entry.written() } else { "the cloud config".into() };
            Some(format!("  newly in effect: {} = {value}, from {origin}", entry.bare))
        };
        annotations.entries().filter(is_new).filter_map(line).collect()
    }
}
