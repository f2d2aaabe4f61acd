//! The files that the rules deny to one call, as a sandbox asks about them.
//!
//! Each answer comes from [`PathPattern::catches`], which also judges calls. All else here only
//! finds the paths that are worth asking about.

mod search;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use tower_tool_sandbox::{Creation, Patterns, Restriction};

use super::super::access::Action;
use super::super::compiled::Compiled;
use super::super::set::{RuleSet, Subset};
use super::super::subject::Subject;
use super::super::{Access, Fit, Rules};
use super::listing::is_generated;
use super::shape::Shape;
use super::sieve::{LastNames, Sieve};
use super::{Lookup, PathPattern, Target, Usage, Working};
use crate::ToolCall;
use crate::policy::Effect;

/// How many entries of a denied folder are searched for an exception, before one is assumed.
const MAX_ENTRIES: usize = 10_000;

pub(crate) struct DeniedFiles {
    sets: Vec<Denials>,
    /// The folders that are searched whole.
    trees: Vec<PathBuf>,
    /// They are hidden whatever the rules say, and so need no search.
    hidden: Vec<PathBuf>,
    /// The name of a project's policy file, which counts in any folder and whatever the rules say.
    policy_name: Option<&'static str>,
    last_names: LastNames,
    /// Passes the names of the folders that a pattern leads through.
    folder_names: Sieve,
    /// Folders that a pattern matches with some exceptions. No name in them tells, so each of their
    /// entries is judged. `restriction` adds those that it meets.
    mixed: RwLock<Vec<PathBuf>>,
}

/// The rules of one set that count.
struct Denials {
    set: Arc<RuleSet>,
    numbers: Vec<usize>,
    working: Working<'static>,
}

opaque_debug!(DeniedFiles);

impl Rules {
    /// The folder from which the patterns of the highest level count.
    pub(crate) fn root(&self) -> &Path {
        self.sets[0].folders.root()
    }

    /// What `call` could not read or write if it named it. The paths are resolved.
    pub(crate) fn denied_files(
        &self,
        call: &ToolCall,
        trees: Vec<PathBuf>,
        hidden: Vec<PathBuf>,
        policy_name: Option<&'static str>,
    ) -> DeniedFiles {
        let sets: Vec<_> = self.sets.iter().map(|set| Denials::new(set, call)).collect();
        let shapes = || sets.iter().flat_map(Denials::patterns).flat_map(PathPattern::shapes);
        let last_names = LastNames::new(shapes(), sets.iter().map(|one| &one.set.folders));
        let folder_names = Sieve::new(shapes().flat_map(Shape::named_folders));
        let mixed = RwLock::default();
        let files =
            DeniedFiles { sets, trees, hidden, policy_name, last_names, folder_names, mixed };
        let reached = files.trees.iter().filter(|tree| files.reaches_into(tree)).cloned().collect();
        *files.mixed.write() = reached;
        files
    }
}

impl Denials {
    fn new(set: &Arc<RuleSet>, call: &ToolCall) -> Self {
        let mut subject = Subject::new(call, call.input(), &set.folders);
        let mut rules = set.for_call(call, Subset::Enforced);
        rules.retain(|rule| {
            rule.effect == Effect::Deny
                && !rule.paths.patterns.is_empty()
                // No mount can let a file be changed, and not be deleted.
                && rule.access != Some(Access::Delete)
                && (rule.in_commands || call.server().is_some())
                && rule.holds(&mut subject) != Ok(false)
        });
        let numbers = rules.iter().filter_map(|rule| set.rules.element_offset(rule)).collect();
        let working = match set.folders.working(call) {
            Working::Subfolder(own) => Working::Subfolder(own),
            _ => Working::Shared(vec![set.folders.root.clone()].into()),
        };
        Self { set: set.clone(), numbers, working }
    }

    fn rules(&self) -> impl Iterator<Item = &Compiled> {
        self.numbers.iter().map(|number| &self.set.rules[*number])
    }

