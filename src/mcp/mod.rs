//! The Model Context Protocol (MCP), by which agents use tools that live in other programs.
//!
//! - [`McpClient`] is a [plugin](crate::Plugin) that starts a server or connects to one, and puts
//!   its tools behind the same layers as your own.
//! - [`McpServer`] offers a runtime's tools to any client, over standard streams or HTTP.
//!
//! ```no_run
//! use std::process::Command;
//! use tower_tool::{Runtime, layer::RedactLayer, mcp::McpClient};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let files = McpClient::stdio("files", Command::new("mcp-server-filesystem")).prefix("fs_");
//! let runtime = Runtime::builder().layer(RedactLayer::new()).plugin(files).start().await?;
//! # Ok(()) }
//! ```
//!
//! `docs/mcp.md` has the versions of the protocol, and the limits on messages.

mod client;
mod result;
mod server;

pub use tower_tool_mcp_transport::transport::TokenSource;

pub use self::client::{Definitions, McpClient};
pub use self::result::{OutputSchema, add_text_fallback, read_error, read_result, write_result};
pub use self::server::{McpBody, McpServer, McpService};
