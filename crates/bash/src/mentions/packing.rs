//! The folders whose files a command packs, copies or sends, and what it leaves out of them.

use std::borrow::Cow;
use std::iter::successors;

use super::{Form, Mentions, Use};
use crate::command::Command;
use crate::effects::{Argument, Role};
use crate::line::Line;
use crate::programs::is_listed;
use crate::values::Value;
use crate::word::{Expansion, UNKNOWN, Word};

const TAR: &str = "tar gtar bsdtar";

/// Programs whose sources the table does not mark, each with the words after which those come, and
/// whether the last operand is a destination.
const OTHERS: [(&str, &str, bool); 5] = [
    ("7z 7za 7zr 7zz rar", "a u", false),
    ("restic borg", "backup create", false),
    ("jar", "cf cvf cfm cvfm cfe -cf -cvf --create", false),
    ("rclone gsutil gcloud kubectl oc", "copy cp move rsync scp sync", true),
    ("ditto mksquashfs", "ditto mksquashfs", true),
];

/// A command that one of these starts packs another machine's files, or a container's.
const REMOTE: &str = "ssh autossh mosh docker podman nerdctl docker-compose kubectl oc vagrant";

// Each of a command's sources gets a copy of its exclusions. Further or longer ones leave nothing out.
const MAX_WORDS: usize = 1000;
const MAX_EXCLUSIONS: usize = 64;
const MAX_EXCLUSION_BYTES: usize = 255;

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

fn is_near(path: &str) -> bool {
    !path.starts_with(['/', '~']) && !path.contains([':', UNKNOWN]) && !path.contains("..")
}

fn globs(line: &Line, word: &Word) -> Vec<String> {
    let known = line.values(word).into_iter().filter(|value| !value.has_unknown);
    known.map(|value| value.glob).filter(|glob| !glob.contains(UNKNOWN)).collect()
}

impl Command {
    fn has_any_option(&self, spellings: &str) -> bool {
        spellings.split(' ').any(|spelling| self.invocation().has_option(spelling))
    }

    /// The operands that go along with all that is in them.
    fn packed_operands(&self) -> Vec<&Argument> {
        let (invocation, name) = (self.invocation(), &*self.name);
        if let Some((_, verbs, has_destination)) =
            OTHERS.iter().find(|(programs, ..)| is_listed(programs, name))
        {
            let verb = self.words.iter().position(|word| is_listed(verbs, &word.text));
            let after = invocation.operands().filter(|one| verb.is_some_and(|at| one.at > at));
            let mut operands = Vec::from_iter(after);
            operands.truncate(operands.len().saturating_sub(usize::from(*has_destination)));
            return operands;
        }
        let packs = match name {
            _ if is_listed(TAR, name) => self.has_any_option("-c -r -u"),
            "zip" | "cp" | "gcp" | "scp" | "rsync" => {
                self.has_any_option("-r -a") && !self.has_any_option("--files-from")
            }
            _ => is_listed("aws docker podman", name) && self.has_destination(|_| true),
        };
        let is_source = |one: &&Argument| matches!(one.role, Role::Read | Role::Copy | Role::Move);
        invocation.operands().filter(|one| packs && is_source(one)).collect()
    }

    /// Whether it packs folders, or copies them to anywhere but the working folder.
    pub(super) fn packs_away(&self) -> bool {
        !self.packed_operands().is_empty() && !self.has_destination(is_near)
    }

    /// Whether it is a wrapper whose command surely runs in the same folder.
    fn keeps_folder(&self) -> bool {
        let has_no_option = self.words.get(1).is_some_and(|word| !word.text.contains(['-', '=']));
        is_listed("timeout nice ionice nohup sshpass", &self.name)
            || (is_listed("sudo doas", &self.name) && has_no_option)
    }

