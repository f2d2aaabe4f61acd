//! A path pattern as a list of names and wildcards.

use std::cmp::Reverse;
use std::path::Path;

use smallvec::{SmallVec, smallvec};

use super::super::Fit;
use super::super::access::Action;
use super::glob::NameGlob;
use super::listing::is_generated;
use super::{Name, Target, fold, parts, subfolder};

/// How many entries of a folder that is moved are searched for a denied one.
const MAX_ENTRIES: usize = 10_000;

/// Whether a path is taken out of the rule.
pub(super) type IsExcepted<'a> = &'a dyn Fn(&Path) -> bool;

#[derive(Debug)]
pub(super) struct Shape {
    parts: Vec<Part>,
    /// How many names come at least before the one that fits the last part other than `**`.
    last_from: usize,
    /// A folder with fewer names than this is above a match only if one exists.
    pub(super) presumed_from: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Part {
    Name(String),
    Glob(NameGlob),
    /// `**`
    Folders,
}

/// For each part of a shape, and its end, whether a path may have led up to it.
pub(super) type Reached = SmallVec<[bool; 24]>;

pub(super) fn is_glob(piece: &str) -> bool {
    piece.contains(['*', '?', '[', '{', '}', '\\'])
}

impl Part {
    pub(super) fn new(piece: &str, any_case: bool) -> Result<Self, String> {
        let piece = if any_case { fold(piece) } else { piece.into() };
        if piece == "**" {
            Ok(Self::Folders)
        } else if is_glob(&piece) {
            NameGlob::new(&piece).map(Self::Glob)
        } else {
            Ok(Self::Name(piece))
        }
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Name(wanted) => wanted == name,
            Self::Glob(glob) => glob.matches(name),
            Self::Folders => true,
        }
    }
}

impl Shape {
    pub(super) fn new(parts: Vec<Part>) -> Self {
        let named = parts.iter().filter(|part| !matches!(part, Part::Folders)).count();
        Self { parts, last_from: named.saturating_sub(1), presumed_from: 0 }
    }

    pub(super) fn matches(&self, path: &[impl AsRef<str>]) -> bool {
        // Most paths have no name that fits the last part, which is much quicker to tell.
        let may_match = match &self.parts[..] {
            [.., Part::Folders, Part::Folders] | [Part::Folders] | [] => true,
            [.., last, Part::Folders] | [.., last] => {
                path.iter().skip(self.last_from).any(|name| last.matches(name.as_ref()))
            }
        };
        may_match && self.follow(path)[self.parts.len()]
    }

    pub(super) fn follow(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Reached {
        let mut start = smallvec![false; self.parts.len() + 1];
        start[0] = true;
        path.into_iter()
            .fold(self.skip_folders(start), |reached, name| self.step(&reached, name.as_ref()))
    }

    pub(super) fn step(&self, reached: &Reached, name: &str) -> Reached {
        let mut next: Reached = smallvec![false; reached.len()];
        for (at, part) in self.parts.iter().enumerate().filter(|(at, _)| reached[*at]) {
            match part {
                Part::Folders => next[at] = true,
                _ => next[at + 1] |= part.matches(name),
            }
        }
        self.skip_folders(next)
    }

    /// `**` may stand for no folder at all.
    fn skip_folders(&self, mut reached: Reached) -> Reached {
        for (at, part) in self.parts.iter().enumerate() {
            reached[at + 1] |= reached[at] && matches!(part, Part::Folders);
        }
        reached
    }

    /// Whether all that is beneath a match matches too.
    pub(super) fn is_open_ended(&self) -> bool {
        matches!(self.parts.last(), Some(Part::Folders))
    }

    pub(super) fn open_end(&mut self) {
        if !self.is_open_ended() {
            self.parts.push(Part::Folders);
        }
    }

    /// Whether the file's own name is what matches, and not that of a folder above it.
    pub(super) fn ends_at(&self, name: &str) -> bool {
        self.last_part().is_some_and(|last| last.matches(name))
    }

    /// The last one other than `**`.
    pub(super) fn last_part(&self) -> Option<&Part> {
        self.parts.iter().rfind(|part| !matches!(part, Part::Folders))
    }

    /// Whether the target is a folder above a path of this shape, which begins at the top.
    pub(super) fn lies_in(&self, target: &Target, is_excepted: IsExcepted<'_>) -> Fit {
        let fixed = self.parts.iter().take_while(|part| matches!(part, Part::Name(_))).count();
        let is_above = |name: &&Name| {
            (self.presumed_from..=fixed).contains(&name.parts.len())
                && self.follow(&name.parts).contains(&true)
        };
        // What is named outright counts even if it is not there yet: the move may bring it.
        let names_it = self.parts[fixed..].iter().all(|part| matches!(part, Part::Folders));
        if names_it {
            let depths = target.names.iter().filter(is_above).map(|name| fixed - name.parts.len());
            match depths.min() {
                Some(depth) => return beneath(depth),
                None if self.presumed_from == 0 => return Fit::No,
                None => {}
            }
        }
        let search = |folder: &Path| {
            let reached = self.follow(parts(folder).map(|part| fold(&part)));
            self.search(folder, reached, target, is_excepted)
        };
        target.places().map(|place| search(&place.path)).max().unwrap_or(Fit::No)
    }

    /// Whether a path of this shape may exist beneath `folder`, under any of the target's names.
    pub(super) fn exists_in(
        &self,
        folder: &Path,
        target: &Target,
        is_excepted: IsExcepted<'_>,
    ) -> bool {
        let fit = |name: &Name| self.search(folder, self.follow(&name.parts), target, is_excepted);
        target.names.iter().any(|name| fit(name) != Fit::No)
    }

    /// As [`lies_in`](Self::lies_in) for a shape such as `**/a/b`, if the target ends in `a`.
    pub(super) fn begins_in(&self, target: &Target, is_excepted: IsExcepted<'_>) -> Fit {
        let start = self.parts.iter().take_while(|part| matches!(part, Part::Folders)).count();
        let action = target.usage.action;
        let fit = |name: &Name| {
            let mut reached = self.follow(&name.parts[name.in_root..]);
            reached[..=start].fill(false);
            let Some(at) = reached.iter().rposition(|reached| *reached) else { return Fit::No };
            // As for a pattern from the root, and for what a move may bring, it need not be there.
            let is_from_root = name.in_root > 0 && name.parts.len() - name.in_root == at - start;
            if is_from_root || action == Action::Write {
                return beneath(self.parts.len() - at - 1);
            }
            self.search(&name.path, reached, target, is_excepted)
        };
        target.names.iter().map(fit).max().unwrap_or(Fit::No)
    }

    fn search(
        &self,
        top: &Path,
        reached: Reached,
        target: &Target,
        is_excepted: IsExcepted<'_>,
    ) -> Fit {
        if reached.contains(&true) && !subfolder::may_list(target.subfolder.as_deref(), top) {
            return Fit::Unknown("a folder lies outside the caller's own");
        }
        let action = target.usage.action;
        let mut open = vec![(top.to_owned(), reached, 1)];
        let mut seen = 0;
        while let Some((folder, reached, depth)) = open.pop() {
            if !reached.contains(&true)
                || (action == Action::Delete && self.passes_over(&folder))
                || !folder.symlink_metadata().is_ok_and(|found| found.is_dir())
            {
                continue;
            }
            let Ok(entries) = folder.read_dir() else {
                return Fit::Unknown("a folder cannot be read");
            };
            for entry in entries.flatten() {
                let next = self.step(&reached, &fold(&entry.file_name().to_string_lossy()));
                seen += 1;
                if next[self.parts.len()] && !is_excepted(&entry.path()) {
                    return beneath(depth);
                } else if seen > MAX_ENTRIES {
                    return Fit::Unknown("a folder has more than 10000 entries");
                }
                open.push((entry.path(), next, depth + 1));
            }
        }
        Fit::No
    }

    /// Nothing is lost with a generated folder, so only a pattern that names it looks inside.
    fn passes_over(&self, folder: &Path) -> bool {
        folder.file_name().is_some_and(|name| {
            let names_it = |part: &Part| matches!(part, Part::Name(own) if name == own.as_str());
            is_generated(name) && !self.parts.iter().any(names_it)
        })
    }
}

#[cfg(feature = "sandbox")]
impl Part {
    /// Globs with only `*` and `?` that together match at least what it does.
    pub(super) fn choices(&self) -> Option<Vec<String>> {
        match self {
            Self::Name(name) => Some(vec![name.clone()]),
            Self::Glob(NameGlob::Simple(all)) => {
                Some(all.iter().map(|one| one.pattern()).collect())
            }
            Self::Glob(NameGlob::Full { .. }) | Self::Folders => None,
        }
    }

