//! When Codex runs a hook.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_tool::config::Level;

use super::Codex;
use crate::agents::Settings;
use crate::agents::checkup::{
    Checkup, FoundHook, Obstacle, Survey, at, checkout, first_off, main_checkout, shell,
};
use crate::agents::settings::Switch;
use crate::hex::hex;

/// The former name of its switch, which it still obeys.
const OLD_SWITCH: Switch = Switch { keys: &["features", "codex_hooks"], on: true };

impl Checkup for Codex {
    fn files_for(&self, folder: &Path) -> Vec<(Level, PathBuf)> {
        let is_default = |file: &PathBuf| file.ends_with("config.toml");
        let (defaults, managed) =
            self.files(Level::Machine, folder).into_iter().partition(is_default);
        let top = checkout(folder).unwrap_or(folder);
        let main = main_checkout(folder).unwrap_or_else(|| top.into());
        let mut project = Vec::new();
        for (own, below) in
            folder.ancestors().map_while(|own| Some((own, own.strip_prefix(top).ok()?)))
        {
            project.extend(self.switch_file(Level::Project, own));
            // A worktree has the hooks of its main checkout.
            if own.join(".codex").is_dir() {
                project.extend(self.hook_file(Level::Project, &main.join(below)));
            }
        }
        at(Level::Machine, managed)
            .chain(at(Level::Project, project))
            .chain(at(Level::User, self.files(Level::User, folder)))
            .chain(at(Level::Machine, defaults))
            .collect()
    }

    fn home_variable(&self) -> Option<&'static str> {
        Some("CODEX_HOME")
    }

    fn obstacle(&self, hook: &FoundHook<'_>, survey: &Survey) -> Option<Obstacle> {
        switched_off(survey, self.switch()?)
            .or_else(|| survey.only_managed(hook, "allow_managed_hooks_only"))
            .or_else(|| hook.weakened_by(&["async"]))
            .or_else(|| unknown_key(hook))
            .or_else(|| untrusted(hook, survey).filter(|_| hook.level() != Level::Machine))
    }

    /// It is on unless a setting says otherwise. The older key wins over the newer one.
    fn has_sandbox_on(&self, survey: &Survey) -> Option<bool> {
        let is_trusted = trusts_project(survey) == Some(true);
        let files = survey.files.iter().filter(|file| file.level != Level::Project || is_trusted);
        let first = |key| files.clone().find_map(|file| file.value()[key].as_str());
        let mode = first("sandbox_mode").or_else(|| first("default_permissions"));
        Some(!matches!(mode, Some("danger-full-access" | ":danger-full-access")))
    }

    fn launch(&self, hook: &FoundHook<'_>, _: &Survey) -> Command {
        shell(env::var_os("SHELL").unwrap_or("/bin/sh".into()), &hook.registration.command)
    }

    fn shell_event(&self, session: &str, folder: &Path, command: &str) -> Value {
        json!({
            "hook_event_name": "PreToolUse", "session_id": session, "tool_use_id": command,
            "cwd": folder.to_string_lossy(), "tool_name": "Bash", "tool_input": { "command": command },
        })
    }
}

/// `None` until the user has been asked about the project.
fn trusts_project(survey: &Survey) -> Option<bool> {
    let folder = &*survey.folder;
    let places = [Some(folder.into()), checkout(folder).map(Into::into), main_checkout(folder)];
    places.into_iter().flatten().find_map(|place: PathBuf| {
        let mut files = survey.files.iter().filter(|file| file.level != Level::Project);
        let keys = ["projects", place.to_str()?, "trust_level"];
        files.find_map(|file| Some(*file.document.get(&keys)? == "trusted"))
    })
}

fn switched_off(survey: &Survey, switch: Switch) -> Option<Obstacle> {
    let trust = trusts_project(survey);
    let is_pinned = survey.at(Level::Machine).any(|file| {
        file.document.path().ends_with(super::REQUIREMENTS)
            && switch.state(file.value()) == Some(true)
    });
    [switch, OLD_SWITCH].into_iter().filter(|_| !is_pinned).find_map(|switch| {
        let files =
            survey.files.iter().filter(|file| file.level != Level::Project || trust != Some(false));
        let file = first_off(files, switch)?;
        let is_certain = file.level != Level::Project || trust.is_some();
        Some(Obstacle { is_certain, ..survey.switched_off(file, switch) })
    })
}

fn unknown_key(hook: &FoundHook<'_>) -> Option<Obstacle> {
    let settings = hook.file.value().as_object().filter(|_| !hook.file.document.is_toml())?;
    let key = settings.keys().find(|key| !matches!(key.as_str(), "hooks" | "description"))?;
    let problem = format!("It skips {}, since it does not know `{key}`.", hook.file.name());
    Some(Obstacle::certain(problem, "remove that key"))
}

fn untrusted(hook: &FoundHook<'_>, survey: &Survey) -> Option<Obstacle> {
    let name = hook.file.name();
    if hook.level() == Level::Project && trusts_project(survey) != Some(true) {
        let problem = format!("It skips {name}, since you have not trusted this project.");
        return Some(Obstacle::certain(problem, "start codex here, and trust the project"));
    }
    let path = hook.file.document.path();
    let keys = hook.registration.keys();
    let ["hooks", event, group, "hooks", place] = keys[..] else { return None };
    let label = snake_case(event);
    let record =
        [Some(path.into()), path.canonicalize().ok()].into_iter().flatten().find_map(|path| {
            let key = format!("{}:{label}:{group}:{place}", path.display());
            survey.at(Level::User).find_map(|file| file.document.get(&["hooks", "state", &key]))
        });
    let matcher = hook.file.document.get(&["hooks", event, group, "matcher"]);
    let what = match record {
        Some(record) if record["enabled"] == false => "is turned off",
        Some(record) if record["trusted_hash"] == hash(&label, matcher, hook.entry()) => {
            return None;
        }
        Some(_) => "has changed since you trusted it",
        None => "is not trusted yet",
    };
    let mend = "start codex, and trust and enable each tower-tool hook under /hooks";
    Some(Obstacle::certain(format!("The hook in {name} {what}."), mend))
}

/// What Codex records of a hook that the user trusts: the entry with its defaults filled in.
fn hash(label: &str, matcher: Option<&Value>, entry: &Value) -> String {
    let mut hook = json!({ "async": false, "timeout": 600 });
    for key in
        ["type", "command", "timeout", "statusMessage", "additionalContextLimit", "onFailure"]
    {
        if !entry[key].is_null() {
            hook[key] = entry[key].clone();
        }
    }
    let mut identity = json!({ "event_name": label, "hooks": [hook] });
    // A prompt has nothing to match.
    if let Some(matcher) = matcher.filter(|_| label != "user_prompt_submit") {
        identity["matcher"] = matcher.clone();
    }
    identity.sort_all_objects();
    let digest = Sha256::digest(identity.to_string());
    format!("sha256:{}", hex(&digest))
}

fn snake_case(event: &str) -> String {
    let mut label = String::new();
    for letter in event.chars() {
        if letter.is_uppercase() && !label.is_empty() {
            label.push('_');
        }
        label.push(letter.to_ascii_lowercase());
    }
    label
}
