//! A runtime's tools as a server.

mod handler;
mod http;
mod streams;

use std::io;

use rmcp::ServiceExt;
use rmcp::model::Implementation;
use rmcp::service::ServerInitializeError;
use tokio::io::{AsyncRead, AsyncWrite};

use self::handler::Handler;
pub use self::http::{McpBody, McpService};
use self::streams::Streams;
use crate::event::payload::CloseReason;
use crate::{Principal, Runtime};

/// Serves a [`Runtime`]'s tools to MCP clients, through all its layers.
///
/// Each connection is one [`Session`](crate::Session). A client gets the tools that its session is
/// [offered](crate::Session::offered_tools).
///
/// ```no_run
/// # async fn serve(runtime: tower_tool::Runtime) -> std::io::Result<()> {
/// tower_tool::mcp::McpServer::new(&runtime, "shop", "1.0.0").serve_stdio().await?;
/// runtime.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct McpServer {
    runtime: Runtime,
    identity: Implementation,
}

impl McpServer {
    /// A server that tells clients this name and version.
    pub fn new(runtime: &Runtime, name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { runtime: runtime.clone(), identity: Implementation::new(name, version) }
    }

    /// Serves over standard input and output until the client closes. Nothing else may write to
    /// standard output meanwhile. The runtime is left running.
    ///
    /// # Errors
    ///
    /// As [`serve`](Self::serve).
    pub async fn serve_stdio(self) -> io::Result<()> {
        let (input, output) = rmcp::transport::io::stdio_pipes();
        self.serve(input, output).await
    }

    /// Serves over any pair of streams, such as a socket's, with one message on each line.
    ///
    /// # Errors
    ///
    /// If the session cannot begin, or the client does not open as the protocol says.
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let session = self.runtime.session().await.map_err(io::Error::other)?;
        let handler = Handler::new(self, Some(session.clone()));
        let (streams, written) = Streams::new(input, output);
        let ending = match handler.serve(streams).await {
            Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            // rmcp's words would quote the message, with any secret in it.
            Err(ServerInitializeError::ExpectedInitializeRequest(_)) => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "the MCP client did not begin with `initialize`",
            )),
            Err(error) => Err(io::Error::other(error.to_string())),
        };
        written.await;
        let reason = if ending.is_ok() { CloseReason::Finished } else { CloseReason::Failed };
        session.close(reason).await;
        ending
    }

    /// The server as a Streamable HTTP service, to mount in axum or hyper.
    ///
    /// `principal` says on whose behalf a request is made, from its headers or from what your own
    /// middleware has put into its extensions. If it gives `None`, the response is 401.
    pub fn into_service(
        self,
        principal: impl Fn(&::http::request::Parts) -> Option<Principal> + Send + Sync + 'static,
    ) -> McpService {
        McpService::new(self, std::sync::Arc::new(principal))
    }
}
