//! The thread that waits for an answer: its memory, its descriptors and its working folder.

use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{CWD, Mode, OFlags, major, minor};
use rustix::io::{Errno, Result};

use super::Supervise;
use super::listener::{Answer, Listener};
use super::node::Node;
use super::resolve::Location;
use super::sys;
use super::turns::Turn;

const PTS_MAJOR: u32 = 136;

pub(crate) struct Caller<'a, S> {
    pub supervisor: &'a S,
    /// Of the call.
    pub id: u64,
    pub thread: i32,
}

impl<S: Supervise> Caller<'_, S> {
    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let whole = sys::read_memory(self.thread, address, &mut bytes)? == length;
        if whole { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    /// Without its final zero.
    pub fn string(&self, address: u64) -> Result<Vec<u8>> {
        // Most paths are short.
        for length in [256, libc::PATH_MAX as usize] {
            let mut bytes = vec![0; length];
            let count = sys::read_memory(self.thread, address, &mut bytes)?;
            if let Some(end) = bytes[..count].iter().position(|&byte| byte == 0) {
                bytes.truncate(end);
                return Ok(bytes);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if !self.supervisor.listener().is_waiting(self.id) {
            return Err(Errno::SRCH);
        }
        // SAFETY: the caller still waits, so the number is that of a thread of the command.
        unsafe { sys::write_memory(self.thread, address, bytes) }
    }

    /// Keeps other commands from giving or moving a name, from before one is judged until it is made.
    pub fn turn(&self) -> Result<Turn<'_>> {
        self.supervisor.turns().take(|| self.supervisor.listener().is_waiting(self.id))
    }

    pub fn process(&self) -> Result<i32> {
        status(self.thread, "Tgid:")?.parse().map_err(|_| Errno::IO)
    }

    /// The caller's id of this kind, such as `NStgid:`, as its own `/proc` has it.
    pub fn own_id(&self, kind: &str) -> Result<String> {
        Ok(status(self.thread, kind)?.rsplit('\t').next().unwrap_or_default().to_owned())
    }

    /// The path of the caller's controlling terminal, if that is in `/dev/pts`.
    pub fn terminal(&self) -> Option<PathBuf> {
        let status = std::fs::read(format!("/proc/{}/stat", self.thread)).ok()?;
        let status = String::from_utf8_lossy(&status);
        let device: u64 = status.rsplit_once(") ")?.1.split(' ').nth(4)?.parse().ok()?;
        (major(device) == PTS_MAJOR).then(|| format!("/dev/pts/{}", minor(device)).into())
    }

    pub fn umask(&self) -> Result<Mode> {
        umask_of(self.thread)
    }

    /// What the caller has open under `number`, or its working folder for `AT_FDCWD`.
    pub fn descriptor(&self, number: u64) -> Result<Node> {
        let link = match number as i32 {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            number => format!("/proc/{}/fd/{number}", self.thread),
        };
        let node = Node::open(CWD, link.as_bytes(), OFlags::empty());
        node.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    /// Copies a path argument. All that follows uses the copy, which the caller cannot change.
    pub fn at(&self, folder: u64, path: u64) -> Result<Location> {
        self.locate(folder, self.string(path)?)
    }

    pub fn locate(&self, folder: u64, path: Vec<u8>) -> Result<Location> {
        if path.starts_with(b"/") {
            return Ok(Location { base: None, path: self.supervisor.redirect(path) });
        }
        Ok(Location { base: Some(self.descriptor(folder)?), path })
    }

    /// The file that a call with these `AT_` flags acts on.
    pub fn file(&self, folder: u64, path: u64, flags: u64) -> Result<Node> {
        self.at(folder, path)?.target(self, flags as i32)
    }

    pub fn file_or_descriptor(&self, folder: u64, path: u64, flags: u64) -> Result<Node> {
        if path == 0 { self.descriptor(folder) } else { self.file(folder, path, flags) }
    }

    /// Answers from a new thread, for work that may wait on another of the command's processes.
    /// That thread has the same restrictions as this one.
    pub fn in_background(
        &self,
        work: impl FnOnce(&Listener, u64) -> Result<Answer> + Send + 'static,
    ) -> Result<Answer> {
        let (listener, id) = (Arc::clone(self.supervisor.listener()), self.id);
        let thread =
            std::thread::Builder::new().spawn(move || listener.answer(id, work(&listener, id)));
        thread.map(|_| Answer::Elsewhere).map_err(sys::errno)
    }
}

pub(crate) fn umask_of(thread: i32) -> Result<Mode> {
    u32::from_str_radix(&status(thread, "Umask:")?, 8)
        .map(Mode::from_raw_mode)
        .map_err(|_| Errno::IO)
}

pub(super) fn status(thread: i32, field: &str) -> Result<String> {
    let status = std::fs::read(format!("/proc/{thread}/status")).map_err(sys::errno)?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    Ok(value.ok_or(Errno::IO)?.trim().to_owned())
}
