//! Which arguments of a call hold paths, commands, addresses and patches.

use std::fmt;

use serde_json::{Map, Value};

use super::names::{self, Holds, Vague};
use crate::ToolSpec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Path,
    Command,
    #[cfg(feature = "hosts")]
    Host,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Path => "path",
            Self::Command => "command",
            #[cfg(feature = "hosts")]
            Self::Host => "host",
        })
    }
}

/// The arguments that a rule looks at.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Names {
    usual: bool,
    given: Vec<String>,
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
        for name in &other.given {
            if !self.is_given(name) {
                self.given.push(name.clone());
            }
        }
    }

    pub(super) fn has_usual(&self) -> bool {
        self.usual
    }

    pub(super) fn holds(&self, kind: Kind, name: &str) -> Option<Holds> {
        if self.is_given(name) {
            return Some(Holds::Surely);
        }
        self.usual.then(|| names::usual(kind, name)).flatten()
    }

    /// How the name of a path argument may mislead, unless a rule gave it.
    pub(super) fn vagueness(&self, name: &str) -> Option<Vague> {
        names::vagueness(name).filter(|_| !self.is_given(name))
    }

    pub(super) fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|given| given.eq_ignore_ascii_case(name))
    }

    /// The arguments at any depth of `input`, which the call has bounded.
    pub(super) fn find<'a>(&self, kind: Kind, input: &'a Value) -> Vec<Argument<'a>> {
        let mut found = Vec::new();
        search(input, &|name, _| self.holds(kind, name), &mut found);
        found
    }

    /// The arguments that may hold a patch.
    pub(super) fn find_patches<'a>(
        &self,
        input: &'a Value,
        is_patch_tool: bool,
    ) -> Vec<Argument<'a>> {
        // One header of Codex's format can move or delete a file.
        let is_long_enough =
            |text: &str| text.contains('\n') || text.trim_start().starts_with("*** ");
        let has_lines = |value: &Value| value.as_str().is_some_and(is_long_enough);
        let holds = |name: &str, value: &Value| {
            let may = (has_lines(value)
                || value.as_array().is_some_and(|list| list.iter().any(has_lines)))
                && (self.is_given(name)
                    || (self.usual && (is_patch_tool || names::may_hold_patch(name))));
            may.then_some(Holds::IfText)
        };
        let mut found = Vec::new();
        search(input, &holds, &mut found);
        found
    }

    /// Whether the tool may take one of these arguments.
    pub(super) fn may_be_declared(&self, kind: Kind, tool: &ToolSpec) -> bool {
        may_declare(tool, &|name| self.holds(kind, name).is_some())
    }
}

fn search<'a>(
    value: &'a Value,
    wanted: &dyn Fn(&str, &Value) -> Option<Holds>,
    found: &mut Vec<Argument<'a>>,
) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| search(item, wanted, found)),
        Value::Object(siblings) => {
            for (name, value) in siblings {
                let holds = wanted(name, value);
                found.extend(holds.map(|holds| Argument { name, value, holds, siblings }));
                search(value, wanted, found);
            }
        }
        _ => {}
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
