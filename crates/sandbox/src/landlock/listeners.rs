//! Asks the kernel who listens on a TCP port, as `ss` does. Reading `/proc/net/tcp` would take
//! milliseconds for each connection.

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
/// The size of an `nlmsghdr`.
const HEADER: usize = 16;
/// Where an `inet_diag_msg` has the inode.
const INODE: usize = 68;

/// The inodes of all sockets that listen on `port`, at any address.
pub(super) fn on(port: u16) -> Result<Vec<u64>> {
    let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
    let kernel = net::socket_with(family, kind, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    let mut inodes = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        net::send(&kernel, &request(family, port), SendFlags::empty())?;
        loop {
            let mut reply = Vec::with_capacity(32 << 10);
            net::recv(&kernel, spare_capacity(&mut reply), RecvFlags::empty())?;
            if read_reply(&reply, &mut inodes)? {
                break;
            }
        }
    }
    Ok(inodes)
}

/// An `nlmsghdr` and an `inet_diag_req_v2`.
fn request(family: i32, port: u16) -> Vec<u8> {
    const LENGTH: u32 = 72;
    let mut request = Vec::new();
    request.extend(LENGTH.to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request.resize(HEADER, 0);
    request.extend([family as u8, libc::IPPROTO_TCP as u8, 0, 0]);
    request.extend((1_u32 << TCP_LISTEN).to_ne_bytes());
    request.extend(port.to_be_bytes());
    request.resize(LENGTH as usize, 0);
    request
}

/// Returns whether the list is complete.
fn read_reply(mut reply: &[u8], inodes: &mut Vec<u64>) -> Result<bool> {
    while !reply.is_empty() {
        if u16::from_ne_bytes(field(reply, 4)?) != SOCK_DIAG_BY_FAMILY {
            // The last message holds an error number, or 0.
            let failed = i32::from_ne_bytes(field(reply, HEADER)?) != 0;
            return if failed { Err(Errno::NOTSUP) } else { Ok(true) };
        }
        inodes.push(u32::from_ne_bytes(field(reply, HEADER + INODE)?).into());
        let length = u32::from_ne_bytes(field(reply, 0)?) as usize;
        reply = reply.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(false)
}

/// A field of a C structure.
pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}
