//! The folder in which lines wait for one server, and reading them while writers rotate the files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tower_tool::config::state_folder;
use tower_tool::journal::Link;

use super::wire::{self, MAX_BYTES, MAX_LINES, Original};
use crate::files;
use crate::team::Client;
use crate::team::token::short_hash;

/// So many full files stay after they are sent, for a server that is restored from a backup.
const SENT_FILES: u32 = 2;

#[derive(Clone)]
pub struct Outbox {
    pub folder: PathBuf,
}

/// A line's place. It names no file, since rotation changes the names.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub link: Link,
    /// Where the line begins.
    offset: u64,
}

/// Lines that follow each other, and fit into one request.
pub struct Batch {
    pub text: String,
    pub first: Link,
    pub last: Position,
    /// Those that the lines were copied from.
    pub journals: BTreeSet<String>,
}

/// The whole lines that have a good link. The server shows any other as a gap.
pub struct Lines {
    /// The newest is first, and the last one is being read.
    files: Vec<BufReader<File>>,
    offset: u64,
    /// The number of the file in which the reading began.
    began_in: u32,
}

impl Outbox {
    /// It is in the state folder, which the sandbox hides and the built-in rules guard. A token in the
    /// variable has its own, since the jobs of several users may share a runner's account.
    pub fn of(client: &Client) -> anyhow::Result<Self> {
        let folder = Self::of_login(client)?.folder;
        Ok(Self { folder: folder.with_extension(client.digest_of_variable().unwrap_or_default()) })
    }

    /// The one for calls with no token in the variable.
    pub fn of_login(client: &Client) -> anyhow::Result<Self> {
        let state = state_folder().context("`[team]` needs a home folder for its outbox")?;
        Ok(Self { folder: state.join("outboxes").join(short_hash(client.url())) })
    }

    pub fn is_of_login(&self) -> bool {
        self.folder.extension().is_none()
    }

    /// Those for the same server.
    pub fn others(&self) -> Vec<Self> {
        let all = self.folder.with_file_name(".").read_dir().into_iter().flatten().flatten();
        let all = all.map(|entry| self.folder.with_file_name(entry.file_name()));
        let others =
            all.filter(|it| it.file_stem() == self.folder.file_stem() && *it != self.folder);
        others.map(|folder| Self { folder }).collect()
    }

    pub fn create_folder(&self) -> anyhow::Result<()> {
        let created = files::create_private_folder(&self.folder);
        created.with_context(|| format!("cannot create {}", self.folder.display()))
    }

    pub fn exists(&self) -> bool {
        self.folder.is_dir()
    }

    /// Number 0 is the one that grows.
    pub fn file(&self, number: u32) -> PathBuf {
        let file = self.folder.join("outbox.jsonl");
        if number == 0 { file } else { file.with_added_extension(number.to_string()) }
    }

    /// A rotation only moves files to higher numbers, so a walk upward misses none. One number is free
    /// while it is under way.
    fn numbers_from(&self, first: u32) -> impl Iterator<Item = u32> {
        (first..).take_while(|number| self.file(*number).exists() || self.file(number + 1).exists())
    }

    /// The lines from the one at `start` on. Without that one, they begin with the oldest.
    pub fn lines_from(&self, start: Option<Position>) -> io::Result<Lines> {
        let mut lines = Lines { files: Vec::new(), offset: 0, began_in: 0 };
        for number in self.numbers_from(0) {
            let mut file = match File::open(self.file(number)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => BufReader::new(opened?),
            };
            let offset = match start {
                Some(start) if is_at(start, &mut file)? => Some(start.offset),
                _ => None,
            };
            lines.offset = file.seek(SeekFrom::Start(offset.unwrap_or(0)))?;
            lines.began_in = number;
            lines.files.push(file);
            if offset.is_some() {
                break;
            }
        }
        Ok(lines)
    }

    pub fn find(&self, link: Link) -> io::Result<Option<Position>> {
        let mut lines = self.lines_from(None)?;
        while let Some((position, _)) = lines.next_line()? {
            if position.link == link {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    pub fn has_lines_after(&self, sent: Option<Position>) -> bool {
        matches!(self.lines_from(sent).and_then(|lines| lines.batch(sent, 0)), Ok(Some(_)))
    }

    /// The size of all that follows the line at `sent`.
    pub fn bytes_after(&self, sent: Option<Position>) -> io::Result<u64> {
        let mut lines = self.lines_from(sent)?;
        let sizes = lines.files.iter().map(|file| Ok(file.get_ref().metadata()?.len()));
        let all = sizes.sum::<io::Result<u64>>()?;
        let is_found = lines.next_line()?.is_some_and(|(position, _)| Some(position) == sent);
        Ok(all.saturating_sub(if is_found { lines.offset } else { 0 }))
    }

    /// Deletes the files that lie well before the line at `sent`. A rotation meanwhile moves a
    /// newer file under a name, but not one that is newer by more than [`SENT_FILES`].
    pub fn delete_before(&self, sent: Position) -> io::Result<()> {
        if !self.file(SENT_FILES + 1).exists() {
            return Ok(());
        }
        let first = self.lines_from(Some(sent))?.began_in + SENT_FILES + 1;
        let old = Vec::from_iter(self.numbers_from(first));
        old.into_iter().rev().try_for_each(|number| fs::remove_file(self.file(number)))
    }
}

fn is_at(position: Position, file: &mut BufReader<File>) -> io::Result<bool> {
    let mut line = Vec::new();
    file.seek(SeekFrom::Start(position.offset))?;
    file.take(MAX_BYTES as u64).read_until(b'\n', &mut line)?;
    Ok(Link::of(line) == Some(position.link))
}

impl Lines {
    fn next_line(&mut self) -> io::Result<Option<(Position, String)>> {
        while let Some(file) = self.files.last_mut() {
            let (mut line, offset) = (Vec::new(), self.offset);
            // Half of the limit, so that the request fits also if compression adds to it.
            let limit = MAX_BYTES / 2;
            self.offset += file.take(limit as u64).read_until(b'\n', &mut line)? as u64;
            if line.ends_with(b"\n") {
                let Ok(line) = String::from_utf8(line) else { continue };
                let Some(link) = wire::link_of(&line) else { continue };
                return Ok(Some((Position { link, offset }, line)));
            } else if line.len() == limit {
                self.offset += file.skip_until(b'\n')? as u64;
            } else {
                self.files.pop();
                self.offset = 0;
            }
        }
        Ok(None)
    }

    /// The first lines, apart from `sent`. They take `max_bytes` at most, unless there is only one.
    pub fn batch(mut self, sent: Option<Position>, max_bytes: usize) -> io::Result<Option<Batch>> {
        let mut first = self.next_line()?;
        if first.as_ref().map(|(position, _)| *position) == sent {
            first = self.next_line()?;
        }
        let Some((position, text)) = first else { return Ok(None) };
        let mut batch =
            Batch { text, first: position.link, last: position, journals: BTreeSet::new() };
        for _ in 1..MAX_LINES {
            let Some((position, line)) = self.next_line()? else { break };
            if !position.link.follows(&batch.last.link) || batch.text.len() + line.len() > max_bytes
            {
                break;
            }
            batch.text.push_str(&line);
            batch.last = position;
        }
        let originals = batch.text.lines().filter_map(Original::named_by);
        batch.journals.extend(originals.map(|original| original.journal));
        Ok(Some(batch))
    }
}
