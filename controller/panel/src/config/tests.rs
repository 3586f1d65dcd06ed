use super::*;

const CLEAN: &str = "[Global]\napi-url = https://panel.example.com/v1\ncluster-id = one\nregion = fra1\n\
                     [LoadBalancer]\nplan = std-1g\n[LoadBalancerClass \"internal\"]\ninternal = true\n";

fn parse(bytes: impl AsRef<[u8]>) -> Result<CloudConfig, ConfigError> {
    CloudConfig::parse("cloud.ini", bytes.as_ref(), |_| None)
}

#[test]
fn the_stock_keys_defaults_and_classes_are_read() {
    let config = parse(CLEAN).unwrap();
    assert_eq!(config.api_url.unwrap().as_str(), "https://panel.example.com/v1");
    assert_eq!((config.cluster_id.as_deref(), config.zone.as_deref()), (Some("one"), Some("fra1")));
    assert_eq!((&*config.defaults["plan"], &*config.classes["internal"]["internal"]), ("std-1g", "true"));
    assert_eq!(config.warnings, [""; 0]);
}

#[test]
fn spacing_quotes_comments_case_and_encoding_change_nothing() {
    let loose = "; the panel\n  [ global ]\n\tAPI-URL=\"https://panel.example.com/v1\"\n  Cluster-Id = one ; ours\n\
                 # where\n  region = fra1\n\n[loadbalancer]\n Plan = std-1g \n[ LoadBalancerClass  \"internal\" ]\ninternal=true";
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [loose.into(), CLEAN.replace('\n', "\r\n").into(), format!("\u{feff}{CLEAN}").into_bytes(), utf16] {
        assert_eq!(format!("{:?}", parse(bytes)), format!("{:?}", parse(CLEAN)));
    }
}

#[test]
fn what_is_not_known_gets_a_warning() {
    let warnings = parse("[Global]\nregoin = fra1\n[Networking]\nmtu = 1\n").unwrap().warnings.join("\n");
    assert!(["regoin", "region", "Networking"].iter().all(|word| warnings.contains(word)), "{warnings}");
}

#[test]
fn a_bad_value_is_named() {
    for key in ["api-url", "ssl-no-verify", "address-family"] {
        let error = parse(format!("[Global]\n{key} = perhaps so\n")).unwrap_err().to_string();
        assert!(error.contains(key) && error.contains("cloud.ini"), "{error}");
    }
}

#[test]
fn the_environment_wins_and_its_token_is_never_shown() {
    let environment = |name: &str| match name {
        "HYPERVISOR_CLUSTER_ID" => Some("two".into()),
        "HYPERVISOR_TOKEN" => Some("hunter2".into()),
        _ => None,
    };
    let config = CloudConfig::parse("cloud.ini", CLEAN.as_bytes(), environment).unwrap();
    assert_eq!(config.cluster_id.as_deref(), Some("two"));
    assert!(config.token.is_some() && !format!("{config:?}").contains("hunter2"));
}

#[test]
fn drop_ins_are_laid_over_the_file_in_name_order() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::create_dir(folder.path().join("config.d")).unwrap();
    write("config", CLEAN);
    write("config.d/b.ini", "[LoadBalancer]\nplan = last\n");
    write("config.d/a.ini", "[LoadBalancer]\nplan = first\nidle-timeout = 60\n");
    let config = CloudConfig::load(Some(&folder.path().join("config"))).unwrap();
    assert_eq!((&*config.defaults["plan"], &*config.defaults["idle-timeout"]), ("last", "60"));
}
