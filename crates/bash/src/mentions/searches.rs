//! The files that a search selects below its operands, as with `rg -g` and `find -name`.

use std::collections::HashSet;

use super::arguments::MAX_FOLDERS;
use super::{Form, Mentions, Use};
use crate::command::Command;
use crate::effects::{Argument, Effect, Kind, Role};
use crate::line::Line;
use crate::programs::is_listed;

/// With only these options, a search still selects all files of some kind or depth.
const WIDE_TESTS: &str = "-type -xtype -maxdepth -mindepth -printf --type --max-depth --min-depth";

/// Archivers and backup tools that the table does not describe. They read the folders that they get.
const ARCHIVERS: &str =
    "7z 7za 7zr 7zz rar jar ditto pax zstd mksquashfs rclone restic borg gsutil";

/// A glob for the names that a simple regular expression matches. A plain dot is taken for a dot.
fn glob_for(regex: &str) -> String {
    let glob = regex.trim_matches(['^', '$']).replace(".*", "*").replace(".+", "*");
    glob.replace('\\', "").replace("**", "*").replace('(', "{").replace('|', ",").replace(')', "}")
}

impl Command {
    /// Whether it prints the names below its operands, and opens none of them.
    pub(super) fn lists_a_tree(&self) -> bool {
        matches!(&*self.name, "find" | "gfind" | "fd" | "fdfind")
    }

    /// Whether it is a `find` that prints every file below its operands.
    pub(super) fn lists_all(&self) -> bool {
        let has_filter = self.invocation().arguments.iter().any(|one| one.role == Role::Filter);
        self.name.ends_with("find") && !has_filter && !self.has_narrow_test()
    }

    /// Whether it searches the working folder, since it is given neither a file nor any input.
    fn searches_here(&self) -> bool {
        let invocation = self.invocation();
        let is_recursive = match &*self.name {
            "rg" => !invocation.has_option("--files"),
            "ag" | "ack" => true,
            name => {
                name.ends_with("grep") && ["-r", "-R"].iter().any(|one| invocation.has_option(one))
            }
        };
        let has_pattern = invocation.arguments.iter().any(|one| one.role == Role::Pattern);
        // grep reads its input only without `-r`.
        let has_input = self.context.is_piped && !self.name.ends_with("grep");
        is_recursive
            && has_pattern
            && !has_input
            && invocation.operands().all(|one| one.role == Role::Pattern)
    }

    /// The globs that select among the files below its operands. One that excludes selects none.
    fn filters(&self, line: &Line) -> Vec<String> {
        let arguments = &self.invocation().arguments;
        let negations = arguments.iter().filter(|one| one.is_option("!"));
        let negated: HashSet<_> = negations.map(|one| one.at + 1).collect();
        let skips = |pair: &&[Argument]| pair[0].is_option("-prune") && pair[1].is_option("-o");
        let skipped_before = arguments.windows(2).rfind(skips).map_or(0, |pair| pair[0].at);
        let selects = |one: &Argument| {
            one.role == Role::Filter && !negated.contains(&one.at) && one.at > skipped_before
        };
        let takes_globs = self.invocation().has_option("--glob");
        let is_partial = |one: &Argument| one.kind == Kind::Operand && !takes_globs;
        let is_whole = |one: &Argument| one.is_option("-regex") || one.is_option("-iregex");
        let mut filters =
            self.texts(line, |one| selects(one) && !is_partial(one) && !is_whole(one));
        let whole = self.texts(line, |one| selects(one) && is_whole(one));
        filters.extend(whole.iter().map(|regex| glob_for(regex)));
        let partial = self.texts(line, |one| selects(one) && is_partial(one));
        for regex in partial.iter().filter(|regex| *regex != ".") {
            let start = if regex.starts_with('^') { "" } else { ".*" };
            let end = if regex.ends_with('$') { "" } else { ".*" };
            filters.push(glob_for(&format!("{start}{regex}{end}")));
        }
        filters.retain(|filter| !filter.starts_with('!'));
        if self.lists_a_tree() {
            filters.retain(|filter| !matches!(&**filter, "*" | "." | ""));
        }
        filters
    }

    /// Whether it selects files by something other than a glob, such as their age.
    fn has_narrow_test(&self) -> bool {
        self.invocation().arguments.iter().any(|one| match one.kind {
            Kind::Option(option) if one.value.is_some() => {
                matches!(one.role, Role::Text | Role::Name) && !is_listed(WIDE_TESTS, option.name())
            }
            _ => false,
        })
    }
}

impl Mentions {
    /// The folders that a command reads whole, though no role in the table says so.
    pub(super) fn add_scanned_folders(&mut self, line: &Line, command: &Command) {
        if command.searches_here() {
            self.add_path(".", Use::sure(Role::Read));
        } else if is_listed(ARCHIVERS, &command.name) {
            for text in
                command.texts(line, |one| one.kind == Kind::Operand && one.role == Role::Any)
            {
                self.add_path(&text, Use::sure(Role::Read));
            }
        }
    }

    /// `passed_on` is what another command does with the names that the search prints.
    pub(super) fn add_selection(&mut self, line: &Line, command: &Command, passed_on: Option<Use>) {
        let invocation = command.invocation();
        let how = match passed_on {
            Some(how) => how,
            None if !command.lists_a_tree() => Use::sure(Role::Read),
            None if invocation.has_option("-delete") => Use::sure(Role::Delete),
            // fd adds the name to its command unless that has a `{}`.
            None if ["--exec", "--exec-batch"].iter().any(|name| invocation.has_option(name))
                && !command.words.iter().any(|word| word.text == "{}") =>
            {
                Use::sure(Role::Any)
            }
            None => return,
        };
        let filters = command.filters(line);
        // An empty file or folder has nothing to show or to lose.
        if filters.is_empty() && (!command.lists_a_tree() || invocation.has_option("-empty")) {
            return;
        }
        let mut folders = command.texts(line, |one| {
            one.kind == Kind::Operand && !matches!(one.role, Role::Pattern | Role::Filter)
        });
        if folders.is_empty() {
            folders.push(".".into());
        }
        if folders.len() > MAX_FOLDERS && filters.len() > 1 {
            self.doubt.get_or_insert("a search has too many folders and filters");
            folders.truncate(MAX_FOLDERS);
        }
        let is_narrow = command.has_narrow_test();
        for folder in &folders {
            for filter in &filters {
                self.add_filter(folder, filter, how);
            }
            match how.role {
                _ if !filters.is_empty() => {}
                Role::Delete | Role::Move if is_narrow => {
                    self.add_filter(folder, "*", Use::possible(how.role));
                }
                Role::Delete | Role::Move => self.add_path(folder, how),
                // As with `grep -r`, going through the whole project names no file in it.
                role if role.effect() == Effect::Reads => {
                    self.add_path(folder, Use { role: Role::Read, ..how })
                }
                role => {
                    self.add_path(folder, how);
                    if folder != "." && role != Role::Any {
                        self.add_filter(folder, "*", Use::possible(role));
                    }
                }
            }
        }
    }

    fn add_filter(&mut self, folder: &str, filter: &str, how: Use) {
        self.insert(filter, &Form::Filter { folder: folder.into() }, how);
        // What it would select at the top stands for all, even if no such file exists.
        let name = filter.trim_start_matches("**/").trim_start_matches("./");
        if name != "*" || folder != "." {
            self.add_path(&format!("{}/{name}", folder.trim_end_matches('/')), how);
        }
    }
}
