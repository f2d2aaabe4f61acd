//! Anthropic's Claude Code.

mod checkup;
mod prompts;
mod shape;

use std::env;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tower_tool::config::Level;
use tower_tool::service::output_of;
use tower_tool::{ErrorKind, ToolError, ToolResult};
use tower_tool_text::json::unquote;

use super::names::{BASH, BuiltIn, EDIT, READ, SEARCH, WEB_FETCH, WEB_SEARCH};
use super::reply::{raw, tool_response};
use super::settings::{MachineFolder, Switch, has_comments, home_folder};
use super::{
    Circumstances, Clearance, Fields, HookEvent, Prompt, Protocol, Reply, Rows, Settings, Words,
};

const MANAGED: MachineFolder = MachineFolder {
    linux: "/etc/claude-code",
    macos: "/Library/Application Support/ClaudeCode",
    windows: r"C:\Program Files\ClaudeCode",
};

/// The event for a call that failed. No answer to it can replace the error.
const FAILURE: &str = "PostToolUseFailure";

/// Ends the hook's command after a call, where no status keeps a result from the model. Copilot CLI
/// reads these settings too, and obeys only the decision.
const OR_STOP: &str = concat!(
    r#"|| echo '{"continue":false,"stopReason":"The call ran, but tower-tool could not check its "#,
    r#"result for secrets. The model reads that result if you go on, unless you use /rewind or "#,
    r#"/clear.","decision":"block","reason":"The call ran, but its result was not checked."}'"#,
);

const TOOLS: &[BuiltIn] = &[
    BASH.tool("Bash"),
    BASH.tool("Monitor"),
    READ.tool("Read"),
    EDIT.tool("Edit"),
    EDIT.tool("Write"),
    EDIT.tool("MultiEdit"),
    EDIT.tool("NotebookEdit"),
    // Each word of this filter is a pattern of its own.
    SEARCH.tool("Grep").renaming_words("glob", "files"),
    SEARCH.tool("Glob"),
    SEARCH.tool("LS"),
    WEB_FETCH.tool("WebFetch"),
    WEB_SEARCH.tool("WebSearch"),
];

#[derive(Debug)]
pub struct Claude;

impl Claude {
    /// The settings that a project's developers share.
    pub const SETTINGS: &str = ".claude/settings.json";
    /// One developer's settings for the project, which override the shared ones.
    pub const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
}

impl Settings for Claude {
    fn home(&self) -> Option<PathBuf> {
        home_folder(Some("CLAUDE_CONFIG_DIR"), ".claude")
    }

    fn hook_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        Some(match level {
            Level::Machine => MANAGED.here().join("managed-settings.json"),
            Level::User => self.home()?.join("settings.json"),
            _ => project.join(Self::SETTINGS),
        })
    }

    fn other_files(&self, level: Level, project: &Path) -> Vec<PathBuf> {
        match level {
            Level::Machine => {
                let parts = MANAGED.here().join("managed-settings.d").read_dir();
                let parts = parts.into_iter().flatten().flatten();
                let mut files: Vec<_> = parts.map(|part| part.path()).collect();
                files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
                files.sort();
                files
            }
            Level::User => Vec::new(),
            _ => vec![project.join(Self::LOCAL_SETTINGS)],
        }
    }

    fn switch(&self) -> Option<Switch> {
        Some(Switch { keys: &["disableAllHooks"], on: false })
    }

    /// A hook is started through the shell prefix. If that is missing, the command's own ending is
    /// never reached, and only `onFailure` blocks the call.
    fn entry(&self, event: &str, command: &str) -> Value {
        let mut entry = json!({ "type": "command", "command": command });
        if event.starts_with("Pre") {
            entry["onFailure"] = "block".into();
        }
        entry
    }

    fn ending(&self, event: &str) -> Option<&'static str> {
        (event == "PostToolUse").then_some(OR_STOP)
    }

    fn has_shell_prefix(&self) -> bool {
        cfg!(unix)
    }

    fn objection(&self, json: &str) -> Option<&'static str> {
        has_comments(json).then_some("comments")
    }

    /// It reads the local settings from a repository's root, and the shared ones only where it starts.
    fn holds_in_subfolders(&self, project: &Path) -> bool {
        let is_home = project.join(".").canonicalize().ok() == env::home_dir();
        project.join(".git").is_dir() && !is_home
    }
}

