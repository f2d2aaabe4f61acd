//! Making a call ready for the rules. Every subcommand that judges a call does so here, so that all
//! give the same answer.

use tower_tool::config::Config;
use tower_tool::policy::rules::Aliases;
use tower_tool::testing::MockTool;
use tower_tool::{Principal, Tool, ToolCall};

use crate::proxy::{READ_RESOURCE, read_of_resource};

/// A rule that keeps a file from these tools also keeps it from leaving as a resource.
const READING_TOOLS: [&str; 4] = ["read", "Read", "read_file", "read_text_file"];

/// What a subcommand knows about a call, beyond what the call already says.
#[derive(Default)]
pub struct Setting<'a> {
    pub principal: Option<Principal>,
    pub server: Option<&'a str>,
    /// Whether the tool is declared read-only. The read of a resource always is.
    pub read_only: bool,
    /// Whose routes to follow. `None` where a runtime will follow them, after its scripts.
    pub routes: Option<&'a Config>,
}

/// `call` as the rules are to see it. An agent's call comes with its aliases, from `HookEvent`.
pub fn prepare(mut call: ToolCall, setting: Setting<'_>) -> ToolCall {
    // An agent's tool is no resource, whatever it is called.
    let is_resource = call.name() == READ_RESOURCE && call.extension::<Aliases>().is_none();
    if is_resource {
        call = with_path_of_uri(call);
    }
    if let Some(principal) = setting.principal {
        call = call.with_principal(principal);
    }
    if let Some(server) = setting.server {
        call = call.with_server(server);
    }
    // Before the route, since a stand-in is not read-only for being one.
    if setting.read_only || is_resource {
        let tool = Tool::new(call.name(), MockTool::new()).read_only();
        call = call.with_spec(tool.spec().clone());
    }
    // Before a resource gets its aliases, since a route for `read_file` must not catch it.
    if let Some(config) = setting.routes {
        call = config.routed(call);
    }
    if is_resource && call.input().get("uri").is_none() {
        call = call.with_extension(Aliases::new().with_tools(READING_TOOLS));
    }
    call
}

/// A person writes the read of a resource as MCP does, with only its `uri`.
fn with_path_of_uri(written: ToolCall) -> ToolCall {
    let input = written.input();
    let Some(uri) = input["uri"].as_str().filter(|_| input.get("path").is_none()) else {
        return written;
    };
    let mut read = read_of_resource(uri);
    if let Some(principal) = written.principal() {
        read = read.with_principal(principal.clone());
    }
    if let Some(server) = written.server() {
        read = read.with_server(server);
    }
    read
}
