//! Which process writes to our standard input. For a hook and a proxy of one agent, that is the same.
//!
//! No flag, variable or event could say so, since the model's commands can set those. A command that
//! makes up an event is itself the sender, so its pass lies where no proxy looks.

#[cfg(unix)]
use std::fs;

pub struct Sender {
    pub id: u32,
    /// A container gives out the same ids on each run, so on Linux this has the start time too.
    pub name: String,
    /// The kernel has named it. The maker of a pipe is only inferred: a command that the agent has
    /// started could open one and then become the hook.
    pub is_certain: bool,
}

/// Places in `/proc/ID/stat`, after the program's name.
#[cfg(unix)]
const PARENT: usize = 1;
#[cfg(unix)]
const START_TIME: usize = 19;

impl Sender {
    #[cfg(unix)]
    pub fn of_stdin() -> Option<Self> {
        use std::os::fd::AsFd;
        use std::os::unix::fs::FileTypeExt;

        let input = fs::File::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
        let kind = input.metadata().ok()?.file_type();
        let id = if kind.is_socket() {
            peer_of(input.into())?
        } else if kind.is_fifo() {
            maker_of_pipe()?
        } else {
            return None;
        };
        let name = format!("{id}-{}", stat(id, START_TIME).unwrap_or_default());
        Some(Self { id, name, is_certain: kind.is_socket() })
    }

    #[cfg(not(unix))]
    pub fn of_stdin() -> Option<Self> {
        None
    }
}

/// The hook has read its event by now, and the proxy does not block on its input either.
#[cfg(unix)]
fn peer_of(socket: std::os::fd::OwnedFd) -> Option<u32> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    // Any command can connect to a socket that has a name, and an agent may listen on one.
    socket.peer_addr().ok().filter(|address| address.is_unnamed())?;
    socket.set_nonblocking(true).ok()?;
    let peer = tokio::net::UnixStream::from_std(socket).ok()?.peer_cred().ok()?;
    // A process outside our namespace is shown as 0.
    u32::try_from(peer.pid()?).ok().filter(|&id| id != 0)
}

/// The nearest ancestor that has another input than ours. The shells in between have passed it on.
#[cfg(unix)]
fn maker_of_pipe() -> Option<u32> {
    let input_of = |id: u32| fs::read_link(format!("/proc/{id}/fd/0")).ok();
    let own = fs::read_link("/proc/self/fd/0").ok()?;
    let parent = std::os::unix::process::parent_id();
    let mut ancestors = std::iter::successors(Some(parent), |&id| stat(id, PARENT)?.parse().ok());
    ancestors.find(|&id| input_of(id).as_ref() != Some(&own)).filter(|&id| id != 0)
}

#[cfg(unix)]
fn stat(id: u32, place: usize) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    Some(text.rsplit_once(") ")?.1.split(' ').nth(place)?.into())
}
