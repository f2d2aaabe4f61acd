//! Finding the line that a file's next line follows, and adding links to lines.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::lock::Lock;
use crate::event::link::{BEFORE_LINK, Hash, Link};
use crate::util::text::strip_bom_bytes;

/// On a file's first chained line. It tells a deleted file from lines that were cut off the front.
pub(super) const OPENS_FILE: &str = r#","opens_file":true"#;

/// How far back a link is looked for. It is nearly always in the first span.
const SPANS: [u64; 5] = [256, 16 << 10, 1 << 20, 32 << 20, 512 << 20];
/// A file that ends with more lines without a link is taken to have none.
const MAX_UNLINKED_LINES: usize = 2000;

/// What the next line follows.
#[derive(Clone, Copy)]
pub(super) struct Head {
    link: Link,
    is_in_file: bool,
}

/// How a file ends.
#[derive(Default)]
pub(super) struct Ending {
    link: Option<Link>,
    /// That of the last line, where no line has a link.
    unlinked: Hash,
    pub(super) is_torn: bool,
}

impl Head {
    /// For a file with this `ending`. `remembered` is the last head that this process knew of, which
    /// is ahead of the rotated file if lines were lost in the rotation.
    pub(super) fn of(ending: &Ending, path: &Path, remembered: Option<Self>) -> Self {
        if let Some(link) = ending.link {
            return Self { link, is_in_file: true };
        }
        let Some(rotated) = predecessor(path).and_then(|path| last_link(&path).ok()?) else {
            return Self::of_new_chain(ending.unlinked);
        };
        let is_ahead = |ours: &Link| ours.chain == rotated.chain && ours.number > rotated.number;
        let link = remembered.map(|head| head.link).filter(is_ahead).unwrap_or(rotated);
        Self { link, is_in_file: false }
    }

    pub(super) fn of_new_chain(previous: Hash) -> Self {
        Self { link: Link::before_first(previous), is_in_file: false }
    }

    /// Gives whole `lines` with their links, and the head after them.
    pub(super) fn seal(mut self, lines: &[u8]) -> (Vec<u8>, Self) {
        let mut sealed = Vec::with_capacity(lines.len() * 3 / 2 + 128);
        let mut from = 0;
        for end in memchr::memchr_iter(b'\n', lines) {
            let start = sealed.len();
            // Without the brace that closes it.
            sealed.extend_from_slice(&lines[from..end - 1]);
            if !self.is_in_file {
                sealed.extend_from_slice(OPENS_FILE.as_bytes());
            }
            sealed.extend_from_slice(BEFORE_LINK.as_bytes());
            self = Self { link: self.link.seal_next(&mut sealed, start), is_in_file: true };
            sealed.push(b'\n');
            from = end + 1;
        }
        (sealed, self)
    }
}

impl Ending {
    /// Passes over lines that are torn, or that an older release has added.
    pub(super) fn of(file: &File, length: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        for span in SPANS {
            bytes = last_bytes(file, length, span)?;
            let has_enough = memchr::memchr_iter(b'\n', &bytes).nth(MAX_UNLINKED_LINES).is_some();
            if length <= span || has_enough || link_in(&bytes).is_some() {
                break;
            }
        }
        let link = link_in(&bytes);
        let lines = bytes.rsplit(|byte| *byte == b'\n');
        let last =
            lines.map(|line| strip_bom_bytes(line).trim_ascii()).find(|line| !line.is_empty());
        Ok(Self {
            link,
            unlinked: last.filter(|_| link.is_none()).map(Hash::of).unwrap_or_default(),
            is_torn: bytes.last().is_some_and(|last| *last != b'\n'),
        })
    }
}

fn link_in(bytes: &[u8]) -> Option<Link> {
    bytes.rsplit(|byte| *byte == b'\n').find_map(Link::claimed_by)
}

/// The last `count` of a file's first `length` bytes.
pub(super) fn last_bytes(mut file: &File, length: u64, count: u64) -> io::Result<Vec<u8>> {
    let count = count.min(length);
    let mut bytes = Vec::with_capacity(count as usize);
    file.seek(SeekFrom::Start(length - count))?;
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The newest file that was rotated from `path`, by us or by logrotate: `run.jsonl.1` or
/// `run.jsonl-20270131`, perhaps compressed.
pub(super) fn predecessor(path: &Path) -> Option<PathBuf> {
    let own = path.file_name()?.as_encoded_bytes();
    let rotated = fs::read_dir(path.parent()?).ok()?.flatten().filter_map(|entry| {
        let name = entry.file_name();
        let suffix = str::from_utf8(name.as_encoded_bytes().strip_prefix(own)?).ok()?;
        let stem = suffix.trim_end_matches(|c: char| c.is_ascii_alphabetic()).trim_end_matches('.');
        let date = stem.strip_prefix('-').map(|date| date.replace('-', ""));
        let is_date = |date: String| date.len() >= 8 && date.bytes().all(|c| c.is_ascii_digit());
        if !matches!(stem, ".1" | ".1.bz2") && !date.is_some_and(is_date) {
            return None;
        }
        // A compressed file is incomplete while the plain one is still there.
        if stem != suffix && entry.path().with_extension("").exists() {
            return None;
        }
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((metadata.modified().ok(), entry.path()))
    });
    rotated.max().map(|(_, path)| path)
}

fn last_link(rotated: &Path) -> io::Result<Option<Link>> {
    let file = File::open(rotated)?;
    if rotated.extension().is_some_and(|extension| extension == "gz") {
        return last_link_in_gzip(file);
    }
    // A writer that found the file at its old name may not be done yet.
    let _held = cfg!(unix).then(|| Lock::wait_for(&file));
    Ok(Ending::of(&file, file.metadata()?.len())?.link)
}

#[cfg(feature = "gzip")]
fn last_link_in_gzip(file: File) -> io::Result<Option<Link>> {
    let mut lines =
        io::BufRead::split(io::BufReader::new(flate2::read::MultiGzDecoder::new(file)), b'\n');
    lines.try_fold(None, |last, line| Ok(Link::claimed_by(&line?).or(last)))
}

#[cfg(not(feature = "gzip"))]
fn last_link_in_gzip(_: File) -> io::Result<Option<Link>> {
    Ok(None)
}
