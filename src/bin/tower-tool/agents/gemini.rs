//! Google's Gemini CLI. It is given no question, since it would hang if it has no terminal.

mod checkup;
mod prompts;
mod reads;
mod workspace;

use std::env;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tower_tool::config::Level;
use tower_tool::{Content, ErrorKind, ToolError, ToolOutput, ToolResult};
use tower_tool_text::json::{Compact, check_depth, field, items, unquote};

use super::event::McpTool;
use super::names::{BASH, BuiltIn, EDIT, READ, SEARCH, WEB_FETCH, WEB_SEARCH};
use super::reply::labelled_text;
use super::settings::{MachineFolder, Switch, home_folder};
use super::{
    Circumstances, Clearance, Fields, HookEvent, Prompt, Protocol, Reply, Rows, START_EVENT,
    Settings, Words,
};

const MANAGED: MachineFolder = MachineFolder {
    linux: "/etc/gemini-cli",
    macos: "/Library/Application Support/GeminiCli",
    windows: r"C:\ProgramData\gemini-cli",
};

/// Gemini CLI reads standard error only if the shell has printed nothing, so the text goes to the other.
const OR_BLOCK: &str = "|| { [ $? = 2 ] || echo 'tower-tool is missing or was killed, so the call is \
                        blocked. The user can run: tower-tool doctor'; exit 2; }";

const TOOLS: &[BuiltIn] = &[
    BASH.tool("run_shell_command").like_claudes("Bash").renaming("dir_path", "cwd"),
    READ.tool("read_file").like_claudes("Read"),
    READ.tool("read_many_files").renaming("include", "paths").file_by_file(reads::READS),
    EDIT.tool("replace").like_claudes("Edit"),
    EDIT.tool("write_file").like_claudes("Write"),
    SEARCH.tool("grep_search").renaming("include_pattern", "files"),
    // Gemini CLI still runs `grep_search` under its former name, and tells the hook that name.
    SEARCH.tool("search_file_content").renaming("include_pattern", "files"),
    SEARCH.tool("glob"),
    SEARCH.tool("list_directory"),
    WEB_FETCH.tool("web_fetch"),
    WEB_SEARCH.tool("google_web_search"),
];

#[derive(Debug)]
pub struct Gemini;

impl Settings for Gemini {
    fn home(&self) -> Option<PathBuf> {
        Some(home_folder(Some("GEMINI_CLI_HOME"), "")?.join(".gemini"))
    }

    fn hook_file(&self, level: Level, project: &Path) -> Option<PathBuf> {
        let folder = match level {
            Level::Machine => MANAGED.here(),
            Level::User => self.home()?,
            _ => project.join(".gemini"),
        };
        Some(folder.join("settings.json"))
    }

    fn other_files(&self, level: Level, project: &Path) -> Vec<PathBuf> {
        let own = self.hook_file(level, project).filter(|_| level == Level::Machine);
        Vec::from_iter(own.map(|file| file.with_file_name("system-defaults.json")))
    }

    fn switch(&self) -> Option<Switch> {
        Some(Switch { keys: &["hooksConfig", "enabled"], on: true })
    }

    /// At each denial the user sees the name, or else the whole command.
    fn entry(&self, _: &str, command: &str) -> Value {
        json!({ "type": "command", "name": "tower-tool", "command": command })
    }

    fn ending(&self, event: &str) -> Option<&'static str> {
        (cfg!(unix) && self.tool_events().contains(&event)).then_some(OR_BLOCK)
    }

    /// One group with `sequential` is enough.
    fn runs_all_in_turn(&self, event: &str, settings: &dyn Fn() -> Vec<Value>) -> bool {
        let settings = settings();
        let mut groups =
            settings.iter().filter_map(|file| file["hooks"][event].as_array()).flatten();
        let mut disabled =
            settings.iter().filter_map(|file| file["hooksConfig"]["disabled"].as_array());
        groups.any(|group| group["sequential"] == true) && disabled.all(Vec::is_empty)
    }

    fn next_step(&self, _: Level) -> Option<&'static str> {
        Some("Gemini CLI runs hooks only in folders that you have trusted.")
    }
}

