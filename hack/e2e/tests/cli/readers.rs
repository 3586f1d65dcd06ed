//! The cloud config and manifest readers, on damaged files.

use std::{
    fs,
    process::{Command, Stdio},
};

use hypervisor_panel::CloudConfig;
use proptest::{prelude::*, sample::Index};
use testbed::tools;

const CONFIG: &str = "[Global]\napi-url = \"https://panel.example.com/v1\" ; a comment\ncluster-id = one\n\
    ssl-no-verify = false\naddress-family = ipv4\n\n[LoadBalancer]\nplan = std-1g\n\n\
    [LoadBalancerClass \"internal\"]\ninternal = true\n";

const MANIFEST: &str = r#"apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: &meta
      name: web
      annotations:
        lb.hypervisor.io/plan: "std-\u0031g"
        lb.hypervisor.io/routing-rules: |
          [{"port": 81, "match": "sni", "value": "é.example.com"}]
        lb.hypervisor.io/traffic-split: >-
          [{"service": "web",
            "weight": "90%"}]
        lb.hypervisor.io/idle-timeout: 'it''s'
    spec: {type: LoadBalancer, ports: [{port: 80, targetPort: http}]}
  - {apiVersion: v1, kind: Service, metadata: {<<: *meta, name: b}, spec: {type: NodePort}}
---
apiVersion: lb.hypervisor.io/v1alpha1
kind: AnnotationPolicy
metadata: {name: schema}
spec: {mode: Warn}
"#;

/// Up to four places are cut, or get syntax or stray bytes.
fn damaged(text: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let syntax = r#"([\n\r\t "'\\#;=:,&*!|>?%\[\]{}-]|---|\PC|\x{feff}|[0-9]{12}){0,3}"#.prop_map(String::into_bytes);
    let piece = prop_oneof![4 => syntax, 1 => prop::collection::vec(any::<u8>(), 1..3)];
    prop::collection::vec((any::<Index>(), 0..6_usize, piece), 1..5).prop_map(move |edits| {
        let mut bytes = text.as_bytes().to_vec();
        for (at, cut, piece) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + cut).min(bytes.len()), piece);
        }
        bytes
    })
}

proptest! {
    #[test]
    fn a_damaged_cloud_config_is_read_or_gets_one_line(files in prop::collection::vec(damaged(CONFIG), 20)) {
        for bytes in files {
            if let Err(error) = CloudConfig::parse("cloud.ini", &bytes, |_| None) {
                let said = error.to_string();
                prop_assert!(said.contains("cloud.ini") && !said.contains(['\n', '\r']), "{:?}", said);
            }
        }
    }
}

proptest! {
    // Each case is a process.
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases / 10, ..ProptestConfig::default() })]

    #[test]
    fn check_gives_a_verdict_on_any_damaged_manifest(files in prop::collection::vec(damaged(MANIFEST), 1..40)) {
        let folder = tempfile::tempdir()?;
        for (number, bytes) in files.iter().enumerate() {
            fs::write(folder.path().join(format!("{number}.yaml")), bytes)?;
        }
        let mut check = Command::new(tools::binary("hypervisor-webhook").unwrap());
        check.env("HYPERVISOR_CACHE_DIR", tools::binaries().unwrap().with_file_name("fuzz-cache"));
        let output = check.arg("check").arg(folder.path()).stdout(Stdio::null()).output()?;
        prop_assert!(matches!(output.status.code(), Some(0..=2)), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
