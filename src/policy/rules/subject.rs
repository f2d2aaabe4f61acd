//! What rules see of one input. Paths are resolved and commands parsed once, and only on demand.

use serde_json::Value;

use super::Fit;
use super::arguments::{
    Argument, Holds, Kind, Names, is_moved_argument, is_moving_tool, may_declare,
};
use super::path::{Folders, PathPattern, Target};
use super::shell::{Line, MAX_BYTES};
use crate::call::ToolCall;

/// How many paths of one call are looked up.
const MAX_PATHS: usize = 1000;

/// What may hold further arguments of a command, as in `{"command": "git", "args": ["push"]}`.
const LISTS: [&str; 2] = ["args", "arguments"];

pub(super) struct Subject<'a> {
    pub(super) call: &'a ToolCall,
    input: &'a Value,
    folders: &'a Folders,
    paths: Vec<(Names, Paths<'a>)>,
    lines: Vec<(Names, Line)>,
}

/// The paths in some arguments.
#[derive(Default)]
pub(super) struct Paths<'a> {
    /// Each with the name of its argument.
    pub(super) targets: Vec<(&'a str, Target)>,
    /// Why there may be more.
    pub(super) doubt: Option<&'static str>,
    /// An argument is `null`, so the tool chooses the path.
    pub(super) has_null: bool,
}

impl<'a> Subject<'a> {
    pub(super) fn new(call: &'a ToolCall, input: &'a Value, folders: &'a Folders) -> Self {
        Self { call, input, folders, paths: Vec::new(), lines: Vec::new() }
    }

    pub(super) fn has(&self, kind: Kind) -> bool {
        !Names::USUAL.find(kind, self.input).is_empty()
    }

    pub(super) fn paths(&mut self, names: &Names) -> &Paths<'a> {
        cached(&mut self.paths, names, || {
            let arguments = names.find(Kind::Path, self.input);
            let moves = is_moving_tool(self.call.name())
                || is_moving_tool(self.call.original_name())
                || (arguments.len() > 1 && arguments.iter().any(|one| is_moved_argument(one.name)));
            let mut paths = Paths::default();
            for argument in &arguments {
                paths
                    .add(argument, argument.value, names, &|text| self.folders.target(text, moves));
            }
            paths
        })
    }

    pub(super) fn line(&mut self, names: &Names) -> &Line {
        cached(&mut self.lines, names, || {
            let (mut line, mut size) = (Line::default(), 0);
            for argument in names.find(Kind::Command, self.input) {
                let list = LISTS.iter().find_map(|name| argument.siblings.get(*name));
                let list =
                    list.filter(|list| !list.is_null() && !std::ptr::eq(*list, argument.value));
                size += text_size(argument.value) + list.map_or(0, text_size);
                if size > MAX_BYTES {
                    line.note_doubt("the command line is longer than 128 KiB");
                    break;
                }
                // The tool may ignore the list, so the command must pass without it too.
                let stands_alone = list.is_some()
                    && (argument
                        .value
                        .as_str()
                        .is_none_or(|text| text.contains(char::is_whitespace))
                        || self
                            .call
                            .spec()
                            .is_some_and(|tool| !may_declare(tool, &|name| LISTS.contains(&name))));
                let mut readings = stands_alone.then_some(None).into_iter().chain([list]);
                if readings.any(|list| add_command(&mut line, &argument, list).is_none()) {
                    line.note_doubt("the command is not text");
                }
            }
            line
        })
    }
}

fn cached<'c, T>(cache: &'c mut Vec<(Names, T)>, names: &Names, make: impl FnOnce() -> T) -> &'c T {
    let at = cache.iter().position(|(known, _)| known == names).unwrap_or_else(|| {
        cache.push((names.clone(), make()));
        cache.len() - 1
    });
    &cache[at].1
}

impl<'a> Paths<'a> {
    fn add(
        &mut self,
        argument: &Argument<'a>,
        value: &Value,
        names: &Names,
        look_up: &impl Fn(&str) -> Target,
    ) {
        match (value, argument.holds) {
            (Value::String(_), _) if self.targets.len() == MAX_PATHS => {
                self.doubt = Some("the call has more than 1000 paths");
            }
            (Value::String(text), _) => self.targets.push((argument.name, look_up(text))),
            (Value::Array(items), _) => {
                items.iter().for_each(|item| self.add(argument, item, names, look_up));
            }
            (_, Holds::IfText) => {}
            (Value::Null, _) => self.has_null = true,
            (Value::Object(fields), Holds::OrDescribes)
                if fields.keys().any(|name| names.holds(Kind::Path, name).is_some()) => {}
            _ => self.doubt = Some("a path is not text"),
        }
    }

    /// Whether any path matches the pattern of a deny or ask rule.
    pub(super) fn find(&self, pattern: &PathPattern) -> Fit {
        let fits = self.targets.iter().map(|(_, target)| pattern.catches(target));
        fits.chain(self.doubt.map(Fit::Unknown)).max().unwrap_or(Fit::No)
    }
}

fn text_size(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|item| text_size(item) + 1).sum(),
        other => other.as_str().map_or(0, str::len),
    }
}

fn texts(list: &Value) -> Option<Vec<&str>> {
    list.as_array()?.iter().map(Value::as_str).collect()
}

/// `None` if any of it is not text.
fn add_command(line: &mut Line, argument: &Argument<'_>, list: Option<&Value>) -> Option<()> {
    match (argument.value, list) {
        (Value::String(script), None) => line.add_script(script),
        (Value::String(script), Some(Value::String(more))) => {
            line.add_script(&format!("{script} {more}"));
        }
        (Value::String(script), Some(list)) => {
            line.add_script(&format!("{script} {}", shlex::try_join(texts(list)?).ok()?));
        }
        (Value::Array(_), _) => {
            let words = texts(argument.value)?;
            let are_lines = argument.name.ends_with('s') && argument.name != "args"
                || words.first().is_some_and(|first| first.contains(char::is_whitespace));
            if are_lines {
                words.into_iter().for_each(|script| line.add_script(script));
            } else {
                line.add_argv(words.into_iter().chain(list.map_or(Some(Vec::new()), texts)?));
            }
        }
        (Value::Null, _) => {}
        _ if argument.holds == Holds::IfText => {}
        _ => return None,
    }
    Some(())
}
