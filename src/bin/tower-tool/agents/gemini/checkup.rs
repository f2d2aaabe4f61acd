//! When Gemini CLI runs a hook.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::bail;
use serde_json::{Value, json};
use tower_tool::config::Level;

use super::Gemini;
use crate::agents::Settings;
use crate::agents::checkup::{
    Checkup, FoundHook, Obstacle, SettingsFile, Survey, at, first_off, injects_code, is_set,
    not_roots, shell,
};
use crate::settings::Document;

const SYSTEM_PATH: &str = "GEMINI_CLI_SYSTEM_SETTINGS_PATH";
const DEFAULTS_PATH: &str = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH";
const TRUST: &str = "GEMINI_CLI_TRUST_WORKSPACE";
/// These say where the user's policy, the record of trust and the journal are.
const OUR_FOLDERS: [&str; 2] = ["XDG_CONFIG_HOME", "XDG_STATE_HOME"];

impl Checkup for Gemini {
    /// The administrator's own file is listed even where it is moved, to say why its hook is off.
    fn files_for(&self, folder: &Path) -> Vec<(Level, PathBuf)> {
        let usual = self.hook_file(Level::Machine, folder);
        let system = path_in(SYSTEM_PATH).or(usual.clone());
        let defaults = path_in(DEFAULTS_PATH)
            .or_else(|| Some(system.as_ref()?.with_file_name("system-defaults.json")));
        at(Level::Machine, Vec::from_iter(system))
            .chain(at(Level::Project, self.files(Level::Project, folder)))
            .chain(at(Level::User, self.files(Level::User, folder)))
            .chain(at(Level::Machine, defaults.into_iter().chain(usual).collect()))
            .collect()
    }

    fn home_variable(&self) -> Option<&'static str> {
        Some("GEMINI_CLI_HOME")
    }

    fn obstacle(&self, hook: &FoundHook<'_>, survey: &Survey) -> Option<Obstacle> {
        let files: Vec<_> = survey.files.iter().filter(|file| skipped(file).is_none()).collect();
        let switch = self.switch()?;
        skipped(hook.file)
            .or_else(|| untrusted(&files, &survey.folder))
            .or_else(|| Some(survey.switched_off(first_off(files.clone(), switch)?, switch)))
            .or_else(|| files.iter().find_map(|file| disabled(hook, file)))
            .or_else(|| replaced(hook, &files))
            .or_else(|| hurried(hook))
            .or_else(|| diverted(&survey.folder))
            .or_else(|| in_container(&files))
    }

    /// It can confine all of itself, or each tool. Both are off by default.
    fn has_sandbox_on(&self, survey: &Survey) -> Option<bool> {
        let files = survey.files.iter().filter(|file| skipped(file).is_none());
        let first = |keys: &[&str]| files.clone().find_map(|file| file.document.get(keys));
        let is_on = |value: &Value| is_set(value) && value["enabled"] != false;
        let variable = env::var("GEMINI_SANDBOX").unwrap_or_default().to_lowercase();
        let as_a_whole = match variable.trim() {
            "" => first(&["tools", "sandbox"]).is_some_and(is_on),
            value => !matches!(value, "0" | "false"),
        };
        Some(as_a_whole || first(&["security", "toolSandboxing"]).is_some_and(is_on))
    }

    fn launch(&self, hook: &FoundHook<'_>, survey: &Survey) -> Command {
        let mut command = shell("bash", &hook.registration.command);
        command
            .envs(["GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR"].map(|name| (name, &survey.folder)));
        command
    }

    fn shell_event(&self, session: &str, folder: &Path, command: &str) -> Value {
        json!({
            "hook_event_name": "BeforeTool", "session_id": session, "cwd": folder.to_string_lossy(),
            "transcript_path": "", "tool_name": "run_shell_command", "tool_input": { "command": command },
        })
    }

    fn caveat(&self) -> Option<&'static str> {
        Some("any trusted folder can turn it off, with hooksConfig.disabled")
    }

    /// It gives its hooks the variables of a project's `.env`.
    fn check_variables(&self) -> anyhow::Result<()> {
        let is_moved = |name: &str| OUR_FOLDERS.contains(&name) && env::var_os(name).is_some();
        if OUR_FOLDERS.into_iter().any(is_moved)
            && let Some((file, name)) = in_env_files(&env::current_dir()?, is_moved)
        {
            bail!("{} sets {name}, which hides the user's policy or journal", file.display());
        }
        Ok(())
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(Into::into)
}

fn skipped(file: &SettingsFile) -> Option<Obstacle> {
    let path = Some(file.document.path()).filter(|_| file.level == Level::Machine)?;
    if path_in(SYSTEM_PATH).is_some_and(|moved| moved != path)
        && Gemini.hook_file(Level::Machine, path).is_some_and(|usual| usual == path)
    {
        let problem = format!("{SYSTEM_PATH} is set, so it does not read {}.", file.name());
        return Some(Obstacle::certain(problem, format!("unset {SYSTEM_PATH}")));
    }
    not_roots(file, path.ancestors())
}

