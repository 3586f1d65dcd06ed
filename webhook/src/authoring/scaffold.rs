//! `policy new`: writes rules with their cases, or a crate that builds anywhere, from sources that are part of this program.

use std::{fs, path::PathBuf};

use anyhow::{Context, ensure};

use super::rules_file;
use crate::{command, engine::BUILT_IN_NAMES};

/// Each file under `policies/`, by its path from there.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
const WORKSPACE: &str = include_str!("../../../Cargo.toml");
/// Cargo keeps the part that the policy needs, so it starts with the versions that we test.
const LOCK: &str = include_str!("../../../Cargo.lock");
const VENDORED: [&str; 3] = ["annotations/", "sdk/", "wit/"];
const STARTER: &str = "starter";
const RULES_STARTER: &str = "starter-rules";

#[derive(Debug, clap::Args)]
#[group(id = "new")]
pub struct Args {
    /// A folder that is empty or does not exist. Its name becomes the policy's
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Start from a built-in or an example. A built-in keeps its name, so that it can replace the one that runs
    #[arg(long, value_name = "NAME", default_value = STARTER, value_parser = templates())]
    from: String,

    /// Start with CEL rules in policy.yaml, which need no compiler
    #[arg(long)]
    rules: bool,
}

fn templates() -> Vec<&'static str> {
    BUILT_IN_NAMES.into_iter().chain(examples_with("Cargo.toml")).chain(examples_with(rules_file::FILE_NAME)).collect()
}

/// The names of the examples that have this file.
fn examples_with(file: &str) -> impl Iterator<Item = &'static str> {
    SOURCES.iter().filter_map(move |(path, _)| path.strip_prefix("examples/")?.strip_suffix(file)?.strip_suffix('/'))
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let shown = self.folder.display();
        let is_in_use = |entry: fs::DirEntry| entry.file_name() != ".git";
        let in_use = fs::read_dir(&self.folder).is_ok_and(|entries| entries.flatten().any(is_in_use));
        ensure!(!in_use, "{shown} is not empty; name a new folder");

        if examples_with(rules_file::FILE_NAME).any(|example| example == self.from) {
            self.write_rules(&self.from)
        } else if self.rules {
            let examples = examples_with(rules_file::FILE_NAME).collect::<Vec<_>>().join(", ");
            ensure!(self.from == STARTER, "{} is written in Rust; the examples with rules are {examples}", self.from);
            self.write_rules(RULES_STARTER)
        } else {
            self.write_crate()
        }
    }

    fn write_rules(&self, example: &str) -> anyhow::Result<()> {
        let (shown, name, template) = (self.folder.display(), self.name()?, format!("examples/{example}/"));
        for (path, text) in SOURCES {
            if let Some(file) = path.strip_prefix(&template) {
                // Quoted, since a folder may be called `2030` or `no`.
                self.write(file, &text.replace(&format!("{{name: {example}}}"), &format!("{{name: \"{name}\"}}")))?;
            }
        }
        command::print(&format!(
            "Made the policy {name}. Edit {shown}/policy.yaml and {shown}/cases.yaml, then run:\n  hypervisor-webhook policy test {shown}\n  kubectl apply -f {shown}/policy.yaml\n"
        ))
    }

    fn write_crate(&self) -> anyhow::Result<()> {
        let shown = self.folder.display();
        let is_built_in = BUILT_IN_NAMES.contains(&self.from.as_str());
        let (name, template) = if is_built_in {
            (self.from.clone(), format!("{}/", self.from))
        } else {
            (self.name()?, format!("examples/{}/", self.from))
        };
        self.write(".gitignore", "/policy.wasm\n/target\n")?;
        self.write("Cargo.lock", LOCK)?;
        for (path, text) in SOURCES {
            match path.strip_prefix(&template) {
                Some("Cargo.toml") => {
                    let manifest = standalone(text, "vendor/").replacen(
                        &format!("policy-{}", self.from),
                        &format!("policy-{name}"),
                        1,
                    );
                    self.write("Cargo.toml", &format!("{manifest}\n[workspace]\n"))?;
                }
                Some(own) => self.write(own, text)?,
                None if !VENDORED.iter().any(|folder| path.starts_with(folder)) => {}
                None if path.ends_with("Cargo.toml") => {
                    self.write(&format!("vendor/{path}"), &standalone(text, "../"))?;
                }
                None => self.write(&format!("vendor/{path}"), text)?,
            }
        }
        command::print(&format!(
            "Made the policy {name}. Edit {shown}/src/lib.rs and {shown}/cases.yaml, then run:\n  hypervisor-webhook policy test {shown}\n"
        ))
    }

    /// The folder's name, in the letters that both Cargo and Kubernetes allow.
    fn name(&self) -> anyhow::Result<String> {
        let folder = std::path::absolute(&self.folder)?;
        let given = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let words: Vec<_> = given.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let name = words.join("-");
        ensure!(!name.is_empty(), "the folder's name becomes the policy's, so give it Latin letters or digits");
        ensure!(
            !BUILT_IN_NAMES.contains(&name.as_str()),
            "a policy called {name} would replace that built-in; add --from {name}, or name the folder otherwise"
        );
        Ok(name)
    }

    fn write(&self, path: &str, text: &str) -> anyhow::Result<()> {
        let file = self.folder.join(path);
        let written = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, text));
        written.with_context(|| format!("cannot write {}", file.display()))
    }
}

/// One of our manifests, with what it inherits from the workspace written out. `vendor` is the way to the SDK.
fn standalone(manifest: &str, vendor: &str) -> String {
    let inherited = |line: &str| {
        let key = line.strip_suffix(".workspace = true")?;
        let own = WORKSPACE.lines().find(|own| own.split_once(" = ").is_some_and(|(name, _)| name == key))?;
        Some(own.replace("policies/", vendor))
    };
    let sections = manifest.split("\n\n").filter(|section| !section.starts_with("[lints]"));
    let lines = |section: &str| {
        section.lines().map(|line| inherited(line).unwrap_or_else(|| line.into()) + "\n").collect::<String>()
    };
    sections.map(lines).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_template_depends_on_our_workspace() {
        assert!(templates().contains(&STARTER));
        for (path, manifest) in SOURCES.iter().filter(|(path, _)| path.ends_with("Cargo.toml")) {
            assert!(!standalone(manifest, "vendor/").contains("workspace"), "{path}");
        }
    }
}
