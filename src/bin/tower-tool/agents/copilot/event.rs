//! Copilot CLI's events. It has one form for its own settings, and another for Claude Code's.

use std::path::PathBuf;

use serde_json::{Value, json};
use tower_tool_text::json::{fields, unquote};

use super::{Copilot, mcp};
use crate::agents::event::Translation;
use crate::agents::object::Object;
use crate::agents::session::string;
use crate::agents::{HookEvent, Settings, notes};

const BEFORE: &str = "preToolUse";
pub const AFTER: &str = "postToolUse";
pub const FAILURE: &str = "postToolUseFailure";
const START: &str = "sessionStart";
const PROMPT: &str = "userPromptSubmitted";

pub const EVENTS: [&str; 3] = [BEFORE, AFTER, FAILURE];
pub const SESSION_EVENTS: [&str; 2] = [START, PROMPT];

const FIELDS: [(&str, &str); 6] = [
    ("sessionId", "session_id"),
    ("toolName", "tool_name"),
    ("toolArgs", "tool_input"),
    ("toolResult", "tool_result"),
    ("agentId", "agent_id"),
    ("parentAgentId", "parent_agent_id"),
];

/// An event in its own form has no name, so its fields must tell.
pub fn name(json: &str) -> Option<String> {
    let keys: Vec<_> = fields(json)?.map(|(key, _)| unquote(key)).collect();
    let has = |key: &str| keys.iter().any(|own| own == key);
    let given = has("hook_event_name").then(|| string(json, "hook_event_name")).flatten();
    let name = match given.as_deref() {
        Some("PreToolUse") => BEFORE,
        Some("PostToolUse") => AFTER,
        Some("PostToolUseFailure") => FAILURE,
        Some("SessionStart") => START,
        Some("UserPromptSubmit") => PROMPT,
        Some(other) => other,
        None if has("toolResult") => AFTER,
        None if has("toolName") && has("error") => FAILURE,
        None if has("toolName") || has("toolArgs") => BEFORE,
        None if has("prompt") => PROMPT,
        None if has("source") => START,
        None if has("sessionId") => "other",
        None => return None,
    };
    Some(name.into())
}

/// The arguments of `tool` that Claude Code has another name for, which rules and scripts get.
pub fn arguments(tool: &str) -> &'static [(&'static str, &'static str)] {
    match tool {
        "view" | "create" | "edit" | "str_replace_editor" => &[
            ("path", "file_path"),
            ("file_text", "content"),
            ("old_str", "old_string"),
            ("new_str", "new_string"),
        ],
        _ => &[],
    }
}

pub fn translate(json: &str) -> anyhow::Result<String> {
    let mut event = Object::parse(json)?;
    let is_claudes_form = event.get("hook_event_name").is_some();
    for (theirs, ours) in FIELDS {
        event.rename(theirs, ours);
    }
    if let Some(name) = name(json) {
        event.set("hook_event_name", name);
    }
    // A subagent has a session of its own, but what it reads goes back to its parent.
    if let Some(parent) = event.text("parent_agent_id") {
        event.set("session_id", notes::read::<String>(subagent(&parent)).unwrap_or(parent));
    }
    if event.text("source").is_some_and(|source| source == "new") {
        event.set("source", "startup");
    }
    event.set("translation", Translation { sent_at: time(&event), ..Translation::default() });
    if let Some(file) = transcript(&event) {
        event.set("transcript_path", file.to_string_lossy());
    }
    if let Some(result) = event.object("tool_result") {
        let text = result.get("textResultForLlm").or(result.get("text_result_for_llm"));
        event.set("tool_response", text);
        event.remove("tool_result");
    }
    if let Some(tool) = event.text("tool_name") {
        let tool = if is_claudes_form { own_name(&tool, &event) } else { &tool };
        translate_call(tool, &mut event)?;
    }
    Ok(event.to_string())
}

fn translate_call(tool: &str, event: &mut Object) -> anyhow::Result<()> {
    event.set("tool_name", tool);
    if let ("apply_patch", Some(patch)) = (tool, event.text("tool_input")) {
        event.set("tool_input", json!({ "command": patch }));
    } else if let Some(mut input) = event.object("tool_input") {
        for (theirs, ours) in arguments(tool) {
            input.rename(theirs, ours);
        }
        event.set("tool_input", input);
    }
    let folder = PathBuf::from(event.text("cwd").unwrap_or_else(|| ".".into()));
    let is_before = event.text("hook_event_name").as_deref() == Some(BEFORE);
    let uncut = match event.get("timestamp") {
        Some(_) => mcp::uncut(tool, transcript(event).as_deref(), is_before)?,
        // A person has typed this name, to try a policy on it.
        None => None,
    };
    event.set("mcp_tools", Vec::from_iter(uncut.into_iter().chain(mcp::readings(tool, &folder))));
    Ok(())
}

/// Undoes the names that it gives its tools for Claude Code's hooks.
fn own_name<'a>(tool: &'a str, event: &Object) -> &'a str {
    match tool {
        "Bash" if cfg!(windows) => "powershell",
        "Bash" => "bash",
        "Read" => "view",
        "Write" => "create",
        "Edit" if event.object("tool_input").is_none() => "apply_patch",
        "Edit" => "edit",
        "Grep" => "grep",
        "Glob" => "glob",
        "WebFetch" => "web_fetch",
        "WebSearch" => "web_search",
        "AskUserQuestion" => "ask_user",
        "TodoWrite" => "update_todo",
        "Agent" => "task",
        other => other,
    }
}

fn time(event: &Object) -> Option<i64> {
    match event.text("timestamp") {
        Some(text) => Some(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()),
        None => event.get("timestamp")?.get().parse().ok(),
    }
}

fn transcript(event: &Object) -> Option<PathBuf> {
    let session = event.text("session_id")?;
    Some(Copilot.home()?.join("session-state").join(session).join("events.jsonl"))
}

fn subagent(id: &str) -> Value {
    json!(["copilot", id])
}

/// A subagent's subagent names only its parent, so the parent's session is noted when it starts one.
pub fn note_subagent(event: &HookEvent) -> anyhow::Result<()> {
    match (&*event.tool, &event.subagent, event.call().session_id()) {
        ("task", Some(id), Some(session)) => notes::write(subagent(id), &session.as_str()),
        _ => Ok(()),
    }
}
