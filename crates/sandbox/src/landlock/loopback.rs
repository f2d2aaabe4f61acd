//! The TCP servers that a command without the host's network may reach: the proxy, the listed
//! ones, and its own.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::BorrowedFd;

use rustix::io::{Errno, Result};

use super::listeners::{self, field};

pub(super) struct Loopback {
    listed: Vec<SocketAddr>,
    /// The port and the inode of each socket that the command has listened on.
    servers: RefCell<HashSet<(u16, u64)>>,
}

impl Loopback {
    pub fn new(listed: Vec<SocketAddr>) -> Self {
        Self { listed, servers: RefCell::default() }
    }

    pub fn add_server(&self, socket: BorrowedFd<'_>) -> Result<()> {
        let address = SocketAddr::try_from(rustix::net::getsockname(socket)?)?;
        self.servers.borrow_mut().insert((address.port(), rustix::fs::fstat(socket)?.st_ino));
        Ok(())
    }

    /// With `SO_REUSEPORT`, the command could take connections from a server of the host.
    pub fn check_bind(&self, address: &[u8]) -> Result<()> {
        match parse(address)?.port() {
            0 => Ok(()),
            port if self.are_own(port, &listeners::on(port)?) => Ok(()),
            _ => Err(Errno::ADDRINUSE),
        }
    }

    pub fn check_connect(&self, address: &[u8]) -> Result<()> {
        let address = parse(address)?;
        let (ip, port) = (address.ip(), address.port());
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        if self.listed.contains(&address) {
            return Ok(());
        }
        // A firewall may send other addresses elsewhere, as Docker does for its name server.
        if ip.is_ipv4() && ip != Ipv4Addr::LOCALHOST && !ip.is_unspecified() {
            return Err(Errno::CONNREFUSED);
        }
        // The command's server may have ended, and one of the host may have the port now.
        let listeners = listeners::on(port)?;
        if !listeners.is_empty() && self.are_own(port, &listeners) {
            Ok(())
        } else {
            Err(Errno::CONNREFUSED)
        }
    }

    fn are_own(&self, port: u16, listeners: &[u64]) -> bool {
        listeners.iter().all(|&inode| self.servers.borrow().contains(&(port, inode)))
    }
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
fn parse(address: &[u8]) -> Result<SocketAddr> {
    let ip = match u16::from_ne_bytes(field(address, 0)?).into() {
        libc::AF_INET => IpAddr::V4(Ipv4Addr::from(field::<4>(address, 4)?)),
        libc::AF_INET6 => Ipv6Addr::from(field::<16>(address, 8)?).to_canonical(),
        _ => return Err(Errno::AFNOSUPPORT),
    };
    Ok(SocketAddr::new(ip, u16::from_be_bytes(field(address, 2)?)))
}