    /// The words for the folders that it takes, also from `find`, each with the index at which it counts.
    fn sources<'c>(&'c self, before: &'c [Command]) -> Vec<(usize, &'c Word)> {
        let operands = self.packed_operands().into_iter().map(|one| (one.at, &self.words[one.at]));
        let mut words = Vec::from_iter(operands);
        words.retain(|(at, _)| self.name != "jar" || self.words[at - 1].text != "-C");
        let takes_list =
            words.iter().any(|(_, word)| word.expansions.contains(&Expansion::ListItem))
                || (self.invocation().listed_role.is_some()
                    && (is_listed(TAR, &self.name) || is_listed("cpio pax rsync zip", &self.name)));
        if takes_list && self.context.is_piped {
            let feeder =
                before.iter().rev().take(4).find(|one| !is_listed("sort xargs", &one.name));
            if let Some(find) = feeder.filter(|find| find.lists_all()) {
                let folders = find.invocation().operands().map(|one| &find.words[one.at]);
                words.extend(folders.map(|word| (self.words.len(), word)));
            }
        }
        words
    }

    fn has_destination(&self, fits: impl Fn(&str) -> bool) -> bool {
        let all = self.invocation().arguments.iter().filter(|one| one.role == Role::Into);
        all.filter_map(|one| one.text(&self.words)).any(fits)
    }

    /// What it is told to leave out, each pattern with the index of its word.
    fn exclusions(&self, line: &Line) -> Vec<(usize, String)> {
        let (mut found, mut option) = (Vec::new(), "");
        for (at, word) in self.words.iter().enumerate().skip(1) {
            let is_option = word.text.starts_with('-');
            let is_value = !is_option
                && match &*self.name {
                    "zip" => is_listed("-x --exclude", option),
                    _ => self.words[at - 1].text == "--exclude",
                };
            option = if is_option { &word.text } else { option };
            // As in `--include 'a/*'`, which brings back files of any name.
            let includes = option == "--include" && self.words[at - 1].text == option;
            if includes || word.text.starts_with("--include=") {
                let mut patterns = globs(line, word).into_iter();
                if patterns.any(|pattern| pattern.ends_with('*')) {
                    return Vec::new();
                }
            }
            for glob in globs(line, word) {
                let attached = ["--exclude=", "-xr!"].iter().find_map(|one| glob.strip_prefix(one));
                let pattern = attached.or(is_value.then_some(&*glob));
                // The program expands the wildcards that the shell was kept from.
                found.extend(pattern.map(|pattern| (at, pattern.replace('\\', ""))));
            }
        }
        found.retain(|(_, pattern)| pattern.len() <= MAX_EXCLUSION_BYTES);
        found.truncate(MAX_EXCLUSIONS);
        found
    }

    /// A glob that begins where `source` does, and matches no more than this program's `pattern`.
    fn left_out(&self, pattern: &str, source: &str) -> Option<String> {
        let (glob, depth) = (Vec::from_iter(names(pattern)).join("/"), names(source).count());
        let in_folder = |depth: usize| "*/".repeat(depth);
        Some(match &*self.name {
            _ if glob.is_empty() => return None,
            // Its patterns match a whole path, so the name of a folder leaves out nothing in it.
            "zip" | "aws" => {
                let top = in_folder(if self.name == "aws" { depth } else { 0 });
                let start = if glob.starts_with('*') { "**/" } else { "" };
                format!("{top}{start}{glob}{}", if glob.ends_with('*') { "/**" } else { "" })
            }
            "rsync" | "rclone" => {
                let gives_contents = self.name == "rclone" || source.ends_with(['/', '.']);
                let top = in_folder(depth.saturating_sub(usize::from(!gives_contents)));
                let start = if pattern.starts_with('/') { "" } else { "**/" };
                format!("{top}{start}{glob}{}/**", if pattern.ends_with('/') { "/*" } else { "" })
            }
            // GNU tar compares the names as they are spelled.
            _ if pattern.ends_with('/') => return None,
            _ if pattern.starts_with("./") && !source.starts_with('.') => return None,
            _ if pattern.starts_with('/') || pattern.starts_with("./") => format!("{glob}/**"),
            _ => format!("**/{glob}/**"),
        })
    }

    /// The values of tar's `-C` before the word `at`.
    fn changes_before(&self, at: usize) -> Vec<Cow<'_, Word>> {
        let is_change = |one: &&Argument| match &*self.name {
            "jar" => self.words[one.at - 1].text == "-C",
            _ => one.role == Role::Folder,
        };
        let changes = self.invocation().arguments.iter().take_while(|one| one.at < at);
        changes.filter(is_change).filter_map(|change| self.value(change)).collect()
    }

    /// Whether the name of the local folder `source` is only known when the line runs, as in `"$a"/`
    /// and `-C "$a" .`.
    fn is_unnamed(&self, line: &Line, at: usize, source: &Word) -> bool {
        let change = self.changes_before(at).pop().filter(|_| names(&source.text).next().is_none());
        let is_unknown = |value: Value| {
            value.has_unknown
                && !value.glob.contains(':')
                && names(&value.glob).last().is_some_and(|name| name.contains(UNKNOWN))
        };
        // What these take for a source may be an option's value.
        !OTHERS.iter().any(|(programs, ..)| is_listed(programs, &self.name))
            && line.values(change.as_deref().unwrap_or(source)).into_iter().any(is_unknown)
    }

    /// The folder that tar's `-C` has led to at the word `at`, with a final slash. `None` if unknown.
    fn folder_at(&self, line: &Line, at: usize) -> Option<String> {
        self.changes_before(at).iter().try_fold(String::new(), |folder, change| {
            let next = globs(line, change).pop()?;
            Some(if next.starts_with(['/', '~']) { next + "/" } else { folder + &next + "/" })
        })
    }
}

