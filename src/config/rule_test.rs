//! The `[[test]]` sections. Their keys belong to format version 1, and may only be added to.

use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::format::Texts;
use super::source::Source;
use crate::policy::Effect;
use crate::testing::MockTool;
use crate::{Principal, Tool, ToolCall};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[[test]]` section")]
pub(super) struct Written {
    name: Option<String>,
    tool: String,
    #[serde(default)]
    input: Map<String, Value>,
    expect: Effect,
    user: Option<String>,
    groups: Option<Texts>,
    server: Option<String>,
    #[serde(default)]
    read_only: bool,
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
    expected: Effect,
    principal: Option<Principal>,
    server: Option<String>,
    read_only: bool,
}

impl RuleTest {
    pub(super) fn new(at: &Spanned<Written>, source: &Source) -> Self {
        let written = at.get_ref();
        let principal = (written.user.is_some() || written.groups.is_some()).then(|| {
            let user = Principal::new(written.user.clone().unwrap_or_default());
            written.groups.iter().flat_map(|list| &list.items).fold(user, Principal::with_group)
        });
        Self {
            name: written.name.clone(),
            place: source.place(at),
            tool: written.tool.clone(),
            input: written.input.clone().into(),
            expected: written.expect,
            principal,
            server: written.server.clone(),
            read_only: written.read_only,
        }
    }

    /// The call, with the principal and the server that the section gives.
    pub fn call(&self) -> ToolCall {
        let mut call = ToolCall::new(&self.tool, self.input.clone());
        call = self.principal.iter().cloned().fold(call, ToolCall::with_principal);
        call = self.server.iter().fold(call, ToolCall::with_server);
        if self.read_only {
            call =
                call.with_spec(Tool::new(&self.tool, MockTool::new()).read_only().spec().clone());
        }
        call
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
