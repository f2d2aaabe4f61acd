//! Reading a file that grows and may be rotated, as `tail -F` does.

use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::mem;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::HELD_FILES;
use super::rotated::{self, is_compressed};
use crate::journal::error::Fault;
use crate::journal::reader::{self, MAX_LINE_BYTES};
use crate::journal::rotation::{FileId, is_same_file, numbered};

const CHUNK_BYTES: u64 = 16 << 10;
/// Enough of a first line to tell it from any other.
const HEAD_BYTES: usize = 256;

/// Reads one file of a journal, until a newer one has taken its place.
pub(super) struct Follower {
    path: PathBuf,
    /// `None` if it was emptied, and no copy has the rest of it.
    file: Option<File>,
    /// The first bytes that were read of it.
    head: Vec<u8>,
    /// The files that come after it, the oldest first.
    newer: VecDeque<File>,
    /// Files between it and those may have been deleted or compressed.
    has_gap: bool,
    /// The file that came before it.
    previous: Option<Stamp>,
}

/// Tells a file that is no longer written to from any other.
#[derive(PartialEq)]
struct Stamp(FileId, Option<SystemTime>);

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self(FileId::of(metadata), metadata.modified().ok())
    }
}

impl Follower {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        if !fs::metadata(path)?.is_file() || is_compressed(path) {
            let cause = "only a plain, uncompressed file can be followed";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause).into());
        }
        let previous = fs::metadata(numbered(path, 1)).ok().as_ref().map(Stamp::of);
        let mut file = File::open(path)?;
        reader::recognize(&file)?;
        file.rewind()?;
        let (path, file) = (std::path::absolute(path)?, Some(file));
        Ok(Self { path, file, head: Vec::new(), newer: VecDeque::new(), has_gap: false, previous })
    }

    /// The next lines, if there are any now. A line that is still being written is left for later.
    pub(super) fn read_lines(&mut self) -> io::Result<Vec<u8>> {
        self.leave_if_emptied()?;
        // Before the read, so that what was written just ahead of a rename is not passed over.
        if let Some(file) = self.file.as_ref().filter(|_| self.newer.is_empty()) {
            self.find_newer(&file.metadata()?)?;
        }
        let (is_replaced, mut lines) = (self.is_replaced(), Vec::new());
        let Some(file) = &mut self.file else { return Ok(lines) };
        let whole = loop {
            let start = lines.len();
            let count = file.take(CHUNK_BYTES).read_to_end(&mut lines)?;
            match memchr::memrchr(b'\n', &lines[start..]) {
                Some(last) => break start + last + 1,
                None if count == 0 && !is_replaced => break 0,
                None if count == 0 || lines.len() as u64 > MAX_LINE_BYTES => break lines.len(),
                None => {}
            }
        };
        file.seek_relative(whole as i64 - lines.len() as i64)?;
        lines.truncate(whole);
        self.head.extend(lines.iter().take(HEAD_BYTES - self.head.len()));
        Ok(lines)
    }

    /// Whether the file will get no more lines.
    pub(super) fn is_replaced(&self) -> bool {
        !self.newer.is_empty()
    }

    /// Goes on to the next file, once this one has ended. Says whether any may be missing between.
    pub(super) fn advance(&mut self) -> bool {
        let ended = mem::replace(&mut self.file, self.newer.pop_front());
        self.previous = ended.and_then(|file| file.metadata().ok()).as_ref().map(Stamp::of);
        self.head.clear();
        mem::take(&mut self.has_gap)
    }

    /// Opens the files that have taken the place of `ours`, so that later rotations cannot lose them.
    fn find_newer(&mut self, ours: &Metadata) -> io::Result<()> {
        if fs::metadata(&self.path).ok().is_none_or(|current| is_same_file(&current, ours)) {
            return Ok(());
        }
        let (mut newer, mut has_gap) = (VecDeque::<(File, Metadata)>::new(), false);
        let mut is_found = false;
        for (_, path) in rotated::upward(&self.path, 0, 0) {
            let file = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let metadata = file.metadata()?;
            if is_same_file(&metadata, ours) || Some(Stamp::of(&metadata)) == self.previous {
                is_found = true;
                break;
            } else if is_compressed(&path) {
                has_gap |= metadata.modified().ok() > ours.modified().ok();
            } else {
                newer.retain(|(_, met_before)| !is_same_file(met_before, &metadata));
                newer.push_front((file, metadata));
                newer.truncate(HELD_FILES);
            }
        }
        // Ours was moved elsewhere, or rotations have deleted it and perhaps some that came after.
        if !is_found {
            let is_older = |other: &Metadata| other.modified().ok() < ours.modified().ok();
            while newer.len() > 1 && is_older(&newer[0].1) {
                newer.pop_front();
            }
            has_gap |= newer.len() > 1;
        }
        // A writer may not have noticed yet that another program has put an empty file in place.
        if newer.iter().any(|(_, metadata)| metadata.len() > 0) {
            (self.newer, self.has_gap) =
                (newer.into_iter().map(|(file, _)| file).collect(), has_gap);
        }
        Ok(())
    }

    /// If the file was emptied, as by logrotate's `copytruncate`, its rest is read from the copy.
    fn leave_if_emptied(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let position = file.stream_position()?;
        if begins_with(file, &self.head)? {
            // A writer takes back what it could write only in part.
            return file.seek(SeekFrom::Start(position.min(file.metadata()?.len()))).map(drop);
        }
        file.rewind()?;
        if let Some(emptied) = self.file.take() {
            self.newer.push_front(emptied);
        }
        if let Ok(mut copy) = File::open(numbered(&self.path, 1))
            && begins_with(&mut copy, &self.head)?
        {
            copy.seek(SeekFrom::Start(position))?;
            self.file = Some(copy);
        }
        Ok(())
    }
}

fn begins_with(file: &mut File, head: &[u8]) -> io::Result<bool> {
    let mut found = Vec::new();
    file.rewind()?;
    file.take(head.len() as u64).read_to_end(&mut found)?;
    Ok(found == head)
}
