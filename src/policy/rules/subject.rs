//! What rules see of one input. Paths are resolved and commands parsed once, and only on demand.

use std::ptr;

use serde_json::Value;
use tower_tool_bash::{Line, OTHER_SHELL, is_other_shell};

use super::arguments::{Argument, Kind, Names, may_declare};
use super::compiled::Compiled;
use super::content::Content;
#[cfg(feature = "hosts")]
use super::host::Hosts;
use super::names::{self, Holds};
use super::patch;
use super::path::{Folders, Lookup, Paths, path_arguments};
use super::shell::MAX_BYTES;
#[cfg(feature = "cel")]
use super::when::{Condition, Variables};
use crate::ToolCall;

/// What may hold further arguments of a command, as in `{"command": "git", "args": ["push"]}`.
pub(super) const LISTS: [&str; 3] = ["args", "arguments", "argv"];

/// What may hold the variables of a command.
const ENVIRONMENTS: [&str; 4] = ["env", "environment", "env_vars", "envVars"];

pub(super) struct Subject<'a> {
    pub(super) call: &'a ToolCall,
    input: &'a Value,
    folders: &'a Folders,
    /// The arguments in whose commands paths and hosts are looked for.
    command_names: Names,
    paths: Cache<Paths<'a>>,
    lines: Cache<Line>,
    #[cfg(feature = "hosts")]
    hosts: Cache<Hosts<'a>>,
    #[cfg(feature = "cel")]
    variables: Option<Variables>,
}

/// By the arguments that were read, and whether shell commands were read too.
type Cache<T> = Vec<(Names, bool, T)>;

impl<'a> Subject<'a> {
    pub(super) fn new(call: &'a ToolCall, input: &'a Value, folders: &'a Folders) -> Self {
        Self {
            call,
            input,
            folders,
            command_names: Names::USUAL,
            paths: Vec::new(),
            lines: Vec::new(),
            #[cfg(feature = "hosts")]
            hosts: Vec::new(),
            #[cfg(feature = "cel")]
            variables: None,
        }
    }

    /// Takes an argument that a command rule names for a command under the other rules too.
    pub(super) fn with_commands_of(self, rules: &[&Compiled]) -> Self {
        Self { command_names: names_in(rules, Kind::Command), ..self }
    }