impl Mentions {
    /// `before` are the commands in front of `command`. `packs_away` is set if any of the line's does.
    pub(super) fn add_packed(
        &mut self,
        line: &Line,
        command: &Command,
        before: &[Command],
        packs_away: bool,
    ) {
        let words = command.sources(before);
        let wrapper = |one: &Command| Some(&line.commands[one.context.wrapper?]);
        let wrappers = || successors(wrapper(command), |one| wrapper(one));
        // A copy within the working folder keeps its files' names, and so the rules for them. But
        // it is not there yet to be seen, if the same line goes on to pack it.
        if words.is_empty()
            || wrappers().any(|one| is_listed(REMOTE, &one.name))
            || (self.folders.is_empty()
                && !packs_away
                && command.has_destination(is_near)
                && words.iter().all(|(_, word)| is_near(&word.text.replace(UNKNOWN, "*"))))
        {
            return;
        }
        if command.words.len().max(words.len()) > MAX_WORDS {
            self.doubt.get_or_insert("a command that packs or copies has more than 1000 words");
            return;
        }
        let exclusions = command.exclusions(line);
        let follows_links = match &*command.name {
            "zip" => !command.has_any_option("-y"),
            "scp" | "aws" => true,
            name => command.has_any_option(if is_listed(TAR, name) { "-h" } else { "-L" }),
        };
        let follows_cd =
            wrappers().all(Command::keeps_folder) && !line.variables.contains_key("CDPATH");
        for (at, word) in words {
            if command.is_unnamed(line, at, word) {
                self.insert("*", &Form::Unknown, Use::sure(Role::Read));
            }
            let Some(folder) = command.folder_at(line, at) else { continue };
            // A variable in another word, such as the archive's name, has no say in this one's folder.
            let is_variable = |part: &Expansion| matches!(part, Expansion::Variable(_));
            self.current_folder = command.folder.clone();
            self.current_folder.take_if(|_| !follows_cd || word.expansions.iter().any(is_variable));
            for source in globs(line, word) {
                let folder = if source.starts_with(['/', '~']) { "" } else { &folder };
                // GNU tar applies an option only to the operands after it.
                let applies = |from: usize| from < at || !is_listed(TAR, &command.name);
                let except = exclusions.iter().filter(|(from, _)| applies(*from));
                let except = except.filter_map(|(_, pattern)| command.left_out(pattern, &source));
                let except = except.map(|glob| "*/".repeat(names(folder).count()) + &glob);
                let form = Form::Packed { except: except.collect(), follows_links };
                self.insert(&format!("{folder}{source}"), &form, Use::sure(Role::Read));
            }
        }
    }
}
