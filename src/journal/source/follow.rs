//! Reading a file that grows and may be rotated, as `tail -F` does.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::files::is_compressed;
use crate::journal::error::Fault;
use crate::journal::reader;
use crate::journal::rotation::{is_same_file, numbered};

const POLL: Duration = Duration::from_millis(100);

/// Never comes to an end: where the file does, it waits.
pub(super) struct Follower {
    path: PathBuf,
    file: File,
}

impl Follower {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        if !fs::metadata(path)?.is_file() || is_compressed(path) {
            let cause = "only a plain, uncompressed file can be followed";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause).into());
        }
        let mut file = File::open(path)?;
        reader::recognize(&file)?;
        file.rewind()?;
        Ok(Self { path: std::path::absolute(path)?, file })
    }

    /// The file that took the place of ours, if one has. After several quick rotations it has been
    /// rotated itself.
    fn successor(&self) -> io::Result<Option<File>> {
        let ours = self.file.metadata()?;
        let is_ours = |path: &Path| fs::metadata(path).ok().map(|it| is_same_file(&it, &ours));
        if is_ours(&self.path) != Some(false) {
            return Ok(None);
        }
        let rotated = (1..).map_while(|number| is_ours(&numbered(&self.path, number)));
        let next = match rotated.zip(0..).find(|(is_ours, _)| *is_ours) {
            Some((_, newer @ 1..)) => numbered(&self.path, newer),
            _ => self.path.clone(),
        };
        match File::open(next) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }
}

impl Read for Follower {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Before the read, so that what was written just ahead of a rename is not passed over.
            let successor = self.successor()?;
            let count = self.file.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            } else if let Some(successor) = successor {
                self.file = successor;
            } else if self.file.metadata()?.len() < self.file.stream_position()? {
                self.file.rewind()?;
            } else {
                thread::sleep(POLL);
            }
        }
    }
}