    /// The subject in `last` if it reads the call as `rules` would from `folders`, and else a new one
    /// in its place. So levels with one root parse a line and resolve its paths once.
    pub(super) fn shared<'s>(
        last: &'s mut Option<Self>,
        call: &'a ToolCall,
        folders: &'a Folders,
        rules: &[&Compiled],
    ) -> &'s mut Self {
        let command_names = names_in(rules, Kind::Command);
        last.take_if(|last| last.folders != folders || last.command_names != command_names);
        let subject = last.get_or_insert_with(|| Self {
            command_names,
            ..Self::new(call, call.input(), folders)
        });
        // Each set's conditions have their own time limit.
        #[cfg(feature = "cel")]
        {
            subject.variables = None;
        }
        subject
    }

    /// Whether the call has an argument that a rule of another kind, for all tools, must not pass.
    pub(super) fn has(&self, kind: Kind) -> bool {
        match kind {
            Kind::Command => !command_arguments(self.call, self.input, &Names::USUAL).is_empty(),
            Kind::Path => {
                let working = self.folders.working(self.call);
                let lookup = Lookup::new(self.folders, &working);
                let arguments = path_arguments(self.call, self.input, lookup, &Names::USUAL);
                let patches = Names::USUAL.find_patches(self.input, false);
                let has_files = |one: &Argument<'_>| {
                    let is_command = names::usual(Kind::Command, one.name).is_some();
                    !is_command
                        && one.value.as_str().is_none_or(|text| !patch::files(text).is_empty())
                };
                arguments.iter().any(|one| !names::is_working_folder(one.name))
                    || patches.iter().any(has_files)
            }
            // Addresses count only where there are host rules.
            #[cfg(feature = "hosts")]
            Kind::Host => false,
        }
    }

    /// Whether the rule's `when` also holds without the arguments that the tool does not declare. The
    /// tool ignores them, so an invented `dry_run` must not earn a call a pass.
    pub(super) fn holds_as_declared(&self, rule: &Compiled) -> bool {
        let (Some(tool), Some(given)) = (self.call.spec(), self.input.as_object()) else {
            return true;
        };
        let is_declared = |key: &String| may_declare(tool, &|name| name == key);
        if !rule.has_condition() || given.keys().all(is_declared) {
            return true;
        }
        let declared = given.iter().filter(|(key, _)| is_declared(key));
        let input = declared.map(|(key, value)| (key.clone(), value.clone())).collect();
        rule.holds(&mut Subject::new(self.call, &input, self.folders)) == Ok(true)
    }

    pub(super) fn paths(&mut self, names: &Names, in_commands: bool) -> &Paths<'a> {
        let in_commands = in_commands && self.has_line();
        cached(&mut self.paths, names, in_commands, || {
            let working = self.folders.working(self.call);
            let lookup = Lookup::new(self.folders, &working);
            let mut paths = Paths::of(self.call, self.input, lookup, names);
            if in_commands {
                let line = read_line(&mut self.lines, self.call, self.input, &self.command_names);
                paths.add_mentions(&patch::mentions(line), self.input, lookup);
            }
            paths
        })
    }

    #[cfg(feature = "hosts")]
    pub(super) fn hosts(&mut self, names: &Names, in_commands: bool) -> &Hosts<'a> {
        let in_commands = in_commands && self.has_line();
        cached(&mut self.hosts, names, in_commands, || {
            let mut hosts = Hosts::of(self.call.name(), self.input, names);
            if in_commands {
                hosts.add_line(read_line(
                    &mut self.lines,
                    self.call,
                    self.input,
                    &self.command_names,
                ));
            }
            hosts
        })
    }

    #[cfg(feature = "cel")]
    pub(super) fn evaluate(&mut self, condition: &Condition, tool: &str) -> Result<bool, String> {
        let variables = self.variables.get_or_insert_with(Variables::new);
        variables.evaluate(condition, tool, self.call.server(), self.input, self.call.principal())
    }

    pub(super) fn has_content(&self, content: &Content) -> bool {
        content.is_in(self.input)
    }

    /// If not, the rules that look into commands share their paths and hosts with those that do not.
    fn has_line(&mut self) -> bool {
        !read_line(&mut self.lines, self.call, self.input, &self.command_names).is_absent()
    }

    pub(super) fn line(&mut self, names: &Names) -> &Line {
        read_line(&mut self.lines, self.call, self.input, names)
    }
}

/// Leaves out the `command` of `apply_patch`, which no shell reads.
fn command_arguments<'a>(call: &ToolCall, input: &'a Value, names: &Names) -> Vec<Argument<'a>> {
    let is_patch = |text: &str| {
        text.contains('\n') && names::is_patch_tool(call.name()) && !patch::files(text).is_empty()
    };
    let mut arguments = names.find(Kind::Command, input);
    arguments.retain(|one| !one.value.as_str().is_some_and(is_patch));
    arguments
}

fn read_line<'c>(
    cache: &'c mut Cache<Line>,
    call: &ToolCall,
    input: &Value,
    names: &Names,
) -> &'c Line {
    cached(cache, names, false, || command_line(call, input, names))
}

/// All that the usual command arguments of `call` would run.
#[cfg(feature = "flow")]
pub(in crate::policy) fn line_of(call: &ToolCall) -> Line {
    command_line(call, call.input(), &Names::USUAL)
}

