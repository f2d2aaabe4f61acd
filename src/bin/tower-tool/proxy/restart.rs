//! Telling a new session from a restart, for `[flow]`.
//!
//! A client that starts the proxy again after a crash goes on with its conversation, and its model
//! still knows what it read. So each proxy leaves a flag in the store until its client closes the
//! connection.

use std::mem;

use tower_tool::config::Config;
use tower_tool::{SessionState, ToolCall};

use crate::output::complain;
use crate::passes::Sender;

/// The flag for one client's process and one server.
pub struct OpenFlag {
    is_set: SessionState<bool>,
    key: ToolCall,
}

impl OpenFlag {
    /// Sets the flag. `None` for a restart, and if the store cannot say: the flag then stays set,
    /// as the conversation's beginning was not seen.
    pub async fn for_new_session(config: &Config, server: &str) -> Option<Self> {
        let why = match Self::set(config, server).await {
            Ok((flag, false)) => return Some(flag),
            Ok((_, true)) => "this client has left an earlier session open".into(),
            Err(why) => format!("{why:#}"),
        };
        complain(&format!("[flow] takes `secret` and `after` as met: {why}"));
        None
    }

    async fn set(config: &Config, server: &str) -> anyhow::Result<(Self, bool)> {
        let config = config.clone().keep_state_in_store()?;
        let store = config.store().expect("a file with [flow] gets a store").clone();
        let key = ToolCall::from_json("", "{}").with_session_id(format!("{} {server}", client()));
        let (is_set, key) = (SessionState::new("tower_tool.proxy"), key.with_state_store(store));
        let was_set = is_set.update(&key, |is_set| mem::replace(is_set, true)).await?;
        Ok((Self { is_set, key }, was_set))
    }

    /// If this fails, the client's next session only has more questions.
    pub async fn clear(&self) {
        let _ = self.is_set.update(&self.key, |is_set| *is_set = false).await;
    }
}

/// Names the client's process. A launcher such as `uvx` is new at each start, but passes its input on.
fn client() -> String {
    #[cfg(unix)]
    let parent = std::os::unix::process::parent_id();
    #[cfg(not(unix))]
    let parent = 0;
    Sender::of_stdin().map_or_else(|| parent.to_string(), |client| client.name)
}
