//! The files that a patch changes, in Codex's format or as a unified diff.

use tower_tool_bash::{Access, Line, Mentions};

use super::access::Action;

const ENVELOPE: &str = "*** Begin Patch";
const MOVE_TO: &str = "*** Move to:";
const ENVELOPE_HEADERS: [(&str, Action); 4] = [
    ("*** Add File:", Action::Write),
    ("*** Update File:", Action::Write),
    ("*** Delete File:", Action::Delete),
    (MOVE_TO, Action::Write),
];
const GIT_HEADERS: [(&str, Action); 4] = [
    ("rename from ", Action::Move),
    ("rename to ", Action::Write),
    ("copy from ", Action::Read),
    ("copy to ", Action::Write),
];

/// A file that a patch names.
#[derive(PartialEq)]
pub(super) struct Changed {
    pub(super) path: String,
    pub(super) action: Action,
    /// It is an unlikely reading, which can get a call denied but need not be allowed.
    pub(super) unlikely: bool,
}

/// The files that a line names, with those of the patches that it applies.
pub(super) fn mentions(line: &Line) -> Mentions {
    let mut found = line.mentions();
    for file in line.patches().iter().flat_map(|patch| files(patch)) {
        let access = match file.action {
            Action::Read => Access::Read,
            Action::Delete | Action::Move => Access::Delete,
            Action::Write | Action::Any => Access::Write,
        };
        found.add_possible(&file.path, access);
    }
    found
}

/// The files of a patch in Codex's format. Empty for any other text.
pub(super) fn files_in_envelope(text: &str) -> Vec<Changed> {
    if text.contains(ENVELOPE) { files_in_headers(text) } else { Vec::new() }
}

/// A tool may put the envelope around what it is given, so the headers count without one too.
fn files_in_headers(text: &str) -> Vec<Changed> {
    let (has_envelope, is_unified) = (text.contains(ENVELOPE), text.contains("\n+++ "));
    let mut files: Vec<Changed> = Vec::new();
    for line in text.lines() {
        // In a hunk, an indented line is one that stays as it is.
        let unlikely = !has_envelope && line.starts_with(char::is_whitespace);
        let header = after_header(&ENVELOPE_HEADERS, line.trim());
        let Some((path, action)) = header.filter(|_| !(unlikely && is_unified)) else { continue };
        if let Some(moved) = files.last_mut().filter(|_| line.trim().starts_with(MOVE_TO)) {
            moved.action = Action::Move;
        }
        files.push(Changed { path: path.trim().into(), action, unlikely });
    }
    files
}

/// Whether the patch begins by moving a file that it does not name, which is then the call's own.
pub(super) fn moves_own_file(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| after_header(&ENVELOPE_HEADERS, line).is_some());
    first.is_some_and(|line| line.starts_with(MOVE_TO))
}

fn after_header<'a>(headers: &[(&str, Action)], line: &'a str) -> Option<(&'a str, Action)> {
    headers.iter().find_map(|(header, action)| Some((line.strip_prefix(header)?, *action)))
}

/// The files of a patch in either format. Empty for any other text.
pub(super) fn files(text: &str) -> Vec<Changed> {
    let (mut files, is_from_git) = (files_in_headers(text), text.contains("diff --git "));
    // The `patch` program takes a diff that is indented as a whole.
    let mut lines = text.lines().map(str::trim_start).peekable();
    while let Some(line) = lines.next() {
        if let Some((path, action)) = after_header(&GIT_HEADERS, line) {
            if is_from_git {
                files.push(Changed { path: unquote(path), action, unlikely: false });
            }
        } else if let Some(both) = line.strip_prefix("diff --git ") {
            // Where the two names differ, the lines that follow give them one by one.
            let (old, new) = both.split_at(both.floor_char_boundary(both.len() / 2));
            if new.starts_with(' ')
                && old.split_once('/').map(|halves| halves.1)
                    == new.split_once('/').map(|halves| halves.1)
            {
                let deletes = lines.peek().is_some_and(|next| next.starts_with("deleted file"));
                let action = if deletes { Action::Delete } else { Action::Write };
                [old, &new[1..]].into_iter().for_each(|name| add_header(&mut files, name, action));
            }
        } else if let Some((old, marker)) = (line.strip_prefix("--- ").map(|old| (old, "+++ ")))
            .or(line.strip_prefix("*** ").map(|old| (old, "--- ")))
            .filter(|(old, _)| !old.ends_with("****") && !line.starts_with(ENVELOPE))
            && let Some(new) = lines.peek().and_then(|next| next.strip_prefix(marker))
        {
            let action = if new.starts_with("/dev/null") { Action::Delete } else { Action::Write };
            [old, new].into_iter().for_each(|name| add_header(&mut files, name, action));
        } else if let Some(new) = line.strip_prefix("+++ ")
            && lines.peek().is_some_and(|next| next.starts_with("@@"))
        {
            add_header(&mut files, new, Action::Write);
        }
    }
    files
}

/// Tools differ in whether they drop the first folder of a name, unless it is git's `a` or `b`.
fn add_header(files: &mut Vec<Changed>, header: &str, action: Action) {
    let path = unquote(header.split('\t').next().unwrap_or(header));
    if path == "/dev/null" {
        return;
    }
    let mut add = |path: &str, unlikely| {
        let changed = Changed { path: path.into(), action, unlikely };
        // The headers of one file follow each other and repeat its names.
        if !files.iter().rev().take(8).any(|known| *known == changed) {
            files.push(changed);
        }
    };
    let split = path.split_once('/').filter(|(first, _)| !first.is_empty());
    add(&path, matches!(split, Some(("a" | "b", _))));
    if let Some((_, rest)) = split {
        add(rest, false);
    }
    // A time may follow after a space in place of a tab.
    if let Some((name, _)) = path.split_once(' ') {
        add(name, true);
        add(name.split_once('/').map_or(name, |(_, rest)| rest), true);
    }
}

/// Git writes an unusual name in quotes, with the escapes of C.
fn unquote(name: &str) -> String {
    let name = name.trim();
    let Some(mut rest) = name.strip_prefix('"').map(str::as_bytes) else { return name.into() };
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match rest {
            [] | [b'"', ..] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', escaped, ..] => (*escaped, 2),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
