//! The part of the rule `self/policy` that a pack cannot spell: the files that a configuration names.

use std::path::{self, Path, PathBuf};

use super::files::Files;
use super::levels::{FILE_NAME, guard_of, pattern_of};
use super::{ConfigError, packs, tools};
use crate::policy::Effect;
use crate::policy::rules::{Pack, Role, Rules, Standing};

const RULE: &str = "self/policy";

/// Adds such files to that rule.
#[derive(Debug)]
pub(super) struct Guard {
    is_enforced: bool,
    standing: Standing,
    root: PathBuf,
}

impl Guard {
    /// `None` if none of `files` has the rule.
    pub(super) fn of(files: &Files, root: &Path) -> Option<Self> {
        let with_rule = files.iter().filter(|(file, source)| {
            packs::of(file, source).is_ok_and(|packs| packs.contains(&Pack::SelfProtection))
                && packs::left_out(file, Pack::SelfProtection).all(|name| name != RULE)
        });
        let is_enforced = with_rule.map(|(file, _)| file.permission.is_enforced()).max()?;
        let standing = Standing {
            level: files.combined.as_ref().map(|_| "built-in"),
            role: Role::BuiltIn,
            working_folder: files.combined.as_ref().map(|levels| levels.working_folder.clone()),
        };
        Some(Self { is_enforced, standing, root: path::absolute(root).unwrap_or(root.into()) })
    }

    /// `rules`, which also deny changes to what `files` consist of and name.
    pub(super) fn of_named(
        &self,
        rules: Rules,
        files: &Files,
        root: &Path,
    ) -> Result<Rules, ConfigError> {
        // A configuration that came as text or through a pipe has no file.
        let read = files.iter().map(|(_, source)| source.file()).filter(|file| file.is_file());
        let named = read.map(PathBuf::from).chain(tools::Settings::new(files).pin);
        let named = named.map(|path| (path, None));
        #[cfg(feature = "agents")]
        let named = named.chain(own_scripts(files, root).map(|path| (path, None)));
        #[cfg(feature = "store")]
        let named = named.chain(
            super::store::sqlite_file(files, root).map(|path| (path, Some("-{wal,shm,journal}"))),
        );
        #[cfg(not(any(feature = "agents", feature = "store")))]
        let _ = root;
        self.add(rules, named)
    }

    /// `rules`, which also deny changes to a journal and the files that it has been rotated to.
    pub(super) fn of_journal(&self, rules: Rules, path: &Path) -> Result<Rules, ConfigError> {
        self.add(rules, [(path.into(), Some(".[0-9]*"))].into_iter())
    }

    /// Each file comes with a glob for the endings of those that belong to it.
    fn add(
        &self,
        rules: Rules,
        named: impl Iterator<Item = (PathBuf, Option<&'static str>)>,
    ) -> Result<Rules, ConfigError> {
        let (mut paths, mut beside) = (Vec::new(), Vec::new());
        for (path, endings) in named {
            // As it is named, and where its links lead.
            for path in [path::absolute(&path), path.canonicalize()].into_iter().flatten() {
                if !is_known_to_pack(&path) && !paths.contains(&path) {
                    beside.extend(endings.map(|endings| pattern_of(&path) + endings));
                    paths.push(path);
                }
            }
        }
        if paths.is_empty() {
            return Ok(rules);
        }
        let rule = guard_of(paths.iter()).paths(beside).name(RULE);
        let own = Rules::builder(Effect::Allow).rule(rule).enforce(self.is_enforced);
        let own = own.root(&self.root).standing(self.standing.clone()).build();
        Ok(Rules::strictest_of(&[rules, own.map_err(ConfigError::new)?]))
    }
}

/// Then no second set of rules has to read each call.
fn is_known_to_pack(path: &Path) -> bool {
    path.ends_with(FILE_NAME) || path.parent().is_some_and(|folder| folder.ends_with(".tower-tool"))
}

/// Without programs such as `node_modules/.bin/prettier`, whose folder must stay free to reinstall.
#[cfg(feature = "agents")]
fn own_scripts(files: &Files, root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_installed = move |path: &PathBuf| {
        let mut roots = files.iter().map(|(_, source)| source.root_or(root));
        roots.any(|root| {
            let in_root = path.strip_prefix(root);
            in_root.is_ok_and(|rest| rest.iter().any(crate::policy::rules::is_replaceable))
        })
    };
    super::hooks::script_files(files, root).into_iter().filter(move |path| !is_installed(path))
}
