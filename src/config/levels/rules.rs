//! The rules of each level, and those that protect the levels themselves.

use std::path::{Path, PathBuf};

use super::roots::Roots;
use super::{Level, LevelFile};
use crate::config::files::Files;
use crate::config::{ConfigError, permission};
use crate::policy::Effect;
use crate::policy::rules::{Access, Role, Rule, Rules, RulesBuilder, Standing};

/// With these an agent could give itself a lower level's powers, or answer a higher level's question.
/// `init --from` trusts the allow rules that it writes.
const COMMANDS: [&str; 4] = [
    "tower-tool trust",
    "tower-tool init --from",
    "tower-tool uninstall",
    "tower-tool approvals approve",
];

pub(super) struct Sets<'a> {
    working_folder: &'a Path,
    roots: &'a Roots,
    /// The levels so far, as they were written.
    higher: Vec<RulesBuilder>,
    built: Vec<Rules>,
}

impl<'a> Sets<'a> {
    pub(super) fn new(working_folder: &'a Path, roots: &'a Roots) -> Self {
        Self { working_folder, roots, higher: Vec::new(), built: Vec::new() }
    }

    /// Adds a level beneath the earlier ones.
    pub(super) fn add(&mut self, files: &Files, report: &LevelFile) -> Result<(), ConfigError> {
        let mut builder = permission::builder(files)?;
        for higher in &self.higher {
            builder = builder.without_packs_of(higher);
        }
        let Roots { main, further, project } = self.roots;
        let role = if report.is_trusted { Role::Trusted } else { Role::Untrusted };
        let mut build = |builder: RulesBuilder, root: &PathBuf, role| {
            let standing = standing(report.level.name(), role, self.working_folder);
            let rules = permission::build(builder.root(root).standing(standing), files);
            rules.map(|rules| self.built.push(rules))
        };
        if report.level == Level::Project {
            return build(builder, project.as_ref().unwrap_or(main), role);
        }
        build(builder.clone(), main, role)?;
        further.iter().try_for_each(|root| build(builder.clone(), root, Role::Echo))?;
        self.higher.push(builder);
        Ok(())
    }

    /// The rules of all levels, and ours that keep an agent from changing `paths`.
    pub(super) fn protecting<'p>(
        mut self,
        paths: impl Iterator<Item = &'p PathBuf>,
    ) -> Result<Rules, ConfigError> {
        let files = guard_of(paths).name("levels/files");
        let commands = Rule::deny().name("levels/commands").commands(COMMANDS).reason(
            "only a person may trust a project's policy, remove the hook or answer a question",
        );
        let builder = Rules::builder(Effect::Allow).rules([files, commands]).root(&self.roots.main);
        let builder = builder.standing(standing("built-in", Role::BuiltIn, self.working_folder));
        self.built.push(builder.build().map_err(ConfigError::new)?);
        Ok(Rules::strictest_of(&self.built))
    }
}

/// A rule against changing `paths`, which are absolute.
pub(in crate::config) fn guard_of<'p>(paths: impl Iterator<Item = &'p PathBuf>) -> Rule {
    let patterns: Vec<_> = paths.map(|path| pattern_of(path)).collect();
    let reason = "only a person may change the policy and its records; say which change you need";
    Rule::deny().paths(patterns).access(Access::Write).reason(reason)
}

fn standing(level: &'static str, role: Role, working_folder: &Path) -> Standing {
    Standing { level: Some(level), role, working_folder: Some(working_folder.into()) }
}

/// A character that means something in a pattern is matched by `?`, so the pattern covers the path.
pub(in crate::config) fn pattern_of(path: &Path) -> String {
    let path = path
        .canonicalize()
        .ok()
        .filter(|_| path.iter().any(|name| name == ".."))
        .unwrap_or(path.into());
    let text = crate::util::path::simplified(&path)
        .to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/");
    text.trim_end().replace(['*', '[', ']', '{', '}', '\\', '|', ','], "?")
}
