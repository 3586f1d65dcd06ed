//! Mistakes of intent that a policy's cases cannot state, since they need a certificate or a file's own spelling.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::ServiceSpec;
use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use testbed::{Svc, tools};

use crate::Desk;

fn with_certificate(name: &str, host: &str, last_year: i32) -> Result<Svc> {
    let (mut params, key) = (CertificateParams::new([host.to_owned()])?, KeyPair::generate()?);
    params.not_after = date_time_ymd(last_year, 1, 1);
    let (cert, key) =
        (BASE64_STANDARD.encode(params.self_signed(&key)?.pem()), BASE64_STANDARD.encode(key.serialize_pem()));
    Ok(Svc::load_balancer(name).ports(&[443]).set("ssl-mode", "inline").set("ssl-cert", &cert).set("ssl-key", &key))
}

#[tokio::test]
async fn an_inline_certificate_must_be_current_and_for_the_names_that_are_served() -> Result<()> {
    let desk = Desk::new()?;
    let rule = |host: &str, rest: &str| format!(r#"[{{"port": 443, "match": "sni", "value": "{host}"{rest}}}]"#);
    for (name, last_year, key, value) in [
        ("covered", 3000, "routing-rules", rule("Shop.example.com", "")),
        ("expired", 2020, "hostname", "shop.example.com".to_owned()),
        ("own-certificate", 3000, "routing-rules", rule("example.org", r#", "ssl_domain": "example.org""#)),
        ("published", 3000, "hostname", "example.org".to_owned()),
        ("too-deep", 3000, "routing-rules", rule("a.b.example.com", "")),
    ] {
        desk.write_services(
            &format!("{name}.yaml"),
            &[&with_certificate(name, "*.example.com", last_year)?.set(key, &value)],
        )?;
    }
    let expected =
        ["./expired.yaml certificate-expired", "./published.yaml certificate-name", "./too-deep.yaml certificate-name"];
    assert_eq!(desk.codes(".").await?, (0, expected.map(String::from).into()));
    Ok(())
}

#[tokio::test]
async fn a_merge_that_overrides_a_key_is_judged_as_kubectl_applies_it() -> Result<()> {
    let desk = Desk::new()?;
    let manifest = |first: &str, second: &str| {
        format!(
            "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  labels: &slow {{lb.hypervisor.io/connect-timeout: '99'}}\n  \
             annotations:\n    {first}\n    {second}\n    lb.hypervisor.io/plan: std-1g\nspec: {{type: LoadBalancer, ports: [{{port: 80.0}}]}}"
        )
    };
    let (own, merge) = ("lb.hypervisor.io/connect-timeout: '9'", "<<: *slow");
    desk.write("web.yaml", manifest(own, merge))?;
    assert_eq!(
        desk.check("web.yaml").await?,
        (1, vec!["web.yaml:5:18 out-of-range".into(), "web.yaml:7:5 merge-override".into()])
    );
    desk.write("web.yaml", manifest(merge, own))?;
    assert_eq!(desk.check("web.yaml").await?, (0, vec![]));
    Ok(())
}

/// A newer `k8s-openapi` fails this until somebody has decided what its new fields mean for a load balancer.
#[test]
fn the_manual_accounts_for_every_field_of_a_services_spec() -> Result<()> {
    let page = std::fs::read_to_string(tools::root().join("docs/limits.md"))?.to_lowercase();
    let listing = format!("{:#?}", ServiceSpec::default());
    let fields: Vec<_> =
        listing.lines().filter_map(|line| Some(line.trim().split_once(':')?.0.replace('_', ""))).collect();
    let missing: Vec<_> = fields.iter().filter(|field| !page.contains(&format!("`{field}"))).collect();
    assert!(fields.len() >= 20 && missing.is_empty(), "{missing:?} of {fields:?}");
    Ok(())
}