    fn patterns(&self) -> impl Iterator<Item = &PathPattern> {
        self.rules().flat_map(|rule| &rule.paths.patterns).map(|named| &named.pattern)
    }

    fn target(&self, path: &Path) -> Target {
        let mut target = Target { usage: Usage::of(Action::Any), ..Target::default() };
        let lookup = Lookup::new(&self.set.folders, &self.working);
        match path.strip_prefix(lookup.root) {
            Ok(rest) => lookup.follow(lookup.root, rest, &mut target),
            Err(_) => lookup.follow(lookup.root, path, &mut target),
        }
        target
    }

    /// The patterns that deny `path`, each with its rule.
    fn against(&self, path: &Path) -> impl Iterator<Item = (&Compiled, &PathPattern)> + use<'_> {
        let target = self.target(path);
        let all = self
            .rules()
            .flat_map(|rule| rule.paths.patterns.iter().map(move |named| (rule, &named.pattern)));
        all.filter(move |(rule, pattern)| pattern.catches(&target, &rule.paths.except) == Fit::Yes)
    }

    /// Whether a pattern matches `folder`, and no exception takes out all that is in it.
    fn reaches_into(&self, folder: &Path) -> bool {
        let target = self.target(folder);
        self.rules().any(|rule| {
            let (patterns, except) = (&rule.paths.patterns, &rule.paths.except);
            patterns.iter().any(|named| named.pattern.catches(&target, &[]) == Fit::Yes)
                && !target.places().all(|place| except.iter().any(|one| one.holds_beneath(place)))
        })
    }
}

fn denies_reading(rule: &Compiled) -> bool {
    Action::Read.is_caught_by(rule.access)
}

impl DeniedFiles {
    /// Whether all files are denied but for some exceptions, as by `/**`.
    pub(crate) fn hides_everything(&self) -> bool {
        self.against("/".as_ref()).any(|(rule, _)| denies_reading(rule))
    }

    fn against<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = (&'a Compiled, &'a PathPattern)> {
        self.sets.iter().flat_map(move |set| set.against(path))
    }

    fn reaches_into(&self, folder: &Path) -> bool {
        self.sets.iter().any(|set| set.reaches_into(folder))
    }

    fn may_be_denied(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        self.last_names.passes(path) || self.is_in_mixed(path)
    }

    fn is_in_mixed(&self, path: &[u8]) -> bool {
        let is_above = |folder: &PathBuf| path.starts_with(folder.as_os_str().as_encoded_bytes());
        self.mixed.read().iter().any(is_above)
    }

    fn is_policy(&self, name: &OsStr) -> bool {
        self.policy_name.is_some_and(|policy| name.eq_ignore_ascii_case(policy))
    }

    fn restriction_by_rules(&self, path: &Path, is_folder: bool) -> Option<Restriction> {
        // In a worktree or a submodule `.git` is a file, which could lead git to other hooks.
        let is_git_file = !is_folder && path.as_os_str().as_encoded_bytes().ends_with(b"/.git");
        if is_git_file && self.creation(path) == Creation::FolderOnly {
            return Some(Restriction::ReadOnly);
        } else if !self.may_be_denied(path) {
            return None;
        } else if self.hidden.iter().any(|hidden| hidden == path) {
            return Some(Restriction::Hidden);
        }
        let rules: Vec<_> = self.against(path).map(|(rule, _)| rule).collect();
        let hides = rules.iter().any(|rule| denies_reading(rule));
        let mut strictest = rules.iter().filter(|rule| denies_reading(rule) == hides);
        if strictest.any(|rule| !is_folder || denies_all_in(rule, path)) {
            return Some(if hides { Restriction::Hidden } else { Restriction::ReadOnly });
        }
        if is_folder && self.reaches_into(path) {
            let mut mixed = self.mixed.write();
            if !mixed.iter().any(|known| path.starts_with(known)) {
                mixed.push(path.into());
            }
        }
        None
    }
}