impl Protocol for Claude {
    fn command(&self) -> &'static str {
        "claude"
    }

    fn product(&self) -> &'static str {
        "Claude Code"
    }

    fn tool_events(&self) -> &'static [&'static str] {
        &["PreToolUse", "PostToolUse", FAILURE]
    }

    fn words(&self, prompt: &Prompt, known: &Circumstances<'_>) -> Words {
        prompts::words(prompt, known)
    }

    fn words_in(&self, rows: &mut Rows) -> Option<Vec<String>> {
        prompts::words_in(rows)
    }

    fn parent_in(&self, rows: &mut Rows, own: &str, turn: Option<&str>) -> Option<String> {
        prompts::parent_in(rows, own, turn?)
    }

    fn planner_in(&self, rows: &mut Rows) -> Option<String> {
        prompts::planner_in(rows)
    }

    fn schedules(&self, tool: &str) -> bool {
        prompts::SCHEDULERS.contains(&tool)
    }

    fn runs_managed_hooks_last(&self) -> bool {
        true
    }

    fn skill_event(&self) -> Option<&'static str> {
        Some("PreSkillShellCommand")
    }

    /// Claude Code also takes the text `"true"`.
    fn leaves_sandbox(&self, input: &Value) -> bool {
        !matches!(input["dangerouslyDisableSandbox"], Value::Null | Value::Bool(false))
    }

    fn tools(&self) -> &'static [BuiltIn] {
        TOOLS
    }

    fn resource_readers(&self) -> &'static [&'static str] {
        &["ReadMcpResourceTool", "ReadMcpResourceDirTool"]
    }

    fn project_folder(&self) -> Option<PathBuf> {
        env::var_os("CLAUDE_PROJECT_DIR").map(Into::into)
    }

    fn result(&self, fields: &Fields<'_>) -> Result<ToolResult, String> {
        if fields.hook_event_name != FAILURE {
            return fields.result();
        }
        let interrupted = fields.is_interrupt == Some(true);
        let kind = if interrupted { ErrorKind::Cancelled } else { ErrorKind::Failed };
        Ok(Err(ToolError::new(kind, unquote(fields.error.map_or("", RawValue::get)))))
    }

    fn can_ask(&self, permission_mode: Option<&str>) -> bool {
        permission_mode != Some("dontAsk")
    }

    fn proceed(
        &self,
        mut reply: Reply,
        clearance: Clearance,
        rewritten: Option<Box<RawValue>>,
    ) -> Reply {
        reply.specific.updated_input = rewritten;
        match clearance {
            Clearance::NoObjection => reply,
            Clearance::Allowed => reply.with_permission("allow", None),
            Clearance::Ask(reason) => reply.with_permission("ask", Some(reason)),
        }
    }

    fn can_replace_result(&self, event: &str) -> bool {
        event != FAILURE
    }

    fn replace_result(&self, event: &HookEvent, own: &ToolResult, result: &ToolResult) -> Reply {
        let (own, output) = (output_of(own), output_of(result));
        let new = tool_response(output).into_owned();
        let Some(new) = shape::fit(&event.tool, &tool_response(own), new) else {
            let message = "The call ran, but its result was withheld: a hook script replaced it \
                           with one that lacks the shape of this tool's results.";
            return event.withhold(own, message.into());
        };
        let mut reply = Reply::to(&event.name).with_context(output.context());
        reply.specific.updated_tool_output = Some(raw(new));
        reply
    }

    /// Claude Code shows the result beside the reason of a block, unless it also gets a replacement.
    fn withhold(&self, event: &str, tool: &str, outline: Option<&str>, message: String) -> Reply {
        let mut reply = Reply::to(event).with_decision("block", Some(message.clone()));
        match shape::stand_in(tool, outline) {
            Some(json) => reply.specific.updated_tool_output = Some(raw(json)),
            // All that is left is to call the model no more.
            None => (reply.r#continue, reply.stop_reason) = (Some(false), Some(message)),
        }
        reply
    }
}
