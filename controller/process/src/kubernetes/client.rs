//! Builds the client. kube's own is used where it can be: it has no login for SOCKS, cannot be given a verifier,
//! and refuses old client certificates.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Request, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::{self, connect::Connect, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ClientBuilder, ConfigExt};
use kube::{Client, Config};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::util::MapRequestLayer;
use tower::{BoxError, ServiceBuilder};

use super::proxy::Proxy;
use super::token_file::TokenFile;
use crate::trust::Roots;

pub fn build(config: &Config, proxy: Option<&Proxy>) -> kube::Result<Client> {
    crate::install_crypto_provider();
    if proxy.is_some_and(Proxy::is_socks) {
        return build_with(config, proxy, tls_config(config)?);
    }
    let mut plain = config.clone();
    plain.proxy_url = proxy.map(|proxy| proxy.url.clone());
    let authorize = token_file_layer(&mut plain);
    match ClientBuilder::try_from(plain) {
        Ok(builder) => Ok(builder.with_layer(&authorize).build()),
        Err(kube::Error::RustlsTls(_)) => build_with(config, proxy, tls_config(config)?),
        Err(error) => Err(error),
    }
}

fn tls_config(config: &Config) -> kube::Result<ClientConfig> {
    config.rustls_client_config().or_else(|error| with_version_1_certificate(config).ok_or(error))
}

/// `openssl x509 -req` makes version 1 certificates, which the API server accepts. rustls can present one, but cannot
/// parse it to see that the key belongs to it, so that check is left to the handshake.
fn with_version_1_certificate(config: &Config) -> Option<ClientConfig> {
    let mut anonymous = config.clone();
    let user = &mut anonymous.auth_info;
    let read = |data: Option<&str>, file: Option<String>| match data {
        Some(data) => BASE64_STANDARD.decode(data).ok(),
        None => std::fs::read(file?).ok(),
    };
    let chain = read(user.client_certificate_data.take().as_deref(), user.client_certificate.take())?;
    let key = read(user.client_key_data.take().as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?;
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok()?;
    let parsed = webpki::EndEntityCert::try_from(chain.first()?);
    if !matches!(parsed, Err(webpki::Error::UnsupportedCertVersion)) {
        return None;
    }
    let key = crate::crypto_provider().key_provider.load_private_key(PrivateKeyDer::from_pem_slice(&key).ok()?).ok()?;
    let mut tls = anonymous.rustls_client_config().ok()?;
    tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    Some(tls)
}

/// Does nothing unless `config` has a [`TokenFile`].
fn token_file_layer(config: &mut Config) -> MapRequestLayer<impl Fn(Request<Body>) -> Request<Body> + Clone + use<>> {
    let file = TokenFile::take_from(config);
    MapRequestLayer::new(move |request| match &file {
        Some(file) => file.authorize(request),
        None => request,
    })
}

/// For a server that only [`Roots`] accepts.
pub fn build_for_self_signed(config: &Config, proxy: Option<&Proxy>) -> Option<Client> {
    let roots = Roots::new(config.root_cert.clone()?.into_iter().map(Into::into).collect())?;
    let mut tls = tls_config(config).ok()?;
    tls.dangerous().set_certificate_verifier(Arc::new(roots));
    build_with(config, proxy, tls).ok()
}

fn build_with(config: &Config, proxy: Option<&Proxy>, tls: ClientConfig) -> kube::Result<Client> {
    let name = config.tls_server_name.clone().map(ServerName::try_from).transpose();
    let name = name.map_err(|error| kube::Error::Service(error.into()))?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let Some(proxy) = proxy else { return over(config, with_tls(tcp, tls, name)) };
    let url: Uri = proxy.url.clone();
    if proxy.is_socks() {
        let mut socks = SocksV5::new(url, tcp);
        if let Some((user, password)) = proxy.login() {
            socks = socks.with_auth(user, password);
        }
        return over(config, with_tls(socks, tls, name));
    }
    let mut tunnel = Tunnel::new(url, with_tls(tcp, tls.clone(), None));
    if let Some((user, password)) = proxy.login() {
        let header = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        tunnel = tunnel.with_auth(header.map_err(|error| kube::Error::HttpError(error.into()))?);
    }
    over(config, with_tls(tunnel, tls, name))
}

/// Adds TLS to a connection whose URL says `https`. `name` replaces the URL's host in the handshake.
fn with_tls<C>(connector: C, tls: ClientConfig, name: Option<ServerName<'static>>) -> HttpsConnector<C> {
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = name {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    https.enable_http1().wrap_connector(connector)
}

fn over(config: &Config, connector: impl Connect + Clone + Send + Sync + 'static) -> kube::Result<Client> {
    let mut config = config.clone();
    let service = ServiceBuilder::new()
        .layer(token_file_layer(&mut config))
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, &config.default_namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_version_1_client_certificate_is_presented_and_a_wrong_key_is_still_refused() {
        let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["admin".to_owned()]).unwrap());
        let config = |der: &[u8], key: &rcgen::KeyPair| {
            let pem =
                format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
            let mut config = Config::new(Uri::from_static("https://127.0.0.1:1"));
            config.root_cert = Some(vec![other.cert.der().to_vec()]);
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(pem));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key.serialize_pem()).into());
            config
        };
        let mut der = own.cert.der().to_vec();
        assert!(build(&config(&der, &other.signing_key), None).is_err());

        let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]).unwrap();
        der[version + 4] = 0;
        let old = config(&der, &own.signing_key);
        assert!(build(&old, None).is_ok() && tls_config(&old).unwrap().client_auth_cert_resolver.has_certs());
    }
}
