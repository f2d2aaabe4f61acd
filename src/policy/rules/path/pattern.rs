//! Patterns over paths: read narrowly to allow, and widely to deny.

use std::path::{Path, PathBuf};

use smallvec::{SmallVec, smallvec};

use super::super::Fit;
use super::glob::NameGlob;
use super::{Folders, Place, Target, fold, parts, tidy};

/// How many entries of a folder that is moved are searched for a denied one.
const MAX_ENTRIES: usize = 10_000;

#[derive(Debug)]
pub(in super::super) struct PathPattern {
    /// What it may mean, each from the top of the file system.
    anchored: Vec<Shape>,
    /// A bare name, which is denied in any folder.
    anywhere: Option<Shape>,
}

/// What `except` takes out of a rule. It is read the other way: narrowly in a deny rule.
#[derive(Debug)]
pub(in super::super) struct PathException {
    pattern: PathPattern,
    /// A bare name is also taken out where it lies outside the root, if it is the file's own.
    file_name: Option<Part>,
}

impl PathException {
    pub(in super::super) fn new(text: &str, folders: &Folders, wide: bool) -> Result<Self, String> {
        let pattern = PathPattern::new(text, folders, wide)?;
        let file_name = (!text.contains('/')).then(|| Part::new(text, wide)).transpose()?;
        Ok(Self { pattern, file_name })
    }

    /// For a deny or ask rule: whether this one spelling of a path is taken out.
    fn holds(&self, path: &Path) -> bool {
        let parts: Vec<_> = parts(path).collect();
        self.pattern.anchored.iter().any(|shape| shape.matches(&parts))
            || self.file_name.iter().zip(parts.last()).any(|(wanted, name)| wanted.matches(name))
    }

    /// For an allow rule: whether any reading of a path may be taken out.
    pub(in super::super) fn may_hold(&self, target: &Target) -> bool {
        self.pattern.catches(target, &[]) != Fit::No
    }
}

#[derive(Debug)]
struct Shape {
    parts: Vec<Part>,
    /// How many names come at least before the one that fits the last part other than `**`.
    last_from: usize,
}

#[derive(Clone, Debug)]
enum Part {
    Name(String),
    Glob(NameGlob),
    /// `**`
    Folders,
}

/// For each part of a shape, and its end, whether a path may have led up to it.
type Reached = SmallVec<[bool; 24]>;

impl PathPattern {
    /// `wide` is for deny and ask rules.
    pub(in super::super) fn new(text: &str, folders: &Folders, wide: bool) -> Result<Self, String> {
        check_spelling(text)?;
        let (home, relative) = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                (Some(folders.home.as_ref().ok_or("the home folder is not known")?), rest)
            }
            Some(rest) if rest.contains('/') => {
                return Err("only `~/` stands for a home folder".into());
            }
            _ => (None, text),
        };
        let pieces: Vec<_> =
            relative.split('/').filter(|piece| !matches!(*piece, "" | ".")).collect();
        let is_bare = home.is_none()
            && (text.starts_with("**/") || !text.trim_end_matches('/').contains('/'))
            && !matches!(text.trim_end_matches('/'), "" | "." | "..");
        let (fixed, open) =
            pieces.split_at(pieces.iter().take_while(|piece| !is_glob(piece)).count());
        if open.contains(&"..") {
            return Err("`..` cannot follow a wildcard".into());
        }
        let mut tail =
            open.iter().map(|piece| Part::new(piece, wide)).collect::<Result<Vec<_>, _>>()?;
        // An allowed `src/*` stops at that level, where gitignore would go on.
        if wide || text.ends_with('/') || pieces.last().is_none_or(|last| !is_glob(last)) {
            tail.push(Part::Folders);
        }
        let name = |part: &str| Part::Name(if wide { fold(part) } else { part.into() });
        let shape = |start: &Path, rest: &[Part]| {
            Shape::new(parts(start).map(|part| name(&part)).chain(rest.iter().cloned()).collect())
        };
        let floating = || -> Vec<_> {
            [Part::Folders]
                .into_iter()
                .chain(fixed.iter().map(|part| name(part)))
                .chain(tail.clone())
                .collect()
        };

        let fixed_path = PathBuf::from_iter(fixed);
        let from_base = tidy(&home.unwrap_or(&folders.root).join(&fixed_path));
        let absolute = text.starts_with('/').then(|| tidy(&Path::new("/").join(&fixed_path)));
        let real = |path: &Path| folders.real(path);
        if !wide {
            // Links under the root are not followed here, or whoever makes one would widen the rule.
            let is_outside = |first: &&str| {
                !folders.root.join(first).exists() && Path::new("/").join(first).exists()
            };
            let only = match absolute.filter(|_| fixed.first().is_some_and(is_outside)) {
                Some(start) => shape(&real(&start).unwrap_or(start), &tail),
                None if is_bare => shape(&folders.root, &floating()),
                None => shape(&from_base, &tail),
            };
            return Ok(Self { anchored: vec![only], anywhere: None });
        }
        let written: Vec<_> = [from_base].into_iter().chain(absolute).collect();
        // If the denied path is a link, so is denied what it points to.
        let linked = written.iter().filter_map(|start| real(start).filter(|real| real != start));
        let starts = written.iter().filter(|_| !is_bare).cloned().chain(linked);
        let anchored = starts.map(|start| shape(&start, &tail)).collect();
        Ok(Self { anchored, anywhere: is_bare.then(|| Shape::new(floating())) })
    }

    /// Whether an allow rule's pattern matches a resolved path.
    pub(in super::super) fn covers(&self, place: &Place) -> bool {
        self.anchored.iter().any(|shape| shape.matches(&place.parts))
    }

    /// Whether a deny rule's pattern matches any reading of a path.
    pub(in super::super) fn catches(&self, target: &Target, except: &[PathException]) -> Fit {
        let is_named = target.names.iter().any(|name| {
            (self.anchored.iter().any(|shape| shape.matches(&name.parts))
                || self.anywhere.iter().any(|shape| shape.matches(&name.parts[name.in_root..])))
                && !except.iter().any(|exception| exception.holds(&name.path))
        });
        if is_named {
            return Fit::Yes;
        }
        let moved = self
            .anchored
            .iter()
            .filter(|_| target.moves)
            .map(|shape| shape.lies_in(target, except));
        moved.chain(target.doubt.map(Fit::Unknown)).max().unwrap_or(Fit::No)
    }
}

