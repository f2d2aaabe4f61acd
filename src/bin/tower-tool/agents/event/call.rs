//! Turning an event's fields into the call that rules and scripts get.

use std::time::Duration;

use serde_json::Value;
use serde_json::value::RawValue;
use tower_tool::ToolCall;
use tower_tool::agents::ScriptView;
use tower_tool::policy::rules::{Aliases, WorkingFolders};
use tower_tool_text::json::{self as json_text, MAX_VALUES, Spelling};

use super::{Fields, HookEvent};
use crate::agents::Agent;
use crate::agents::names::{self, ByFile};

impl HookEvent {
    pub(super) fn of(agent: Agent, mut fields: Fields<'_>) -> Result<Self, String> {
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
            // A rule may name the server as it is written in the names of its tools.
            let written = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            aliases = aliases.with_servers([server]).with_servers(agent.spellings(&written));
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
        // Where the agent's own scripts get a failed command as any other result, ours do too.
        view.shows_failure = call.name() == names::BASH.name
            && built_in.is_some()
            && fields.hook_event_name == agent.tool_events()[1];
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
