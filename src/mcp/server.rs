//! A runtime's tools as a server.

use std::io;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use super::MAX_MESSAGE_BYTES;
use super::result::{OutputSchema, spell_out, to_mcp};
use crate::call::error::output_of;
use crate::event::payload::CloseReason;
use crate::{ErrorKind, Runtime, Session, ToolCall, ToolResult, ToolSpec};

/// Serves a [`Runtime`]'s tools to an MCP client, through all its layers.
///
/// Each connection is one [`Session`]. See [the guide](crate::mcp#as-a-server).
#[derive(Clone, Debug)]
#[must_use]
pub struct McpServer {
    runtime: Runtime,
    name: String,
    version: String,
}

impl McpServer {
    /// A server that tells clients this name and version.
    pub fn new(runtime: &Runtime, name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { runtime: runtime.clone(), name: name.into(), version: version.into() }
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
        let handler = Handler {
            session: session.clone(),
            identity: Implementation::new(self.name, self.version),
        };
        let transport =
            AsyncRwTransport::new(input, output).with_max_line_length(MAX_MESSAGE_BYTES);
        let ending = match handler.serve(transport).await {
            Ok(running) => running.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            // rmcp's words would quote the message, with any secret in it.
            Err(ServerInitializeError::ExpectedInitializeRequest(_)) => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "the MCP client did not begin with `initialize`",
            )),
            Err(error) => Err(io::Error::other(error.to_string())),
        };
        session
            .close(if ending.is_ok() { CloseReason::Finished } else { CloseReason::Failed })
            .await;
        ending
    }
}

struct Handler {
    session: Session,
    identity: Implementation,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(self.identity.clone())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.session.runtime().offered_tools().iter().map(listed).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = ToolCall::new(request.name, request.arguments.unwrap_or_default().into())
            .with_model_call_id(context.id.to_string())
            .with_cancellation(context.ct);
        let mut result = match self.session.execute(call).await {
            // The one failure that the protocol wants as an error of its own.
            Err(error) if error.kind() == ErrorKind::UnknownTool && !error.started() => {
                return Err(ErrorData::invalid_params(error.to_string(), None));
            }
            result => self.keep_acceptable(result),
        };
        spell_out(&mut result);
        Ok(response(&result).into())
    }
}

impl Handler {
    fn keep_acceptable(&self, result: ToolResult) -> ToolResult {
        let output = output_of(&result).clone();
        let Some((trail, Ok(own))) =
            output.trail().and_then(|trail| Some((trail, trail.tool_result()?)))
        else {
            return result;
        };
        if own.structured() == output.structured() {
            return result;
        }
        let tools = self.session.runtime().tools();
        match tools
            .iter()
            .find(|tool| tool.name() == trail.original_name())
            .and_then(ToolSpec::output_schema)
        {
            Some(schema) => OutputSchema::new(schema.clone()).keep_acceptable(own, result),
            None => result,
        }
    }
}

fn listed(spec: &ToolSpec) -> rmcp::model::Tool {
    let fields = |schema: Option<&Value>| schema.and_then(Value::as_object).cloned();
    let mut input: JsonObject = fields(spec.input_schema()).unwrap_or_default();
    // Clients refuse the whole list if one tool lacks this.
    input.insert("type".into(), "object".into());
    let mut tool =
        rmcp::model::Tool::new(spec.name().to_owned(), spec.description().to_owned(), input);
    tool.output_schema = fields(spec.output_schema()).map(Into::into);
    tool.annotations = Some(
        ToolAnnotations::new().read_only(spec.is_read_only()).idempotent(spec.is_idempotent()),
    );
    tool
}

fn response(result: &ToolResult) -> CallToolResult {
    let mut fields = to_mcp(result);
    // A block that the protocol does not know would make the client refuse them all.
    let known = |block: &Value| {
        ContentBlock::deserialize(block).unwrap_or_else(|_| ContentBlock::text(block.to_string()))
    };
    let mut response = CallToolResult::success(
        fields["content"].as_array().into_iter().flatten().map(known).collect(),
    );
    response.structured_content = fields.get_mut("structuredContent").map(Value::take);
    response.is_error = Some(result.is_err());
    response
}
