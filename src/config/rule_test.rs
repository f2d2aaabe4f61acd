//! The `[[test]]` sections. Their keys belong to format version 1, and may only be added to.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::format::Texts;
use super::source::{ConfigError, Source, Spanned};
#[cfg(feature = "agents")]
use crate::agents::Agent;
use crate::policy::Effect;
use crate::testing::MockTool;
use crate::{Principal, Tool, ToolCall};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[[test]]` section")]
pub(super) struct Written {
    /// What the output calls this test.
    name: Option<String>,
    /// The tool's name.
    tool: String,
    /// `claude`, `codex` or `gemini`, if `tool` is that agent's own name for the tool.
    #[cfg_attr(
        all(test, feature = "agents"),
        schemars(extend("enum" = Vec::from_iter(Agent::ALL.iter().map(|agent| agent.command()))))
    )]
    agent: Option<Spanned<String>>,
    /// The call's arguments, as in `{ command = "cat .env" }`.
    #[serde(default)]
    input: Map<String, Value>,
    /// What the rules must say, or would say if they were enforced.
    expect: Effect,
    /// The user on whose behalf the call is made.
    user: Option<String>,
    /// The groups of that user.
    groups: Option<Texts>,
    /// The MCP server that the call goes to.
    server: Option<String>,
    /// Judges the tool as one that is declared read-only.
    #[serde(default)]
    read_only: bool,
}

#[cfg(feature = "agents")]
impl Written {
    /// The agent that the section names, once it is known to have such a call.
    fn agent(&self, source: &Source) -> Result<Option<Agent>, ConfigError> {
        let Some(name) = &self.agent else { return Ok(None) };
        let Some(agent) = Agent::ALL.iter().find(|agent| agent.command() == name.get_ref()) else {
            let known: Vec<_> = Agent::ALL.iter().map(|agent| agent.command()).collect();
            return Err(source.error(name, format!("`agent` must be one of {}", known.join(", "))));
        };
        let event = agent.event_before(&self.tool, &self.input.clone().into());
        event.map(|_| Some(*agent)).map_err(|why| source.error(name, why))
    }
}

/// A `[[test]]` section: a call, and what the rules must say about it.
///
/// ```
/// use tower_tool::config::Config;
/// use tower_tool::policy::Policy;
///
/// let config = Config::load("examples/tower-tool.toml", ".")?;
/// for test in config.tests() {
///     let decision = config.rules().decide(&config.routed(test.call()));
///     assert_eq!(decision.effect(), test.expected(), "{}", test.place());
/// }
/// # Ok::<(), tower_tool::config::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct RuleTest {
    name: Option<String>,
    place: String,
    tool: String,
    input: Value,
    #[cfg(feature = "agents")]
    agent: Option<Agent>,
    expected: Effect,
    principal: Option<Principal>,
    server: Option<String>,
    read_only: bool,
}

impl RuleTest {
    pub(super) fn new(at: &Spanned<Written>, source: &Source) -> Result<Self, ConfigError> {
        let written = at.get_ref();
        let principal = (written.user.is_some() || written.groups.is_some()).then(|| {
            let user = Principal::new(written.user.clone().unwrap_or_default());
            written.groups.iter().flat_map(|list| &list.items).fold(user, Principal::with_group)
        });
        #[cfg(not(feature = "agents"))]
        if let Some(agent) = &written.agent {
            return Err(source.error(agent, "`agent` needs tower-tool's feature `agents`"));
        }
        Ok(Self {
            #[cfg(feature = "agents")]
            agent: written.agent(source)?,
            name: written.name.clone(),
            place: source.place(at),
            tool: written.tool.clone(),
            input: written.input.clone().into(),
            expected: written.expect,
            principal,
            server: written.server.clone(),
            read_only: written.read_only,
        })
    }

    /// The call, with the principal and the server that the section gives.
    pub fn call(&self) -> ToolCall {
        let (mut call, read_only) = self.bare_call();
        call = self.principal.iter().cloned().fold(call, ToolCall::with_principal);
        call = self.server.iter().fold(call, ToolCall::with_server);
        if read_only {
            let tool = Tool::new(call.name(), MockTool::new()).read_only();
            call = call.with_spec(tool.spec().clone());
        }
        call
    }

    /// The call of the tool with its input, and whether that tool is read-only.
    fn bare_call(&self) -> (ToolCall, bool) {
        #[cfg(feature = "agents")]
        if let Some(agent) = self.agent {
            let event = agent.event_before(&self.tool, &self.input).expect("it was read at load");
            return (event.call().clone(), self.read_only || event.is_read_only());
        }
        (ToolCall::new(&self.tool, self.input.clone()), self.read_only)
    }

    /// What the rules must say, or would say if they were enforced.
    pub fn expected(&self) -> Effect {
        self.expected
    }

    /// The section's `name`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The file and the line, such as `tower-tool.toml:40`.
    pub fn place(&self) -> &str {
        &self.place
    }
}
