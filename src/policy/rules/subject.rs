//! What rules see of one input. Paths are resolved and commands parsed once, and only on demand.

use std::path::Path;
use std::ptr;

use serde_json::Value;

use super::Fit;
use super::arguments::{Argument, Kind, Names, may_declare};
use super::names::{self, Holds, Vague};
use super::path::{Folders, PathPattern, Target, is_url, local_file};
use super::shell::{Line, MAX_BYTES};
use crate::ToolCall;

/// How many paths of one call are looked up.
const MAX_PATHS: usize = 1000;

/// From how many folders beside it one path is counted.
const MAX_BASES: usize = 4;

/// What may hold further arguments of a command, as in `{"command": "git", "args": ["push"]}`.
const LISTS: [&str; 3] = ["args", "arguments", "argv"];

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
    /// Why no allow rule covers them, though nothing is hidden from a deny rule.
    pub(super) unplaced: Option<&'static str>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(call: &'a ToolCall, input: &'a Value, folders: &'a Folders) -> Self {
        Self { call, input, folders, paths: Vec::new(), lines: Vec::new() }
    }

    /// Whether the call has such an argument, other than the folder in which a command runs.
    pub(super) fn has(&self, kind: Kind) -> bool {
        match kind {
            Kind::Command => !Names::USUAL.find(kind, self.input).is_empty(),
            Kind::Path => {
                let arguments = path_arguments(self.input, self.folders, &Names::USUAL);
                arguments.iter().any(|one| !names::is_working_folder(one.name))
            }
        }
    }

    pub(super) fn paths(&mut self, names: &Names) -> &Paths<'a> {
        cached(&mut self.paths, names, || resolve(self.call, self.input, self.folders, names))
    }

    pub(super) fn line(&mut self, names: &Names) -> &Line {
        cached(&mut self.lines, names, || {
            let (mut line, mut size) = (Line::default(), 0);
            for argument in names.find(Kind::Command, self.input) {
                let list = LISTS.iter().find_map(|name| argument.siblings.get(*name));
                let list = list.filter(|list| !list.is_null() && !ptr::eq(*list, argument.value));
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
                if readings.any(|list| add_command(&mut line, &argument, list, names).is_none()) {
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

/// Leaves out the `output` that is a format and the `url` of a web page.
fn path_arguments<'a>(input: &'a Value, folders: &Folders, names: &Names) -> Vec<Argument<'a>> {
    let mut arguments = names.find(Kind::Path, input);
    arguments.retain(|one| match names.vagueness(one.name) {
        None | Some(Vague::End) => true,
        Some(Vague::Loose) => any_text(one.value, &|text| folders.looks_like_path(text)),
        Some(Vague::Address) => any_text(one.value, &|text| local_file(text.trim()).is_some()),
    });
    arguments
}

fn resolve<'a>(call: &ToolCall, input: &'a Value, folders: &Folders, names: &Names) -> Paths<'a> {
    let arguments = path_arguments(input, folders, names);
    let moves = names::is_moving_tool(call.name())
        || names::is_moving_tool(call.original_name())
        || (arguments.len() > 1 && arguments.iter().any(|one| names::is_moved_argument(one.name)));
    let bases: Vec<_> = arguments.iter().filter(|one| names::is_base_folder(one.name)).collect();
    let mut paths = Paths::default();
    for argument in &arguments {
        paths.add(argument, argument.value, names, &|text| {
            let mut target = folders.target(text, moves);
            // The tool may count the path from the root, or from a folder that the call names.
            let near = bases.iter().filter(|base| is_near(input, base, argument));
            let mut near = near.filter_map(|base| base.value.as_str());
            for base in near.by_ref().take(MAX_BASES).filter(|_| !text.starts_with('~')) {
                folders.read(&Path::new(base).join(text).to_string_lossy(), &mut target);
            }
            if near.next().is_some() {
                target.doubt = Some("a path may count from more than 4 folders");
            }
            target
        });
    }
    paths
}

/// Whether `base` is another argument, beside this one or at the top of the input.
fn is_near(input: &Value, base: &Argument<'_>, argument: &Argument<'_>) -> bool {
    let mut objects = input.as_object().into_iter().chain([argument.siblings]);
    !ptr::eq(base.value, argument.value) && objects.any(|object| ptr::eq(object, base.siblings))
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
            (Value::String(text), _) => {
                self.unplaced = self.unplaced.or(is_url(text).then_some("a path is a URL"));
                self.targets.push((argument.name, look_up(text)));
            }
            (Value::Array(items), _) => {
                items.iter().for_each(|item| self.add(argument, item, names, look_up));
            }
            (_, Holds::IfText) => {}
            (Value::Bool(_), Holds::OrSwitch) => self.unplaced = Some("a path is not text"),
            (Value::Null, _) => self.unplaced = Some("a path is null"),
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

fn any_text(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        other => other.as_str().is_some_and(test),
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
fn add_command(
    line: &mut Line,
    argument: &Argument<'_>,
    list: Option<&Value>,
    names: &Names,
) -> Option<()> {
    let has_command =
        |step: &Value| step.is_object() && !names.find(Kind::Command, step).is_empty();
    match (argument.value, list) {
        (Value::String(script), None) => line.add_script(script),
        (Value::String(script), Some(Value::String(more))) => {
            line.add_script(&format!("{script} {more}"));
        }
        (Value::String(script), Some(list)) => {
            line.add_script(&format!("{script} {}", shlex::try_join(texts(list)?).ok()?));
        }
        // The commands of `commands: [{command, timeout}]` are found by their own names.
        (Value::Array(steps), None) if !steps.is_empty() && steps.iter().all(has_command) => {}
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
