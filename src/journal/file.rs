//! Appending whole lines to a file that other processes may append to as well.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use parking_lot::Mutex;

use super::error::Fault;
use super::reader;

pub(super) struct LineFile {
    file: File,
    /// False for a pipe or a terminal, where there is nothing to look back at.
    regular: bool,
    /// The file's length after our last line. Also orders our threads, which a file lock does not.
    end: Mutex<u64>,
}

/// The end of the file, while no other writer can add to it.
pub(super) struct Tail<'a> {
    file: &'a File,
    /// `None` for a pipe or a terminal.
    end: Option<u64>,
}

impl Tail<'_> {
    /// The first of some numbers, one for each new line, that no other writer takes. A line is
    /// longer than a byte, so the file's length serves. A pipe has only the time to go by.
    pub(super) fn first_seq(&self) -> u64 {
        let now = || jiff::Timestamp::now().as_microsecond().unsigned_abs();
        self.end.map_or_else(now, |end| end + 1)
    }

    /// The last `span` bytes, or all if there are fewer.
    pub(super) fn read(&self, span: u64) -> io::Result<Vec<u8>> {
        let (mut file, Some(end)) = (self.file, self.end) else { return Ok(Vec::new()) };
        let mut bytes = vec![0; span.min(end) as usize];
        file.seek(SeekFrom::Start(end.saturating_sub(span)))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

impl LineFile {
    pub(super) fn open(path: &Path) -> Result<Self, Fault> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).append(true).create(true).open(path)?;
        let regular = file.metadata()?.is_file();
        if regular {
            // First, so that a mistyped path leaves the file as it was.
            reader::recognize(&file)?;
            #[cfg(unix)]
            unix::settle(&file, path)?;
        }
        Ok(Self { file, regular, end: Mutex::new(0) })
    }

    /// Appends all of `lines` or, as far as the system allows, none.
    pub(super) fn append(&self, lines: &[u8]) -> io::Result<()> {
        self.append_with(|_| Ok(lines))
    }

    /// As [`append`](Self::append), with lines that depend on what the file holds by then.
    pub(super) fn append_with<L: AsRef<[u8]>>(
        &self,
        lines: impl FnOnce(&Tail<'_>) -> io::Result<L>,
    ) -> io::Result<()> {
        let mut end = self.end.lock();
        if !self.regular {
            return (&self.file).write_all(lines(&Tail { file: &self.file, end: None })?.as_ref());
        }
        // Elsewhere a lock would shut readers out. Without one, appends still do not interleave.
        let locked = cfg!(unix) && self.file.lock().is_ok();
        let written = self.append_after(*end, lines, locked);
        if locked {
            let _ = self.file.unlock();
        }
        *end = written?;
        Ok(())
    }

    /// Returns once what was appended is on the disk.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn append_after<L: AsRef<[u8]>>(
        &self,
        our_end: u64,
        lines: impl FnOnce(&Tail<'_>) -> io::Result<L>,
        locked: bool,
    ) -> io::Result<u64> {
        let mut file = &self.file;
        let metadata = file.metadata()?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&metadata) == 0 {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the file has been deleted"));
        }
        // Another writer can be killed in mid-line at any time, not just before we open the file.
        let mut end = metadata.len();
        if end != our_end && end > 0 && self.byte_at(end - 1)? != b'\n' {
            file.write_all(b"\n")?;
            end += 1;
        }
        let lines = lines(&Tail { file, end: Some(end) })?;
        let lines = lines.as_ref();
        file.write_all(lines).inspect_err(|_| {
            if locked {
                let _ = file.set_len(end);
            }
        })?;
        Ok(end + lines.len() as u64)
    }

    fn byte_at(&self, offset: u64) -> io::Result<u8> {
        let (mut file, mut byte) = (&self.file, [0]);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut byte)?;
        Ok(byte[0])
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::{File, Permissions};
    use std::io;
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    /// Makes the file private even if it was there before, and its name safe from a power cut.
    pub(super) fn settle(file: &File, path: &Path) -> io::Result<()> {
        let metadata = file.metadata()?;
        if metadata.permissions().mode() & 0o077 != 0 {
            file.set_permissions(Permissions::from_mode(0o600)).map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot make it private to its owner: {error}"),
                )
            })?;
        }
        if metadata.len() == 0
            && let Some(folder) = std::path::absolute(path)?.parent()
        {
            // Not every folder that can be written to can be opened or synced.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}
