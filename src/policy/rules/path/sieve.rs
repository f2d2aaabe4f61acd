//! A quick test of a file's name, since a sandbox asks about each file of a tree before each command.

use super::shape::{Part, Shape};
use super::{Folders, fold, parts};

/// Passes each path at which a shape can begin to match, by its name and that of a folder above.
pub(super) struct LastNames {
    in_any_folder: Sieve,
    /// These count only in one of `folders`, since a name like `config` is common.
    in_folders: Sieve,
    folders: Sieve,
    /// These count at any depth beneath one of `far_folders`, as in `.claude/projects/*/*.jsonl`.
    far_beneath: Sieve,
    far_folders: Sieve,
}

impl LastNames {
    pub(super) fn new<'a>(
        shapes: impl Iterator<Item = &'a Shape>,
        roots: impl Iterator<Item = &'a Folders>,
    ) -> Self {
        // A worktree, a tenant's folder or a moved folder stands for one of these, under any name.
        let renamed = roots.flat_map(|folders| {
            folders.moved().map(|(_, usual)| usual).chain([folders.root.clone()])
        });
        let renamed: Vec<_> =
            renamed.flat_map(|path| Vec::from_iter(parts(&path).map(|name| fold(&name)))).collect();
        let is_fixed = |part: &&Part| !renamed.iter().any(|name| part.matches(name));
        let [mut anywhere, mut inside, mut folders, mut beneath, mut above] =
            [const { Vec::new() }; 5];
        for shape in shapes {
            if let Some(folder) = shape.last_folder().filter(is_fixed) {
                folders.push(folder);
                inside.extend(shape.last_part());
            } else if let Some(folder) = shape.folders_above().find(is_fixed) {
                above.push(folder);
                beneath.extend(shape.last_part());
            } else {
                anywhere.extend(shape.last_part());
            }
        }
        let [in_any_folder, in_folders, folders, far_beneath, far_folders] =
            [anywhere, inside, folders, beneath, above].map(|parts| Sieve::new(parts.into_iter()));
        Self { in_any_folder, in_folders, folders, far_beneath, far_folders }
    }

    pub(super) fn passes(&self, path: &[u8]) -> bool {
        let (folder, name) = split_last(path);
        self.in_folder(folder)(name)
    }

    /// The test for the names in one folder, whose path has no final slash.
    pub(super) fn in_folder(&self, folder: &[u8]) -> impl Fn(&[u8]) -> bool + use<'_> {
        let is_near = self.folders.passes(split_last(folder).1);
        let is_far = folder.rsplit(|byte| *byte == b'/').any(|name| self.far_folders.passes(name));
        move |name| {
            self.in_any_folder.passes(name)
                || (is_near && self.in_folders.passes(name))
                || (is_far && self.far_beneath.passes(name))
        }
    }
}

/// Much quicker than `Path::parent` and `Path::file_name`.
fn split_last(path: &[u8]) -> (&[u8], &[u8]) {
    memchr::memrchr(b'/', path)
        .map_or((&[][..], path), |slash| (&path[..slash], &path[slash + 1..]))
}

/// Passes each name that one of its parts matches, and few others.
#[derive(Debug)]
pub(super) struct Sieve {
    by_last_byte: Vec<Vec<Ends>>,
    /// Those that end in a wildcard.
    by_start: Vec<Ends>,
    /// Those with no fixed text at either end.
    others: Vec<Part>,
}

/// The fixed text before the first wildcard, and that after the last. Both are in lower case.
#[derive(Clone, Debug, PartialEq)]
struct Ends {
    start: String,
    end: String,
}

impl Sieve {
    pub(super) fn new<'a>(parts: impl Iterator<Item = &'a Part>) -> Self {
        let by_last_byte = vec![Vec::new(); 256];
        let mut sieve = Self { by_last_byte, by_start: Vec::new(), others: Vec::new() };
        for part in parts {
            let ends = |choices: Vec<String>| choices.iter().map(|text| Ends::of(text)).collect();
            let Some::<Vec<_>>(all) = part.choices().and_then(ends) else {
                sieve.others.push(part.clone());
                continue;
            };
            for ends in all {
                let list = match ends.end.bytes().last() {
                    Some(last) => &mut sieve.by_last_byte[usize::from(last)],
                    None => &mut sieve.by_start,
                };
                if !list.contains(&ends) {
                    list.push(ends);
                }
            }
        }
        sieve
    }

    pub(super) fn passes(&self, name: &[u8]) -> bool {
        if name.is_ascii() && self.others.is_empty() {
            return self.fits_ends(name);
        }
        let name = fold(&String::from_utf8_lossy(name));
        self.fits_ends(name.as_bytes()) || self.others.iter().any(|part| part.matches(&name))
    }

    /// Takes a name that is folded, but for its ASCII letters.
    fn fits_ends(&self, name: &[u8]) -> bool {
        let Some(last) = name.last().map(u8::to_ascii_lowercase) else { return false };
        // Nearly each differs in its first or second byte, which is found sooner than by `memcmp`.
        let is_same = |(own, byte): (u8, &u8)| own == byte.to_ascii_lowercase();
        let fits = |Ends { start, end }: &Ends| {
            start.bytes().zip(name).all(is_same)
                && end.bytes().rev().zip(name.iter().rev()).all(is_same)
                && name.len() >= start.len().max(end.len())
        };
        self.by_last_byte[usize::from(last)].iter().any(fits) || self.by_start.iter().any(fits)
    }
}

impl Ends {
    fn of(glob: &str) -> Option<Self> {
        let (start, end) = (glob.split(['*', '?']).next()?, glob.rsplit(['*', '?']).next()?);
        (!start.is_empty() || !end.is_empty())
            .then(|| Self { start: start.into(), end: end.into() })
    }
}
