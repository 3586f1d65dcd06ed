//! Builds the client. kube's own is used where it can be: it has no login for SOCKS, and cannot be given a verifier.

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
use rustls::pki_types::ServerName;
use tower::util::MapRequestLayer;
use tower::{BoxError, ServiceBuilder};

use super::proxy::Proxy;
use super::token_file::TokenFile;
use crate::trust::Roots;

pub fn build(config: &Config, proxy: Option<&Proxy>) -> kube::Result<Client> {
    crate::install_crypto_provider();
    if proxy.is_some_and(Proxy::is_socks) {
        return build_with(config, proxy, config.rustls_client_config()?);
    }
    let mut config = config.clone();
    config.proxy_url = proxy.map(|proxy| proxy.url.clone());
    let authorize = token_file_layer(&mut config);
    Ok(ClientBuilder::try_from(config)?.with_layer(&authorize).build())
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
    let mut tls = config.rustls_client_config().ok()?;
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
