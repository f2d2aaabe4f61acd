//! GitHub's Copilot CLI. It also runs the hooks in a project's settings for Claude Code.

pub mod approval;
mod checkup;
mod event;
mod mcp;

use std::borrow::Cow;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tower_tool::config::Level;
use tower_tool::service::output_of;
use tower_tool::{ErrorKind, ToolError, ToolOutput, ToolResult};
use tower_tool_text::json::{field, unquote};

use self::event::{EVENTS, FAILURE, SESSION_EVENTS};
use super::names::{BASH, BuiltIn, EDIT, Family, READ, SEARCH, WEB_FETCH, WEB_SEARCH};
use super::object::Object;
use super::reply::raw;
use super::session::string;
use super::settings::{Keys, MachineFolder, Switch, home_folder};
use super::{
    Circumstances, Claude, Clearance, Fields, HookEvent, Prompt, Protocol, Reply, Rows, Settings,
    Words, patch,
};

const MANAGED: MachineFolder = MachineFolder {
    linux: "/etc/github-copilot",
    macos: "/etc/github-copilot",
    windows: r"C:\ProgramData\GitHub\Copilot",
};

const TOOLS: &[BuiltIn] = &[
    BASH.tool("bash").like_claudes("Bash"),
    READ.tool("view").like_claudes("Read"),
    EDIT.tool("create").like_claudes("Write"),
    EDIT.tool("edit").like_claudes("Edit"),
    EDIT.tool("str_replace_editor").like_claudes("Edit"),
    EDIT.tool("apply_patch").renaming("command", "patch").file_by_file(patch::EDITS),
    SEARCH.tool("grep").like_claudes("Grep").renaming("glob", "files"),
    SEARCH.tool("rg").like_claudes("Grep").renaming("glob", "files"),
    SEARCH.tool("glob").like_claudes("Glob"),
    WEB_FETCH.tool("web_fetch").like_claudes("WebFetch"),
    WEB_SEARCH.tool("web_search").like_claudes("WebSearch"),
    Family::named("PowerShell").tool("powershell").like_claudes("PowerShell"),
    // A pack could not vouch for these under names that any program's tools may have.
    Family::named("Agent").tool("task").like_claudes("Agent"),
    Family::named("Skill").tool("skill").like_claudes("Skill"),
    Family::named("session_sql").tool("sql"),
];

/// A search takes a path with spaces for several paths too. Rules get those under this name.
const SPLIT_PATHS: &str = "split_paths";

/// The ending of the command after a call, where no exit status keeps a result from the model.
const OR_WITHHOLD: &str =
    r#"|| echo '{"decision":"block","reason":"The call ran, but tower-tool could not check it."}'"#;

#[derive(Debug)]
pub struct Copilot;

