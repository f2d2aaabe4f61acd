//! What an agent tells its hook.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Agent, names};
use crate::event::structured::Structured;
use crate::policy::rules::{Aliases, WorkingFolders};
use crate::util::json_text::{self, Compact, MAX_VALUES, Spelling, field, unquote};
use crate::util::text::quoted;
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolResult};

/// Room for the largest input that a call may have, and as much again for its result.
const MAX_BYTES: u64 = 64 << 20;

/// Claude Code's event for a call that failed. No answer to it can replace the error.
pub(super) const FAILURE: &str = "PostToolUseFailure";

/// An agent's event cannot be read, or its protocol cannot say what was decided.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AgentError(pub(super) String);

/// What an agent sends to a hook before or after a tool call.
///
/// ```
/// use tower_tool::agents::{Agent, HookEvent};
///
/// let sent = r#"{"hook_event_name": "BeforeTool", "session_id": "s-1",
///     "tool_name": "run_shell_command", "tool_input": {"command": "git push"}}"#;
/// let event = HookEvent::read(Agent::Gemini, sent.as_bytes())?.expect("it is about a tool");
///
/// assert_eq!(event.call().name(), "bash");
/// let reply = event.refuse("Nothing is pushed from here.");
/// assert_eq!(reply.to_string(), r#"{"decision":"deny","reason":"Nothing is pushed from here."}"#);
/// # Ok::<(), tower_tool::agents::AgentError>(())
/// ```
#[derive(Clone)]
pub struct HookEvent {
    pub(super) agent: Agent,
    pub(super) name: String,
    pub(super) origin: Origin,
    call: ToolCall,
    read_only: bool,
    result: Option<ToolResult>,
    duration: Option<Duration>,
}

/// What only the agent knows of a call. The call carries it, for hook scripts.
#[derive(Clone)]
pub(super) struct Origin {
    /// The agent's own name for the tool.
    pub(super) tool: String,
    /// Whether that name is one of the agent's built-in tools.
    pub(super) built_in: bool,
    pub(super) other_names: Vec<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) transcript_path: Option<String>,
    pub(super) permission_mode: Option<String>,
}

/// The fields of all three protocols. Agents add fields often, so others are passed over.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Fields<'a> {
    hook_event_name: String,
    tool_name: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    tool_use_id: Option<String>,
    session_id: Option<String>,
    turn_id: Option<String>,
    /// Claude Code's name for the turn.
    prompt_id: Option<String>,
    cwd: Option<PathBuf>,
    transcript_path: Option<String>,
    permission_mode: Option<String>,
    mcp_server: Option<ClaudeServer>,
    mcp_context: Option<GeminiServer>,
    tool_response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    is_interrupt: Option<bool>,
    duration_ms: Option<f64>,
}

#[derive(Deserialize)]
struct ClaudeServer {
    name: Option<String>,
}

#[derive(Deserialize)]
struct GeminiServer {
    server_name: String,
    tool_name: String,
}

impl HookEvent {
    /// Reads one event of `agent`, to the end of `from`. `None` is an event about no tool call,
    /// such as the start of a session.
    ///
    /// # Errors
    ///
    /// If it is not that agent's JSON, or is larger than 64 MiB, or has a result that nests deeper
    /// than 128 levels.
    pub fn read(agent: Agent, mut from: impl Read) -> Result<Option<Self>, AgentError> {
        let unreadable =
            |why: &dyn fmt::Display| AgentError(format!("cannot read the event: {why}"));
        let mut bytes = Vec::new();
        (&mut from).take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|why| unreadable(&why))?;
        if bytes.len() as u64 > MAX_BYTES {
            // An agent that cannot finish writing may take the hook for crashed, and go on.
            let _ = io::copy(&mut from.take(16 * MAX_BYTES), &mut io::sink());
            return Err(unreadable(&"it is larger than 64 MiB"));
        }
        let text = String::from_utf8_lossy(&bytes);
        let fields: Fields<'_> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|why| unreadable(&format_args!("it is not the JSON of {agent}: {why}")))?;

