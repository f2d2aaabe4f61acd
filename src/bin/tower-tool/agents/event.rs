//! What an agent tells its hook.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tower_tool::agents::ScriptView;
use tower_tool::policy::rules::{Aliases, WorkingFolders};
use tower_tool::{ToolCall, ToolError, ToolOutput, ToolResult};
use tower_tool_text::json::{self as json_text, MAX_VALUES, Spelling, field, unquote};
use tower_tool_text::{quoted, strip_bom};

use super::names::{self, BuiltIn, ByFile};
use super::{ALL, Agent, SessionEvent, sender};

/// Room for the largest input that a call may have, and as much again for its result.
const MAX_BYTES: u64 = 64 << 20;

/// An agent's event cannot be read, or its protocol cannot say what was decided.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AgentError(pub(super) String);

/// What an agent sends to a hook.
pub enum Event {
    Tool(Box<HookEvent>),
    Session(SessionEvent),
    /// One that needs no answer, such as the end of a turn.
    Other,
}

/// What an agent sends to a hook before or after a tool call.
#[derive(Clone)]
pub struct HookEvent {
    pub(super) agent: Agent,
    pub(super) name: String,
    /// The agent's own name for the tool.
    pub(super) tool: String,
    pub(super) built_in: Option<&'static BuiltIn>,
    cwd: Option<PathBuf>,
    turn: Option<String>,
    can_ask: bool,
    is_review: bool,
    parent: Option<String>,
    pub(super) translation: Translation,
    pub(super) subagent: Option<String>,
    subagent_type: Option<String>,
    call: ToolCall,
    result: Option<ToolResult>,
    duration: Option<Duration>,
}

/// An event under Claude Code's names. Agents add fields often, so others are passed over.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
pub struct Fields<'a> {
    pub hook_event_name: String,
    pub tool_name: Option<String>,
    #[serde(borrow)]
    pub tool_input: Option<&'a RawValue>,
    pub tool_use_id: Option<String>,
    pub session_id: Option<String>,
    pub turn_id: Option<String>,
    /// Names the turn where there is no `turn_id`.
    pub prompt_id: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Where else the call's relative paths may count from.
    #[serde(skip)]
    pub other_folders: Vec<PathBuf>,
    /// Set for a subagent's call, which has its parent's session.
    pub agent_id: Option<String>,
    /// The subagent's name. The main agent may have one too.
    pub agent_type: Option<String>,
    pub review_only: Option<bool>,
    pub parent_tool_use_id: Option<String>,
    pub tool_target_is_remote: Option<bool>,
    pub transcript_path: Option<String>,
    pub permission_mode: Option<String>,
    pub mcp_server: Option<McpServer>,
    /// Set where the agent's file knows both, so that they need not be read from `tool_name`.
    #[serde(default)]
    pub mcp_tools: Vec<McpTool>,
    #[serde(default)]
    pub translation: Translation,
    pub tool_response: Option<&'a RawValue>,
    pub error: Option<&'a RawValue>,
    pub is_interrupt: Option<bool>,
    pub duration_ms: Option<f64>,
}

/// What only a [translated](super::Protocol::translate) event has.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Translation {
    /// The name that the event had.
    pub sent_as: Option<String>,
    /// In milliseconds, where every registration of the hook is told the same time.
    pub sent_at: Option<i64>,
    /// The servers that an MCP tool may belong to, if no event has said.
    pub possible_servers: Vec<String>,
    /// The agent's own registration gets a fuller event before this call.
    pub is_judged_later: bool,
    /// No hook in another agent's settings gets this event.
    pub is_for_own_hooks: bool,
}

