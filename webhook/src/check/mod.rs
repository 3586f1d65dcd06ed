//! `check`: the webhook's verdict on manifests or on a live cluster, with each finding traced to its source.

mod diagnostic;
mod inventory;
mod live;
mod manifest;
mod policies;
mod report;
mod secrets;
mod source;

use std::{io::Write, path::PathBuf, process::ExitCode};

use hypervisor_panel::ClientOptions;

use self::{
    diagnostic::Diagnostic,
    inventory::Inventory,
    live::Live,
    policies::{Loader, ModuleFile},
    report::{Format, Report},
};
use crate::{
    facts::{InstallationArgs, Listing, Loaded},
    service::Request,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Exit status: 0 with no error, 1 with errors, 2 if something could not be checked.")]
pub struct Args {
    /// Manifests in YAML or JSON: files, folders, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "cluster")]
    paths: Vec<PathBuf>,

    /// Check the live Services under the live AnnotationPolicies, as they would be with any PATH applied
    #[arg(long)]
    cluster: bool,

    /// The cluster to read [default: as for kubectl]
    #[arg(long, value_name = "FILE", requires = "cluster")]
    kubeconfig: Option<PathBuf>,

    /// The namespace of a manifest that names none
    #[arg(short, long, default_value = "default")]
    namespace: String,

    /// Where the cluster keeps the ConfigMaps and pull secrets of its policies
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system")]
    webhook_namespace: String,

    /// Run this module too, or in place of the policy that has its name or digest. May be repeated
    #[arg(long, value_name = "[NAME=]FILE")]
    policy: Vec<ModuleFile>,

    /// How findings are printed
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    installation: InstallationArgs,
}

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Clean = 0,
    Errors = 1,
    /// Something could not be checked.
    Incomplete = 2,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let report = crate::command::block_on(self.check())?;
        for note in &report.notes {
            writeln!(std::io::stderr(), "note: {note}")?;
        }
        crate::command::print(&report.render(self.output))?;
        Ok(report.status().into())
    }

    async fn check(&self) -> anyhow::Result<Report> {
        let Loaded { mut facts, account, warnings: mut notes } = self.installation.load(ClientOptions::default())?;
        let mut inventory = Inventory::default();
        for source in source::read_all(&self.paths)? {
            inventory.add(&source, &self.namespace);
        }
        let mut live = None;
        if self.cluster {
            let cluster = Live::connect(self.kubeconfig.as_deref(), &self.webhook_namespace).await?;
            cluster.read_into(&mut inventory, &mut facts, &mut notes).await?;
            live = Some(cluster);
        }
        if let Some(account) = account {
            account.read_into(&mut facts).await;
            if let Listing::Unreadable(reason) = &facts.plans {
                notes.push(format!("plan names are not checked, because {reason}"));
            }
        }
        inventory.describe(&facts.cluster);

        let (engine, mut diagnostics) = Loader::new(&self.policy, &inventory, live.as_ref())?.engine().await?;
        let mut checked = 0;
        for service in &inventory.services {
            let request = match &service.stored {
                Some(stored) => Request::update(stored.clone(), service.object.clone()),
                None => Request::create(service.object.clone()),
            };
            if !request.is_reviewed(&facts.installation) {
                continue;
            }
            checked += 1;
            let verdict = engine.review(&request, &facts);
            diagnostics.extend(verdict.findings().map(|finding| Diagnostic::found(finding, service)));
            diagnostics.extend(verdict.audited().map(|finding| Diagnostic::found(finding, service).audited()));
        }
        diagnostics.append(&mut inventory.diagnostics);

        let mut report = Report::new(diagnostics, checked, notes);
        if report.status() == Status::Errors && self.cluster && self.installation.cloud_config.is_none() {
            report.notes.push("if the cluster has default annotations or its own prefix, pass --cloud-config".into());
        }
        Ok(report)
    }
}
