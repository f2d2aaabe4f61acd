//! Arguments as paths. Only their text is compared, so no link is followed.

use std::borrow::Cow;

use crate::effects::Role;
use crate::word::{Expansion, UNKNOWN, Word, fits};

impl Role {
    /// Whether the table says that the argument is a path.
    pub(super) fn is_path(self) -> bool {
        use Role::{Copy, Create, Delete, Edit, Folder, Into, List, Move, Name, Read, Write};
        matches!(self, Role::Peek | Role::Replace | Role::Unpack)
            || matches!(
                self,
                Name | List | Folder | Read | Copy | Write | Edit | Create | Into | Delete | Move
            )
    }
}

/// The word's text, with the folder that it begins in if its first expansion tells.
pub(super) fn shape_of(word: &Word) -> Cow<'_, str> {
    let rest =
        word.text.strip_prefix(UNKNOWN).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    match (word.expansions.first(), rest) {
        (Some(Expansion::Variable(name)), Some(rest)) if name == "HOME" => {
            format!("~{rest}").into()
        }
        (Some(Expansion::Variable(name)), Some(rest)) if name == "PWD" => format!(".{rest}").into(),
        _ if word.text.starts_with(UNKNOWN) && is_glob(word) => format!("./{}", word.text).into(),
        _ => Cow::from(&word.text),
    }
}

/// Whether the word's only unknown parts are wildcards, each of which stays within one name.
pub(super) fn is_glob(word: &Word) -> bool {
    let is_wildcard =
        |part: &Expansion| matches!(part, Expansion::Wildcard(text) if !text.contains('{'));
    !word.expansions.is_empty()
        && word.expansions.iter().all(is_wildcard)
        && word.text.matches(UNKNOWN).count() == word.expansions.len()
}

/// Whether `word` is what an allow pattern or an exception has in its place.
///
/// A `*` within a word must not lead out of a folder, as in `scripts/../x`. Only where the word `is_path`
/// is `./a` the same as `a`, which it is not to `npm install`.
pub(super) fn surely_fits(wanted: &str, word: &Word, is_path: bool) -> bool {
    let text = shape_of(word);
    if text.contains(UNKNOWN) && !(is_path && is_glob(word)) {
        return false;
    }
    let is_within = |wanted: &str, text: &str| {
        fits(wanted, text) && (!wanted.contains(UNKNOWN) || steps_up(text) <= steps_up(wanted))
    };
    let has_folder = |text: &str| text.starts_with('/') || text.starts_with("./");
    if is_path || (has_folder(wanted) && has_folder(&text)) {
        is_within(&normalize(wanted), &normalize(&text))
    } else {
        is_within(wanted, &text)
    }
}

/// One spelling for all that name the same place: `./app`, `/srv`, `~/a`, `../a` or `.`.
///
/// A shape that begins with a wildcard may begin anywhere, and so gets no `./`.
pub(super) fn normalize(shape: &str) -> String {
    let (first, rest) = shape.split_once('/').unwrap_or((shape, ""));
    let (start, rest) = match first {
        _ if shape.is_empty() => return String::new(),
        "$HOME" | "${HOME}" => ("~", rest),
        _ if first.is_empty() || first.starts_with(['~', UNKNOWN]) => (first, rest),
        _ => (".", shape),
    };
    let mut parts = vec![start];
    for part in rest.split('/') {
        match (part, &parts[..]) {
            ("" | ".", _) | ("..", [""]) => {}
            ("..", ["."]) => parts[0] = "..",
            // An unknown part may stand for several folders.
            ("..", [_, .., last]) if *last != ".." && !last.contains(UNKNOWN) => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    if parts == [""] { "/".into() } else { parts.join("/") }
}

/// How often the path may go up a folder. A wildcard that follows a dot may match `..`.
fn steps_up(shape: &str) -> usize {
    shape.split('/').filter(|part| *part == ".." || part.starts_with(".\0")).count()
}

/// Whether the path stays within the folder that it begins in.
pub(super) fn stays_inside(text: &str) -> bool {
    let path = normalize(text);
    (path == "." || path.starts_with("./")) && !path.contains(UNKNOWN) && steps_up(&path) == 0
}
