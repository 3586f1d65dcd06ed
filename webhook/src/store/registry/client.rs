//! Requests to one repository. Each is bounded in size and time, and leads only where the allow list lets it.

use std::{error::Error, fmt::Display, net::IpAddr, time::Duration};

use http_auth::ChallengeRef;
use oci_client::Reference;
use reqwest::{Certificate, RequestBuilder, Response, StatusCode, Url, header, redirect};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;
use tokio::time::timeout;

use super::{AllowList, Keychain, RegistryError, keychain::Login, parse_reference};
use crate::{crd::OciSource, text::one_line};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const USER_AGENT: &str = concat!("hypervisor-webhook/", env!("CARGO_PKG_VERSION"));
pub(super) const ACCESS_REFUSED: &str = "the registry refused access; check the credentials for it";
const MAX_REDIRECTS: usize = 5;
const ACCEPT: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json, */*";

/// What one download may take, with its redirects and its login.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub bytes: usize,
    pub time: Duration,
}

/// For a manifest, a token or a signature.
pub(super) const DOCUMENT: Limit = Limit { bytes: 256 << 10, time: Duration::from_secs(15) };

/// A client for the repository of one reference.
pub struct Registry {
    pub(super) reference: Reference,
    pub(super) authorities: Vec<CertificateDer<'static>>,
    /// `https://HOST/v2/`.
    pub(super) root: Url,
    /// The logins that have not been refused yet, in the order in which they are tried.
    pub(super) logins: Vec<Login>,
    http: reqwest::Client,
    allowed: AllowList,
    /// Sent to the registry's own origin and nowhere else.
    authorization: Option<Authorization>,
}

pub(super) enum Authorization {
    Basic { user: String, password: String },
    Bearer(String),
}

impl Registry {
    /// The caller has checked the reference against `allowed`, and has seen to `source.pull_secret`.
    pub async fn connect(source: &OciSource, keychain: &Keychain, allowed: AllowList) -> Result<Self, RegistryError> {
        let reference = parse_reference(&source.reference)?;
        let failed = |cause: &dyn Display| failure(&reference, cause);
        let authorities = source.ca_bundle.as_deref().map_or(Ok(Vec::new()), authorities)?;
        let roots = authorities.iter().map(|der| Certificate::from_der(der).map_err(|_| RegistryError::CaBundle));
        let http = reqwest::Client::builder()
            .tls_certs_merge(roots.collect::<Result<Vec<_>, _>>()?)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(USER_AGENT)
            .build()
            .map_err(|error| failed(&root_cause(&error)))?;
        let host = reference.resolve_registry();
        let root = |scheme| Url::parse(&format!("{scheme}://{host}/v2/")).map_err(|error| failed(&error));
        let is_plain = match source.plain_http {
            Some(is_plain) => is_plain,
            None => is_plain_loopback(root("http")?).await,
        };
        let root = root(if is_plain { "http" } else { "https" })?;
        let logins = keychain.logins(&reference).await?;
        Ok(Self { reference, authorities, root, logins, http, allowed, authorization: None })
    }

    /// Gets a path of the repository, such as `manifests/latest`. Absent if the registry does not have it.
    pub(super) async fn get(&mut self, path: &str, limit: Limit) -> Result<Option<Vec<u8>>, RegistryError> {
        let url = self.root.join(&format!("{}/{path}", self.reference.repository()));
        let url = url.map_err(|error| self.failed(&error))?;
        let download = async {
            let reply = self.send_with_login(&url).await?;
            self.body(reply, limit).await
        };
        timeout(limit.time, download).await.unwrap_or_else(|_| Err(self.too_slow(limit)))
    }

    /// Gets a URL that a manifest names. The manifest's author chose it, so it is held to the list even on this host.
    pub(super) async fn get_external(&self, url: &str, limit: Limit) -> Result<Option<Vec<u8>>, RegistryError> {
        let url = Url::parse(url).map_err(|error| self.failed(&format!("a layer's URL is not valid: {error}")))?;
        self.allowed.check_url(&url)?;
        let download = async { self.body(self.send(url, None).await?, limit).await };
        timeout(limit.time, download).await.unwrap_or_else(|_| Err(self.too_slow(limit)))
    }

    /// Answers a challenge with each login in turn, or with none if there is none, until the registry accepts one.
    async fn send_with_login(&mut self, url: &Url) -> Result<Response, RegistryError> {
        let reply = self.send(url.clone(), self.authorization.as_ref()).await?;
        // A host that we were redirected to must not be able to ask for the registry's login.
        if reply.status() != StatusCode::UNAUTHORIZED || reply.url().origin() != self.root.origin() {
            return Ok(reply);
        }
        loop {
            self.authorization = self.authorize(&reply, self.logins.first(), "pull").await?;
            if self.authorization.is_some() {
                let retried = self.send(url.clone(), self.authorization.as_ref()).await?;
                // Some registries answer 404 for a repository that a login may not see.
                if !retried.status().is_client_error() || self.logins.len() < 2 {
                    return Ok(retried);
                }
            } else if self.logins.len() < 2 {
                return Ok(reply);
            }
            self.logins.remove(0);
        }
    }

    /// Answers the challenge in `reply`. Absent if `login` does not do.
    pub(super) async fn authorize(
        &self,
        reply: &Response,
        login: Option<&Login>,
        actions: &str,
    ) -> Result<Option<Authorization>, RegistryError> {
        if let Some(bearer) = bearer_challenge(reply) {
            return Ok(self.token(&bearer, login, actions).await?.map(Authorization::Bearer));
        }
        let Some(Login::Password { user, password }) = login.cloned() else { return Ok(None) };
        Ok(Some(Authorization::Basic { user, password }))
    }

    async fn token(
        &self,
        challenge: &ChallengeRef<'_>,
        login: Option<&Login>,
        actions: &str,
    ) -> Result<Option<String>, RegistryError> {
        #[derive(Deserialize)]
        struct Issued {
            token: Option<String>,
            access_token: Option<String>,
        }

        let parameter = |name: &str| {
            let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let mut realm = realm.ok_or_else(|| self.failed(&"the registry's challenge names no realm"))?;
        self.check(&realm)?;
        let mut fields = vec![("scope", format!("repository:{}:{actions}", self.reference.repository()))];
        fields.extend(parameter("service").map(|service| ("service", service)));

        let reply = if let Some(Login::IdentityToken(token)) = login {
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(&fields)
                .extend_pairs([("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", USER_AGENT)])
                .finish();
            let request = self.http.post(realm).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
            self.execute(request.body(form)).await?
        } else {
            realm.query_pairs_mut().extend_pairs(&fields);
            let basic = match login.cloned() {
                Some(Login::Password { user, password }) => Some(Authorization::Basic { user, password }),
                _ => None,
            };
            self.send(realm, basic.as_ref()).await?
        };
        if reply.status().is_client_error() {
            return Ok(None);
        }
        let issued = self.body(reply, DOCUMENT).await?.and_then(|body| serde_json::from_slice::<Issued>(&body).ok());
        let token = issued.and_then(|issued| issued.token.or(issued.access_token));
        token.map(Some).ok_or_else(|| self.failed(&"the registry's token service answered with no token"))
    }

    /// A GET that follows redirects. `authorization` goes only to the origin of `first`.
    pub(super) async fn send(
        &self,
        first: Url,
        authorization: Option<&Authorization>,
    ) -> Result<Response, RegistryError> {
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.http.get(url.clone()).header(header::ACCEPT, ACCEPT);
            let request = match authorization {
                _ if url.origin() != first.origin() => request,
                Some(Authorization::Basic { user, password }) => request.basic_auth(user, Some(password)),
                Some(Authorization::Bearer(token)) => request.bearer_auth(token),
                None => request,
            };
            let reply = self.execute(request).await?;
            if !reply.status().is_redirection() {
                return Ok(reply);
            }
            let location = reply.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
            let next = location.and_then(|location| url.join(location).ok());
            url = next.ok_or_else(|| self.failed(&"the registry redirects to no valid URL"))?;
            self.check(&url)?;
        }
        Err(self.failed(&"the registry redirects too often"))
    }

    /// The registry may lead anywhere on its own origin, where its token service often is.
    fn check(&self, url: &Url) -> Result<(), RegistryError> {
        if url.origin() == self.root.origin() { Ok(()) } else { self.allowed.check_url(url) }
    }

    async fn execute(&self, request: RequestBuilder) -> Result<Response, RegistryError> {
        request.send().await.map_err(|error| self.unreachable(error))
    }

    /// An error never quotes the body. The status that shows it may be read by somebody who cannot reach that host.
    async fn body(&self, mut reply: Response, limit: Limit) -> Result<Option<Vec<u8>>, RegistryError> {
        match reply.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Err(self.failed(&ACCESS_REFUSED)),
            status if !status.is_success() => return Err(self.failed(&format!("the registry answered {status}"))),
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(|error| self.unreachable(error))? {
            if body.len() + chunk.len() > limit.bytes {
                let kib = limit.bytes >> 10;
                return Err(self.failed(&format!("the registry's answer is larger than the limit of {kib} KiB")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(body))
    }

    pub(super) fn failed(&self, cause: &dyn Display) -> RegistryError {
        failure(&self.reference, cause)
    }

    /// The URL is left out, since a redirect to a bucket carries a signature in its query.
    fn unreachable(&self, error: reqwest::Error) -> RegistryError {
        self.failed(&format!("the registry cannot be reached: {}", root_cause(&error.without_url())))
    }

    fn too_slow(&self, limit: Limit) -> RegistryError {
        self.failed(&format!("the registry did not answer within {}", humantime::format_duration(limit.time)))
    }
}

fn bearer_challenge(reply: &Response) -> Option<ChallengeRef<'_>> {
    let headers = reply.headers().get_all(header::WWW_AUTHENTICATE).iter();
    let mut challenges = headers.filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok()).flatten();
    challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
}

fn failure(reference: &Reference, cause: &dyn Display) -> RegistryError {
    RegistryError::Request { reference: reference.whole(), cause: one_line(&cause.to_string(), 300) }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn authorities(pem: &str) -> Result<Vec<CertificateDer<'static>>, RegistryError> {
    let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    certificates.ok().filter(|certificates| !certificates.is_empty()).ok_or(RegistryError::CaBundle)
}

/// As with Docker, a registry on this machine may do without TLS. One that has it answers plain HTTP with 400 or not
/// at all.
async fn is_plain_loopback(url: Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host != "localhost" && !host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        return false;
    }
    let client = reqwest::Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(CONNECT_TIMEOUT);
    let Ok(client) = client.build() else { return false };
    client.get(url).send().await.is_ok_and(|reply| reply.status() != StatusCode::BAD_REQUEST)
}
