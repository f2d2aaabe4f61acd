//! The Model Context Protocol, as a client and as a server.
//!
//! [hooks]: crate::hook
//! [plugins]: crate::plugins
//! [store-budgets]: crate::store#budgets
//!
#![doc = include_str!("../../docs/mcp.md")]

mod client;
mod result;
mod server;

pub use tower_tool_mcp_transport::transport::TokenSource;

pub use self::client::McpClient;
pub use self::result::{OutputSchema, add_text_fallback, read_error, read_result, write_result};
pub use self::server::{McpBody, McpServer, McpService};