/// Without trust it skips the hooks of every level.
fn untrusted(files: &[&SettingsFile], folder: &Path) -> Option<Obstacle> {
    let is = |name: &str, value: &str| env::var_os(name).is_some_and(|own| own == value);
    for (name, value) in [("GEMINI_RESTRICTED_MODE", "true"), (TRUST, "false")] {
        if is(name, value) {
            let problem = format!("{name} is {value}, so it trusts no folder and runs no hook.");
            return Some(Obstacle::certain(problem, format!("unset {name}")));
        }
    }
    let mut outside = files.iter().filter(|file| file.level != Level::Project);
    let asks =
        outside.find_map(|file| file.value()["security"]["folderTrust"]["enabled"].as_bool());
    let is_trusted = is(TRUST, "true") || asks == Some(false) || is_listed(folder) == Some(true);
    (!is_trusted).then(|| {
        let mend = "start gemini here, and trust the folder with /permissions";
        Obstacle::certain("It runs no hook here, since you have not trusted this folder.", mend)
    })
}

/// What the longest entry that covers `folder` says.
fn is_listed(folder: &Path) -> Option<bool> {
    let file = path_in("GEMINI_CLI_TRUSTED_FOLDERS_PATH");
    let list =
        Document::read(&file.or(Gemini.home().map(|home| home.join("trustedFolders.json")))?);
    let list = list.ok()?;
    let covers = |(path, trust): &(&String, &Value)| {
        let path = Path::new(path);
        let top = if *trust == "TRUST_PARENT" { path.parent() } else { Some(path) };
        top.and_then(|top| top.canonicalize().ok()).is_some_and(|top| folder.starts_with(top))
    };
    let (_, trust) =
        list.value().as_object()?.iter().filter(covers).max_by_key(|(path, _)| path.len())?;
    Some(*trust == "TRUST_FOLDER" || *trust == "TRUST_PARENT")
}

/// The lists of all levels count together, and variables in them are expanded.
fn disabled(hook: &FoundHook<'_>, file: &SettingsFile) -> Option<Obstacle> {
    let name = hook.entry()["name"].as_str().unwrap_or(&hook.registration.command);
    let list = &file.value()["hooksConfig"]["disabled"];
    let items = list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice);
    let mut items = items.iter().filter_map(Value::as_str);
    let is_certain = items.clone().any(|item| item == name);
    let may_name =
        items.any(|item| item.contains('$') || (list.is_string() && item.contains(name)));
    let problem = format!(
        "{} turns the hook off with `hooksConfig.disabled`, which no administrator can overrule.",
        file.name()
    );
    let obstacle =
        Obstacle { is_certain, ..Obstacle::certain(problem, "remove it from that list") };
    (is_certain || may_name).then_some(obstacle)
}

/// Lists of hooks are joined, but any other value takes the place of those that it wins over.
fn replaced(hook: &FoundHook<'_>, files: &[&SettingsFile]) -> Option<Obstacle> {
    let replaces = |file: &&&SettingsFile| {
        file.document.get(&["hooks"]).is_some_and(|hooks| {
            !hooks.is_object()
                || hooks.get(&hook.registration.event).is_some_and(|list| !list.is_array())
        })
    };
    let file = files.iter().take_while(|file| !std::ptr::eq(**file, hook.file)).find(replaces)?;
    let problem =
        format!("`hooks` in {} is not a list for each event, and hides ours.", file.name());
    Some(Obstacle::possible(problem, "correct or remove that setting"))
}

/// Other agents count a `timeout` in seconds, so a small one is an easy mistake.
fn hurried(hook: &FoundHook<'_>) -> Option<Obstacle> {
    let limit = hook.entry()["timeout"].as_f64().filter(|&limit| limit < 1000.0)?;
    let problem = format!(
        "By the `timeout` in {}, it runs a call that is not judged within {limit} milliseconds.",
        hook.file.name()
    );
    Some(Obstacle::possible(problem, "remove that key"))
}

fn diverted(folder: &Path) -> Option<Obstacle> {
    let diverts = |name: &str| injects_code(name) || OUR_FOLDERS.contains(&name);
    let (file, name) = in_env_files(folder, diverts)?;
    let problem =
        format!("{} sets {name}, by which it can replace the hook or its policy.", file.display());
    Some(Obstacle::possible(problem, "remove that variable from the file"))
}

/// The first variable that is `wanted` in a file that it may load, apart from the user's own.
fn in_env_files(folder: &Path, wanted: impl Fn(&str) -> bool) -> Option<(PathBuf, String)> {
    let home = env::home_dir();
    let folders = folder.ancestors().filter(|folder| Some(*folder) != home.as_deref());
    let files = folders.flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]);
    files.filter(|file| file.is_file()).find_map(|file| {
        let text = String::from_utf8_lossy(&std::fs::read(&file).ok()?).into_owned();
        let lines = text.split(['\n', '\r', '\u{2028}', '\u{2029}']);
        let starts = lines.filter_map(|line| line.split(['=', ':', '#']).next());
        let mut words = starts.flat_map(|start| start.split(|c: char| !c.is_ascii_graphic()));
        let name = words.find(|word| wanted(word))?.to_owned();
        Some((file, name))
    })
}

/// On macOS its usual sandbox is no container.
fn in_container(files: &[&SettingsFile]) -> Option<Obstacle> {
    let has_sandbox = |file: &&&SettingsFile| {
        let sandbox = &file.value()["tools"]["sandbox"];
        is_set(sandbox) && sandbox["enabled"] != false
    };
    let file = files.iter().find(has_sandbox).filter(|_| !cfg!(target_os = "macos"))?;
    let problem = format!(
        "`tools.sandbox` in {} moves it into a container, with other settings.",
        file.name()
    );
    Some(Obstacle::possible(
        problem,
        "run `tower-tool install --managed` in that container's image",
    ))
}
