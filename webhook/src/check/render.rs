//! Runs Helm and kustomize for `--render`.

use std::{
    io,
    process::{Command, Output, Stdio},
    rc::Rc,
};

use anyhow::anyhow;

use super::{
    diagnostic::{Code, Diagnostic, Location},
    layout::{Package, folder_of},
    source::{Origin, Source},
};

/// The outer error means that the tool cannot be run at all. The inner one is the tool's verdict on this package.
pub fn render(package: &Package, namespace: &str) -> anyhow::Result<Result<Rc<Source>, Box<Diagnostic>>> {
    let (Package::Chart(file) | Package::Kustomization(file)) = package;
    // A tool would take a relative path for a flag, a repository or a URL if it looked like one.
    let folder = std::path::absolute(folder_of(file))?;
    let run =
        |program: &str, args: &[&str]| Command::new(program).args(args).arg(&folder).stdin(Stdio::null()).output();
    let (tool, output) = match package {
        Package::Chart(_) => ("helm", run("helm", &["template", &format!("--namespace={namespace}")])),
        Package::Kustomization(_) => match run("kustomize", &["build"]) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                ("kustomize or kubectl", run("kubectl", &["kustomize"]))
            }
            output => ("kustomize", output),
        },
    };
    let Output { status, stdout, stderr } = output.map_err(|cause| {
        anyhow!("--render needs {tool} for {}: {cause}; install it, or --exclude the folder", file.display())
    })?;
    if status.success() {
        return Ok(Ok(Source::new(Origin::Rendered(file.clone()), &stdout)));
    }
    let said = String::from_utf8_lossy(&stderr);
    let from_error = said.find("Error:").or_else(|| said.find("error:")).map_or(&*said, |at| &said[at..]);
    let message = format!("this cannot be rendered: {}", from_error.trim());
    let help = "fix it, or --exclude the folder and pipe your own command into `check -`";
    let location = Location::new(&Source::read(file)?, 0..0);
    Ok(Err(Box::new(Diagnostic::new(Code::RenderFailed, &message, Some(help), Some(location)))))
}
