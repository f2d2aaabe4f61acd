//! The words in which every listing shows a call and its outcome.

use serde_json::{Map, Value};

use crate::journal::RecordedCall;

const COMMANDS: [&str; 5] = ["command", "cmd", "command_line", "argv", "script"];
const PATCHES: [&str; 3] = ["command", "input", "patch"];
const SEARCHES: [&str; 3] = ["pattern", "query", "sql"];
const PLACES: [&str; 10] = [
    "file_path",
    "filePath",
    "path",
    "paths",
    "absolute_path",
    "notebook_path",
    "dir_path",
    "file",
    "url",
    "uri",
];
/// Beside a command or a place, these only hold a file's text or the model's remarks.
const BULK: [&str; 14] = [
    "content",
    "body",
    "text",
    "file_text",
    "old_string",
    "new_string",
    "old_str",
    "new_str",
    "new_source",
    "edits",
    "description",
    "instruction",
    "justification",
    "prompt",
];
/// The lines of Codex's patches that name a file, and what happens to it.
const PATCH_HEADERS: [(&str, &str); 4] = [
    ("*** Add File: ", "add"),
    ("*** Update File: ", "update"),
    ("*** Delete File: ", "delete"),
    ("*** Move to: ", "move to"),
];
const MAX_VALUE_BYTES: usize = 200;
const MAX_ARGUMENTS: usize = 24;

impl RecordedCall {
    /// What the call was about, for a person: `cargo test`, `src/main.rs (limit: 50)`, `TODO in src`
    /// or `amount: 500`.
    ///
    /// Its command, query, path or address is whole, and other long values are cut. It is the model's
    /// text, so show it through [`Printable`](crate::Printable).
    pub fn summary(&self) -> String {
        let mut input = self.input();
        // So that it does not depend on whether some other crate makes serde_json keep the order.
        input.sort_all_objects();
        // A shell's line that only looks like a patch must show as the line that it is.
        let may_be_patch = self.tool().contains("patch") || input.get("command").is_none();
        match input {
            _ if self.input_json().is_none() => "(not recorded)".into(),
            Value::Object(arguments) => summary(arguments, may_be_patch),
            other => clipped(text(&other)),
        }
    }
}

/// Also for a kind of error that this release does not know.
pub(super) fn outcome_words(name: &str) -> String {
    name.replace('_', " ")
}

fn summary(mut arguments: Map<String, Value>, may_be_patch: bool) -> String {
    let files = if may_be_patch { take_patch(&mut arguments) } else { None };
    let Some(subject) = files.or_else(|| take_subject(&mut arguments)) else {
        return listed(&arguments);
    };
    arguments.retain(|name, _| !BULK.contains(&name.as_str()));
    if arguments.is_empty() { subject } else { format!("{subject} ({})", listed(&arguments)) }
}

/// Takes out a patch, and gives its files.
fn take_patch(arguments: &mut Map<String, Value>) -> Option<String> {
    let mut names = PATCHES.into_iter();
    let (name, files) =
        names.find_map(|name| Some((name, patched_files(arguments.get(name)?)?)))?;
    arguments.remove(name);
    Some(files)
}

/// Takes out the arguments that say what the call is about.
fn take_subject(arguments: &mut Map<String, Value>) -> Option<String> {
    let mut take = |names: &[&str], separator: &str| {
        let (name, found) = names
            .iter()
            .find_map(|name| Some((name, joined(arguments.get(*name)?, separator)?)))?;
        arguments.remove(*name);
        Some(found)
    };
    if let Some(command) = take(&COMMANDS, " ") {
        return Some(command);
    }
    match (take(&SEARCHES, ", "), take(&PLACES, ", ")) {
        (Some(search), Some(place)) => Some(format!("{search} in {place}")),
        (search, place) => search.or(place),
    }
}

/// A text, or a list of texts as one.
fn joined(value: &Value, separator: &str) -> Option<String> {
    match value {
        Value::Array(items) => {
            Some(items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(separator))
        }
        other => other.as_str().map(Into::into),
    }
}

fn listed(arguments: &Map<String, Value>) -> String {
    let entry = |(name, value): (&String, &Value)| {
        let is_main = COMMANDS.iter().chain(&SEARCHES).chain(&PLACES).any(|main| main == name);
        let shown = if is_main { text(value) } else { clipped(text(value)) };
        format!("{}: {shown}", clipped(name.clone()))
    };
    let mut entries: Vec<_> = arguments.iter().take(MAX_ARGUMENTS).map(entry).collect();
    if arguments.len() > MAX_ARGUMENTS {
        entries.push(format!("and {} more", arguments.len() - MAX_ARGUMENTS));
    }
    entries.join(", ")
}

fn patched_files(value: &Value) -> Option<String> {
    let is_patch = |text: &&str| text.starts_with("*** Begin Patch");
    let file = |line: &str| {
        let mut headers = PATCH_HEADERS.iter();
        headers.find_map(|(header, verb)| {
            Some(format!("{verb} {}", line.trim().strip_prefix(header)?))
        })
    };
    let files: Vec<_> = value.as_str().filter(is_patch)?.lines().filter_map(file).collect();
    (!files.is_empty()).then(|| files.join(", "))
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Keeps both ends, since that of a path is its file's name.
fn clipped(text: String) -> String {
    if text.len() <= MAX_VALUE_BYTES {
        return text;
    }
    let head = &text[..text.floor_char_boundary(MAX_VALUE_BYTES / 2)];
    format!("{head}…{}", &text[text.ceil_char_boundary(text.len() - MAX_VALUE_BYTES / 2)..])
}
