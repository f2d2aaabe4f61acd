//! A second file with a copy of each line that one `Journal` writes, for a sender to take away.

mod shorten;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;

use super::error::JournalError;
use super::file::{Appended, LineFile, Tail};
use super::line::Place;
use super::rotation::Rotation;
use super::steps::first_seq;
use super::writer::{Journal, Sink};
use super::{Link, line};
use crate::id::{Ids, RuntimeId};
use crate::util::text::Printable;

const ROTATION: Rotation = Rotation { max_bytes: 10_000_000, keep: 49 };
/// The name of the line that follows the copies of one write.
const COPIED: &str = "audit.copied";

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
    /// counts as written once it is in both, and reaches the outbox first.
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

    /// Appends to the outbox and to the journal's `file`. If it `syncs`, both are then on the disk.
    pub(super) fn append(
        &self,
        file: &LineFile,
        syncs: bool,
        lines: impl FnOnce(&Tail<'_>) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let mut copied = Copied::default();
        let appended = file
            .append(self.rotation, |tail| lines(tail).inspect(|lines| copied = self.copy(lines)))?;
        copied.finish(Some(&appended), syncs)?;
        if syncs { appended.sync() } else { Ok(()) }
    }

    /// Call it before the store gets the `rows`.
    #[cfg(feature = "store")]
    pub(super) fn copy_rows(&self, rows: &[crate::store::journal::Row]) -> Copied<'_> {
        if self.outbox.is_none() {
            return Copied::default();
        }
        self.copy(String::from_iter(rows.iter().flat_map(|row| [&*row.line, "\n"])).as_bytes())
    }

    /// The outbox gets lines first, so that no kill leaves one in the journal alone.
    fn copy(&self, lines: &[u8]) -> Copied<'_> {
        let outbox = self.outbox.as_deref().filter(|_| !lines.is_empty());
        Copied(outbox.map(|outbox| (outbox, outbox.append(lines, b"{}"))))
    }
}

/// A write to the outbox. A failure is kept for later, so that the journal still gets its lines.
#[derive(Default)]
#[must_use]
pub(super) struct Copied<'a>(Option<(&'a Outbox, io::Result<Appended>)>);

impl Copied<'_> {
    /// Call it once the journal has the lines. `original` is that write, if it went to a file.
    pub(super) fn finish(self, original: Option<&Appended>, syncs: bool) -> io::Result<()> {
        let Some((outbox, copies)) = self.0 else { return Ok(()) };
        let write = || {
            let written = [Some(copies?), outbox.name(original)?];
            written.iter().flatten().filter(|_| syncs).try_for_each(Appended::sync)
        };
        write().map_err(|error: io::Error| {
            let path = outbox.path.to_string_lossy();
            io::Error::new(error.kind(), format!("its outbox {}: {error}", Printable(&path)))
        })?;
        (outbox.on_write)();
        Ok(())
    }
}

impl Outbox {
    /// Adds a line that says where the `original` stands. The copies cannot, since a place that the
    /// journal never came to have would look like a cut.
    fn name(&self, original: Option<&Appended>) -> io::Result<Option<Appended>> {
        let place = self.journal.as_deref().zip(original.and_then(Appended::links));
        let Some((journal, (first, last))) = place else { return Ok(None) };
        let (mut line, mut field) = (Vec::new(), Vec::new());
        let runtime = RuntimeId::from("outbox".to_owned());
        let place = Place { runtime, seq: first_seq(), time: SystemTime::now() };
        line::push(&mut line, &place.line(COPIED, Ids::default(), serde_json::Map::new()))?;
        line::push_json(&mut field, &Original { journal, first, last })?;
        self.append(&line, &field).map(Some)
    }

    /// `lines` have no links yet. Each gets the field `copy`, with the JSON of `field`.
    fn append(&self, lines: &[u8], field: &[u8]) -> io::Result<Appended> {
        let mut copies = Vec::with_capacity(lines.len() + 512);
        for line in str::from_utf8(lines).map_err(io::Error::other)?.lines() {
            let line = shorten::within_limit(line);
            // Without the brace that closes it.
            copies.extend(&line.as_bytes()[..line.len() - 1]);
            copies.extend(br#","copy":"#);
            copies.extend(field);
            copies.extend(b"}\n");
        }
        self.file.append(Some(ROTATION), |_| Ok(copies))
    }
}
