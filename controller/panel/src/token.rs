//! Bearer tokens, read again for every call so that a rotation needs no restart.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

/// Where a token comes from.
#[derive(Clone, Debug)]
pub enum TokenSource {
    File(PathBuf),
    Value(SecretString),
}

#[derive(Debug)]
pub(crate) struct Token {
    source: TokenSource,
    last_good: Mutex<Option<SecretString>>,
}

impl Token {
    pub fn new(source: TokenSource) -> Self {
        Self { source, last_good: Mutex::default() }
    }

    /// The newest usable token. While a file is missing or empty, as in the middle of a rotation, that is the last one.
    pub fn current(&self) -> Result<SecretString, String> {
        let read = self.read();
        let mut last_good = self.last_good.lock();
        match read {
            Ok(token) => Ok(last_good.insert(token).clone()),
            Err(problem) => last_good.clone().ok_or(problem),
        }
    }

    /// When the token expires, if it is a JWT that says so.
    pub fn expiry(&self) -> Option<Timestamp> {
        #[derive(serde::Deserialize)]
        struct Claims {
            exp: f64,
        }
        let token = self.current().ok()?;
        let claims = token.expose_secret().split('.').nth(1)?.trim_end_matches('=');
        let claims: Claims = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        Timestamp::from_duration(jiff::SignedDuration::try_from_secs_f64(claims.exp).ok()?).ok()
    }

    fn read(&self) -> Result<SecretString, String> {
        match &self.source {
            TokenSource::Value(token) => clean(token.expose_secret())
                .map_err(|problem| format!("the token in the environment {problem}; set it to the token alone")),
            // A mounted Secret is in memory, so this read is far cheaper than a trip to the blocking pool.
            TokenSource::File(path) => {
                let name = crate::transport::scrub::text(&path.display().to_string(), &[]);
                let bytes = std::fs::read(path).map_err(|cause| {
                    format!("cannot read the token file {name}: {cause}; mount the token there or correct the path")
                })?;
                clean(&crate::text::decode(&bytes))
                    .map_err(|problem| format!("the token file {name} {problem}; put the token alone in it"))
            }
        }
    }
}

fn clean(text: &str) -> Result<SecretString, &'static str> {
    let text = text.trim();
    match text.strip_prefix("Bearer ").unwrap_or(text).trim() {
        "" => Err("is empty"),
        token if token.chars().all(|c| c.is_ascii_graphic()) => Ok(token.into()),
        _ => Err("holds spaces, line breaks or other characters that no token has"),
    }
}
