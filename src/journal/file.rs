//! Appending whole lines at a path that other processes may append to, and may rotate.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

#[cfg(unix)]
use super::access;
use super::error::Fault;
use super::head::{Ending, Head, last_bytes};
use super::lock::{Gate, Lock};
use super::reader;
use super::rotation::{self, FileId, Rotation};
use crate::event::link::{Hash, Link};
use crate::util::text::Printable;

pub(super) struct LineFile {
    /// Absolute, since the process may change its working folder before the file is reopened.
    path: PathBuf,
    /// Also orders our threads, which a file lock does not.
    state: Mutex<State>,
    /// It is a pipe or a terminal, so a write waits for as long as nobody reads.
    pub(super) is_stream: bool,
}

struct State {
    file: Arc<File>,
    id: FileId,
    gate: Gate,
    /// Opened when it is first needed.
    folder_gate: Option<Gate>,
    /// False for a pipe or a terminal, where there is nothing to look back at.
    regular: bool,
    /// The file's length when we last knew its head. While it has that length, nothing is read.
    end: Option<u64>,
    head: Option<Head>,
}

/// The file that was at the path when its lock was taken.
struct Claim {
    file: Arc<File>,
    lock: Option<Lock<Arc<File>>>,
    end: u64,
    head: Head,
}

/// The end of the journal.
pub(super) struct Tail<'a> {
    path: &'a Path,
    /// `None` for a pipe or a terminal.
    file: Option<&'a File>,
}

pub(super) struct Appended {
    /// Where the lines went, which may no longer be the file at the path.
    file: Arc<File>,
    sealed: Vec<u8>,
}

impl Appended {
    /// Returns once the lines are on the disk.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Those of the first line and of the last.
    pub(super) fn links(&self) -> Option<(Link, Link)> {
        let first = &self.sealed[..memchr::memchr(b'\n', &self.sealed)?];
        Link::claimed_by(first).zip(Link::claimed_by(&self.sealed))
    }
}

impl Tail<'_> {
    /// The last `span` bytes, or all if there are fewer. They reach into the newest rotated file.
    pub(super) fn read(&self, span: u64) -> io::Result<Vec<u8>> {
        let Some(file) = self.file else { return Ok(Vec::new()) };
        let newer = last_bytes(file, file.metadata()?.len(), span)?;
        let older = File::open(rotation::numbered(self.path, 1))
            .and_then(|file| last_bytes(&file, file.metadata()?.len(), span - newer.len() as u64));
        Ok([older.unwrap_or_default(), newer].concat())
    }
}

