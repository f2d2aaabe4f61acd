//! Names that a provider takes, for tools whose own names it does not.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::{Format, Joiner, Reply, WireError};
use crate::ToolSpec;

/// The tools of a request, with an alias for each name that the provider would refuse.
///
/// Replies that are read through it have calls under the real names, so rules and events never see
/// an alias. Their [`messages`](Reply::messages) keep the names that the model knows.
///
/// ```
/// use serde_json::json;
/// use tower_tool::wire::Format;
/// use tower_tool::{Tool, testing::MockTool};
///
/// let tools = Format::Anthropic.tool_set(&[Tool::new("files.read", MockTool::new()).spec().clone()]);
/// let alias = &tools.definitions()[0]["name"];
/// assert_ne!(alias, "files.read");
///
/// let reply = tools.read(json!({"type": "tool_use", "id": "1", "name": alias, "input": {}}))?;
/// assert_eq!(reply.calls()[0].name(), "files.read");
/// # Ok::<(), tower_tool::wire::WireError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ToolSet {
    format: Format,
    definitions: Vec<Value>,
    aliases: HashMap<String, String>,
    real_names: Arc<RealNames>,
}

/// Each name that is offered, and the tool that it stands for.
pub(super) type RealNames = HashMap<String, String>;

impl ToolSet {
    pub(super) fn new(format: Format, tools: &[ToolSpec]) -> Self {
        // Sorted, so that the order of the tools cannot change an alias.
        let names: BTreeSet<&str> = tools.iter().map(ToolSpec::name).collect();
        let mut real_names = RealNames::new();
        for name in names.iter().filter(|name| !format.takes_name(name)) {
            let is_free =
                |name: &String| !names.contains(&**name) && !real_names.contains_key(name);
            let alias = (0..).map(|attempt| alias(format, name, attempt)).find(is_free);
            real_names.insert(alias.expect("there are more hashes than tools"), name.to_string());
        }
        let aliases = real_names.iter().map(|(alias, real)| (real.clone(), alias.clone()));
        let aliases = aliases.collect();
        let plain = names.iter().filter(|name| format.takes_name(name));
        real_names.extend(plain.map(|name| (name.to_string(), name.to_string())));
        let mut set =
            Self { format, definitions: Vec::new(), aliases, real_names: real_names.into() };
        set.definitions =
            format.define(tools.iter().map(|tool| (set.offered_name(tool.name()), tool)));
        set
    }

    /// The `tools` of the request, as [`Format::definitions`] gives them.
    pub fn definitions(&self) -> &[Value] {
        &self.definitions
    }

    /// The name under which the model knows a tool, such as for a `tool_choice`.
    pub fn offered_name<'a>(&'a self, tool: &'a str) -> &'a str {
        self.aliases.get(tool).map_or(tool, String::as_str)
    }

    /// As [`Format::read`], with aliases turned back into real names.
    pub fn read(&self, reply: Value) -> Result<Reply, WireError> {
        self.format.read_with(reply, &self.real_names)
    }

    /// As [`Format::joiner`], with aliases turned back into real names.
    pub fn joiner(&self) -> Joiner {
        Joiner::new(self.format, self.real_names.clone())
    }
}

/// The readable part of `name`, and a hash of all of it. So an alias does not depend on the other
/// tools, and conversations that were saved go on working.
fn alias(format: Format, name: &str, attempt: u32) -> String {
    // FNV-1a, since the standard library's hashes may change between releases.
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = name.bytes().fold(0x811c_9dc5, step).wrapping_add(attempt);
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let mut readable: String = name.chars().map(plain).collect();
    if !readable.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        readable.insert(0, '_');
    }
    // Long names begin with their server's, and differ at the end.
    let (suffix, longest) = (format!("_{hash:08x}"), format.longest_name());
    if let excess @ 1.. = (readable.len() + suffix.len()).saturating_sub(longest) {
        readable.replace_range(16..16 + excess + 1, "_");
    }
    readable + &suffix
}
