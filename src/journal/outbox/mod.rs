//! A second file with a copy of each line that one `Journal` writes, for a sender to take away.

mod shorten;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::error::JournalError;
use super::file::{LineFile, Tail};
use super::rotation::Rotation;
use super::writer::{Journal, Sink};
use super::{Link, line};
use crate::util::text::Printable;

const ROTATION: Rotation = Rotation { max_bytes: 10_000_000, keep: 49 };

pub(super) struct Outbox {
    file: LineFile,
    path: PathBuf,
    /// The journal's absolute path, if it is a plain file.
    journal: Option<String>,
    on_write: Box<dyn Fn() + Send + Sync>,
}

/// Where the lines of one write stand in the journal.
#[derive(Serialize)]
struct Original<'a> {
    journal: &'a str,
    first: Link,
    last: Link,
}

impl Journal {
    /// Also appends each line to the journal file at `path`, and then calls `on_write`. A line
    /// counts as written once it is in both.
    ///
    /// Other writers may share this journal, while the outbox has only the lines of those that name
    /// it, in a chain of its own. So a program can send it on, whatever happens to the journal. It
    /// is rotated at 10 MB and has 50 files at most. A line of over 1 MB is shortened there.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn with_outbox(
        mut self,
        path: impl AsRef<Path>,
        on_write: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, JournalError> {
        let path = path.as_ref();
        let file = LineFile::open(path).map_err(|fault| fault.at(Some(path)))?;
        let journal = match self.sink() {
            Sink::File(file, _) if !file.is_stream => file.path().to_str().map(Into::into),
            _ => None,
        };
        let on_write = Box::new(on_write);
        self.outbox = Some(Arc::new(Outbox { file, path: path.into(), journal, on_write }));
        Ok(self)
    }

    /// Appends to the journal's `file` and to the outbox. If it `syncs`, both are then on the disk.
    pub(super) fn append(
        &self,
        file: &LineFile,
        syncs: bool,
        lines: impl FnOnce(&Tail<'_>) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let appended = file.append(self.rotation, lines)?;
        if let Some(outbox) = &self.outbox {
            outbox.copy(&appended.lines, appended.links(), syncs)?;
        }
        if syncs { appended.sync() } else { Ok(()) }
    }

    /// Takes the copy of `rows` that the outbox will get once the store has them.
    #[cfg(feature = "store")]
    pub(super) fn copy_of(&self, rows: &[crate::store::journal::Row]) -> RowCopy<'_> {
        let outbox = self.outbox.as_deref();
        let lines = || String::from_iter(rows.iter().flat_map(|row| [&*row.line, "\n"]));
        RowCopy(outbox.map(|outbox| (outbox, lines())))
    }
}

#[cfg(feature = "store")]
#[derive(Default)]
#[must_use]
pub(super) struct RowCopy<'a>(Option<(&'a Outbox, String)>);

#[cfg(feature = "store")]
impl RowCopy<'_> {
    pub(super) fn write(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(outbox, lines)| outbox.copy(lines.as_bytes(), None, false))
    }
}

impl Outbox {
    /// `lines` have no links yet. `links` are those that the first and the last got in the journal.
    fn copy(&self, lines: &[u8], links: Option<(Link, Link)>, syncs: bool) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let original = self.journal.as_deref().zip(links);
        let original = original.map(|(journal, (first, last))| Original { journal, first, last });
        let write = || {
            let copies = marked(str::from_utf8(lines).map_err(io::Error::other)?, original)?;
            let appended = self.file.append(Some(ROTATION), |_| Ok(copies))?;
            if syncs { appended.sync() } else { Ok(()) }
        };
        write().map_err(|error: io::Error| {
            let path = self.path.to_string_lossy();
            io::Error::new(error.kind(), format!("its outbox {}: {error}", Printable(&path)))
        })?;
        (self.on_write)();
        Ok(())
    }
}

/// Gives each line the field `copy`. That of the last one names the `original`.
fn marked(lines: &str, original: Option<Original<'_>>) -> io::Result<Vec<u8>> {
    let mut copies = Vec::with_capacity(lines.len() + 512);
    let mut lines = lines.lines().peekable();
    while let Some(line) = lines.next() {
        let line = shorten::within_limit(line);
        // Without the brace that closes it.
        copies.extend(&line.as_bytes()[..line.len() - 1]);
        copies.extend(br#","copy":"#);
        match original.as_ref().filter(|_| lines.peek().is_none()) {
            Some(original) => line::push_json(&mut copies, original)?,
            None => copies.extend(b"{}"),
        }
        copies.extend(b"}\n");
    }
    Ok(copies)
}
