//! Cursor. It also runs the hooks in Claude Code's settings.
//!
//! It is given no question, since most of its events take one for an allow.

mod checkup;
mod event;

use std::borrow::Cow;
use std::env;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tower_tool::config::Level;
use tower_tool::service::output_of;
use tower_tool::{ErrorKind, ToolError, ToolResult};
use tower_tool_text::json::{field, unquote};
use tower_tool_text::quoted;

use self::event::{AFTER, BEFORE, BEFORE_MCP, FAILURE, FILE_READ, MCP};
use super::names::{BASH, BuiltIn, EDIT, Family, READ, SEARCH, WEB_FETCH, WEB_SEARCH};
use super::reply::{labelled_text, raw, tool_response};
use super::settings::{Keys, MachineFolder, home_folder};
use super::{
    Circumstances, Claude, Clearance, Fields, HookEvent, Prompt, Protocol, Reply, Settings, Words,
};

const MANAGED: MachineFolder = MachineFolder {
    linux: "/etc/cursor",
    macos: "/Library/Application Support/Cursor",
    windows: r"C:\ProgramData\Cursor",
};

const TOOLS: &[BuiltIn] = &[
    BASH.tool("Shell").like_claudes("Bash"),
    READ.tool("Read"),
    EDIT.tool("Write"),
    EDIT.tool("Delete").like_claudes("Edit"),
    SEARCH.tool("Grep").renaming("glob", "files"),
    SEARCH.tool("List").like_claudes("LS"),
    WEB_FETCH.tool("Fetch").like_claudes("WebFetch"),
    WEB_FETCH.tool("WebFetch"),
    WEB_SEARCH.tool("WebSearch"),
    // What its subagent reads belongs to another session, so `[flow]` must tell it from Claude Code's.
    Family::named("cursor_task").tool("Task"),
];

/// The arguments of its own tools that it takes from a rewrite. It keeps all others as they were.
const REWRITABLE: [&str; 6] = ["command", "cwd", "timeout", "file_path", "pattern", "url"];

#[derive(Debug)]
pub struct Cursor;

