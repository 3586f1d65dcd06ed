//! `policy manifest` and `policy push`: the two ways into a cluster.

use std::{fs, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use crate::{
    command,
    shipping::{
        registry::Artifact,
        resource::{DEFAULT_MODULE_KEY, Mode, OciSource},
    },
    yaml,
};

/// Leaves room in a ConfigMap's name for the digest.
const LONGEST_NAME: usize = 200;

#[derive(Debug, clap::Args)]
pub struct ManifestArgs {
    /// The module
    #[arg(value_name = "FILE")]
    module: PathBuf,

    /// The AnnotationPolicy's name. A built-in's name replaces that built-in [default: the module's own]
    #[arg(long)]
    name: Option<String>,

    /// The webhook's namespace, where the ConfigMap must be
    #[arg(short, long, default_value = "kube-system")]
    namespace: String,

    /// What an error does
    #[arg(long, value_enum, ignore_case = true, default_value = "enforce")]
    mode: Mode,

    /// The policy's settings, as YAML or JSON text, such as '{maxStep: 20}'
    #[arg(long, value_name = "YAML", default_value = "{}", value_parser = settings)]
    settings: Map<String, Value>,

    /// Name this artifact, which `policy push` printed, in place of a ConfigMap
    #[arg(long, value_name = "REFERENCE")]
    oci: Option<String>,
}

fn settings(text: &str) -> Result<Map<String, Value>, String> {
    match yaml::documents(text).pop().transpose().map_err(|error| error.message)?.map(|node| node.to_json()) {
        Some(Value::Object(settings)) => Ok(settings),
        _ => Err("give a map, such as '{maxStep: 20}' or \"$(cat settings.yaml)\"".into()),
    }
}

impl ManifestArgs {
    pub fn run(self) -> anyhow::Result<()> {
        let (binary, module) = super::load(&self.module)?;
        let name = self.name.unwrap_or_else(|| module.metadata().name.clone());
        let is_label = |part: &str| {
            !part.is_empty()
                && part.trim_matches('-') == part
                && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        ensure!(
            name.len() <= LONGEST_NAME && name.split('.').all(is_label),
            "{name:?} cannot name a policy; give --name in lower-case letters, digits and dashes"
        );
        let settings = Value::Object(self.settings);
        module.check_settings(&settings.to_string()).map_err(|error| anyhow!("{error}; give them with --settings"))?;

        let (sha256, packed) = (binary.sha256(), binary.gzipped()?);
        let config_map = format!("policy-{name}-{}", &sha256[..12]);
        let (mut text, source) = if let Some(reference) = &self.oci {
            (String::new(), format!("oci: {{reference: {}}}", json!(reference)))
        } else {
            let (namespace, data) = (json!(self.namespace), BASE64_STANDARD.encode(packed));
            let text = format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {config_map}\n  namespace: {namespace}\n  labels: {{lb.hypervisor.io/module: \"true\"}}\n\
                 immutable: true\nbinaryData:\n  {DEFAULT_MODULE_KEY}: {data}\n---\n"
            );
            (text, format!("configMap: {{name: {config_map}, key: {DEFAULT_MODULE_KEY}}}"))
        };
        text += &[
            "apiVersion: lb.hypervisor.io/v1alpha1\nkind: AnnotationPolicy\nmetadata:".to_owned(),
            format!("  name: \"{name}\"\nspec:\n  module:\n    sha256: \"{sha256}\"\n    {source}"),
            format!("  mode: {}\n  settings: {settings}\n", self.mode.as_str()),
        ]
        .join("\n");
        command::print(&text)
    }
}

#[derive(Debug, clap::Args)]
#[command(after_help = "It logs in with the credentials in ~/.docker/config.json, or in $DOCKER_CONFIG.")]
pub struct PushArgs {
    /// The module
    #[arg(value_name = "FILE")]
    module: PathBuf,

    /// Such as registry.example.com/policies/limits:1.0.0
    reference: String,

    /// PEM certificates to trust for the registry, besides the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// Use HTTP without TLS. A registry on a loopback address needs no such flag
    #[arg(long)]
    plain_http: bool,
}

impl PushArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        let (binary, module) = super::load(&self.module)?;
        binary.gzipped()?;
        let read = |file: &PathBuf| fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()));
        let source = OciSource {
            reference: self.reference,
            ca_bundle: self.ca_file.as_ref().map(read).transpose()?,
            plain_http: self.plain_http.then_some(true),
            pull_secret: None,
        };
        let artifact = Artifact::open(&source, command::docker_config().as_deref()).await?;
        command::print(&format!("{}\n", artifact.push(&binary, module.metadata()).await?))
    }
}
