//! A server's tools in a runtime.

mod connection;
mod mirror;
mod transport;

use std::fmt;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::timeout;
use tower::BoxError;

use self::mirror::{Mirror, Options};
use self::transport::Transport;
use super::process::Launcher;
use crate::{Plugin, Scope};

/// A [`Plugin`] that connects to an MCP server and adds its tools, which follow the server's list
/// as it changes.
///
/// Disposing the plugin, as a shutdown does, closes the connection and ends a child process with
/// all that it started. See [the guide](crate::mcp#as-a-client).
#[must_use]
pub struct McpClient {
    name: String,
    transport: Transport,
    options: Options,
}

impl McpClient {
    /// Starts `command`, a std or tokio `Command`, and talks to it over its standard input and
    /// output. `name` is the plugin's.
    pub fn stdio(name: impl Into<String>, command: impl Into<tokio::process::Command>) -> Self {
        Self::new(name.into(), Transport::Stdio(Box::new(Launcher::new(command.into()))))
    }

    /// Connects to `url` over streamable HTTP. `name` is the plugin's.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Transport::Http { url: url.into(), headers: Vec::new() })
    }

    fn new(name: String, transport: Transport) -> Self {
        let options = Options {
            prefix: String::new(),
            trust_hints: false,
            patience: Duration::from_secs(60),
        };
        Self { name, transport, options }
    }

    /// Sends a header, such as `Authorization`, with every HTTP request. Has no effect on stdio.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        if let Transport::Http { headers, .. } = &mut self.transport {
            headers.push((name.into(), value.into()));
        }
        self
    }

    /// Puts `prefix`, just as it is, in front of each tool's name. Rules match the whole name.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.options.prefix = prefix.into();
        self
    }

    /// Believes the server where it says that a tool is read-only or idempotent. Such tools may be
    /// retried and run beside others, and a policy may ask less of them.
    pub fn trust_hints(mut self) -> Self {
        self.options.trust_hints = true;
        self
    }

    /// How long the server may take to start and list its tools, and to list them again later.
    /// 60 seconds by default. For calls there is [`TimeoutLayer`](crate::layer::TimeoutLayer).
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.options.patience = limit;
        self
    }
}

impl Plugin for McpClient {
    fn name(&self) -> &str {
        &self.name
    }

    async fn setup(mut self, scope: Scope) -> Result<(), BoxError> {
        let patience = self.options.patience;
        let connecting = async {
            let connection = self.transport.connect().await?;
            // Before the first list, so that no change falls between the two.
            let changes = connection.tool_changes().await?;
            let tools = connection.tools().await?;
            Ok::<_, BoxError>((connection, changes, tools))
        };
        let (connection, mut changes, tools) = timeout(patience, connecting)
            .await
            .map_err(|_| format!("the MCP server did not answer within {patience:?}"))??;

        let mut mirror = Mirror::new(scope.clone(), connection.clone(), self.options);
        mirror.fill(tools)?;
        // It ends when the plugin is disposed, and also when the runtime is merely dropped.
        let plugin_ended = scope.events().subscribe("runtime.stopped").count();
        let follower = tokio::spawn(async move {
            let following = async {
                while changes.next().await.is_some() {
                    mirror.refresh().await;
                }
                std::future::pending().await
            };
            tokio::select! {
                _ = plugin_ended => {}
                () = following => {}
            }
            connection.close().await;
        });
        scope.on_dispose(async move { Ok(follower.await?) });
        Ok(())
    }
}

/// Leaves out the command, the URL and the headers, which may hold secrets.
impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpClient")
            .field("name", &self.name)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