        let name = &*fields.hook_event_name;
        let is_about_tool = fields.tool_name.is_some()
            || Agent::ALL.iter().any(|agent| agent.tool_events().contains(&name));
        if !is_about_tool {
            return Ok(None);
        }
        if !agent.tool_events().contains(&name) {
            let (name, known) = (quoted(name), agent.tool_events().join(", "));
            return Err(unreadable(&format_args!("it is {name}, and {agent} sends {known}")));
        }
        // A result can do without such bytes, but a call would not run as it was judged.
        if name == agent.tool_events()[0] && matches!(text, Cow::Owned(_)) {
            return Err(unreadable(&"it is not UTF-8"));
        }
        Self::of(agent, fields).map(Some).map_err(|why| unreadable(&why))
    }

    fn of(agent: Agent, mut fields: Fields<'_>) -> Result<Self, String> {
        let tool = fields.tool_name.take().filter(|name| !name.is_empty());
        let tool = tool.ok_or("it has no `tool_name`")?;
        let sent = fields.tool_input.map(RawValue::get).filter(|json| json.starts_with('{'));
        let sent = sent.ok_or("its `tool_input` is missing or is not an object")?;
        let is_after = fields.hook_event_name != agent.tool_events()[0];
        let mut input =
            read_input(sent, is_after).map_err(|why| format!("its `tool_input`: {why}"))?;
        let readings = match &fields.mcp_context {
            Some(mcp) => vec![(&*mcp.server_name, &*mcp.tool_name)],
            None => {
                let server = fields.mcp_server.as_ref().and_then(|server| server.name.as_deref());
                names::split_mcp(&tool, server)
            }
        };
        let family = names::family(&tool).filter(|_| readings.is_empty());
        let mut other_names = vec![tool.clone()];
        if let Some(family) = family {
            if let Value::Object(input) = &mut input {
                names::to_our_arguments(&tool, input);
            }
            other_names.extend(family.synonyms.iter().map(|name| name.to_string()));
            other_names.push(names::in_claude(&tool).into());
        }
        other_names.extend(readings.iter().flat_map(|(_, tool)| names::spellings(agent, tool)));
        let servers = readings.iter().flat_map(|(server, _)| names::spellings(agent, server));
        let aliases = Aliases::new().with_tools(other_names.clone()).with_servers(servers);

        let mut call = match readings.first() {
            Some((server, name)) => ToolCall::new(*name, input).with_server(*server),
            None => ToolCall::new(family.map_or(&*tool, |family| family.name), input),
        };
        let result = is_after.then(|| fields.result(agent)).transpose()?;
        let origin = Origin {
            tool,
            built_in: family.is_some(),
            other_names,
            cwd: fields.cwd.filter(|folder| !folder.as_os_str().is_empty()),
            transcript_path: fields.transcript_path,
            permission_mode: fields.permission_mode,
        };
        call = call.with_extension(aliases).with_extension(origin.clone());
        call = call.with_extension(Spelling::new(sent));
        if let Some(folder) = &origin.cwd {
            call = call.with_extension(WorkingFolders::new([folder]));
        }
        call = fields.session_id.into_iter().fold(call, ToolCall::with_session_id);
        call = fields.turn_id.or(fields.prompt_id).into_iter().fold(call, ToolCall::with_turn_id);
        call = fields.tool_use_id.into_iter().fold(call, ToolCall::with_model_call_id);
        Ok(Self {
            agent,
            name: fields.hook_event_name,
            origin,
            call,
            read_only: family.is_some_and(|family| family.read_only),
            result,
            duration: fields.duration_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok()),
        })
    }

    /// The call, under the name that its tool has for all agents, with the agent's ids and its
    /// working folder. The caller adds the principal.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// The folder from which the call's relative paths count, if the agent says.
    pub fn working_folder(&self) -> Option<&Path> {
        self.origin.cwd.as_deref()
    }

    /// Whether the tool is one of the agent's own that only read files.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// How the call ended, or `None` if it has yet to run.
    pub fn result(&self) -> Option<&ToolResult> {
        self.result.as_ref()
    }

    /// How long the tool ran, if the agent says.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// Whether the agent can put a question to its user. Codex would run the call instead, and
    /// Gemini CLI would hang if it has no terminal.
    pub fn can_ask(&self) -> bool {
        self.agent == Agent::Claude && self.origin.permission_mode.as_deref() != Some("dontAsk")
    }
}

