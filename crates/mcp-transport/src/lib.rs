//! The messages of the Model Context Protocol, carried as they were written.
//!
//! A [`transport::Endpoint`] opens the way to a server, over pipes or HTTP. A
//! [`peer::Peer`] matches responses to requests. A [`jsonrpc::Message`] stays text, so a relay
//! changes no byte that it does not mean to.

#![forbid(unsafe_code)]

#[macro_use]
mod debug;
pub mod jsonrpc;
pub mod list;
pub mod peer;
pub mod result;
pub mod transport;

/// The longest message that we take from a peer.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// The first protocol version with no `initialize`: each request says who sends it, in `_meta`.
pub const STATELESS_VERSION: &str = "2026-07-28";

/// The key in `_meta` of the protocol's version.
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
/// The key in `_meta` of the client's capabilities.
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
/// The key in `_meta` of the client's name and version.
pub const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
/// The key in `_meta` of the subscription to which a notification belongs.
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// The method by which a server says what a subscription will tell of.
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// The method by which a server says that its list of tools has changed.
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// Why a message past [`MAX_MESSAGE_BYTES`] is refused.
pub fn too_long() -> String {
    format!("the message is longer than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)
}

/// Says why a server's message goes no further.
pub fn withheld(why: &str) -> String {
    format!("a message from the server was withheld, since {why}")
}

/// Runs a closure when dropped, as a future is when its call is cancelled or times out.
#[derive(Debug)]
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
