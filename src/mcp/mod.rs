//! The Model Context Protocol, as a client, a server and a proxy.
//!
//! [hooks]: crate::hook
//! [plugins]: crate::plugins
//! [store-budgets]: crate::store#budgets
//!
#![doc = include_str!("../../docs/mcp.md")]

mod client;
// Parts of these three serve only the proxy.
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
mod jsonrpc;
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
mod peer;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod proxy;
mod result;
mod server;
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
mod transport;

pub use self::client::McpClient;
pub use self::server::{McpBody, McpServer, McpService};

/// The longest message that we take from a peer.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// The first protocol version with no `initialize`: each request says who sends it, in `_meta`.
const STATELESS_VERSION: &str = "2026-07-28";

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";

const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

fn too_long() -> String {
    format!("the message is longer than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)
}

fn withheld(why: &str) -> String {
    format!("a message from the server was withheld, since {why}")
}

/// Runs a closure when dropped, as a future is when its call is cancelled or times out.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
