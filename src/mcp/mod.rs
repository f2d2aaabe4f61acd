//! The Model Context Protocol, as a client and as a server.

mod client;
mod result;
mod server;

pub use tower_tool_mcp_transport::transport::TokenSource;

pub use self::client::McpClient;
pub use self::result::{OutputSchema, add_text_fallback, read_error, read_result, write_result};
pub use self::server::{McpBody, McpServer, McpService};
