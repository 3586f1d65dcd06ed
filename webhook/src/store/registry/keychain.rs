//! Finds the logins for a repository: by the kubelet's rules in a pull Secret, and by Docker's in a user's own config.

use std::{collections::BTreeMap, env, fs, io::ErrorKind, path::PathBuf, process::Stdio, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use oci_client::Reference;
use serde::Deserialize;
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::{RegistryError, canonical_host};

/// A helper may wait for the user to unlock a keyring.
const HELPER_TIMEOUT: Duration = Duration::from_mins(1);
/// The name under which Docker keeps the login for its Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// Each variant holds the content of a Docker `config.json`.
pub enum Keychain {
    Anonymous,
    /// Its credential helpers are ignored, since whoever writes a Secret must not choose a program for us to run.
    PullSecret(Vec<u8>),
    Docker(Vec<u8>),
}

/// Holds a secret, and so is not `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Login {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth refresh token, which Docker calls an identity token.
    IdentityToken(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: BTreeMap<String, Entry>,
    creds_store: String,
    cred_helpers: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

impl Keychain {
    /// What `docker login` has stored for this user, if anything.
    pub fn of_user() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker")));
        folder.and_then(|folder| fs::read(folder.join("config.json")).ok()).map_or(Self::Anonymous, Self::Docker)
    }

    /// The logins to try, in order.
    pub(super) async fn logins(&self, reference: &Reference) -> Result<Vec<Login>, RegistryError> {
        let parse = |json: &[u8]| serde_json::from_slice::<Config>(json).map_err(|_| RegistryError::Credentials);
        match self {
            Self::Anonymous => Ok(Vec::new()),
            Self::PullSecret(json) => parse(json)?.matching(reference),
            Self::Docker(json) => Ok(Vec::from_iter(parse(json)?.for_host(reference).await?)),
        }
    }
}

impl Config {
    /// The kubelet tries every entry whose host and path match: a longer path first, and a wildcard last.
    fn matching(&self, reference: &Reference) -> Result<Vec<Login>, RegistryError> {
        let host = canonical_host(reference.registry());
        let mut entries: Vec<_> = self.auths.iter().map(|(server, entry)| (split_server(server), entry)).collect();
        entries.retain(|((pattern, path), _)| host_matches(pattern, &host) && reference.repository().starts_with(path));
        entries.sort_by(|(a, _), (b, _)| b.cmp(a));
        entries.into_iter().filter_map(|(_, entry)| entry.login().transpose()).collect()
    }

    /// Docker has one login for a host: from that host's helper, else from the default helper, else from the file.
    async fn for_host(&self, reference: &Reference) -> Result<Option<Login>, RegistryError> {
        let host = canonical_host(reference.registry());
        let own_helper = self.cred_helpers.iter().find(|(server, _)| split_server(server).0 == host);
        let helper = own_helper.map_or(&self.creds_store, |(_, helper)| helper);
        let server = if host == "docker.io" { DOCKER_HUB } else { &host };
        if !helper.is_empty()
            && let Some(login) = ask_helper(helper, server).await?
        {
            return Ok(Some(login));
        }
        if let Some(login) = self.matching(reference)?.into_iter().next() {
            return Ok(Some(login));
        }
        let on_host = self.auths.iter().find(|(server, _)| split_server(server).0 == host);
        on_host.map_or(Ok(None), |(_, entry)| entry.login())
    }
}

impl Entry {
    fn login(&self) -> Result<Option<Login>, RegistryError> {
        if !self.identitytoken.is_empty() {
            return Ok(Some(Login::IdentityToken(self.identitytoken.clone())));
        }
        if !self.auth.is_empty() {
            let decoded = BASE64_STANDARD.decode(self.auth.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let pair = decoded.as_deref().and_then(|text| text.split_once(':'));
            let (user, password) = pair.ok_or(RegistryError::Credentials)?;
            return Ok(Some(Login::Password { user: user.into(), password: password.into() }));
        }
        if self.username.is_empty() {
            return Ok(None);
        }
        Ok(Some(Login::Password { user: self.username.clone(), password: self.password.clone() }))
    }
}

/// The host and path of a server, which may be written as a URL that ends in the registry API's version.
fn split_server(server: &str) -> (String, &str) {
    let server = server.split_once("://").map_or(server, |(_, rest)| rest);
    let (host, path) = server.split_once('/').unwrap_or((server, ""));
    let path = match path.split_once('/').unwrap_or((path, "")) {
        ("v1" | "v2", rest) => rest,
        _ => path,
    };
    (canonical_host(host), path)
}

/// A `*` stands for any part of one label, as in `*.example.com`. The ports must be equal.
fn host_matches(pattern: &str, host: &str) -> bool {
    let (pattern, pattern_port) = pattern.rsplit_once(':').unwrap_or((pattern, ""));
    let (host, port) = host.rsplit_once(':').unwrap_or((host, ""));
    let label_matches = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
        Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == label,
    };
    pattern_port == port
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(label_matches)
}

/// Runs `docker-credential-NAME get`. What it prints may be a secret, so no error quotes it.
async fn ask_helper(name: &str, server: &str) -> Result<Option<Login>, RegistryError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Reply {
        username: String,
        secret: String,
    }

    let failed = |cause: String| RegistryError::Helper { name: name.to_owned(), cause };
    let run = async {
        let mut command = Command::new(format!("docker-credential-{name}"));
        let mut child = command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        if let Some(mut input) = child.stdin.take() {
            // If the helper stops reading, its exit status says why.
            let _ = input.write_all(server.as_bytes()).await;
        }
        child.wait_with_output().await
    };
    let output = match timeout(HELPER_TIMEOUT, run).await {
        Ok(Ok(output)) => output,
        // A config that was copied from another machine often names a helper that this one lacks.
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
            eprintln!("warning: {}", failed("is not on PATH, so its logins are not used".into()));
            return Ok(None);
        }
        Ok(Err(error)) => return Err(failed(format!("cannot be run: {error}"))),
        Err(_) => return Err(failed("did not answer within a minute".into())),
    };
    if !output.status.success() {
        if String::from_utf8_lossy(&output.stdout).contains("credentials not found") {
            return Ok(None);
        }
        return Err(failed(format!("failed ({}); try `docker login`", output.status)));
    }
    let Reply { username, secret } =
        serde_json::from_slice(&output.stdout).map_err(|_| failed("did not answer with a login".into()))?;
    Ok(match username.as_str() {
        _ if secret.is_empty() => None,
        "<token>" => Some(Login::IdentityToken(secret)),
        _ => Some(Login::Password { user: username, password: secret }),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    async fn users(keychain: fn(Vec<u8>) -> Keychain, config: &Value, reference: &str) -> Vec<String> {
        let logins = keychain(config.to_string().into()).logins(&reference.parse().unwrap()).await.unwrap();
        let describe = |login| match login {
            Login::Password { user, password } => format!("{user} {password}"),
            Login::IdentityToken(token) => token,
        };
        logins.into_iter().map(describe).collect()
    }

    #[tokio::test]
    async fn a_pull_secret_is_searched_as_the_kubelet_searches_it() {
        let entry = |user: &str| json!({"username": user, "password": "p"});
        let config = json!({
            "credsStore": "never-run",
            "auths": {
                "example.com/team-a": entry("a"),
                "example.com/team-b": entry("b"),
                "https://example.com/v2/team-b/private": entry("private"),
                "*.example.com": entry("wildcard"),
                "eu.example.com": {"auth": BASE64_STANDARD.encode("eu:pass:word")},
                "example.com:5000": entry("port"),
                "https://index.docker.io/v1/": entry("hub"),
            },
        });
        for (reference, expected) in [
            ("example.com/team-a/limits:1", &["a p"][..]),
            ("example.com/team-b/limits:1", &["b p"]),
            ("example.com/team-b/private/limits:1", &["private p", "b p"]),
            ("example.com/team-c/limits:1", &[]),
            ("eu.example.com/limits:1", &["eu pass:word", "wildcard p"]),
            ("a.b.example.com/limits:1", &[]),
            ("example.com:5000/team-a/limits:1", &["port p"]),
            ("team/limits:1", &["hub p"]),
        ] {
            assert_eq!(users(Keychain::PullSecret, &config, reference).await, expected, "{reference}");
        }
    }

    #[tokio::test]
    async fn dockers_config_has_one_login_for_a_host() {
        let config = json!({"auths": {
            "https://one.example.com/v1/": {"auth": BASE64_STANDARD.encode("first:p")},
            "two.example.com/any": {"auth": BASE64_STANDARD.encode("0000:"), "identitytoken": "refresh"},
            "three.example.com": {},
        }});
        assert_eq!(users(Keychain::Docker, &config, "one.example.com/a:1").await, ["first p"]);
        assert_eq!(users(Keychain::Docker, &config, "two.example.com/a:1").await, ["refresh"]);
        assert_eq!(users(Keychain::Docker, &config, "three.example.com/a:1").await, [""; 0]);
    }
}