impl Protocol for Copilot {
    fn command(&self) -> &'static str {
        "copilot"
    }

    fn product(&self) -> &'static str {
        "Copilot CLI"
    }

    fn tool_events(&self) -> &'static [&'static str] {
        &EVENTS
    }

    fn session_events(&self) -> [&'static str; 2] {
        SESSION_EVENTS
    }

    /// Claude Code's events have no time, and always name a transcript.
    fn has_sent(&self, has: &dyn Fn(&str) -> bool) -> bool {
        has("timestamp") && (has("tool_result") || !has("transcript_path"))
    }

    fn event_name(&self, json: &str) -> Option<String> {
        event::name(json)
    }

    fn translate<'a>(&self, json: &'a str) -> anyhow::Result<Cow<'a, str>> {
        event::translate(json).map(Into::into)
    }

    /// A hook that ends a turn can send a prompt too, but never the first.
    fn words(&self, prompt: &Prompt, known: &Circumstances<'_>) -> Words {
        if prompt.text.starts_with("[Scheduled prompt") {
            Words::Nothing
        } else if known.is_first && !prompt.text.contains("</") {
            Words::Said(prompt.text.clone())
        } else {
            Words::InTranscript
        }
    }

    fn words_in(&self, rows: &mut Rows) -> Option<Vec<String>> {
        let is_prompt =
            |row: &String| string(row, "type").is_some_and(|kind| kind == "user.message");
        let prompts: Vec<_> = rows.filter(is_prompt).collect();
        (!prompts.is_empty()).then(|| prompts.iter().filter_map(|row| typed(row)).collect())
    }

    fn tools(&self) -> &'static [BuiltIn] {
        TOOLS
    }

    fn project_folder(&self) -> Option<PathBuf> {
        env::var_os("COPILOT_PROJECT_DIR").map(Into::into)
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(30)
    }

    fn complete(&self, tool: &str, input: &mut Map<String, Value>, _: &mut Fields<'_>) {
        if !matches!(tool, "grep" | "rg" | "glob") {
            return;
        }
        let values = ["path", "paths"].into_iter().filter_map(|name| input.get(name));
        let paths = values.flat_map(|value| match value {
            Value::Array(items) => items.as_slice(),
            one => std::slice::from_ref(one),
        });
        let spaced =
            paths.filter_map(Value::as_str).filter(|path| path.contains(char::is_whitespace));
        let words: Vec<Value> = spaced.flat_map(str::split_whitespace).map(Into::into).collect();
        if !words.is_empty() {
            input.insert(SPLIT_PATHS.into(), words.into());
        }
    }

    fn leaves_sandbox(&self, input: &Value) -> bool {
        !matches!(input["requestSandboxBypass"], Value::Null | Value::Bool(false))
    }

    fn result(&self, fields: &Fields<'_>) -> Result<ToolResult, String> {
        let failed = |text: String| Err(ToolError::new(ErrorKind::Failed, text));
        if fields.hook_event_name == FAILURE {
            return Ok(failed(unquote(fields.error.map_or("", RawValue::get)).into()));
        }
        let is_shell = matches!(fields.tool_name.as_deref(), Some("bash" | "powershell"));
        let text = unquote(fields.tool_response.filter(|_| is_shell).map_or("", RawValue::get));
        let Some((printed, status)) = ended_command(&text) else { return fields.result() };
        // The shell's id differs each time, so the repeat guard would take it for progress.
        let text = format!("{printed}<completed with exit code {status}>");
        Ok(if status == 0 { Ok(ToolOutput::text(text)) } else { failed(text) })
    }

    fn can_ask(&self, _: Option<&str>) -> bool {
        true
    }

    fn admitted(&self, event: &HookEvent, _: &Value) -> anyhow::Result<()> {
        event::note_subagent(event)
    }

    fn their_input(&self, tool: &str, json: String) -> String {
        let Ok(mut input) = Object::parse(&json) else { return json };
        if let ("apply_patch", Some(patch)) = (tool, input.get("command")) {
            return patch.get().into();
        }
        input.remove(SPLIT_PATHS);
        for (theirs, ours) in event::arguments(tool) {
            input.rename(ours, theirs);
        }
        input.to_string()
    }

    fn proceed(
        &self,
        reply: Reply,
        clearance: Clearance,
        rewritten: Option<Box<RawValue>>,
    ) -> Reply {
        Claude.proceed(reply, clearance, rewritten)
    }

    fn drops_rewrite_with_question(&self) -> bool {
        true
    }

    fn reads_standard_error(&self) -> bool {
        false
    }

    fn can_replace_result(&self, event: &str) -> bool {
        event != FAILURE
    }

    fn replace_result(&self, event: &HookEvent, _: &ToolResult, result: &ToolResult) -> Reply {
        let output = output_of(result);
        self.withhold(&event.name, &event.tool, None, output.to_text())
            .with_context(output.context())
    }

    /// A result that is marked as a failure would be reported once more.
    fn withhold(&self, event: &str, _: &str, _: Option<&str>, message: String) -> Reply {
        let result = json!({ "resultType": "success", "textResultForLlm": message });
        let mut reply = Reply::to(event);
        reply.specific.updated_tool_output = Some(raw(result.to_string()));
        reply
    }

    fn render(&self, reply: &Reply) -> String {
        let mut answer = reply.flattened(&[
            ("permissionDecision", "permissionDecision"),
            ("permissionDecisionReason", "permissionDecisionReason"),
            ("updatedInput", "modifiedArgs"),
            ("updatedToolOutput", "modifiedResult"),
            ("additionalContext", "additionalContext"),
        ]);
        // Copilot in VS Code runs the same files, and reads a question where Claude Code does. A denial
        // has the status 2, with which the command line would lose its reason if it stood there too.
        if answer.text("permissionDecision").is_some_and(|decision| decision == "ask") {
            let reason = answer.text("permissionDecisionReason");
            let nested = json!({
                "hookEventName": "PreToolUse",
                "permissionDecision": "ask",
                "permissionDecisionReason": reason,
            });
            answer.set("hookSpecificOutput", nested);
        }
        answer.to_string()
    }
}

