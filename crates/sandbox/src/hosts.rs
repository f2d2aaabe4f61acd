//! The hosts that a command may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::Error;

/// A list of hosts, each with a port or for all ports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts(Vec<(Host, Option<u16>)>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Host {
    Name(String),
    /// The names that end in this. It begins with a dot, or is empty for all names.
    Beneath(String),
    Address(IpAddr),
}

impl Hosts {
    /// Reads entries such as `example.com`, `*.crates.io`, `example.com:443`, `10.0.0.7` and
    /// `[::1]:8080`. `*.crates.io` does not cover `crates.io`, and `*` covers every name.
    ///
    /// A name that resolves to a private or loopback address is refused unless that address is
    /// listed too. A loopback address with a port can be reached directly, by any protocol on TCP.
    pub fn new(entries: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let read = |entry: &str| {
            parse(entry).ok_or_else(|| {
                Error(format!(
                    "{entry:?} is not a host. Write it as `example.com`, `*.example.com`, \
                     `example.com:443` or `127.0.0.1:8080`, in ASCII and with no scheme or path"
                ))
            })
        };
        entries.into_iter().map(|entry| read(entry.as_ref())).collect::<Result<_, _>>().map(Self)
    }

    /// Whether a name or address, as a client gave it, is listed.
    pub(crate) fn lists(&self, host: &str, port: u16) -> bool {
        let Some(asked) = parse_host(host) else { return false };
        self.on_port(port).any(|listed| match (listed, &asked) {
            (_, Host::Beneath(_)) => false,
            (Host::Beneath(end), Host::Name(name)) => name.ends_with(end),
            (listed, asked) => listed == asked,
        })
    }

    /// Whether a listed name may lead to this address.
    pub(crate) fn admits(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        is_public(ip) || self.on_port(address.port()).any(|listed| *listed == Host::Address(ip))
    }

    fn on_port(&self, port: u16) -> impl Iterator<Item = &Host> {
        let entries = self.0.iter().filter(move |(_, only)| only.is_none_or(|only| only == port));
        entries.map(|(host, _)| host)
    }

    /// The loopback addresses that are listed with a port.
    pub(crate) fn loopback(&self) -> Vec<SocketAddr> {
        let addresses = self.0.iter().filter_map(|entry| match entry {
            (Host::Address(ip), Some(port)) if ip.is_loopback() => Some((*ip, *port).into()),
            _ => None,
        });
        let mut addresses: Vec<SocketAddr> = addresses.collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }

    /// The names of the loopback interface that mean the command's own, and not the host's.
    pub(crate) fn own_loopback(&self) -> impl Iterator<Item = &'static str> {
        ["localhost", "127.0.0.1", "::1", "0.0.0.0"].into_iter().filter(|name| {
            let own = parse_host(name);
            !self.0.iter().any(|(host, port)| {
                let is_direct = matches!(host, Host::Address(_)) && port.is_some();
                Some(host) == own.as_ref() && !is_direct
            })
        })
    }
}

fn parse(entry: &str) -> Option<(Host, Option<u16>)> {
    if let Some(host) = parse_host(entry) {
        return Some((host, None));
    }
    let (host, port) = entry.rsplit_once(':')?;
    Some((parse_host(host)?, Some(port.parse().ok().filter(|port| *port != 0)?)))
}

fn parse_host(text: &str) -> Option<Host> {
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    if let Ok(ip) = bare.parse::<IpAddr>() {
        return Some(Host::Address(ip.to_canonical()));
    }
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match name.strip_prefix("*.") {
        _ if name == "*" => Some(Host::Beneath(String::new())),
        Some(end) => end.split('.').all(is_label).then(|| Host::Beneath(format!(".{end}"))),
        None => name.split('.').all(is_label).then_some(Host::Name(name)),
    }
}

/// The blocks of IANA's special-purpose registry that are not globally reachable, multicast, and
/// the address at which Azure serves its virtual machines.
const PRIVATE_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => !PRIVATE_V4
            .iter()
            .any(|&(block, bits)| (ip.to_bits() ^ u32::from_be_bytes(block)) >> (32 - bits) == 0),
        IpAddr::V6(ip) => is_public_v6(ip),
    }
}

fn is_public_v6(ip: Ipv6Addr) -> bool {
    let v4 = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low));
    match ip.segments() {
        // NAT64 and 6to4 lead to the IPv4 address within them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public(v4(high, low).into())
        }
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// A connection that the proxy refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The name or address that the command asked for.
    pub host: String,
    /// The port that it asked for.
    pub port: u16,
    /// Why it was refused.
    pub why: Why,
}

/// Why a connection was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// No entry covers the host and port.
    NotListed,
    /// The name is listed, but it resolves to this private or loopback address, which is not.
    PrivateAddress(IpAddr),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the sandbox refused a connection to {}:{}, ", self.host, self.port)?;
        match self.why {
            Why::NotListed => write!(f, "which is not among its hosts"),
            Why::PrivateAddress(ip) => {
                write!(f, "whose private address {ip} is not among its hosts")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_globally_reachable_addresses_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.9.9.9 168.63.129.16 169.254.169.254 \
            172.31.255.255 192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 \
            ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 fd00:ec2::254 \
            fe80::1 ff02::1";
        let public = "1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 ::ffff:8.8.8.8 \
            64:ff9b::808:808 2606:4700::1111 2001:4860::8888";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn an_entry_covers_its_names_and_ports() {
        let hosts = Hosts::new(["*.crates.io", "Example.com:443", "[::1]:80", "10.0.0.7"]).unwrap();
        for host in ["index.crates.io", "a.b.CRATES.io.", "example.com", "[::ffff:10.0.0.7]"] {
            assert!(hosts.lists(host, 443), "{host}");
        }
        for host in ["crates.io", "xcrates.io", "crates.io.test", "*.crates.io", "[::1]", ""] {
            assert!(!hosts.lists(host, 443), "{host}");
        }
        assert!(hosts.lists("[::1]", 80) && !hosts.lists("example.com", 80));
        assert!(hosts.admits("10.0.0.7:1".parse().unwrap()));
        assert!(!hosts.admits("[::1]:81".parse().unwrap()));
    }

    #[test]
    fn what_is_not_a_host_is_an_error() {
        for entry in ["", "https://a.org", "a.org/b", "a.*.org", "a.org:0", "a.org:x", "bücher.de"]
        {
            assert!(Hosts::new([entry]).is_err(), "{entry}");
        }
    }
}