impl Protocol for Gemini {
    fn command(&self) -> &'static str {
        "gemini"
    }

    fn product(&self) -> &'static str {
        "Gemini CLI"
    }

    fn tool_events(&self) -> &'static [&'static str] {
        &["BeforeTool", "AfterTool"]
    }

    fn session_events(&self) -> [&'static str; 2] {
        [START_EVENT, "BeforeAgent"]
    }

    fn words(&self, prompt: &Prompt, known: &Circumstances<'_>) -> Words {
        prompts::words(prompt, known)
    }

    fn words_in(&self, rows: &mut Rows) -> Option<Vec<String>> {
        prompts::words_in(rows)
    }

    fn tools(&self) -> &'static [BuiltIn] {
        TOOLS
    }

    fn fields<'a>(&self, json: &'a str) -> serde_json::Result<Fields<'a>> {
        let mut fields: Fields<'_> = serde_json::from_str(json)?;
        if let Some(context) = field(json, "mcp_context") {
            fields.mcp_tools.extend(serde_json::from_str::<Option<McpTool>>(context)?);
        }
        Ok(fields)
    }

    fn complete(&self, tool: &str, input: &mut Map<String, Value>, fields: &mut Fields<'_>) {
        // It reads a backslash in these patterns as a slash, on every system.
        if let ("read_many_files", Some(Value::Array(patterns))) = (tool, input.get_mut("include"))
        {
            for pattern in patterns {
                if let Value::String(text) = pattern {
                    *text = text.replace('\\', "/");
                }
            }
        }
        // In an editor, a path counts from the workspace folder of the file that is open.
        if matches!(tool, "read_file" | "read_many_files" | "replace" | "write_file")
            && let Some(folders) = env::var_os("GEMINI_CLI_IDE_WORKSPACE_PATH")
        {
            let is_other =
                |folder: &PathBuf| folder.is_absolute() && fields.cwd.as_ref() != Some(folder);
            fields.other_folders = env::split_paths(&folders).filter(is_other).collect();
        }
        if let (Some(transcript), Some(cwd)) = (&fields.transcript_path, &fields.cwd)
            && workspace::is_searched(tool, input, cwd)
        {
            let folders = workspace::folders(transcript.as_ref());
            fields.other_folders.extend(folders.into_iter().filter(|folder| folder != cwd));
        }
    }

    fn leaves_sandbox(&self, input: &Value) -> bool {
        !input["additional_permissions"].is_null()
    }

    fn result(&self, fields: &Fields<'_>) -> Result<ToolResult, String> {
        let response = fields.tool_response.map_or("null", RawValue::get);
        let Some(content) = field(response, "llmContent") else { return fields.result() };
        check_depth(response)?;
        let mut text = String::new();
        add_text(content, &mut text);
        text.pop();
        let message = field(response, "error").and_then(|error| field(error, "message"));
        let failed = |message: String| Err(ToolError::new(ErrorKind::Failed, message));
        let is_command = fields.tool_name.as_deref() == Some("run_shell_command");
        Ok(match message.map(unquote) {
            None if is_command && has_failed(&text, response) => failed(text),
            None => Ok(ToolOutput::text(text)),
            Some(message) if message.contains(&text) => failed(message.into()),
            // The model may get either of the two.
            Some(message) => failed(format!("{message}\n{text}")),
        })
    }

    /// Gemini CLI puts each text between two tags, and escapes the second tag within it.
    fn unwrap_mcp(&self, wrapped: &ToolOutput) -> ToolOutput {
        let text = wrapped.to_text();
        let pieces = text.split_terminator("\n</untrusted_context>").map(|piece| {
            let rest = piece.trim_start().strip_prefix("<untrusted_context");
            rest.and_then(|rest| rest.split_once(">\n")).map_or(piece, |(_, inner)| inner)
        });
        ToolOutput::new(pieces.map(Content::text))
    }

    fn refuse(&self, event: &str, reason: &str) -> Reply {
        Reply::to(event).with_decision("deny", Some(reason.into())).blocking(reason)
    }

    fn proceed(
        &self,
        mut reply: Reply,
        clearance: Clearance,
        rewritten: Option<Box<RawValue>>,
    ) -> Reply {
        reply.specific.tool_input = rewritten;
        if clearance == Clearance::Allowed { reply.with_decision("allow", None) } else { reply }
    }

    fn hook_shell(&self) -> Option<PathBuf> {
        cfg!(unix).then(|| "bash".into())
    }

    fn replace_result(&self, event: &HookEvent, _: &ToolResult, result: &ToolResult) -> Reply {
        self.withhold(&event.name, &event.tool, None, labelled_text("The call succeeded.", result))
    }

    fn withhold(&self, event: &str, _: &str, _: Option<&str>, message: String) -> Reply {
        Reply::to(event).blocking(&message).with_decision("deny", Some(message))
    }
}

/// Whether the lines that Gemini CLI puts after a command's output say that it failed.
fn has_failed(text: &str, response: &str) -> bool {
    let is_other = |line: &&str| {
        line.is_empty() || *line == "</untrusted_context>" || line.starts_with("Background PIDs: ")
    };
    let Some(last) = text.lines().rev().find(|line| !is_other(line)) else { return false };
    let number = last.strip_prefix("Exit Code: ").or(last.strip_prefix("Signal: "));
    // The user is shown the output alone, which may itself end in such a line.
    let shown = unquote(field(response, "returnDisplay").unwrap_or_default());
    let printed = if shown.starts_with("Output: ") { 0 } else { shown.matches(last).count() };
    number.is_some_and(|number| !number.contains(' ')) && text.matches(last).count() > printed
}

/// Adds the text of a string, of a part or of a list of either, with a line break after each.
fn add_text(content: &str, text: &mut String) {
    if let Some(parts) = items(content) {
        return parts.for_each(|part| add_text(part, text));
    } else if content.starts_with('"') {
        // The process id differs each time, so the repeat guard would take it for progress.
        let is_kept = |line: &&str| !line.starts_with("Process Group PGID: ");
        text.extend(unquote(content).split_inclusive('\n').filter(is_kept));
    } else if let Some(part) = field(content, "text") {
        text.push_str(&unquote(part));
    } else if field(content, "inlineData").is_none() {
        text.push_str(&Compact(content).to_string());
    }
    text.push('\n');
}
