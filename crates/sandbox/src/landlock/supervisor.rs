//! What the supervisor knows, and how it judges.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Result;

use super::processes::Processes;
use super::sockets::Sockets;
use super::view::{Area, View};
use super::{calls, opening};
use crate::supervise::calls::Handler;
use crate::supervise::listener::Listener;
use crate::supervise::node::{Entry, Node};
use crate::supervise::streams::Streams;
use crate::supervise::turns::Turns;
use crate::supervise::unix::{UnixSockets, address_of, bind_in_folder};
use crate::supervise::{Supervise, sys};

pub(super) type Caller<'a> = crate::supervise::caller::Caller<'a, Supervisor>;

pub(super) struct Supervisor {
    pub listener: Arc<Listener>,
    pub view: View,
    pub sockets: Sockets,
    pub processes: Processes,
    pub turns: Turns,
    pub streams: Streams,
    /// The terminal among them.
    pub terminal: Option<PathBuf>,
}

impl Supervise for Supervisor {
    type Area = Area;

    fn handler(caller: &Caller<'_>, call: libc::c_long) -> Option<Handler<Self>> {
        caller.supervisor.processes.heard_from(caller.thread);
        calls::handler(call)
    }

    fn listener(&self) -> &Arc<Listener> {
        &self.listener
    }

    fn unix(&self) -> &UnixSockets {
        &self.sockets.unix
    }

    fn turns(&self) -> &Turns {
        &self.turns
    }

    fn umask(&self) -> Mode {
        self.view.umask
    }

    fn redirect(&self, path: Vec<u8>) -> Vec<u8> {
        self.view.redirect(path)
    }

    fn check_process(&self, process: i32) -> Result<()> {
        self.processes.check(process)
    }

    fn check_open(caller: &Caller<'_>, node: Node, flags: OFlags) -> Result<Node> {
        opening::check(caller, node, flags)
    }

    fn check_change(caller: &Caller<'_>, node: &Node) -> Result<()> {
        caller.supervisor.view.check_write(caller, node)
    }

    fn check_creation(&self, entry: &Entry, is_new_folder: bool) -> Result<Area> {
        self.view.check_creation(entry, is_new_folder)
    }

    fn check_contents(&self, folder: &Node, to: &Entry) -> Result<()> {
        self.view.check_contents(folder, to)
    }

    fn check_removal(&self, entry: &Entry) -> Result<Area> {
        self.view.check_removal(entry)
    }

    fn check_link(caller: &Caller<'_>, node: &Node) -> Result<Area> {
        caller.supervisor.view.check_link(caller, node)
    }

    fn bind_file(&self, socket: BorrowedFd<'_>, entry: &Entry, path: Option<&[u8]>) -> Result<()> {
        match path {
            Some(path) => sys::bind(socket, &address_of(path)),
            None => bind_in_folder(socket, entry),
        }
    }
}
