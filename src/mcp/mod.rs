//! The Model Context Protocol, as a client, a server and a proxy.
//!
#![doc = include_str!("../../docs/mcp.md")]

mod client;
mod process;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod proxy;
mod result;
mod server;

pub use self::client::McpClient;
pub use self::server::McpServer;

/// The longest message that we take from a peer.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// For a call that the server had when it ended.
const SERVER_ENDED: &str =
    "The MCP server ended before it answered, so the call's effect may have happened.";

/// For a call that came after that.
const SERVER_GONE: &str = "The MCP server has ended, so the call was not sent.";
