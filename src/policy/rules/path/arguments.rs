//! The paths that a call's arguments hold.

use std::cell::Cell;
use std::path::Path;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use serde_json::Value;

use super::super::access::Action;
use super::super::arguments::{Argument, Kind, Names};
use super::super::names::{self, Holds, Vague};
use super::super::{Fit, patch};
use super::filter::Filter;
use super::readings::file_in_address;
use super::tools::Behaviour;
use super::{
    Lookup, MAX_PATH_BYTES, PathException, PathPattern, Target, Usage, is_url, local_file, tidy,
};
use crate::ToolCall;

/// How many paths of one call are looked up.
const MAX_PATHS: usize = 1000;

/// From how many folders beside it one path is counted.
const MAX_BASES: usize = 4;

/// For how many filters of one call the working folder is listed.
pub(super) const MAX_LISTINGS: usize = 32;

/// The paths in some arguments.
#[derive(Default)]
pub(in super::super) struct Paths<'a> {
    pub(in super::super) found: Vec<Found<'a>>,
    /// What may be a path. It can get a call denied, and need not be allowed.
    pub(super) suspected: Vec<Target>,
    /// Why there may be more.
    pub(in super::super) doubt: Option<&'static str>,
    /// What is done with files whose names are unknown, and why they are.
    pub(super) unnamed: Vec<(Action, &'static str)>,
    /// Why no allow rule covers them, though nothing is hidden from a deny rule.
    pub(in super::super) unplaced: Option<&'static str>,
    /// What its targets share as their `listed`.
    pub(super) listed: Arc<AtomicUsize>,
}

pub(in super::super) struct Found<'a> {
    pub(in super::super) argument: &'a str,
    pub(in super::super) in_patch: bool,
    pub(in super::super) target: Target,
}

/// Leaves out the `output` that is a format, the `url` of a web page and the `source` of a script.
pub(in super::super) fn path_arguments<'a>(
    call: &ToolCall,
    input: &'a Value,
    lookup: Lookup<'_>,
    names: &Names,
) -> Vec<Argument<'a>> {
    let mut arguments = names.find(Kind::Path, input);
    let has_one_end =
        arguments.iter().filter(|one| names.vagueness(one.name) == Some(Vague::End)).count() == 1;
    let may_be_code = |name| {
        has_one_end && matches!(name, "source" | "src") && !names::handles_files(call.name())
    };
    arguments.retain(|one| match names.vagueness(one.name) {
        None => true,
        Some(Vague::End) => {
            !one.value.as_str().is_some_and(|text| is_prose(text, may_be_code(one.name)))
        }
        Some(Vague::Loose) => any_text(one.value, &|text| lookup.looks_like_path(text)),
        Some(Vague::Address) => any_text(one.value, &|text| local_file(text.trim()).is_some()),
    });
    arguments
}

/// Whether no file can have this name, or it has several lines where code is likely.
fn is_prose(text: &str, may_be_code: bool) -> bool {
    if may_be_code && text.trim().contains('\n') && !text.contains("/../") {
        return true;
    }
    // A tool may drop `a/..` before it opens a path, so what counts is the rest.
    let rest = tidy(Path::new(text.trim()));
    let rest = rest.to_string_lossy();
    rest.split('/').any(|name| name.len() > 255)
        || (rest.len() > MAX_PATH_BYTES && rest.contains(char::is_whitespace))
}

