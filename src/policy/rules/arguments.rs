//! Which arguments of a call hold paths and commands.

use std::fmt;

use serde_json::{Map, Value};

use crate::spec::ToolSpec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Path,
    Command,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Path => "path",
            Self::Command => "command",
        })
    }
}

/// The arguments that a rule looks at.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Names {
    usual: bool,
    given: Vec<String>,
}

/// How much a name tells about its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    /// Anything but text is a fault.
    Surely,
    /// As `Surely`, but it may also hold objects with such arguments: `files: [{path, content}]`.
    OrDescribes,
    /// Only if it is text: `to`, `max_files`.
    IfText,
}

/// An argument that a rule looks at.
pub(super) struct Argument<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a Value,
    pub(super) holds: Holds,
    pub(super) siblings: &'a Map<String, Value>,
}

impl Names {
    pub(super) const USUAL: Self = Self { usual: true, given: Vec::new() };

    pub(super) fn new(given: Option<Vec<String>>) -> Self {
        given.map_or(Self::USUAL, |given| Self { usual: false, given })
    }

    pub(super) fn include(&mut self, other: &Self) {
        self.usual |= other.usual;
        self.given.extend_from_slice(&other.given);
    }

    pub(super) fn holds(&self, kind: Kind, name: &str) -> Option<Holds> {
        if self.given.iter().any(|given| given.eq_ignore_ascii_case(name)) {
            return Some(Holds::Surely);
        }
        self.usual.then(|| usual(kind, name)).flatten()
    }

    /// The arguments at any depth of `input`, which the call has bounded.
    pub(super) fn find<'a>(&self, kind: Kind, input: &'a Value) -> Vec<Argument<'a>> {
        let mut found = Vec::new();
        self.search(kind, input, &mut found);
        found
    }

    fn search<'a>(&self, kind: Kind, value: &'a Value, found: &mut Vec<Argument<'a>>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.search(kind, item, found)),
            Value::Object(siblings) => {
                for (name, value) in siblings {
                    let holds = self.holds(kind, name);
                    found.extend(holds.map(|holds| Argument { name, value, holds, siblings }));
                    self.search(kind, value, found);
                }
            }
            _ => {}
        }
    }

    /// Whether the tool may take one of these arguments.
    pub(super) fn may_be_declared(&self, kind: Kind, tool: &ToolSpec) -> bool {
        may_declare(tool, &|name| self.holds(kind, name).is_some())
    }
}

/// False if the tool's schema lists its arguments, and none of them is `wanted`.
pub(super) fn may_declare(tool: &ToolSpec, wanted: &dyn Fn(&str) -> bool) -> bool {
    fn declares(schema: &Value, wanted: &dyn Fn(&str) -> bool) -> bool {
        match schema {
            Value::Array(items) => items.iter().any(|item| declares(item, wanted)),
            Value::Object(keywords) => {
                let mut names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
                names.any(|name| wanted(name))
                    || keywords.values().any(|inner| declares(inner, wanted))
            }
            _ => false,
        }
    }
    let schema = tool.input_schema().filter(|schema| schema.get("properties").is_some());
    schema.is_none_or(|schema| declares(schema, wanted))
}

fn usual(kind: Kind, name: &str) -> Option<Holds> {
    let words = words(name);
    let words: Vec<_> = words.iter().map(|word| word.strip_suffix('s').unwrap_or(word)).collect();
    match (kind, &*words) {
        (
            Kind::Command,
            [.., "command" | "cmd" | "cmdline" | "commandline" | "argv"]
            | [.., "command" | "cmd", "line"],
        ) => Some(if words.len() == 1 { Holds::Surely } else { Holds::IfText }),
        (Kind::Command, _) => None,
        (_, [.., "path" | "filepath" | "pathname" | "filename"] | ["file", "name"]) => {
            Some(Holds::Surely)
        }
        (
            _,
            ["file" | "dir" | "directory" | "directorie" | "folder" | "cwd" | "workdir"]
            | ["source" | "src" | "destination" | "dest" | "dst"],
        ) => Some(Holds::OrDescribes),
        (
            _,
            [.., "file" | "dir" | "directory" | "directorie" | "folder"]
            | [.., "file" | "dir" | "directory" | "folder", "name"]
            | ["path", ..]
            | ["from" | "to" | "target"],
        ) => Some(Holds::IfText),
        _ => None,
    }
}

/// Whether a call takes whole folders along, to judge by the name of its tool.
pub(super) fn is_moving_tool(name: &str) -> bool {
    const VERBS: [&str; 6] = ["move", "rename", "copy", "delete", "trash", "rmdir"];
    let is_verb = |word: &String| {
        matches!(&**word, "mv" | "cp" | "rm" | "remove")
            || VERBS.iter().any(|verb| word.starts_with(verb))
    };
    words(name).iter().any(is_verb)
}

/// The same, by the name of an argument.
pub(super) fn is_moved_argument(name: &str) -> bool {
    words(name)
        .first()
        .is_some_and(|word| matches!(&**word, "source" | "sources" | "src" | "from" | "old"))
}

/// The words of `filePath`, `file_path` or `file-path`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 2);
    let mut after_lower = false;
    for c in name.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.push(c.to_ascii_lowercase());
    }
    spaced
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}