/// All that the command arguments of `input` would run.
pub(super) fn command_line(call: &ToolCall, input: &Value, names: &Names) -> Line {
    let (mut line, mut size) = (Line::default(), 0);
    for argument in command_arguments(call, input, names) {
        let list = LISTS.iter().find_map(|name| argument.siblings.get(*name));
        let list = list.filter(|list| !list.is_null() && !ptr::eq(*list, argument.value));
        size += text_size(argument.value) + list.map_or(0, text_size);
        if size > MAX_BYTES {
            line.note_doubt("the command line is longer than 128 KiB");
            break;
        }
        // The tool may ignore the list, so the command must pass without it too.
        let stands_alone = list.is_some()
            && (argument.value.as_str().is_none_or(|text| text.contains(char::is_whitespace))
                || call
                    .spec()
                    .is_some_and(|tool| !may_declare(tool, &|name| LISTS.contains(&name))));
        add_environment(&mut line, &argument);
        let mut readings = stands_alone.then_some(None).into_iter().chain([list]);
        if readings.any(|list| add_command(&mut line, &argument, list, names).is_none()) {
            line.note_doubt("the command is not text");
        }
        // The line is still read as bash, since a plain command means the same in any shell.
        let shell = argument.siblings.get("shell").and_then(Value::as_str);
        if shell.is_some_and(is_other_shell) || names::is_other_shell(call.name()) {
            line.note_doubt(OTHER_SHELL);
        }
        // OpenAI defines this argument. It does what `sudo` would.
        let user = argument.siblings.get("user").and_then(Value::as_str);
        if call.name() == "local_shell" && user.is_some_and(|user| !user.is_empty()) {
            line.note_doubt("the command runs as a user that the call names");
        }
    }
    line
}

/// The usual arguments of this kind, and those that any of the rules names.
pub(super) fn names_in(rules: &[&Compiled], kind: Kind) -> Names {
    let mut names = Names::USUAL;
    for rule in rules.iter().filter(|rule| rule.kind() == Some(kind)) {
        names.include(&rule.names);
    }
    names
}

fn cached<'c, T>(
    cache: &'c mut Cache<T>,
    names: &Names,
    in_commands: bool,
    make: impl FnOnce() -> T,
) -> &'c T {
    let known = cache.iter().position(|known| known.1 == in_commands && known.0 == *names);
    let at = known.unwrap_or_else(|| {
        cache.push((names.clone(), in_commands, make()));
        cache.len() - 1
    });
    &cache[at].2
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

/// A variable can change what a command does, so one in an `env` argument counts as exported.
fn add_environment(line: &mut Line, argument: &Argument<'_>) {
    for variables in ENVIRONMENTS.iter().filter_map(|name| argument.siblings.get(*name)) {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let assignments: Vec<String> = match variables {
            Value::Object(all) => {
                all.iter().map(|(name, value)| format!("{name}={}", text(value))).collect()
            }
            Value::Array(all) => all.iter().map(text).collect(),
            // Without a `=`, it is the name of a stage such as "production".
            other => other
                .as_str()
                .filter(|text| text.contains('='))
                .map(Into::into)
                .into_iter()
                .collect(),
        };
        if assignments.iter().map(String::len).sum::<usize>() > MAX_BYTES {
            line.note_doubt("the command's variables are longer than 128 KiB");
        } else if !assignments.is_empty() {
            line.add_argv(["export"].into_iter().chain(assignments.iter().map(String::as_str)));
        }
    }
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
        (Value::String(script), _) => add_script(line, script, list)?,
        // The commands of `commands: [{command, timeout}]` are found by their own names.
        (Value::Array(steps), None) if !steps.is_empty() && steps.iter().all(has_command) => {}
        (Value::Array(_), _) => add_list(line, argument.name, &texts(argument.value)?, list)?,
        (Value::Null, _) => {}
        _ if argument.holds == Holds::IfText => {}
        _ => return None,
    }
    Some(())
}

fn add_script(line: &mut Line, script: &str, more: Option<&Value>) -> Option<()> {
    match more {
        None => line.add_script(script),
        Some(Value::String(more)) => line.add_script(&format!("{script} {more}")),
        Some(more) => line.add_script(&format!("{script} {}", shlex::try_join(texts(more)?).ok()?)),
    }
    Some(())
}

/// A list holds command lines, or a program and its arguments. Where it may be either, both count.
fn add_list(line: &mut Line, name: &str, items: &[&str], more: Option<&Value>) -> Option<()> {
    let first = items.first().copied().unwrap_or_default();
    let has_space = first.contains(char::is_whitespace);
    let surely_lines = names::holds_lines(name);
    if surely_lines || has_space || (name.ends_with('s') && !LISTS.contains(&name)) {
        items.iter().try_for_each(|script| add_script(line, script, more))?;
    }
    // `cat /../bin/rm` is also a program's path, once there is a folder named `cat `.
    if !surely_lines && (!has_space || first.contains(['/', '\\'])) {
        line.add_argv(items.iter().copied().chain(more.map_or(Some(Vec::new()), texts)?));
    }
    Some(())
}
