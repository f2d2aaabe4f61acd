//! The part of the rule `self/policy` that a pack cannot spell: the files that a configuration names.

use std::path::{Path, PathBuf};

use super::files::Files;
use super::levels::{FILE_NAME, guard_of};
use super::{ConfigError, packs, tools};
use crate::policy::Effect;
use crate::policy::rules::{Pack, Role, Rules, Standing};

const RULE: &str = "self/policy";

/// `rules`, which also deny changes to what `files` consist of and name, if one of them has that rule.
pub(super) fn guard(rules: Rules, files: &Files, root: &Path) -> Result<Rules, ConfigError> {
    let with_rule = files.iter().filter(|(file, source)| {
        packs::of(file, source).is_ok_and(|packs| packs.contains(&Pack::SelfProtection))
            && packs::left_out(file, Pack::SelfProtection).all(|name| name != RULE)
    });
    let Some(is_enforced) = with_rule.map(|(file, _)| file.permission.is_enforced()).max() else {
        return Ok(rules);
    };
    let paths = paths(files, root);
    if paths.is_empty() {
        return Ok(rules);
    }
    let standing = Standing {
        level: files.combined.as_ref().map(|_| "built-in"),
        role: Role::BuiltIn,
        working_folder: files.combined.as_ref().map(|levels| levels.working_folder.clone()),
    };
    let own = Rules::builder(Effect::Allow).rule(guard_of(paths.iter()).name(RULE));
    let own = own.enforce(is_enforced).root(root).standing(standing).build();
    Ok(Rules::strictest_of(&[rules, own.map_err(ConfigError::new)?]))
}

/// Each as it is named and where its links lead, without those that the pack knows by their name.
fn paths(files: &Files, root: &Path) -> Vec<PathBuf> {
    // A configuration that came as text or through a pipe has no file.
    let read = files.iter().map(|(_, source)| source.file()).filter(|file| file.is_file());
    let named = read.map(PathBuf::from).chain(tools::Settings::new(files).pin);
    #[cfg(feature = "agents")]
    let named = named.chain(super::hooks::script_files(files, root));
    #[cfg(feature = "store")]
    let named = named.chain(super::store::sqlite_file(files, root));
    #[cfg(not(any(feature = "agents", feature = "store")))]
    let _ = root;
    let all = named.flat_map(|path| [std::path::absolute(&path), path.canonicalize()]).flatten();
    let mut paths = Vec::from_iter(all.filter(|path| !path.ends_with(FILE_NAME)));
    paths.dedup();
    paths
}
