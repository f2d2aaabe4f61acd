//! A call's input as a person reads it: every part of it, and nothing out of sight.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;
use serde_json::{Map, Value};
use tower_tool::Printable;

use super::counted;
use crate::serve::Text;

const COMMANDS: [&str; 2] = ["command", "cmd"];

/// The fields that say most about a call, in the order in which they are read.
const LEADING: [&str; 8] =
    ["command", "cmd", "file_path", "path", "url", "query", "old_string", "new_string"];

/// Below this level a value is shown as JSON, since a phone has no room to indent further.
const MAX_DEPTH: usize = 5;

pub fn show(input: &Value) -> Markup {
    html! { div.input { (value(input, 0, false)) } }
}

/// The start of the input's main field, or else of all its fields.
pub fn summary(input: &Value) -> String {
    const LENGTH: usize = 120;
    if let Some(patch) = input["patch"].as_str() {
        let headers = patch.lines().filter_map(|line| line.strip_prefix("*** "));
        let files = Vec::from_iter(headers.filter(|header| header.contains(": ")));
        return start_of(&if files.is_empty() { patch.into() } else { files.join(", ") }, LENGTH);
    }
    if let Some(text) = LEADING.iter().find_map(|name| input[name].as_str()) {
        return start_of(text, LENGTH);
    }
    let entry = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("{name}: {}", start_of(text, LENGTH)),
        Value::Object(_) | Value::Array(_) => format!("{name}: …"),
        other => format!("{name}: {other}"),
    };
    let fields = input.as_object().into_iter().flatten().take(LENGTH);
    start_of(&Vec::from_iter(fields.map(entry)).join(", "), LENGTH)
}

/// At most `length` characters on one line, and an ellipsis if there are more.
pub fn start_of(text: &str, length: usize) -> String {
    let words = text.split_ascii_whitespace().flat_map(|word| [" ", word]).skip(1);
    let mut characters = words.flat_map(str::chars);
    let start: String = characters.by_ref().take(length).collect();
    if characters.next().is_some() { start + "…" } else { start }
}

/// The main fields come first, and long ones last.
pub fn in_order(fields: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut fields = Vec::from_iter(fields);
    fields.sort_by_key(|(name, value)| {
        let rank = LEADING.iter().position(|leading| leading == name).unwrap_or(LEADING.len());
        (rank, value.as_str().is_some_and(|text| text.len() > 200))
    });
    fields
}

fn value(shown: &Value, depth: usize, is_command: bool) -> Markup {
    html! {
        @match shown {
            Value::String(text) if text.is_empty() => span.faint { "empty text" },
            Value::String(text) => (lines(text, is_command)),
            Value::Object(fields) if !fields.is_empty() && depth < MAX_DEPTH => dl {
                @for (name, field) in in_order(fields) {
                    dt {
                        (Text(name))
                        @let count = field.as_str().map_or(0, |text| text.lines().count());
                        @if count > 1 { " (" (count) " lines)" }
                    }
                    dd { (value(field, depth + 1, COMMANDS.contains(&name.as_str()))) }
                }
            },
            Value::Array(items) if !items.is_empty() && depth < MAX_DEPTH => ol {
                @for item in items { li { (value(item, depth + 1, is_command)) } }
            },
            other => code { (marked(&other.to_string())) },
        }
    }
}

/// Each line is a block, so that a line which wraps does not pass for two, and neither its
/// direction nor a pile of accents reaches its neighbours.
fn lines(text: &str, is_command: bool) -> Markup {
    let is_patch = ["*** Begin Patch", "diff ", "--- "].iter().any(|start| text.starts_with(start));
    let mut blocks = Vec::new();
    let mut lines = text.split_terminator('\n').peekable();
    while let Some(line) = lines.next() {
        let is_blank = |line: &&str| line.bytes().all(|byte| matches!(byte, b' ' | b'\t'));
        if !is_blank(&line) || line.len() == text.len() {
            let (is_added, is_removed) =
                (is_patch && line.starts_with('+'), is_patch && line.starts_with('-'));
            blocks.push(
                html! { span.line.added[is_added].removed[is_removed] { (marked(line)) "\n" } },
            );
            continue;
        }
        let count = 1 + std::iter::from_fn(|| lines.next_if(is_blank)).count();
        blocks.push(html! {
            @if count > 2 {
                span.line { mark { (count) " blank lines" } "\n" }
            } @else {
                @for _ in 0..count { span.line { "\n" } }
            }
        });
    }
    html! { pre.command[is_command && !is_patch] { @for block in blocks { (block) } } }
}

/// One line, with a mark in place of each invisible character, each wide gap and any gap at its end.
/// To a shell, a backslash joins two lines only if no space follows it.
fn marked(line: &str) -> Markup {
    static GAP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?<end>[ \t]+$)|[ \t]{9,}").expect("the pattern is valid"));
    /// In columns. Indentation is seldom wider, and a phone's line is not much wider.
    const WIDEST_GAP: usize = 32;

    // A NUL is itself spelled out, so it can set the marks apart.
    let spelled = Printable(line).spell_with(|hidden| match hidden {
        '\t' => hidden.into(),
        _ => format!("\0U+{:04X}\0", u32::from(hidden)),
    });
    let spelled = GAP.replace_all(&spelled, |gap: &regex::Captures<'_>| {
        let (is_at_end, gap) = (gap.name("end").is_some(), &gap[0]);
        match gap.matches('\t').count() {
            tabs if !is_at_end && gap.len() + 3 * tabs <= WIDEST_GAP => gap.to_owned(),
            0 => format!("\0{}\0", counted(gap.len() as u64, "space")),
            tabs if tabs == gap.len() => format!("\0{}\0", counted(tabs as u64, "tab")),
            _ => format!("\0{} spaces and tabs\0", gap.len()),
        }
    });
    html! {
        @for (at, piece) in spelled.split('\0').enumerate() {
            @if at % 2 == 0 { (piece) } @else { mark { (piece) } }
        }
    }
}
