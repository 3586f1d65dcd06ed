//! A kubeconfig's `tokenFile` that ends with a line break, as `echo` and editors write it. kubectl trims the token,
//! and kube fails to make a header of it.

use std::fs;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use kube::Config;
use parking_lot::Mutex;

#[derive(Clone)]
pub struct TokenFile {
    path: String,
    /// What the file last held, for a moment in which it is being replaced.
    header: Arc<Mutex<HeaderValue>>,
}

impl TokenFile {
    /// Takes the file out of `config` if kube could not use it.
    pub fn take_from(config: &mut Config) -> Option<Self> {
        let is_untrimmed = |path: &mut String| fs::read_to_string(path).is_ok_and(|text| text.trim() != text);
        let path = config.auth_info.token_file.take_if(is_untrimmed)?;
        Some(Self { header: Arc::new(Mutex::new(read(&path)?)), path })
    }

    /// The file is read for each request, so a renewed token is used at once.
    pub fn authorize<B>(&self, mut request: Request<B>) -> Request<B> {
        let mut header = self.header.lock();
        if let Some(current) = read(&self.path) {
            *header = current;
        }
        request.headers_mut().insert(AUTHORIZATION, header.clone());
        request
    }
}

fn read(path: &str) -> Option<HeaderValue> {
    let text = fs::read_to_string(path).ok().filter(|text| !text.trim().is_empty())?;
    let mut header = HeaderValue::try_from(format!("Bearer {}", text.trim())).ok()?;
    header.set_sensitive(true);
    Some(header)
}