fn check_spelling(text: &str) -> Result<(), &'static str> {
    let is_escape =
        |rest: &str| rest.starts_with(['*', '?', '[', ']', '{', '}', '!', '$', '#', ' ']);
    if text.trim().is_empty() {
        Err("it is empty")
    } else if text.trim() != text {
        Err("it begins or ends with white space")
    } else if text.starts_with('!') {
        Err("there are no exceptions with `!`: write a narrower pattern")
    } else if text.starts_with('$') || (text.starts_with('%') && text[1..].contains('%')) {
        Err("variables are not expanded: write `~` for the home folder, or `\\$` for a dollar sign")
    } else if !text.split('\\').skip(1).all(is_escape) {
        Err("folders are separated by `/`")
    } else if text.contains('|')
        || (!text.contains('{') && [", ", ",.", ",*"].iter().any(|comma| text.contains(comma)))
    {
        Err("it looks like several patterns: give a list of them, or write `[,]` for a comma")
    } else if text.starts_with(['^', '"', '\''])
        || (text.ends_with(')')
            && ["Read(", "Edit(", "Write("].iter().any(|tool| text.starts_with(tool)))
    {
        Err("write the bare pattern, as in gitignore")
    } else if text.contains('/')
        && text.split('/').any(|piece| piece.contains("**") && piece != "**")
    {
        Err("`**` spans folders only on its own, as in `src/**/*.rs`")
    } else {
        Ok(())
    }
}

fn is_glob(piece: &str) -> bool {
    piece.contains(['*', '?', '[', '{', '}', '\\'])
}

impl Part {
    fn new(piece: &str, any_case: bool) -> Result<Self, String> {
        let piece = if any_case { fold(piece) } else { piece.into() };
        if piece == "**" {
            Ok(Self::Folders)
        } else if is_glob(&piece) {
            NameGlob::new(&piece).map(Self::Glob)
        } else {
            Ok(Self::Name(piece))
        }
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Name(wanted) => wanted == name,
            Self::Glob(glob) => glob.matches(name),
            Self::Folders => true,
        }
    }
}

impl Shape {
    fn new(parts: Vec<Part>) -> Self {
        let named = parts.iter().filter(|part| !matches!(part, Part::Folders)).count();
        Self { parts, last_from: named.saturating_sub(1) }
    }

    fn matches(&self, path: &[impl AsRef<str>]) -> bool {
        // Most paths have no name that fits the last part, which is much quicker to tell.
        let may_match = match &self.parts[..] {
            [.., Part::Folders, Part::Folders] | [Part::Folders] | [] => true,
            [.., last, Part::Folders] | [.., last] => {
                path.iter().skip(self.last_from).any(|name| last.matches(name.as_ref()))
            }
        };
        may_match && self.follow(path)[self.parts.len()]
    }

    fn follow(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Reached {
        let mut start = smallvec![false; self.parts.len() + 1];
        start[0] = true;
        path.into_iter()
            .fold(self.skip_folders(start), |reached, name| self.step(&reached, name.as_ref()))
    }

    fn step(&self, reached: &Reached, name: &str) -> Reached {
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

    /// Whether the target is a folder above a path of this shape.
    fn lies_in(&self, target: &Target, except: &[PathException]) -> Fit {
        let fixed = self.parts.iter().take_while(|part| matches!(part, Part::Name(_))).count();
        let is_above =
            |parts: &[String]| parts.len() <= fixed && self.follow(parts).contains(&true);
        // What is named outright counts even if it is not there yet: the move may bring it.
        let names_it = self.parts[fixed..].iter().all(|part| matches!(part, Part::Folders));
        if names_it && target.names.iter().any(|name| is_above(&name.parts)) {
            return Fit::Yes;
        }
        target.places().map(|place| self.search(&place.path, except)).max().unwrap_or(Fit::No)
    }

    fn search(&self, folder: &Path, except: &[PathException]) -> Fit {
        let mut open =
            vec![(folder.to_owned(), self.follow(parts(folder).map(|part| fold(&part))))];
        let mut seen = 0;
        while let Some((folder, reached)) = open.pop() {
            if !reached.contains(&true)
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
                if next[self.parts.len()]
                    && !except.iter().any(|exception| exception.holds(&entry.path()))
                {
                    return Fit::Yes;
                } else if seen > MAX_ENTRIES {
                    return Fit::Unknown("a folder has more than 10000 entries");
                }
                open.push((entry.path(), next));
            }
        }
        Fit::No
    }
}
