//! Finds a program's entries. Only their headings are read until an entry is asked for.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use super::entry::Entry;

const FILES: &[&str] = &[
    include_str!("../../programs/files.txt"),
    include_str!("../../programs/git.txt"),
    include_str!("../../programs/network.txt"),
    include_str!("../../programs/search.txt"),
    include_str!("../../programs/services.txt"),
    include_str!("../../programs/shell.txt"),
    include_str!("../../programs/tools.txt"),
    include_str!("../../programs/wrappers.txt"),
];

pub(super) static SECTIONS: LazyLock<Vec<Section>> = LazyLock::new(|| {
    FILES.iter().flat_map(|file| file.split("\n[").skip(1)).map(Section::new).collect()
});

static BY_PROGRAM: LazyLock<HashMap<&str, Vec<&Section>>> = LazyLock::new(|| {
    let mut programs = HashMap::<_, Vec<_>>::with_capacity(SECTIONS.len());
    for section in SECTIONS.iter() {
        for name in section.programs.split('|') {
            programs.entry(name).or_default().push(section);
        }
    }
    programs
});

/// The text of one entry.
#[derive(Debug)]
pub(super) struct Section {
    /// Separated by `|`.
    pub(super) programs: &'static str,
    /// The levels are separated by spaces, and the names of one level by `|`.
    pub(super) subcommands: &'static str,
    /// All that follows the heading's closing bracket.
    pub(super) body: &'static str,
    entry: OnceLock<Entry>,
}

impl Section {
    fn new(text: &'static str) -> Self {
        let (heading, body) = text.split_once("] ").unwrap_or((text, ""));
        let (programs, subcommands) = heading.split_once(' ').unwrap_or((heading, ""));
        Self { programs, subcommands, body, entry: OnceLock::new() }
    }

    fn is_for(&self, subcommands: &[&str]) -> bool {
        let mut levels = self.subcommands.split_ascii_whitespace();
        let is_next = |given: &&str| {
            levels.next().is_some_and(|names| names.split('|').any(|name| name == *given))
        };
        subcommands.iter().all(is_next) && levels.next().is_none()
    }
}

/// The entry for `program` with exactly these subcommands.
pub(super) fn find(program: &str, subcommands: &[&str]) -> Option<&'static Entry> {
    let section = BY_PROGRAM.get(program)?.iter().find(|section| section.is_for(subcommands))?;
    // A test parses every entry. Were one wrong, its program could do anything.
    Some(section.entry.get_or_init(|| Entry::parse(section.body).unwrap_or_default()))
}
