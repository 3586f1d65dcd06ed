//! `--dry-run`: prints what a takeover would change.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use crate::balancer::Balancers;
use crate::context::Context;
use crate::election::Election;
use crate::nodes::Nodes;
use crate::problem::Problem;

/// Fails if it cannot tell what would happen to some object.
pub async fn run(context: &Arc<Context>, election: Option<Election>) -> anyhow::Result<ExitCode> {
    if let Some(mut election) = election {
        election.observe().await?;
        context.term.set(election.prospect()).ok();
    }
    context.list().await?;
    let (nodes, balancers) = (Nodes::new(context.clone()), Balancers::new(context.clone()));
    let mut tally = Tally::default();
    for node in context.nodes.all() {
        tally.print(&format!("Node {}", node.id.name), nodes.preview(&node).await)?;
    }
    for service in context.services.all() {
        if let Some(preview) = balancers.preview(&service).await {
            tally.print(&format!("Service {}/{}", service.id.namespace, service.id.name), preview)?;
        }
    }
    for object in context.nodes.unreadable().into_iter().chain(context.services.unreadable()) {
        let problem = Problem::new("Unreadable", format!("it cannot be decoded: {}", object.cause));
        tally.print(&object.name.to_string(), Err(problem))?;
    }
    let Tally { unchanged, listed, unknown } = tally;
    writeln!(
        io::stdout(),
        "\nNothing was written. {listed} with changes or warnings, {unchanged} unchanged, {unknown} unknown."
    )?;
    Ok(if unknown == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Default)]
struct Tally {
    unchanged: usize,
    listed: usize,
    unknown: usize,
}

impl Tally {
    fn print(&mut self, object: &str, preview: Result<Vec<String>, Problem>) -> io::Result<()> {
        let (count, lines) = match preview {
            Ok(lines) if lines.is_empty() => (&mut self.unchanged, vec!["no change".into()]),
            Ok(lines) => (&mut self.listed, lines),
            Err(problem) => (&mut self.unknown, vec![format!("unknown: {problem}")]),
        };
        *count += 1;
        writeln!(io::stdout(), "{object}\n  {}", lines.join("\n  "))
    }
}