#[derive(Deserialize)]
pub struct McpServer {
    name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct McpTool {
    pub server_name: String,
    pub tool_name: String,
}

impl Event {
    /// Reads one event for the hook of `registered`, to the end of `from`.
    pub fn read(registered: Agent, mut from: impl Read) -> Result<Self, AgentError> {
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
        let agent = sender(registered, strip_bom(&text));
        let not_json = |why: serde_json::Error| {
            unreadable(&format_args!("it is not the JSON of {agent}: {why}"))
        };
        let json = agent
            .translate(strip_bom(&text))
            .map_err(|why| why.downcast().map_or_else(|other| unreadable(&other), not_json))?;
        let fields = agent.fields(&json).map_err(not_json)?;

        let name = &*fields.hook_event_name;
        let is_about_tool = fields.tool_name.is_some()
            || ALL.iter().any(|agent| agent.tool_events().contains(&name));
        if !is_about_tool {
            let known = agent.session_events().contains(&name).then_some(&*json);
            let event =
                known.and_then(|json| SessionEvent::of(name == agent.session_events()[0], json));
            return Ok(event.map_or(Self::Other, Self::Session));
        }
        let is_of_skill = agent.skill_event() == Some(name);
        if !is_of_skill && !agent.tool_events().contains(&name) {
            let (name, known) = (quoted(name), agent.tool_events().join(", "));
            return Err(unreadable(&format_args!("it is {name}, and {agent} sends {known}")));
        }
        // A result can do without such bytes, but a call would not run as it was judged.
        if (is_of_skill || name == agent.tool_events()[0]) && matches!(text, Cow::Owned(_)) {
            return Err(unreadable(&"it is not UTF-8"));
        }
        let event = HookEvent::of(agent, fields).map_err(|why| unreadable(&why))?;
        Ok(Self::Tool(Box::new(event)))
    }
}

impl HookEvent {
    /// The event that `agent` would send before it calls its own `tool`, to try a policy on.
    pub fn before(agent: Agent, tool: &str, input: &Value) -> Result<Self, AgentError> {
        let members = names::members(agent, tool);
        if !members.is_empty() && !members.contains(&tool) {
            let members = members.join(", ");
            return Err(AgentError(format!(
                "no agent calls a tool `{tool}`: give the name that {agent} uses, among {members}"
            )));
        }
        let name = agent.tool_events()[0];
        let event = json!({ "hook_event_name": name, "tool_name": tool, "tool_input": input });
        match Event::read(agent, event.to_string().as_bytes())? {
            Event::Tool(event) => Ok(*event),
            _ => unreachable!("an event with a `tool_name` is about a tool"),
        }
    }

    fn of(agent: Agent, mut fields: Fields<'_>) -> Result<Self, String> {
        let tool = fields.tool_name.clone().filter(|name| !name.is_empty());
        let tool = tool.ok_or("it has no `tool_name`")?;
        let sent = agent.arguments(&tool, fields.tool_input.map(RawValue::get));
        let sent = &*sent.ok_or("its `tool_input` is missing or is not an object")?;
        let is_of_skill = agent.skill_event() == Some(&*fields.hook_event_name);
        let is_after = !is_of_skill && fields.hook_event_name != agent.tool_events()[0];
        let mut input =
            read_input(sent, is_after).map_err(|why| format!("its `tool_input`: {why}"))?;
        if let Value::Object(input) = &mut input {
            agent.complete(&tool, input, &mut fields);
        }
        let result = is_after.then(|| agent.result(&fields)).transpose()?;

        let readings = fields.mcp_readings(&tool);
        let built_in = names::built_in(agent, &tool).filter(|_| readings.is_empty());
        let mut aliases = Aliases::new().with_tools([&tool]);
        let mut view = ScriptView::new(built_in.map_or(&*tool, |tool| tool.name_in_scripts));
        if let Some((server, name)) = readings.first().filter(|_| !tool.starts_with("mcp_")) {
            let claudes = format!("mcp__{server}__{name}");
            view = ScriptView::new(&*claudes);
            aliases = aliases.with_tools([claudes]);
        }
        if let Some(built_in) = built_in {
            if let Value::Object(input) = &mut input {
                built_in.to_our_arguments(input);
            }
            let synonyms = built_in.family.synonyms.iter().copied();
            aliases = aliases.with_tools(synonyms.chain([built_in.name_in_scripts]));
            view = view.map_arguments(
                |input| built_in.to_their_arguments(input),
                |input| built_in.to_our_arguments(input),
            );
        }
        for (server, tool) in &readings {
            aliases =
                aliases.with_tools(agent.spellings(tool)).with_servers(agent.spellings(server));
        }
        if readings.is_empty()
            && agent.resource_readers().contains(&&*tool)
            && let Some(server) = input["server"].as_str()
        {
            aliases = aliases.with_servers(agent.spellings(server));
        }
        let mut call = match readings.first() {
            Some((server, name)) => ToolCall::new(*name, input).with_server(*server),
            None => ToolCall::new(built_in.map_or(&*tool, |tool| tool.family.name), input),
        };

        let can_ask = !is_of_skill && agent.can_ask(fields.permission_mode.as_deref());
        let cwd = fields.cwd.filter(|folder| !folder.as_os_str().is_empty());
        if let Some(ByFile { tools, split }) = built_in.and_then(|tool| tool.by_file) {
            let folder = cwd.clone().unwrap_or_else(|| ".".into());
            view = view.split_by_file(tools, move |input| split(input, &folder));
        }
        view.cwd = cwd.clone();
        view.transcript_path = fields.transcript_path;
        view.permission_mode = fields.permission_mode;
        call =
            call.with_extension(aliases).with_extension(view).with_extension(Spelling::new(sent));
        let mut folders = Vec::from_iter(cwd.iter().cloned().chain(fields.other_folders));
        if fields.tool_target_is_remote == Some(true) {
            // The project lies elsewhere on that machine, so paths also count from the root.
            folders.push(".".into());
            call = call.with_extension(WorkingFolders::new(folders).remote());
        } else if cwd.is_some() {
            call = call.with_extension(WorkingFolders::new(folders));
        }
        if let Some(id) = &fields.agent_id {
            call = call.with_run_id(id.as_str());
        }
        if let Some(id) = fields.session_id {
            call = call.with_session_id(id);
        }
        let turn = fields.turn_id.or(fields.prompt_id);
        if let Some(id) = &turn {
            call = call.with_turn_id(id.as_str());
        }
        if let Some(id) = fields.tool_use_id {
            call = call.with_model_call_id(id);
        }
        let duration = fields.duration_ms.and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
        let name = fields.hook_event_name;
        let (is_review, parent) = (fields.review_only == Some(true), fields.parent_tool_use_id);
        Ok(Self {
            agent,
            name,
            tool,
            built_in,
            cwd,
            turn,
            can_ask,
            is_review,
            parent,
            translation: fields.translation,
            subagent: fields.agent_id,
            subagent_type: fields.agent_type.filter(|name| !name.is_empty()),
            call,
            result,
            duration,
        })
    }

