//! The address of a server that a person can log in to.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, ensure};
use rmcp::transport::OAuthAddressPolicy;
use url::{Host, Position, Url};

/// Tokens may travel to it: it has TLS, or is on this machine.
#[derive(Clone)]
pub struct Address(Url);

impl Address {
    /// No error quotes `text`, which may hold a secret.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut url = Url::parse(text).ok().filter(is_protected).context(
            "a login needs an address that begins with https://, or with http:// on this machine",
        )?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "a login needs an address with no user and password in it"
        );
        url.set_fragment(None);
        Ok(Self(url))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Two addresses with the same key share a login. The query counts, since it may select a tenant.
    pub fn key(&self) -> String {
        let (place, query) = (&self.0[..Position::AfterPath], &self.0[Position::AfterPath..]);
        format!("{}{query}", place.trim_end_matches('/'))
    }

    /// Says how to log in. `scope` is the server's word, so it is quoted.
    pub fn how_to_log_in(&self, scope: Option<&str>) -> String {
        let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        let scope = scope.map(|scope| format!(" --scope={}", quoted(scope))).unwrap_or_default();
        let shown = self.to_string();
        let whole = if shown == self.0.as_str() { "" } else { ", with the whole address" };
        let url = quoted(&shown);
        format!("run `tower-tool login --url {url}{scope}` in a terminal{whole}")
    }
}

/// Leaves out what may be a secret: the query, and parts of the path.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = if self.0.query().is_some() { "?..." } else { "" };
        let parts =
            self.0.path().split('/').map(|part| if may_be_key(part) { "..." } else { part });
        write!(f, "{}{}{query}", &self.0[..Position::BeforePath], Vec::from_iter(parts).join("/"))
    }
}

/// Whether this part of a path is too long and too mixed for a word. Some servers take their key there.
pub fn may_be_key(part: &str) -> bool {
    part.len() >= 12
        && part.contains(|sign: char| sign.is_ascii_digit() || sign.is_ascii_uppercase())
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the network can read what is sent to `url`.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

pub fn is_public(ip: IpAddr) -> bool {
    // The policy for a server with a name allows only such addresses.
    let any_name = Url::parse("https://example.com").expect("it is an address");
    OAuthAddressPolicy::new(&any_name).allows_resolved_ip(ip)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_companys_addresses_are_not_public() {
        let addresses = ["127.0.0.1", "10.0.0.9", "100.64.0.1", "fd00::1", "203.0.114.1"];
        let are_public = addresses.map(|address| super::is_public(address.parse().unwrap()));
        assert_eq!(are_public, [false, false, false, false, true]);
    }
}
