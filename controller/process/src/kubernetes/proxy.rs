//! Decides whether the API server is reached through a proxy, by the rules of Go's `net/http`, which kubectl follows.

use std::fmt;
use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

use super::ConnectError;

/// It displays without its password.
pub struct Proxy {
    /// With a scheme, a port, and perhaps a user and password.
    pub url: Uri,
    /// The variable or field that names it.
    origin: &'static str,
}

impl Proxy {
    /// The kubeconfig's `proxy-url` always applies. The variables apply neither to loopback nor to what `NO_PROXY` lists.
    pub fn choose(
        server: &Uri,
        proxy_url: Option<&str>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, ConnectError> {
        if let Some(url) = proxy_url {
            return Self::parse(url, "the kubeconfig's proxy-url").map(Some);
        }
        let first_set = |names: [&'static str; 2]| {
            names.into_iter().find_map(|name| Some((name, variable(name).filter(|value| !value.is_empty())?)))
        };
        let is_plain = server.scheme_str() == Some("http");
        let names = if is_plain { ["HTTP_PROXY", "http_proxy"] } else { ["HTTPS_PROXY", "https_proxy"] };
        let Some((origin, url)) = first_set(names) else { return Ok(None) };

        let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
        let port = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let exceptions =
            first_set(["NO_PROXY", "no_proxy"]).map(|(_, list)| list.to_ascii_lowercase()).unwrap_or_default();
        if is_loopback || exceptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
            return Ok(None);
        }
        Self::parse(&url, origin).map(Some)
    }

    fn parse(text: &str, origin: &'static str) -> Result<Self, ConnectError> {
        let refuse = |cause| ConnectError::Proxy { origin, cause };
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let (scheme, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => ("http", 80),
            "https" => ("https", 443),
            "socks5" | "socks5h" => ("socks5", 1080),
            _ => return Err(refuse("its scheme is not known")),
        };
        let authority = rest.split('/').next().unwrap_or_default();
        let url =
            |port: &str| format!("{scheme}://{authority}{port}").parse::<Uri>().map_err(|_| refuse("it is not a URL"));
        let port = if url("")?.port().is_some() { String::new() } else { format!(":{default_port}") };
        Ok(Self { url: url(&port)?, origin })
    }

    pub fn is_socks(&self) -> bool {
        self.url.scheme_str() == Some("socks5")
    }

    /// The user and the password.
    pub fn login(&self) -> Option<(String, String)> {
        let (login, _) = self.url.authority()?.as_str().rsplit_once('@')?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some((decode(user), decode(password)))
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (self.url.host().unwrap_or_default(), self.url.port_u16().unwrap_or_default());
        write!(f, "the proxy {host}:{port} of {}", self.origin)
    }
}

/// Whether one entry of `NO_PROXY` covers a server. An entry that cannot be read covers nothing.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(range) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| range.contains(&address));
    }
    let name = match entry.rsplit_once(':') {
        Some((name, own_port)) if entry.parse::<IpAddr>().is_err() => {
            if !own_port.is_empty() && own_port != port.to_string() {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    if address.is_some() {
        return name.parse().ok() == address;
    }
    // `example.com` covers itself and its subdomains. `.example.com` and `*.example.com` cover only the subdomains.
    let domain = name.strip_prefix("*.").or_else(|| name.strip_prefix('.')).unwrap_or(name);
    !domain.is_empty() && (host == name || host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn choose(
        server: &str,
        proxy_url: Option<&str>,
        variables: &[(&str, &str)],
    ) -> Result<Option<Proxy>, ConnectError> {
        let variable =
            |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
        Proxy::choose(&server.parse().unwrap(), proxy_url, variable)
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, list, is_direct) in [
            ("https://192.0.2.1:6443", "192.0.2.1,", true),
            ("https://192.0.2.1:6443", ",, a b, 10.0.0.0/33 ,192.0.2.0/24", true),
            ("https://192.0.2.1:6443", "192.0.2.1:6443", true),
            ("https://192.0.2.1:6443", "192.0.2.1:443,2.1", false),
            ("https://[2001:db8::1]:6443", "2001:DB8:0::1", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://api.example.com", "EXAMPLE.com:443", true),
            ("https://api.example.com", "*.example.com", true),
            ("https://example.com", ".example.com", false),
            ("https://myexample.com", "example.com,,.", false),
            ("https://example.com", "a, *", true),
            ("https://127.0.0.9:6443", "", true),
            ("https://localhost:6443", "", true),
        ] {
            let proxy = choose(server, None, &[("https_proxy", "proxy:3128"), ("no_proxy", list)]).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{server} with {list}");
        }
    }

    #[test]
    fn the_kubeconfig_wins_and_then_the_variable_of_the_servers_scheme() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "secure"), ("HTTP_PROXY", "socks5h://me:p%40ss@plain/")];
        let shown = |server, proxy_url| choose(server, proxy_url, &variables).unwrap().unwrap().to_string();
        assert_eq!(shown("https://localhost", Some("https://own")), "the proxy own:443 of the kubeconfig's proxy-url");
        assert_eq!(shown("https://example.com", None), "the proxy secure:80 of https_proxy");
        assert_eq!(shown("http://example.com", None), "the proxy plain:1080 of HTTP_PROXY");
        let login = choose("http://example.com", None, &variables).unwrap().unwrap().login();
        assert_eq!(login, Some(("me".into(), "p@ss".into())));
    }

    proptest! {
        #[test]
        fn no_list_is_fatal_and_a_bad_proxy_is_blamed_without_its_password(list in "[a-c0-2.:/*, \\[\\]é]{0,30}", rest in "\\PC{0,12}") {
            prop_assert!(choose("https://a.b", None, &[("HTTPS_PROXY", "proxy"), ("NO_PROXY", &list)]).is_ok());
            let proxy = format!("http://me:secret@{rest}");
            if let Err(error) = choose("https://a.b", None, &[("HTTPS_PROXY", &proxy)]) {
                let said = error.to_string();
                prop_assert!(said.contains("HTTPS_PROXY") && !said.contains("secret"));
            }
        }
    }
}