impl Origin {
    /// A call's input as the agent's tool takes it.
    pub(super) fn their_input<'a>(&self, input: &'a Value) -> Cow<'a, Value> {
        if !self.built_in && input.is_object() {
            return Cow::Borrowed(input);
        }
        let mut input = input.as_object().cloned().unwrap_or_default();
        names::to_their_arguments(&self.tool, &mut input);
        Cow::Owned(input.into())
    }

    /// What the agent's tool calls one argument of a call's input.
    pub(super) fn their_argument<'a>(&self, ours: &'a str) -> &'a str {
        if self.built_in { names::their_argument(&self.tool, ours) } else { ours }
    }

    /// The reverse of [`their_input`](Self::their_input).
    pub(super) fn our_input(&self, mut input: Value) -> Value {
        if self.built_in
            && let Value::Object(fields) = &mut input
        {
            names::to_our_arguments(&self.tool, fields);
        }
        input
    }
}

fn read_input(json: &str, is_after: bool) -> Result<Value, String> {
    if is_after {
        Ok(json_text::to_value_within_limits(json)?)
    } else if json_text::has_more_values(json, MAX_VALUES) {
        // The call refuses this text without building it, and so the refusal is recorded.
        Ok(json.into())
    } else {
        serde_json::from_str(json).map_err(|why| why.to_string())
    }
}

impl Fields<'_> {
    fn result(&self, agent: Agent) -> Result<ToolResult, String> {
        if self.hook_event_name == FAILURE {
            let interrupted = self.is_interrupt == Some(true);
            let kind = if interrupted { ErrorKind::Cancelled } else { ErrorKind::Failed };
            return Ok(Err(ToolError::new(kind, unquote(self.error.map_or("", RawValue::get)))));
        }
        let response = self.tool_response.map_or("null", RawValue::get);
        json_text::check_depth(response)?;
        if response.starts_with('"') {
            return Ok(Ok(ToolOutput::text(unquote(response))));
        } else if agent == Agent::Gemini
            && let Some(content) = field(response, "llmContent")
        {
            return Ok(gemini_result(content, field(response, "error")));
        }
        let mut output = ToolOutput::default();
        output.replace_structured(Some(Structured::text(response)));
        let failed = field(response, "isError") == Some("true");
        Ok(if failed { Err(ToolError::from_output(output)) } else { Ok(output) })
    }
}

fn gemini_result(content: &str, error: Option<&str>) -> ToolResult {
    let mut text = String::new();
    add_gemini_text(content, &mut text);
    text.pop();
    match error.and_then(|error| field(error, "message")).map(unquote) {
        None => Ok(ToolOutput::text(text)),
        Some(message) if message.contains(&text) => Err(ToolError::new(ErrorKind::Failed, message)),
        // The model may get either of the two.
        Some(message) => Err(ToolError::new(ErrorKind::Failed, format!("{message}\n{text}"))),
    }
}

/// Adds the text of a string, of a part or of a list of either, with a line break after each.
fn add_gemini_text(content: &str, text: &mut String) {
    if let Some(parts) = json_text::items(content) {
        return parts.for_each(|part| add_gemini_text(part, text));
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

/// Shows no input and no result, which may hold secrets.
impl fmt::Debug for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HookEvent")
            .field("agent", &self.agent)
            .field("name", &self.name)
            .field("call", &self.call)
            .finish_non_exhaustive()
    }
}
