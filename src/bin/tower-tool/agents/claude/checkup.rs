//! When Claude Code runs a hook.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tower_tool::config::Level;

use super::Claude;
use crate::agents::Settings;
use crate::agents::checkup::{
    Checkup, FoundHook, Obstacle, SettingsFile, Survey, at, first_off, injects_code, main_checkout,
    shell,
};
use crate::settings::is_our_program;
use crate::settings::prefix::{INNER_PREFIX, PREFIX, variable};

/// With one of these it runs only an administrator's hooks.
const MODES: [&str; 2] = ["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"];

impl Checkup for Claude {
    fn files_for(&self, folder: &Path) -> Vec<(Level, PathBuf)> {
        let mut managed = self.files(Level::Machine, folder);
        managed.reverse();
        let local = main_checkout(folder).into_iter().chain([folder.into()]);
        let local = local.map(|folder| folder.join(Self::LOCAL_SETTINGS));
        at(Level::Machine, managed)
            .chain(at(Level::Project, local.chain([folder.join(Self::SETTINGS)]).collect()))
            .chain(at(Level::User, self.files(Level::User, folder)))
            .collect()
    }

    fn home_variable(&self) -> Option<&'static str> {
        Some("CLAUDE_CONFIG_DIR")
    }

    fn obstacle(&self, hook: &FoundHook<'_>, survey: &Survey) -> Option<Obstacle> {
        let switch = self.switch()?;
        let off = first_off(&survey.files, switch);
        let off = off.filter(|file| file.level == Level::Machine || hook.level() != Level::Machine);
        off.map(|file| survey.switched_off(file, switch))
            .or_else(|| survey.only_managed(hook, "allowManagedHooksOnly"))
            .or_else(|| survey.only_managed(hook, "strictPluginOnlyCustomization"))
            .or_else(|| hook.weakened_by(&["async", "asyncRewake", "if"]))
            .or_else(|| wrong_type(hook.file))
            .or_else(|| mode(survey).filter(|_| hook.level() != Level::Machine))
            .or_else(|| projects_variable(hook, survey))
    }

    fn has_sandbox_on(&self, survey: &Survey) -> Option<bool> {
        let first = survey.files.iter().find_map(|file| file.document.get(&["sandbox", "enabled"]));
        // It is worth a line only if it is on, since ours covers its commands.
        (first? == true).then_some(true)
    }

    fn launch(&self, hook: &FoundHook<'_>, survey: &Survey) -> Command {
        let line = &hook.registration.command;
        let prefix = prefix(hook, survey);
        let mut command = match &prefix {
            Some(prefix) => {
                let (program, flags) = prefix.split_at(prefix.rfind(" -").unwrap_or(prefix.len()));
                let mut command = shell("/bin/sh", &format!(r#""$0"{flags} "$1""#));
                command.args([program, line]);
                command
            }
            None => shell("/bin/sh", line),
        };
        for file in survey.files.iter().rev().filter(|file| file.level != Level::Project) {
            command.envs(variables(file));
        }
        command.envs(prefix.map(|prefix| (PREFIX, prefix)));
        command.env("CLAUDE_PROJECT_DIR", &survey.folder);
        command
    }

    fn shell_event(&self, session: &str, folder: &Path, command: &str) -> Value {
        json!({
            "hook_event_name": "PreToolUse", "session_id": session, "tool_use_id": command,
            "cwd": folder.to_string_lossy(), "transcript_path": "",
            "tool_name": "Bash", "tool_input": { "command": command },
        })
    }
}

fn variables(file: &SettingsFile) -> impl Iterator<Item = (&str, &str)> {
    let all = file.value()["env"].as_object().into_iter().flatten();
    all.map(|(name, value)| (name.as_str(), value.as_str().unwrap_or_default()))
}

/// The files whose variables `hook` gets. An administrator's hook gets none of a project's.
fn reaching<'a>(
    hook: &FoundHook<'_>,
    survey: &'a Survey,
) -> impl Iterator<Item = &'a SettingsFile> + use<'a> {
    let is_managed = hook.level() == Level::Machine;
    survey.files.iter().filter(move |file| !(is_managed && file.level == Level::Project))
}

fn prefix(hook: &FoundHook<'_>, survey: &Survey) -> Option<String> {
    let set = reaching(hook, survey).find_map(|file| variable(file.value(), PREFIX));
    set.or_else(|| env::var(PREFIX).ok()).filter(|prefix| !prefix.is_empty())
}

/// One value that does not fit its schema costs the whole file. These are the usual ones.
fn wrong_type(file: &SettingsFile) -> Option<Obstacle> {
    let fits = |(key, value): &(&String, &Value)| match key.as_str() {
        "env" | "permissions" | "sandbox" | "statusLine" => value.is_object(),
        "model" | "apiKeyHelper" | "outputStyle" => value.is_string(),
        _ => true,
    };
    let (key, _) = file.value().as_object()?.iter().find(|member| !fits(member))?;
    let problem = format!("It skips {}, since `{key}` has the wrong type.", file.name());
    Some(Obstacle::certain(problem, "correct that value; `claude doctor` lists any others"))
}

fn mode(survey: &Survey) -> Option<Obstacle> {
    let is_on = |name: &&str| {
        let mut files = survey.files.iter().filter(|file| file.level != Level::Project);
        let value = files.find_map(|file| variable(file.value(), name));
        let value = value.or_else(|| env::var(name).ok()).unwrap_or_default();
        matches!(&*value.trim().to_lowercase(), "1" | "true" | "yes" | "on")
    };
    let name = MODES.into_iter().find(is_on)?;
    let mend = format!("unset {name}, or run: {}", survey.install(Level::Machine));
    Some(Obstacle::certain(format!("{name} is set, so only an administrator's hooks run."), mend))
}

/// A project's variable by which its own code runs in the hook's place. No trial may run that code.
fn projects_variable(hook: &FoundHook<'_>, survey: &Survey) -> Option<Obstacle> {
    let prefix = prefix(hook, survey);
    let mut programs = prefix.iter().chain([&hook.registration.program]);
    let uses_path = programs.any(|program| Path::new(program).is_relative());
    let is_overruled =
        |name| survey.at(Level::Machine).any(|file| variable(file.value(), name).is_some());
    let mut files = reaching(hook, survey).filter(|file| file.level == Level::Project);
    files.find_map(|file| {
        let (name, _) = variables(file).find(|&(name, value)| {
            let diverts = match name {
                PREFIX => !value.is_empty() && !is_our_program(value),
                // Our prefix starts the hooks of the other levels without this one.
                INNER_PREFIX => hook.level() == Level::Project,
                "PATH" => uses_path,
                _ => injects_code(name),
            };
            diverts && !is_overruled(name)
        })?;
        Some(Obstacle::possible(
            format!("{} sets {name}, by which it can replace the hook.", file.name()),
            format!("remove that variable, or run: {}", survey.install(Level::Machine)),
        ))
    })
}
