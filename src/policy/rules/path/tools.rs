//! What a tool does with its paths, where its name and its arguments make that plain.

use serde_json::Value;

use super::super::Aliases;
use super::super::access::Action;
use super::super::arguments::Argument;
use super::super::names::{self, words};
use super::{Reach, Usage};
use crate::{ToolCall, ToolSpec};

/// An extension for the record of a call, which has no [`ToolSpec`] to say so.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "journal"), allow(dead_code, reason = "only a record needs it"))]
pub(in super::super) struct DeclaredReadOnly;

/// They say that a tool is about files.
const NOUNS: [&str; 8] =
    ["file", "dir", "directory", "directorie", "folder", "path", "fs", "notebook"];

/// They change nothing of what a tool does with its files.
const FILLERS: &str = "text media multiple many multi info content metadata with size or and to \
    in str block apply based tool local recursive recursively";

/// The arguments by which one tool offers several operations.
const SELECTORS: [&str; 4] = ["command", "action", "operation", "op"];

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Read,
    Write,
    Delete,
    Move,
    Copy,
}

/// What the tool of one call does.
pub(super) struct Behaviour {
    /// `None` if it may do anything.
    verb: Option<Verb>,
    pub(super) is_read_only: bool,
    /// Whether it may take along what is in a folder.
    moves: bool,
    /// Whether it searches the text of all files in a folder.
    pub(super) scans: bool,
    /// Whether it has a path other than a folder to count from.
    has_operand: bool,
    runs_command: bool,
}

impl Behaviour {
    pub(super) fn of(call: &ToolCall, input: &Value, arguments: &[Argument<'_>]) -> Self {
        let is_read_only = call.spec().is_some_and(ToolSpec::is_read_only)
            || call.extension::<DeclaredReadOnly>().is_some();
        let verb = verb_of_call(call.name(), input).filter(|verb| {
            call.name() == call.original_name()
                || verb_of_call(call.original_name(), input) == Some(*verb)
        });
        let mut keys = input.as_object().into_iter().flat_map(|fields| fields.keys());
        let aliases = call.extension::<Aliases>().into_iter().flat_map(Aliases::tools);
        let verb = if is_read_only { Some(Verb::Read) } else { verb };
        Self {
            verb,
            scans: verb == Some(Verb::Read)
                && [call.name(), call.original_name()].into_iter().chain(aliases).any(is_grep),
            is_read_only,
            moves: names::is_moving_tool(call.name())
                || names::is_moving_tool(call.original_name())
                || (arguments.len() > 1
                    && arguments.iter().any(|one| names::is_moved_argument(one.name))),
            has_operand: arguments.iter().any(|one| !names::is_base_folder(one.name)),
            runs_command: !arguments.is_empty() && keys.any(|key| names::is_command(key)),
        }
    }

    pub(super) fn reads(&self) -> bool {
        self.verb == Some(Verb::Read)
    }

    pub(super) fn usage(&self, argument: &str) -> Usage {
        let is_only_a_start = match self.verb {
            Some(_) => self.has_operand && names::is_base_folder(argument),
            None => self.runs_command && names::is_working_folder(argument),
        };
        if is_only_a_start {
            return Usage::of(Action::Read);
        }
        let action = match self.verb {
            _ if self.is_read_only => Action::Read,
            None => Action::Any,
            Some(Verb::Read) if is_destination(argument) => Action::Any,
            Some(Verb::Write) if is_origin(argument) => Action::Any,
            Some(Verb::Move | Verb::Copy) if is_destination(argument) => Action::Write,
            Some(Verb::Read) => Action::Read,
            Some(Verb::Write) => Action::Write,
            Some(Verb::Delete) => Action::Delete,
            Some(Verb::Move) => Action::Move,
            Some(Verb::Copy) if is_origin(argument) => Action::Read,
            // The `path` of a copy may be either end.
            Some(Verb::Copy) => Action::Any,
        };
        let reach = match action {
            _ if self.moves || action.removes() => Reach::Tree,
            Action::Read if self.scans => Reach::Scan,
            _ => Reach::Path,
        };
        Usage { reach, ..Usage::of(action) }
    }
}

/// Whether the tool's name says what it does with its paths.
#[cfg(feature = "journal")]
pub(in super::super) fn has_plain_name(call: &ToolCall) -> bool {
    verb_of_call(call.name(), call.input()).is_some()
}

fn verb_of_call(tool: &str, input: &Value) -> Option<Verb> {
    // A client may put the server's name in front.
    let tool = tool.rsplit("__").next().unwrap_or(tool);
    let selected = SELECTORS.iter().find_map(|name| input.get(name)?.as_str());
    let selected = selected.and_then(verb_of_name);
    if matches!(tool, "str_replace_editor" | "str_replace_based_edit_tool" | "text_editor") {
        return selected;
    }
    // As in OpenAI's Responses. Every rule against writing is against deleting too.
    if tool == "apply_patch" && input["type"] == "delete_file" {
        return Some(Verb::Delete);
    }
    // The tool may ignore the argument, so it can only add doubt.
    verb_of_name(tool).filter(|verb| selected.is_none_or(|selected| selected == *verb))
}

/// `None` unless all of the name is understood, since `create_gist` reads the file that it is given.
fn verb_of_name(name: &str) -> Option<Verb> {
    let words = words(name);
    let singular = |at: usize| words[at].strip_suffix('s').unwrap_or(&words[at]);
    let is_noun = |at: usize| NOUNS.contains(&singular(at)) || words[at] == "fs";
    let is_plain =
        |at: usize| is_noun(at) || FILLERS.split_whitespace().any(|word| word == singular(at));
    let (first, found) = words.iter().enumerate().find_map(|(at, word)| Some((at, verb(word)?)))?;
    // One word in front may name the server, as in `github_get_file_contents`.
    let has_prefix = first == 1 && (first..words.len()).any(is_noun);
    let mut rest = usize::from(has_prefix)..words.len();
    rest.all(|at| verb(&words[at]).map_or_else(|| is_plain(at), |other| other == found))
        .then_some(found)
}

fn verb(word: &str) -> Option<Verb> {
    Some(match word {
        "read" | "view" | "cat" | "head" | "tail" | "get" | "list" | "ls" | "tree" | "stat"
        | "search" | "grep" | "glob" | "find" => Verb::Read,
        "write" | "edit" | "create" | "append" | "insert" | "replace" | "update" | "modify"
        | "save" | "mkdir" | "touch" | "patch" => Verb::Write,
        "delete" | "remove" | "rm" | "rmdir" | "rmtree" | "unlink" | "trash" => Verb::Delete,
        "move" | "rename" | "mv" => Verb::Move,
        "copy" | "cp" => Verb::Copy,
        _ => return None,
    })
}

/// A plain `search_files` looks only at names.
fn is_grep(tool: &str) -> bool {
    let words = words(tool);
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    has("grep") || has("rg") || has("ripgrep") || (has("search") && has("content"))
}

fn is_origin(argument: &str) -> bool {
    names::is_moved_argument(argument)
        || words(argument).iter().any(|word| matches!(&**word, "input" | "infile" | "template"))
}

fn is_destination(argument: &str) -> bool {
    let words = words(argument);
    let says_so = |word: &str| {
        matches!(word, "destination" | "dest" | "dst" | "to" | "new" | "save")
            || word.starts_with("out")
    };
    // `target_file` is what some editors call the one file that they read.
    words.first().is_some_and(|word| says_so(word) || (word == "target" && words.len() == 1))
        || matches!(argument, "target_path" | "targetPath" | "target_dir" | "targetDir")
}