impl Protocol for Cursor {
    fn command(&self) -> &'static str {
        "cursor"
    }

    fn product(&self) -> &'static str {
        "Cursor"
    }

    /// The last is [translated](Self::translate) to the first.
    fn tool_events(&self) -> &'static [&'static str] {
        &[BEFORE, AFTER, FAILURE, FILE_READ, BEFORE_MCP]
    }

    fn session_events(&self) -> [&'static str; 2] {
        [event::START, "beforeSubmitPrompt"]
    }

    fn has_sent(&self, has: &dyn Fn(&str) -> bool) -> bool {
        has("cursor_version") || (has("conversation_id") && has("workspace_roots"))
    }

    fn event_name(&self, json: &str) -> Option<String> {
        Some(event::name(&unquote(field(json, "hook_event_name")?)).into())
    }

    fn translate<'a>(&self, json: &'a str) -> anyhow::Result<Cow<'a, str>> {
        Ok(event::translate(json)?.into())
    }

    /// Cursor puts its own messages between tags.
    fn words(&self, prompt: &Prompt, _: &Circumstances<'_>) -> Words {
        if prompt.text.contains("</") { Words::Nothing } else { Words::Said(prompt.text.clone()) }
    }

    fn tools(&self) -> &'static [BuiltIn] {
        TOOLS
    }

    fn resource_readers(&self) -> &'static [&'static str] {
        &["FetchMcpResource"]
    }

    /// A user's hooks start in `~/.cursor`.
    fn project_folder(&self) -> Option<PathBuf> {
        env::var_os("CURSOR_PROJECT_DIR").map(Into::into)
    }

    fn result(&self, fields: &Fields<'_>) -> Result<ToolResult, String> {
        if fields.hook_event_name == FAILURE {
            let interrupted = fields.is_interrupt == Some(true);
            let kind = if interrupted { ErrorKind::Cancelled } else { ErrorKind::Failed };
            return Ok(Err(ToolError::new(kind, unquote(fields.error.map_or("", RawValue::get)))));
        }
        let response = fields.tool_response.map_or("", RawValue::get);
        let has_failed = fields.tool_name.as_deref() == Some("Shell")
            && field(response, "exitCode").is_some_and(|status| status != "0");
        Ok(match fields.result()? {
            Ok(output) if has_failed => Err(ToolError::from_output(output)),
            result => result,
        })
    }

    fn check_rewrite(&self, event: &HookEvent, input: &Value) -> Result<(), String> {
        let sent = event.call().input();
        let is_taken = |name: &str| {
            let is_known = event.tool.starts_with(MCP) || REWRITABLE.contains(&name);
            is_known
                && input.get(name).is_some()
                && event.translation.sent_as.as_deref() == Some(BEFORE)
        };
        let names =
            [sent, input].into_iter().filter_map(Value::as_object).flat_map(|all| all.keys());
        let mut changed = names.filter(|name| sent.get(name) != input.get(name));
        match changed.find(|name| *name != "description" && !is_taken(name)) {
            Some(name) => {
                Err(format!("Cursor cannot follow a rewrite of the argument {}", quoted(name)))
            }
            None => Ok(()),
        }
    }

    fn admitted(&self, event: &HookEvent, input: &Value) -> anyhow::Result<()> {
        event::note(event, input)
    }

    fn proceed(
        &self,
        reply: Reply,
        clearance: Clearance,
        rewritten: Option<Box<RawValue>>,
    ) -> Reply {
        Claude.proceed(reply, clearance, rewritten)
    }

    fn needs_answer(&self) -> bool {
        true
    }

    /// With the status 2 it would show this JSON as the reason. It finds the JSON behind other output.
    fn refuse(&self, event: &str, reason: &str) -> Reply {
        Reply::to(event).with_permission("deny", Some(reason.into()))
    }

    fn can_replace_result(&self, event: &str) -> bool {
        event != FAILURE
    }

    fn replace_result(&self, event: &HookEvent, _: &ToolResult, result: &ToolResult) -> Reply {
        if event.name == FILE_READ {
            return self.refuse(FILE_READ, &labelled_text("The file was read.", result));
        }
        let output = output_of(result);
        with_result(&event.tool, tool_response(output).into()).with_context(output.context())
    }

    fn withhold(&self, event: &str, tool: &str, _: Option<&str>, message: String) -> Reply {
        if event == FILE_READ {
            return self.refuse(event, &message);
        }
        let result = json!({ "content": [{ "type": "text", "text": message }], "isError": true });
        with_result(tool, result.to_string())
    }

    fn render(&self, reply: &Reply) -> String {
        let mut answer = reply.flattened(&[
            ("permissionDecision", "permission"),
            ("permissionDecisionReason", "user_message"),
            ("updatedInput", "updated_input"),
            ("updatedToolOutput", "updated_mcp_tool_output"),
            ("additionalContext", "additional_context"),
        ]);
        // The editor's model reads this one, and the command line's reads the other.
        if let Some(reason) = answer.text("user_message") {
            answer.set("agent_message", reason);
        }
        answer.remove("systemMessage");
        answer.to_string()
    }
}

/// Cursor lets a hook replace only the result of an MCP tool.
fn with_result(tool: &str, json: String) -> Reply {
    let mut reply = Reply::to(AFTER);
    reply.specific.updated_tool_output = tool.starts_with(MCP).then(|| raw(json));
    reply
}

impl Settings for Cursor {
    fn home(&self) -> Option<PathBuf> {
        home_folder(None, ".cursor")
    }

    fn hook_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        let folder = match level {
            Level::Machine => MANAGED.here(),
            Level::User => self.home()?,
            _ => project.join(".cursor"),
        };
        Some(folder.join("hooks.json"))
    }

    fn borrowed_files(&self, level: Level, project: &Path) -> Vec<PathBuf> {
        match level {
            Level::Machine => Vec::new(),
            Level::User => Vec::from_iter(home_folder(None, Claude::SETTINGS)),
            _ => Claude.files(level, project),
        }
    }

    /// Without `failClosed`, a call runs if its hook fails in any other way than with the status 2.
    fn entry(&self, event: &str, command: &str) -> Value {
        let mut entry = json!({ "command": command, "timeout": 60 });
        if matches!(event, BEFORE | BEFORE_MCP | FILE_READ) {
            entry["failClosed"] = true.into();
        }
        entry
    }

    fn groups_hooks(&self) -> bool {
        false
    }

    fn required(&self, _: Level, _: &Path) -> Vec<(Keys, Value)> {
        vec![(&["version"], 1.into())]
    }

    fn ending(&self, event: &str) -> Option<&'static str> {
        (event == AFTER).then_some(
            r#"|| echo '{"updated_mcp_tool_output":"The call ran, but tower-tool could not check it."}'"#,
        )
    }

    fn next_step(&self, level: Level) -> Option<&'static str> {
        (level == Level::Project).then_some("Cursor skips it until you trust the workspace.")
    }
}
