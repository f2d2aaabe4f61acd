/// Other names for one call's tool and server, under which rules find it too.
///
/// A host that renames tools attaches it with
/// [`ToolCall::with_extension`](crate::ToolCall::with_extension), so that a rule which uses the
/// original name does not miss. `tool` in a condition is always the call's own name.
///
/// ```
/// use serde_json::json;
/// use tower_tool::ToolCall;
/// use tower_tool::policy::rules::{Aliases, Rule, Rules};
/// use tower_tool::policy::{Effect, Policy};
///
/// let rules = Rules::builder(Effect::Allow).rule(Rule::deny().tools("Bash")).build()?;
/// let call = ToolCall::new("bash", json!({})).with_extension(Aliases::new().with_tools(["Bash"]));
/// assert_eq!(rules.decide(&call).effect(), Effect::Deny);
/// # Ok::<(), tower_tool::policy::rules::RulesError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Aliases {
    tools: Vec<String>,
    servers: Vec<String>,
}

impl Aliases {
    /// Begins with no other names.
    pub const fn new() -> Self {
        Self { tools: Vec::new(), servers: Vec::new() }
    }

    /// Adds names of the tool that the model called. A stand-in does not inherit them.
    pub fn with_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds names of the server.
    pub fn with_servers(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.servers.extend(names.into_iter().map(Into::into));
        self
    }

    /// The tool's other names.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &str> + Clone {
        self.tools.iter().map(String::as_str)
    }

    /// The server's other names.
    pub(crate) fn servers(&self) -> impl Iterator<Item = &str> + Clone {
        self.servers.iter().map(String::as_str)
    }
}