/// Whether `rule`, which denies `folder`, also denies all that is in it now.
fn denies_all_in(rule: &Compiled, folder: &Path) -> bool {
    let except = &rule.paths.except;
    let (mut folders, mut seen) = (vec![folder.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        if !except.iter().any(|one| one.may_hold_in(&folder)) {
            continue;
        }
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            seen += 1;
            if seen > MAX_ENTRIES || except.iter().any(|one| one.holds(&entry.path())) {
                return false;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    true
}

impl Patterns for DeniedFiles {
    fn roots(&self) -> Vec<PathBuf> {
        let mut outside: Vec<_> = self.sets.iter().flat_map(search::unreadable).collect();
        if let Some(set) = self.sets.first() {
            // A bare name is denied in any folder, and programs look for their settings in these.
            let home = set.set.folders.home.as_deref();
            let near = set.set.folders.root.ancestors().skip(1).chain(home);
            let entries = near.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
            outside.extend(entries.map(|entry| entry.path()).filter(|path| {
                self.last_names.passes(path.as_os_str().as_encoded_bytes())
                    && self.against(path).any(|(rule, _)| denies_reading(rule))
            }));
        }
        if self.hides_everything() {
            outside.retain(|path| path.parent().is_some());
        }
        outside.retain(|path| !self.trees.iter().any(|tree| path.starts_with(tree)));
        outside.sort();
        outside.dedup();
        outside.into_iter().chain(self.trees.iter().cloned()).collect()
    }

    fn restriction(&self, path: &Path, is_folder: bool) -> Option<Restriction> {
        let is_policy = path.file_name().is_some_and(|name| self.is_policy(name));
        self.restriction_by_rules(path, is_folder).or(is_policy.then_some(Restriction::ReadOnly))
    }

    fn filter(&self, folder: &Path) -> Box<dyn Fn(&OsStr) -> bool + '_> {
        let folder = folder.as_os_str().as_encoded_bytes();
        if self.is_in_mixed(folder) {
            return Box::new(|_| true);
        }
        let passes = self.last_names.in_folder(folder.strip_suffix(b"/").unwrap_or(folder));
        Box::new(move |name| {
            passes(name.as_encoded_bytes()) || name == ".git" || self.is_policy(name)
        })
    }

    fn enters(&self, folder: &Path) -> bool {
        !search::is_the_sandboxes_own(folder)
    }

    fn creation(&self, path: &Path) -> Creation {
        // Anywhere else, only the command's temporary folder is writable.
        let in_trees = self.trees.iter().filter_map(|tree| path.strip_prefix(tree).ok());
        let Some(rest) = in_trees.max_by_key(|rest| rest.as_os_str().len()) else {
            return Creation::Allowed;
        };
        // Packages bring files of any name, and tests make repositories there.
        let is_bulk = rest.iter().any(is_generated);
        let name = path.file_name().unwrap_or_default();
        if self.is_policy(name) && !is_bulk {
            return Creation::Refused;
        }
        let is_named = |path: &Path| self.last_names.passes(path.as_os_str().as_encoded_bytes());
        if !(self.may_be_denied(path)
            || path.ancestors().take(rest.iter().count()).any(is_named)
            || self.folder_names.passes(name.as_encoded_bytes()))
        {
            return Creation::Allowed;
        }
        let denials: Vec<_> = self.against(path).collect();
        // A new `.env` or `key.pem` holds nothing that the command does not know.
        let is_secret = denials.iter().any(|(rule, by)| denies_reading(rule) && by.is_one_name());
        let forbids = |(rule, by): &(&Compiled, &PathPattern)| {
            Action::Write.is_caught_by(rule.access)
                && !(is_secret && by.is_one_name())
                && !(is_bulk && by.is_bare())
        };
        let leads_on = |set: &Denials| {
            let target = set.target(path);
            set.patterns().any(|pattern| {
                Action::Write.is_caught_by(pattern.access)
                    && !(is_bulk && pattern.is_bare())
                    && pattern.leads_through(&target)
            })
        };
        if denials.iter().any(forbids) {
            Creation::Refused
        } else if self.sets.iter().any(leads_on) {
            Creation::FolderOnly
        } else {
            Creation::Allowed
        }
    }
}