impl<'a> Paths<'a> {
    pub(in super::super) fn of(
        call: &ToolCall,
        input: &'a Value,
        lookup: Lookup<'_>,
        names: &Names,
    ) -> Self {
        let arguments = path_arguments(call, input, lookup, names);
        let tool = Behaviour::of(call, input, &arguments);
        let bases: Vec<_> =
            arguments.iter().filter(|one| names::is_base_folder(one.name)).collect();
        let look_up = |argument: &Argument<'_>, text: &str, usage| {
            let mut target = lookup.target(text, usage);
            // The tool may count the path from the root, or from a folder that the call names.
            let near = bases.iter().filter(|base| is_near(input, base, argument));
            let mut near = near.filter_map(|base| base.value.as_str());
            for base in near.by_ref().take(MAX_BASES).filter(|_| !text.starts_with('~')) {
                lookup.read(&Path::new(base).join(text).to_string_lossy(), &mut target);
            }
            if near.next().is_some() {
                target.doubt = Some("a path may count from more than 4 folders");
            }
            target
        };
        let mut paths = Self::default();
        let is_patch_tool =
            names::is_patch_tool(call.name()) || names::is_patch_tool(call.original_name());
        let patches = names.find_patches(input, is_patch_tool);
        let mut patched = Vec::new();
        for argument in &patches {
            let in_patch = |text: &str, action| {
                look_up(
                    argument,
                    text,
                    Usage::of(if tool.is_read_only { Action::Read } else { action }),
                )
            };
            if paths.add_patch(argument, is_patch_tool, &in_patch) {
                patched.push(argument.value);
            }
        }
        let is_moved = patched.iter().filter_map(|one| one.as_str()).any(patch::moves_own_file);
        let is_replacement = input["old_string"].as_str().is_some_and(|old| !old.is_empty());
        let listings = Cell::new(0);
        let first_few = || listings.replace(listings.get() + 1) < MAX_LISTINGS;
        for argument in &arguments {
            if !patched.iter().any(|patch| ptr::eq(*patch, argument.value)) {
                let mut usage = tool.usage(argument.name);
                if is_moved && usage.action == Action::Write {
                    usage.action = Action::Move;
                }
                paths.add(argument, argument.value, names, &|text| {
                    let mut target = look_up(argument, text, usage);
                    if text.len() <= MAX_PATH_BYTES {
                        lookup.read_as_agents_do(text, &mut target);
                    }
                    if is_replacement && !lookup.is_remote && first_few() {
                        lookup.read_as_ending(text, &mut target);
                    }
                    if tool.reads() && text.contains(['*', '?', '[', '{']) {
                        add_filter(&mut target, lookup, first_few());
                    }
                    target
                });
            }
        }
        if tool.scans && arguments.is_empty() && names.has_usual() {
            paths.suspect(|| lookup.target(".", tool.usage("path")));
        }
        if let Some(address) = input["uri"].as_str().filter(|_| names.has_usual())
            && names::words(call.name()).iter().any(|word| word == "resource")
            && local_file(address.trim()).is_none()
            && let Some(path) = file_in_address(address)
        {
            paths.suspect(|| lookup.target(&path, Usage::of(Action::Read)));
        }
        let fields = input.as_object().filter(|_| tool.reads() && names.has_usual());
        for (_, value) in fields.into_iter().flatten().filter(|(name, _)| names::is_filter(name)) {
            for text in texts_in(value).into_iter().filter(|text| !text.starts_with('!')) {
                paths.suspect(|| {
                    let mut target = lookup.target(text, Usage::of(Action::Read));
                    add_filter(&mut target, lookup, first_few());
                    target
                });
            }
        }
        paths
    }

    /// False if the argument holds no patch.
    fn add_patch(
        &mut self,
        argument: &Argument<'a>,
        is_patch_tool: bool,
        look_up: &impl Fn(&str, Action) -> Target,
    ) -> bool {
        // Codex applies a patch that its shell tool is given, but the line may run more than that.
        let in_shell = !is_patch_tool && names::usual(Kind::Command, argument.name).is_some();
        let read = if in_shell { patch::files_in_envelope } else { patch::files };
        let texts =
            argument.value.as_array().map_or(std::slice::from_ref(argument.value), Vec::as_slice);
        let files: Vec<_> = texts.iter().filter_map(Value::as_str).flat_map(read).collect();
        for file in &files {
            if file.unlikely || in_shell {
                self.suspect(|| look_up(&file.path, file.action));
            } else {
                self.push(argument.name, true, || look_up(&file.path, file.action));
            }
        }
        !files.is_empty()
    }

    fn add(
        &mut self,
        argument: &Argument<'a>,
        value: &Value,
        names: &Names,
        look_up: &impl Fn(&str) -> Target,
    ) {
        match (value, argument.holds) {
            (Value::String(text), _) => {
                self.unplaced = self.unplaced.or(is_url(text).then_some("a path is a URL"));
                self.push(argument.name, false, || look_up(text));
                self.add_list_in_text(argument, text.trim(), names, look_up);
            }
            (Value::Array(items), _) => {
                items.iter().for_each(|item| self.add(argument, item, names, look_up));
            }
            (_, Holds::IfText) => {}
            // A point on the `path` along which a mouse is dragged.
            (Value::Object(point), _)
                if point.len() == 2 && value["x"].is_number() && value["y"].is_number() => {}
            (Value::Bool(_), Holds::OrSwitch) => self.unplaced = Some("a path is not text"),
            (Value::Null, _) => self.unplaced = Some("a path is null"),
            (Value::Object(fields), Holds::OrDescribes)
                if fields.keys().any(|name| names.holds(Kind::Path, name).is_some()) => {}
            (_, Holds::Surely) | (Value::Bool(_), _) => self.doubt = Some("a path is not text"),
            (Value::Number(_) | Value::Object(_), _) => {
                self.unplaced = Some("a path is not text");
                // The tool may find its path in any field of the record.
                texts_in(value).into_iter().for_each(|text| self.suspect(|| look_up(text)));
            }
        }
    }

    /// Models send lists as strings, and many servers decode them.
    fn add_list_in_text(
        &mut self,
        argument: &Argument<'a>,
        text: &str,
        names: &Names,
        look_up: &impl Fn(&str) -> Target,
    ) {
        if text.starts_with(['[', '{', '"'])
            && let Ok(decoded) = serde_json::from_str::<Value>(text)
        {
            let mut open = vec![&decoded];
            while let Some(value) = open.pop() {
                match value {
                    Value::String(path) => self.push(argument.name, false, || look_up(path)),
                    Value::Array(items) => open.extend(items.iter().rev()),
                    Value::Object(fields) => {
                        let paths = fields
                            .iter()
                            .filter(|(name, _)| names.holds(Kind::Path, name).is_some());
                        open.extend(paths.map(|(_, value)| value));
                    }
                    _ => {}
                }
            }
        } else if argument.name.ends_with('s') || (text.starts_with('[') && text.ends_with(']')) {
            let items = text.trim_matches(['[', ']']).split([',', '\n']);
            items
                .filter(|item| item.len() < text.len())
                .for_each(|item| self.suspect(|| look_up(item)));
        }
    }

    fn push(&mut self, argument: &'a str, in_patch: bool, target: impl FnOnce() -> Target) {
        if self.found.len() == MAX_PATHS {
            self.doubt = Some(TOO_MANY);
        } else {
            let target = Target { listed: self.listed.clone(), ..target() };
            self.found.push(Found { argument, in_patch, target });
        }
    }

    pub(super) fn suspect(&mut self, target: impl FnOnce() -> Target) {
        // A diff has up to three unlikely names for each file.
        if self.suspected.len() == 4 * MAX_PATHS {
            self.doubt = Some(TOO_MANY);
        } else {
            self.suspected.push(Target { listed: self.listed.clone(), ..target() });
        }
    }

    /// Why the call may use files other than these, in whatever way.
    pub(in super::super) fn doubt(&self) -> Option<&'static str> {
        self.doubt.or(self.unnamed.first().map(|(_, why)| *why))
    }

    pub(in super::super) fn targets(&self) -> impl Iterator<Item = &Target> {
        self.found.iter().map(|found| &found.target).chain(&self.suspected)
    }

    /// Whether any path matches the pattern of a deny or ask rule.
    pub(in super::super) fn find(&self, pattern: &PathPattern, except: &[PathException]) -> Fit {
        let fits = self.targets().map(|target| pattern.catches(target, except));
        let unnamed = self.unnamed.iter().filter(|(action, _)| action.is_caught_by(pattern.access));
        let doubts = self.doubt.into_iter().chain(unnamed.map(|(_, why)| *why));
        fits.chain(doubts.map(Fit::Unknown)).max().unwrap_or(Fit::No)
    }
}

const TOO_MANY: &str = "the call has more than 1000 paths";

/// Whether `base` is another argument, beside this one or at the top of the input.
fn is_near(input: &Value, base: &Argument<'_>, argument: &Argument<'_>) -> bool {
    let mut objects = input.as_object().into_iter().chain([argument.siblings]);
    !ptr::eq(base.value, argument.value) && objects.any(|object| ptr::eq(object, base.siblings))
}

pub(super) fn add_filter(target: &mut Target, lookup: Lookup<'_>, is_within_limit: bool) {
    if is_within_limit {
        target.filter = Filter::new(&target.text, lookup);
    } else {
        target.doubt = Some("a search has more than 32 filters");
    }
}

/// The texts at any depth that are short enough to be a path.
fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) if !is_prose(text, true) && text.len() <= MAX_PATH_BYTES => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

fn any_text(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_text(item, test)),
        other => other.as_str().is_some_and(test),
    }
}