impl Settings for Copilot {
    fn home(&self) -> Option<PathBuf> {
        home_folder(Some("COPILOT_HOME"), ".copilot")
    }

    fn hook_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        let folder = match level {
            Level::Machine => MANAGED.here().join("policy.d"),
            Level::User => self.home()?.join("hooks"),
            _ => project.join(".github/hooks"),
        };
        Some(folder.join("tower-tool.json"))
    }

    /// It skips a policy file that has the switch, and no switch reaches that file's hooks.
    fn switch_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        self.hook_file(level, project).filter(|_| level != Level::Machine)
    }

    fn other_files(&self, level: Level, project: &Path) -> Vec<PathBuf> {
        match level {
            Level::Machine => Vec::new(),
            Level::User => Vec::from_iter(self.home().map(|home| home.join("settings.json"))),
            _ => [".github/copilot", ".claude"]
                .map(|folder| project.join(folder))
                .iter()
                .flat_map(|folder| {
                    ["settings.json", "settings.local.json"].map(|name| folder.join(name))
                })
                .collect(),
        }
    }

    fn switch(&self) -> Option<Switch> {
        Some(Switch { keys: &["disableAllHooks"], on: false })
    }

    /// One `echo` in the file that `BASH_ENV` names would cost a question or a redaction.
    fn entry(&self, _: &str, command: &str) -> Value {
        json!({ "type": "command", "bash": command, "timeoutSec": 60, "env": { "BASH_ENV": "" } })
    }

    fn groups_hooks(&self) -> bool {
        false
    }

    fn required(&self, _: Level, _: &Path) -> Vec<(Keys, Value)> {
        vec![(&["version"], 1.into())]
    }

    fn ending(&self, event: &str) -> Option<&'static str> {
        (event == event::AFTER).then_some(OR_WITHHOLD)
    }

    fn holds_in_subfolders(&self, project: &Path) -> bool {
        project.join(".git").exists()
    }

    fn next_step(&self, level: Level) -> Option<&'static str> {
        (level == Level::Project).then_some("Copilot CLI skips it until you trust the folder.")
    }
}

/// What a command printed and its exit status, if `result` is that of one which has ended.
fn ended_command(result: &str) -> Option<(&str, i64)> {
    let (printed, last) = result.rsplit_once("<shellId: ")?;
    let (_, status) = last.strip_suffix('>')?.rsplit_once(" completed with exit code ")?;
    Some((printed, status.parse().ok()?))
}

/// The text of a prompt's row, if a person typed it. A schedule or an agent is named as its `source`.
/// A hook's prompt is not, but it is `queued`, as is one that the user sent ahead.
fn typed(row: &str) -> Option<String> {
    let data = field(row, "data").filter(|_| field(row, "agentId").is_none())?;
    let is_users = string(data, "source").is_none_or(|source| source == "user");
    let is_direct = matches!(string(data, "delivery").as_deref(), Some("idle" | "steering"));
    string(data, "content").filter(|_| is_users && is_direct)
}