    /// Whether it spells out each name that it matches, as `a` and `{a,b}` do.
    fn is_spelled_out(&self) -> bool {
        self.choices().is_some_and(|all| !all.iter().any(|one| one.contains(['*', '?'])))
    }
}

#[cfg(feature = "sandbox")]
impl Shape {
    /// The parts before the last one that spell out a folder's name, each with its place.
    fn steps(&self) -> impl Iterator<Item = (usize, &Part)> {
        let last = self.parts.iter().rposition(|part| !matches!(part, Part::Folders));
        let before = self.parts[..last.unwrap_or(0)].iter().enumerate();
        // Not every project has an `etc` folder for `/etc/shadow` to lead through.
        before.filter(|(_, part)| self.presumed_from == 0 && part.is_spelled_out())
    }

    /// The part just before the last one, if it spells out its names.
    pub(super) fn last_folder(&self) -> Option<&Part> {
        let last = self.parts.iter().rposition(|part| !matches!(part, Part::Folders))?;
        self.parts[..last].last().filter(|part| part.is_spelled_out())
    }

    /// All parts before the last one that spell out their names, the nearest first.
    pub(super) fn folders_above(&self) -> impl Iterator<Item = &Part> {
        let named = self.parts.iter().rev().filter(|part| !matches!(part, Part::Folders));
        named.skip(1).filter(|part| part.is_spelled_out())
    }

    pub(super) fn named_folders(&self) -> impl Iterator<Item = &Part> {
        self.steps().map(|(_, part)| part)
    }

    /// Whether `path` ends at one of the [`named_folders`](Self::named_folders).
    pub(super) fn leads_through(&self, path: &[String]) -> bool {
        let Some((name, folder)) = path.split_last() else { return false };
        let reached = self.follow(folder);
        self.steps().any(|(at, part)| reached[at] && part.matches(name))
    }

    /// Whether all its matches lie at or beneath `path`.
    pub(super) fn begins_with(&self, path: &[String]) -> bool {
        let is_name =
            |(name, part): (&String, &Part)| matches!(part, Part::Name(own) if own == name);
        path.len() <= self.parts.len() && path.iter().zip(&self.parts).all(is_name)
    }

    /// Whether a path has led to a `**`, which a match ends with too.
    pub(super) fn is_at_any_depth(&self, reached: &Reached) -> bool {
        self.parts.iter().zip(reached).any(|(part, is)| *is && matches!(part, Part::Folders))
    }
}

pub(super) fn beneath(depth: usize) -> Fit {
    Fit::Beneath(Reverse(depth))
}