impl LineFile {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let path = std::path::absolute(path)?;
        let state = State::open(&path)?;
        Ok(Self { is_stream: !state.regular, state: Mutex::new(state), path })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn read_tail<T>(
        &self,
        read: impl FnOnce(&Tail<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        let (mut state, path) = (self.state.lock(), &*self.path);
        // The lock is let go first, since a long search would make other writers give up on it.
        let file = state.regular.then(|| state.claim(path)).transpose()?.map(|claim| claim.file);
        read(&Tail { path, file: file.as_deref() })
    }

    /// Appends all of the lines with their links or, as far as the system allows, none. They may
    /// depend on what the journal holds by then.
    pub(super) fn append(
        &self,
        rotation: Option<Rotation>,
        lines: impl FnOnce(&Tail<'_>) -> io::Result<Vec<u8>>,
    ) -> io::Result<Appended> {
        let (mut state, path) = (self.state.lock(), &*self.path);
        if !state.regular {
            let head = state.head.unwrap_or_else(|| Head::of_new_chain(Hash::default()));
            let lines = lines(&Tail { path, file: None })?;
            let (sealed, head) = head.seal(&lines);
            (&*state.file).write_all(&sealed)?;
            state.head = Some(head);
            return Ok(Appended { file: state.file.clone(), sealed });
        }
        let mut claim = state.claim(path)?;
        let lines = lines(&Tail { path, file: Some(&claim.file) })?;
        let (mut sealed, mut head) = claim.head.seal(&lines);
        // Without the lock, two writers could both rotate.
        if let Some(rotation) = rotation
            && claim.lock.is_some()
            && rotation.is_due(claim.end, &sealed)
        {
            match claim.rotate(rotation, path) {
                Ok(()) => {
                    drop(claim);
                    claim = state.claim(path)?;
                    (sealed, head) = claim.head.seal(&lines);
                }
                Err(error) => {
                    let path = path.to_string_lossy();
                    tracing::warn!("cannot rotate {}, so it grows: {error}", Printable(&path));
                }
            }
        }
        // We have given up on the lock, or others may have. Two lines that follow the same one would
        // look like an edit, so all such writers take turns at the folder and look at the end again.
        let mut _turn = None;
        if !claim.lock.as_ref().is_some_and(Lock::is_fresh) {
            _turn = state.lock_folder(path);
            let length = claim.file.metadata()?.len();
            if length != claim.end {
                (claim.end, claim.head) = state.find_head(length, path)?;
                (sealed, head) = claim.head.seal(&lines);
            }
        }
        (&*claim.file).write_all(&sealed).inspect_err(|_| {
            // Another program may have emptied the file, and then it must not be padded.
            if claim.lock.is_some() && claim.file.metadata().is_ok_and(|now| now.len() > claim.end)
            {
                let _ = claim.file.set_len(claim.end);
            }
        })?;
        (state.end, state.head) = (Some(claim.end + sealed.len() as u64), Some(head));
        Ok(Appended { file: claim.file, sealed })
    }
}

impl Claim {
    fn rotate(&self, rotation: Rotation, path: &Path) -> io::Result<()> {
        #[cfg(unix)]
        access::check_successor(&self.file, path)?;
        rotation.rotate(path)
    }
}

impl State {
    fn open(path: &Path) -> Result<Self, Fault> {
        let file = Arc::new(open_or_create(path)?);
        let metadata = file.metadata()?;
        #[cfg(unix)]
        access::refuse_planted(&metadata, path)?;
        let regular = metadata.is_file();
        if regular {
            // First, so that a mistyped path leaves the file as it was.
            reader::recognize(&*file)?;
            #[cfg(unix)]
            access::settle(&file, &metadata, path)?;
        }
        let (id, gate) = (FileId::of(&metadata), Gate::of(&file, path)?);
        Ok(Self { file, id, gate, folder_gate: None, regular, end: None, head: None })
    }

    /// Locks the file that is at `path` now, and finds its head. Appends do not interleave even
    /// without the lock, so the claim may lack it.
    fn claim(&mut self, path: &Path) -> io::Result<Claim> {
        let (lock, length) = loop {
            let lock = self.gate.lock();
            match fs::metadata(path) {
                // Elsewhere a new file can get the id of the one whose name it takes.
                Ok(named)
                    if FileId::of(&named) == self.id
                        && (cfg!(unix) || named.len() >= self.file.metadata()?.len()) =>
                {
                    break (lock, named.len());
                }
                // A path that cannot be looked at, as after a drop of privileges, may well be ours.
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    break (lock, self.file.metadata()?.len());
                }
                _ => drop(lock),
            }
            let reopened = Self::open(path).map_err(|fault| {
                io::Error::other(format!("the file is gone and cannot be opened again: {fault}"))
            })?;
            *self = Self { head: self.head, ..reopened };
        };
        let (end, head) = self.find_head(length, path)?;
        Ok(Claim { file: self.file.clone(), lock, end, head })
    }

    /// Makes sure that the file, now `end` bytes long, ends with a whole line. Gives its new length.
    fn find_head(&mut self, mut end: u64, path: &Path) -> io::Result<(u64, Head)> {
        let head = match self.head.filter(|_| self.end == Some(end)) {
            Some(head) => head,
            None => {
                let ending = Ending::of(&self.file, end)?;
                // Another writer can be killed in mid-line at any time, not just before we open the file.
                if ending.is_torn {
                    (&*self.file).write_all(b"\n")?;
                    end += 1;
                }
                Head::of(&ending, path, self.head)
            }
        };
        // An empty file may have been filled and emptied again by the time of the next claim.
        (self.end, self.head) = (Some(end).filter(|end| *end > 0), Some(head));
        Ok((end, head))
    }

    fn lock_folder(&mut self, path: &Path) -> Option<Lock<Arc<File>>> {
        self.folder_gate = self.folder_gate.take().or_else(|| Gate::of_folder(path));
        self.folder_gate.as_mut()?.lock()
    }
}

fn open_or_create(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    #[cfg(unix)]
    {
        match options.open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => return opened,
        }
        // Another writer may have been first. After any other failure the new file is private.
        let _ = access::create_as_predecessor(path);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    options.create(true).open(path)
}