    /// The call, under the name that its tool has for all agents, with the agent's ids and its
    /// working folder. The caller adds the principal.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// The agent's name for the event.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The folder from which the call's relative paths count, if the agent says.
    pub fn working_folder(&self) -> Option<&Path> {
        self.cwd.as_deref()
    }

    /// The event's own `cwd`, from which the levels are found. It must never be a folder that the
    /// model has chosen for one call.
    pub fn session_folder(&self) -> Option<&Path> {
        self.cwd.as_deref()
    }

    /// For a subagent's call, its name or else its id.
    pub fn subagent_name(&self) -> Option<&str> {
        self.subagent.as_deref().map(|id| self.subagent_type.as_deref().unwrap_or(id))
    }

    /// The agent's id for the turn.
    pub fn turn(&self) -> Option<&str> {
        self.turn.as_deref()
    }

    pub fn translation(&self) -> &Translation {
        &self.translation
    }

    /// Whether the agent only wants an opinion, and will run nothing.
    pub fn is_review(&self) -> bool {
        self.is_review
    }

    /// The id of the shell command from which the agent has taken this patch.
    pub fn parent_command(&self) -> Option<&str> {
        self.parent.as_deref().filter(|_| self.tool == "apply_patch")
    }

    /// Whether the tool is one of the agent's own that only read files.
    pub fn is_read_only(&self) -> bool {
        self.built_in.is_some_and(|tool| tool.family.read_only)
    }

    /// How the call ended, or `None` if it has yet to run.
    pub fn result(&self) -> Option<&ToolResult> {
        self.result.as_ref()
    }

    /// What the server answered, if this is an MCP tool that succeeded.
    pub fn mcp_output(&self) -> Option<ToolOutput> {
        let wrapped = self.call.server().and(self.result.as_ref())?.as_ref().ok()?;
        Some(self.agent.unwrap_mcp(wrapped))
    }

    /// How long the tool ran, if the agent says.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// Whether the agent can put a question to its user.
    pub fn can_ask(&self) -> bool {
        self.can_ask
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
    /// The pairs of a server and its tool that `tool` may mean. There is none unless it is MCP's.
    fn mcp_readings<'a>(&'a self, tool: &'a str) -> Vec<(&'a str, &'a str)> {
        if !self.mcp_tools.is_empty() {
            return self.mcp_tools.iter().map(|mcp| (&*mcp.server_name, &*mcp.tool_name)).collect();
        }
        names::split_mcp(tool, self.mcp_server.as_ref().and_then(|server| server.name.as_deref()))
    }

    /// `tool_response` as a text, or else as a structured value.
    pub fn result(&self) -> Result<ToolResult, String> {
        let response = self.tool_response.unwrap_or(RawValue::NULL);
        if response.get().starts_with('"') {
            return Ok(Ok(ToolOutput::text(unquote(response.get()))));
        }
        let output = ToolOutput::raw_json(response).map_err(|why| why.to_string())?;
        let failed = field(response.get(), "isError") == Some("true");
        Ok(if failed { Err(ToolError::from_output(output)) } else { Ok(output) })
    }
}
